"""Every layer of a model, under its groups, with exact figures: the table that the HTML report sorts and searches."""

from collections.abc import Iterator, Sequence
from math import prod

from convcost.analysis.blocks import Block, at_depth, in_runs
from convcost.analysis.layers import Layer
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.render.page import Cell, Column, Row, Table, View, names_column
from convcost.render.pages import notation
from convcost.render.pages.explain import arithmetic
from convcost.render.pages.layers import op_summary, saved_in

MOST_ROWS = 5000


def deepest_that_fits(report: Report, view: View) -> int:
    """How many levels of names to show."""
    levels = max((layer.name.count(".") + 1 for layer in report.layers), default=1)
    depth = min(levels, view.depth or levels)
    while depth > 1 and len(report.layers) > MOST_ROWS and len(at_depth(report.layers, depth)) > MOST_ROWS:
        depth -= 1
    return depth


def explorer_table(report: Report, depth: int, view: View) -> Table:
    columns = [names_column("layer"), Column("op", "left", optional=1), Column("output", optional=1), Column("params")]
    columns += [
        Column("%", optional=1),
        Column(view.asked.work),
        Column("%"),
        Column("field", optional=1),
        Column("stride", optional=1),
    ]
    columns += [Column("time", optional=1), Column("bound by", "left", optional=1)] if report.forecast else []
    columns += [Column("saved", optional=1)] if report.training else []
    rows = [
        Row(
            _cells(block, report, view),
            indent,
            "group" if is_group else "",
            details=list(arithmetic(block)) if view.explain and not is_group else (),
        )
        for block, indent, is_group in _tree(report.layers, 1, depth, 0)
    ]
    return Table(columns, rows)


def _tree(layers: Sequence[Layer], level: int, deepest: int, indent: int) -> Iterator[tuple[Block, int, bool]]:
    """A group of one is left out."""
    for block in in_runs(at_depth(layers, level), MOST_ROWS):
        inner = level + 1
        while inner <= deepest and len(parts := at_depth(block.layers, inner)) == 1:
            block, inner = parts[0], inner + 1
        is_group = inner <= deepest and block.level > 0
        yield block, indent, is_group
        if is_group:
            yield from _tree(block.layers, inner, deepest, indent + 1)


def _cells(block: Block, report: Report, view: View) -> list[Cell | str]:
    def counted(value: int, total: int) -> list[Cell]:
        share = formatting.percent(value / total) if value else ""
        share = ">99.9%" if share == "100.0%" and value < total else share
        return [Cell(formatting.exact(value) if value else "", value=value), Cell(share, "dim", value)]

    shape, field, in_unit = block.last.output_shape, block.field, view.asked.in_unit
    size = (
        10**15 if field.meets_every_position or (field.global_through and not field.size) else prod(field.size or (0,))
    )
    cells: list[Cell | str] = [
        block.name,
        Cell(op_summary(block), "dim"),
        Cell(notation.shape(shape, report.graph), value=prod(shape)),
    ]
    cells += [*counted(block.params, report.params), *counted(in_unit(block.macs), in_unit(report.macs))]
    cells += [
        notation.field_cell(field)._replace(value=size),
        Cell(notation.stride(field), value=float(max(field.stride or (0,)))),
    ]
    if report.forecast:
        time = block.milliseconds
        cells += [Cell(formatting.duration(time) if time else "", value=time), block.bound if time else ""]
    if report.training:
        saved = saved_in(block, report)
        cells.append(Cell(formatting.byte_size(saved) if saved else "", value=saved))
    return cells
