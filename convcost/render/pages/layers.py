"""Tables with a row for each layer or block."""

from collections import Counter
from collections.abc import Callable

from convcost.analysis.blocks import Block, most_expensive
from convcost.analysis.receptive_field import ReceptiveField
from convcost.commands.count import Report
from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.numbers.exact import Number, is_plain, surely
from convcost.render.page import (
    Cell,
    Column,
    Row,
    Table,
    View,
    names_column,
)
from convcost.render.pages import notation
from convcost.render.pages.explain import arithmetic

_BAR_WIDTH = 6
_SHORT_KINDS = {
    "global_avgpool": "global avg",
    "global_maxpool": "global max",
    "adaptive_avgpool": "avgpool",
    "adaptive_maxpool": "maxpool",
    "conv_transpose": "conv.T",
}


def op_summary(block: Block) -> str:
    major = [layer for layer in block.layers if not layer.node.op.is_minor]
    if heavy := Counter(layer.op for layer in major if layer.node.op.multiplies):
        kind, count = heavy.most_common(1)[0]
        if len(major) > 1:
            kind = _SHORT_KINDS.get(kind, kind)
            return f"{count} {kind}" if count > 1 else kind
    op = block.main.node.op
    kind = _SHORT_KINDS.get(op.kind, op.kind)
    return f"{kind} {formatting.shape(op.window)}" if op.window else kind


def layer_table(report: Report, rows: list[tuple[Block, list[Block]]], view: View) -> Table:
    has_shares, unit = is_plain(report.params, report.macs), view.asked.unit
    most = {
        key: max((getattr(block, key) for block, _ in rows), default=0) if has_shares else 0
        for key in ("params", "macs")
    }
    all_saved = report.training.saved_bytes if report.training else 0

    def last_cells(saved: Number, field: ReceptiveField) -> list[Cell | str]:
        """With a training step, what each block keeps takes the place of its field."""
        if not report.training:
            return [notation.field_cell(field), notation.stride(field)]
        size = "" if surely(saved == 0) else formatting.byte_size(saved)
        return [size, share_cell(saved, all_saved) if is_plain(all_saved) and saved is not all_saved else ""]

    def shares(block: Block, key: str, is_open: bool) -> list[Cell | str]:
        if not has_shares:
            return ["", ""]
        own = getattr(block, key)
        return [share_cell(own, getattr(report, key)), Cell("" if is_open else _bar(own, most[key]), "bar")]

    def cells(block: Block, name: str, is_open: bool) -> list[Cell | str]:
        params = [notation.short(block.params), *shares(block, "params", is_open)]
        work = [notation.short(view.asked.in_unit(block.macs)), *shares(block, "macs", is_open)]
        shape = notation.shape(block.last.output_shape, report.graph)
        op = Cell("" if is_open else op_summary(block), "dim")
        return [name, op, shape, *params, *work, *last_cells(saved_in(block, report), block.field)]

    body, blocks = [], []
    shown: set[Block] = set()
    for block, parents in rows:
        path = [*parents, block] if view.nested else [block]
        for indent, each in enumerate(path):
            if each not in shown:
                shown.add(each)
                blocks.append(each)
                name = _name_within(each, path[indent - 1]) if indent else each.name
                details = list(arithmetic(block)) if view.explain and each is block else []
                is_open = each is not block
                body.append(Row(cells(each, name, is_open), indent, "strong" if is_open else "", details=details))
    if view.asked.columns:
        return _chosen_columns(report, blocks, body, view)
    bar = Column("share", "left", optional=3)
    columns = [names_column("layer", 20), Column("op", "left", optional=1), Column("output")]
    columns += [Column("params"), Column("%", optional=2), bar, Column(view.asked.work), Column("%"), bar]
    total = ["total", "", "", notation.marked(report, "params"), "", "", notation.marked(report, unit), "", ""]
    body.append(Row([*total, *last_cells(all_saved, report.field)], is_total=True))
    table = Table([*columns, *map(Column, ("saved", "%") if report.training else ("field", "stride"))], body)
    return table if has_shares else table.without("%", "share")


def _chosen_columns(report: Report, blocks: list[Block], rows: list[Row], view: View, is_exact: bool = False) -> Table:
    """`rows` give the blocks' names."""
    write = formatting.exact if is_exact else notation.short
    known: dict[str, tuple[str, Callable[[Block], Cell | str]]] = {
        "op": ("op", op_summary),
        "output": ("output", lambda block: notation.shape(block.last.output_shape, report.graph)),
        "params": ("params", lambda block: write(block.params)),
        "macs": ("MACs", lambda block: write(block.macs)),
        "flops": ("FLOPs", lambda block: write(2 * block.macs)),
        "activations": ("activations", lambda block: write(sum(layer.activations for layer in block.layers))),
        "receptive_field": ("field", lambda block: notation.field_cell(block.field)),
        "stride": ("stride", lambda block: notation.stride(block.field)),
    }
    if report.forecast:
        known["latency_ms"] = "latency", lambda block: formatting.duration(block.milliseconds)
    if report.training:
        known["saved_bytes"] = "saved", lambda block: formatting.byte_size(saved_in(block, report))
    keys = view.asked.columns_in_unit
    for key in (key for key in keys if key not in known):
        titles = formatting.listed(title for title, _ in known.values()).lower()
        raise ConvcostError(f"A layer has no column '{key}' here. It has {titles}. For totals, use compare.")
    body = [
        row._replace(cells=[row.cells[0], *(known[key][1](block) for key in keys)]) for block, row in zip(blocks, rows)
    ]
    if not is_exact:
        totals = {
            key: notation.marked(report, key) for key in keys if key in report.figures and key != "receptive_field"
        }
        totals["receptive_field"] = notation.field_cell(report.field).text
        body.append(Row(["total", *(totals.get(key, "") for key in keys)], is_total=True))
    return Table(
        [names_column("layer", 20), *(Column(known[key][0], "left" if key == "op" else "right") for key in keys)], body
    )


def top_table(report: Report, count: int, view: View, title: str = "layer") -> Table:
    """The most expensive layers, with exact figures."""
    ranked = most_expensive(report.layers, count, view.depth)
    ties = Counter(rank for rank, _ in ranked)
    rows = []
    for rank, block in ranked:
        shape = notation.shape(block.last.output_shape, report.graph)
        cells = [block.name, f"{rank}{'=' if ties[rank] > 1 else ''}", Cell(op_summary(block), "dim"), shape]
        cells += [formatting.exact(block.params), formatting.exact(view.asked.in_unit(block.macs))]
        details = list(arithmetic(block)) if view.explain else []
        rows.append(Row([*cells, share_cell(block.macs, report.macs)], details=details))  # type: ignore[list-item]
    if view.asked.columns and title == "layer":
        return _chosen_columns(report, [block for _, block in ranked], rows, view, is_exact=True)
    columns = [names_column(title, 24), Column("rank"), Column("op", "left", optional=2), Column("output", optional=3)]
    return Table([*columns, Column("params", optional=1), Column(view.asked.work), Column("%")], rows)


def saved_in(block: Block, report: Report) -> Number:
    return sum([report.training_shares[layer.name].saved_bytes for layer in block.layers]) if report.training else 0


def _name_within(block: Block, parent: Block) -> str:
    name = block.name.removeprefix(parent.name + ".")
    return f"{parent.name.rpartition('.')[2]}.{name}" if name[:1].isdigit() else name


def share_cell(part: Number, whole: Number) -> Cell:
    return Cell(formatting.share(part, whole) if part else "", "dim")


def _bar(part: Number, whole: Number) -> str:
    halves = (4 * _BAR_WIDTH * part // whole + 1) // 2 if whole else 0
    return "━" * (halves // 2) + "╸" * (halves % 2)
