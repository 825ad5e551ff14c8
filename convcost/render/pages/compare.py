"""The page of `compare`."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from convcost.analysis.blocks import Block, leaf_blocks
from convcost.analysis.figures import Certainty
from convcost.analysis.receptive_field import ReceptiveField
from convcost.commands.compare import Comparison, MatchedRow
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.numbers.exact import Number, divide, exported, is_plain, surely
from convcost.render.page import Cell, Column, Heading, Note, Page, Row, Sheet, Table, View, names_column
from convcost.render.pages import notation
from convcost.render.pages.explain import arithmetic
from convcost.render.pages.layers import top_table
from convcost.render.pages.totals import change_cell, chosen_columns, paper_table, totals_table

_MOST_BLOCKS = 20
_MOST_FOR_ALL_TABLES = 12


def page(comparison: Comparison, view: View) -> Page:
    reports = comparison.models
    is_capped = view.depth is None and comparison.depth is None
    if view.brief:
        parts: Page = [_heading(comparison), paper_table(comparison, view)]
    else:
        parts = [_heading(comparison), *([Note(view.asked.caption)] if view.asked.caption else [])]
        parts.append(totals_table(comparison, view, has_ratios=view.is_interactive))
        if comparison.all_have("train_memory_bytes"):
            from convcost.render.pages import training

            parts.append(training.table_of_models(comparison.names, reports))
        parts += [Note(_verdict(comparison, number, view)) for number in range(1, len(reports))]
    parts += [Note(f"{r.model}: {text}", "warn") for r in reports for text in notation.caveats(r)]
    rows = [] if view.brief and is_capped else comparison.rows_at(view.depth)
    if view.asked.top:
        parts += [top_table(report, view.asked.top, view, name) for name, report in zip(comparison.names, reports)]
    elif rows:
        parts += _block_tables(comparison, rows, view, is_capped)
    elif not view.brief and all(len(report.blocks) > 3 for report in reports):
        parts.append(Note("These models have too few blocks in common to line them up.", "dim"))
    if view.explain and not view.asked.top:
        parts += map(_arithmetic_table, comparison.names, reports)
    return parts + _footnotes(comparison, parts, view)


def _heading(comparison: Comparison) -> Heading:
    reports = comparison.models
    maps = {(notation.ports(r.graph.inputs, r.graph), notation.ports(r.graph.outputs, r.graph)) for r in reports}
    batches = formatting.listed(dict.fromkeys(notation.batch(report.graph) for report in reports))
    if all(report.forecast and report.forecast.is_per_image for report in reports):
        batches = "one image each"
    subject = "Both" if len(reports) == 2 else "All"
    detail = "{} map {} to {}, {}.".format(subject, *next(iter(maps)), batches) if len(maps) == 1 else f"At {batches}."
    inputs = {given for given, _ in maps}
    if len(inputs) == 1 < len(maps):
        detail = f"{subject} take {next(iter(inputs))}, {batches}."
    return Heading(" vs ".join(comparison.names), detail)


def _footnotes(comparison: Comparison, parts: Page, view: View) -> Page:
    """Only for what the tables show."""
    reports, tables = comparison.models, [part for part in parts if isinstance(part, Table)]
    titles = " ".join(column.title for column in tables[0].columns).lower()
    notes: list[Note] = []
    if comparison.all_have("train_memory_bytes"):
        from convcost.render.pages import training

        notes += [training.footnote(report, report.training) for report in reports if report.training]
    if comparison.all_have("arena_bytes"):
        from convcost.render.pages import micro

        notes += [micro.footnote(report.deployment) for report in reports if report.deployment]
    if "latency" in titles:
        rates = zip(comparison.names, map(notation.throughput, reports))
        notes += [Note(f"{name}: {rate}.") for name, rate in rates if rate]
        conditions = [r.forecast.conditions(is_one_of_several=True) if r.forecast else "unknown" for r in reports]
        owners = [f" of {name}" if len(set(conditions)) > 1 else "" for name in comparison.names]
        notes += [Note(f"Latency{owner} is {each}.", "dim") for owner, each in zip(owners, conditions)]
    fields = [r.field for r in reports if "field" in titles]
    if any(table.columns[0].title == "field" for table in tables):
        fields += [block.field for row in comparison.rows_at(view.depth) for block in row.blocks if block]
    memory = notation.memory_note(*reports) if "peak memory" in titles else ""
    memory = memory.replace("; add --train for training", "") if view.brief else memory
    legends = " ".join(filter(None, [view.convention, memory, notation.field_legend(fields)]))
    return [*dict.fromkeys(notes), Note(legends, "dim")]


def _block_tables(comparison: Comparison, rows: list[MatchedRow], view: View, is_capped: bool) -> Page:
    """A table in which nothing differs is left out."""
    figures: dict[str, Callable[[Any], Number]] = {
        view.asked.work: lambda each: view.asked.in_unit(each.macs),
        "parameters": lambda each: each.params,
    }
    parts: Page = []
    same = []
    for title, figure in figures.items():
        if all(
            surely(figure(b) == figure(row.blocks[0])) if None not in row.blocks else not b or surely(figure(b) == 0)
            for row in rows
            for b in row.blocks
        ):
            same.append(title)
        else:
            parts.append(_block_table(comparison, rows, title, figure, is_capped))
    if len(rows) <= _MOST_FOR_ALL_TABLES or not is_capped:
        table = _field_table(comparison, rows)
        if any(len(set(row.cells[1:]) - {"-"}) > 1 for row in table.rows):
            parts.append(table)
        else:
            same.append("fields")
    if same:
        parts.append(Note(f"The {formatting.in_a_sentence(same)} are the same in every block.", "dim"))
    return parts


def _difference(before: Number, after: Number, noun: str) -> str:
    if surely(before == after):
        return f"the same {noun}"
    if surely(before == 0) or surely(after == 0):
        return f"{formatting.exact(after)} {noun} against {formatting.exact(before)}"
    ratio = divide(after, before)
    if not is_plain(ratio):
        return f"{ratio} times the {noun}"
    ratio = Fraction(ratio)
    direction, factor = ("fewer", 1 / ratio) if ratio < 1 else ("more", ratio)
    if factor >= 2:
        return f"{formatting.times(factor)} {direction} {noun}"
    is_simple = all(1 < part < 50 for part in ratio.as_integer_ratio())
    simple = f"{ratio.numerator} for every {ratio.denominator}" if is_simple else ""
    percent = formatting.share_in_words(abs(ratio - 1), 1)
    return f"{percent} {direction} {noun} ({simple or formatting.times(factor)})"


def _verdict(comparison: Comparison, number: int, view: View) -> str:
    first, report = comparison.models[0], comparison.models[number]
    clauses = [_difference(first.params, report.params, "parameters")]
    work = view.asked.work
    before, after = view.asked.in_unit(first.macs), view.asked.in_unit(report.macs)
    clauses.append(_difference(before, after, work if first.complete and report.complete else f"counted {work}"))
    if clauses[0].replace("parameters", work) == clauses[1]:
        clauses = [clauses[0].replace("parameters", f"parameters and {work}")]
    if fields := _fields(first.field, report.field):
        clauses.append(fields)
    if extra := report.nonlinearities - first.nonlinearities:
        more = "more" if extra > 0 else "fewer"
        clauses.append(formatting.counted(abs(extra), f"{more} activation function"))
    if all(
        each.latency_ms and each.figures["latency_ms"].certainty is not Certainty.AT_LEAST for each in (first, report)
    ):
        time = formatting.change(first.latency_ms, report.latency_ms, "less", "more")
        clauses.append(f"{'the same' if time == 'same' else time} time")
    listed = formatting.in_a_sentence(clauses)
    return f"Against {comparison.names[0]}, {comparison.names[number]} has {listed}."


def _fields(before: ReceptiveField, after: ReceptiveField) -> str:
    """A local size is never given without the global paths beside it. Empty unless both are known."""

    def size(field: ReceptiveField) -> str:
        if field.meets_every_position:
            return "global"
        if not (field.size and field.exact):
            return ""
        return formatting.shape(field.size) + (" (also global)" if field.global_through else "")

    old, new = size(before), size(after)
    if not (old and new):
        return ""
    if old == new:
        return f"the same {new} field"
    return f"a global field against {old}" if new == "global" else f"a field of {new} against {old}"


def _label(row: MatchedRow) -> str:
    return " / ".join(dict.fromkeys(block.name for block in row.blocks if block))


def _block_table(
    comparison: Comparison,
    matched: list[MatchedRow],
    title: str,
    figure: Callable[[Block | Report], Number],
    is_capped: bool,
) -> Table:
    def row(name: str, figures: list[Number | None], is_total: bool = False) -> Row:
        cells: list[Cell | str] = [name]
        for number, value in enumerate(figures):
            cells.append("-" if value is None else formatting.short(value))
            cells += [change_cell(figures[0], value)] if number else []
        return Row(cells, is_total=is_total)

    figures = [(_label(each), [block and figure(block) for block in each.blocks]) for each in matched]
    figures = [(name, each) for name, each in figures if not all(v is None or surely(v == 0) for v in each)]
    if is_capped and len(figures) > _MOST_BLOCKS and all(is_plain(*each) for _, each in figures):
        spreads = [max(v or 0 for v in each) - min(v or 0 for v in each) for _, each in figures]
        order = sorted(range(len(figures)), key=lambda n: -spreads[n])
        rest = [figures[n][1] for n in order[_MOST_BLOCKS:]]
        figures = [figures[n] for n in sorted(order[:_MOST_BLOCKS])]
        figures.append((f"{len(rest):,} others", [sum(v or 0 for v in column) for column in zip(*rest)]))
    rows = [row(*each) for each in figures] + [row("total", list(map(figure, comparison.models)), is_total=True)]
    columns = [names_column(title, 20)]
    for number, name in enumerate(comparison.names):
        columns.append(Column(name))
        if number:
            columns.append(Column("", "left", optional=1 if len(comparison.names) > 2 else 0, is_remark=True))
    return Table(columns, rows)


def _arithmetic_table(name: str, report: Report) -> Table:
    explained = [(block, list(arithmetic(block))) for block in leaf_blocks(report.blocks)]
    rows = [
        Row([b.name, notation.short(b.params), notation.short(b.macs)], details=lines)
        for b, lines in explained
        if lines
    ]
    return Table([names_column(name), Column("params"), Column("MACs")], rows)


def _field_table(comparison: Comparison, matched: list[MatchedRow]) -> Table:
    rows = [
        Row([_label(row), *(notation.field_cell(block.field) if block else "-" for block in row.blocks)])
        for row in matched
    ]
    rows.append(Row(["widest", *(notation.field_cell(report.field) for report in comparison.models)], is_total=True))
    return Table([names_column("field", 20), *map(Column, comparison.names)], rows)


def sheet(comparison: Comparison, view: View) -> Sheet:
    """One row for each model's total, then one for each of its blocks that lines up."""
    if view.asked.columns:
        return sheet_of_totals(comparison, view)
    has_time = all(report.forecast for report in comparison.models)
    asked = [key for key in comparison.models[0].asked_figures if comparison.all_have(key)]
    in_unit = view.asked.in_unit
    titles = ["model", "block", "input", "params", view.asked.unit, "receptive_field", "stride", "global", "exact"]
    titles += ["complete", "peak_memory_bytes", *(["latency_ms", "latency_is"] if has_time else []), *asked]
    rows: list[list[object]] = []
    for name, r in zip(comparison.names, comparison.models):
        inputs = " ".join(formatting.shape(port.tensor.shape) for port in r.graph.inputs)
        rows.append(
            [name, "total", inputs, exported(r.params), exported(in_unit(r.macs)), *notation.field_values(r.field)]
        )
        rows[-1] += [
            r.complete,
            exported(r.peak_memory_bytes),
            *([r.latency_ms, r.forecast.conditions()] if has_time and r.forecast else []),
            *(r.totals()[key] for key in asked),
        ]
    for row in comparison.rows_at(view.depth):
        for name, b in zip(comparison.names, row.blocks):
            if b:
                rows.append(
                    [
                        name,
                        row.name,
                        "",
                        exported(b.params),
                        exported(in_unit(b.macs)),
                        *notation.field_values(b.last.field),
                    ]
                )
                rows[-1] += ["", "", *([b.milliseconds, ""] if has_time else []), *[""] * len(asked)]
    return Sheet(titles, rows)


def sheet_of_totals(comparison: Comparison, view: View) -> Sheet:
    """One row for each model."""
    usual = ["input", *(key for key in comparison.models[0].totals() if comparison.all_have(key))]
    keys = chosen_columns(comparison, view) or usual
    keys += [] if all(report.complete for report in comparison.models) else ["complete"]
    rows = []
    for name, r in zip(comparison.names, comparison.models):
        values = {key: exported(figure.value) for key, figure in r.figures.items()} | {"complete": r.complete}
        values["receptive_field"], values["stride"], *_ = notation.field_values(r.field)
        for key, ports in (("input", r.graph.inputs), ("output", r.graph.outputs)):
            values[key] = " ".join(formatting.shape(port.tensor.shape) for port in ports)
        rows.append([name, *(values[key] for key in keys)])
    return Sheet(["model", *keys], rows)
