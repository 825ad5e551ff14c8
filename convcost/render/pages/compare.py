"""The page of `compare`."""

from collections.abc import Callable
from fractions import Fraction

from convcost.analysis.blocks import Block, leaf_blocks
from convcost.analysis.figures import Certainty
from convcost.analysis.receptive_field import ReceptiveField
from convcost.commands.compare import Comparison, MatchedRow
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.numbers.exact import Number, divide, exported, is_plain, surely
from convcost.render.page import CONVENTION, Cell, Column, Heading, Note, Page, Row, Sheet, Table, View, names_column
from convcost.render.pages import notation
from convcost.render.pages.explain import arithmetic

_MOST_BLOCKS = 20
_MOST_FOR_ALL_TABLES = 12


def page(comparison: Comparison, view: View) -> Page:
    reports = comparison.models
    maps = {(notation.ports(r.graph.inputs, r.graph), notation.ports(r.graph.outputs, r.graph)) for r in reports}
    batches = formatting.listed(dict.fromkeys(notation.batch(report.graph) for report in reports))
    if reports[0].forecast and reports[0].forecast.is_per_image:
        batches = "one image each"
    subject = "Both" if len(reports) == 2 else "All"
    detail = "{} map {} to {}, {}.".format(subject, *next(iter(maps)), batches) if len(maps) == 1 else f"At {batches}."
    inputs = {given for given, _ in maps}
    if len(inputs) == 1 < len(maps):
        detail = f"{subject} take {next(iter(inputs))}, {batches}."
    parts: Page = [Heading(" vs ".join(comparison.names), detail), _totals_table(comparison, len(inputs) > 1)]
    if reports[0].training:
        from convcost.render.pages import training

        parts += [
            training.table_of_models(comparison.names, reports),
            training.footnote(reports[0], reports[0].training),
        ]
    parts += [Note(_verdict(comparison, number)) for number in range(1, len(reports))]
    parts += [Note(f"{r.model}: {text}", "warn") for r in reports for text in notation.caveats(r)]
    rows = comparison.rows_at(view.depth)
    is_capped = view.depth is None and comparison.depth is None
    if view.brief and is_capped and len(reports) > 2:
        rows = []
    if rows:
        parts.append(_block_table(comparison, rows, "MACs", lambda each: each.macs, is_capped))
        parts.append(_block_table(comparison, rows, "parameters", lambda each: each.params, is_capped))
        if len(rows) <= _MOST_FOR_ALL_TABLES or not is_capped:
            parts.append(_field_table(comparison, rows))
    if view.explain:
        parts += map(_arithmetic_table, comparison.names, reports)
    if reports[0].deployment:
        from convcost.render.pages import micro

        parts.append(micro.footnote(reports[0].deployment))
    if forecast := reports[0].forecast:
        rates = zip(comparison.names, map(notation.throughput, reports))
        parts += [Note(f"{name}: {rate}.") for name, rate in rates if rate]
        parts.append(Note(f"Latency is {forecast.conditions(is_one_of_several=True)}.", "dim"))
    fields = [r.field for r in reports] + [block.last.field for row in rows for block in row.blocks if block]
    parts.append(
        Note(f"{CONVENTION} {notation.memory_note(reports[0])} {notation.field_legend(fields)}".strip(), "dim")
    )
    return parts


def _totals_table(comparison: Comparison, inputs_differ: bool) -> Table:
    reports = comparison.models
    shown: dict[str, Callable[[Report], Cell | str]] = {
        "input": lambda r: notation.ports(r.graph.inputs, r.graph),
        "output": lambda r: notation.ports(r.graph.outputs[:1], r.graph) + (", ..." if r.graph.outputs[1:] else ""),
        "parameters": lambda r: formatting.exact(r.params),
        "MACs": lambda r: notation.marked(r, "macs", formatting.exact),
        "field": lambda r: notation.field_cell(r.field),
        "peak memory": lambda r: notation.marked(r, "peak_memory_bytes"),
        "latency": lambda r: notation.marked(r, "latency_ms"),
    }
    if reports[0].deployment:
        shown["RAM"] = lambda r: notation.marked(r, "arena_bytes")
        shown["flash"] = lambda r: notation.marked(r, "flash_bytes")
    if not inputs_differ:
        del shown["input"]
    if len({str(shown["output"](report)) for report in reports}) == 1:
        del shown["output"]
    if not any(report.forecast for report in reports):
        del shown["latency"]
    if not all(is_plain(report.peak_memory_bytes) for report in reports):
        del shown["peak memory"]
    rows = [Row([name, *(cell(r) for cell in shown.values())]) for name, r in zip(comparison.names, reports)]
    return Table([names_column("model", 20), *map(Column, shown)], rows)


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
    is_simple = all(1 < part < 100 for part in ratio.as_integer_ratio())
    simple = [f"{ratio.denominator}:{ratio.numerator}"] if is_simple else []
    if factor >= 2:
        return f"{formatting.times(factor)} {direction} {noun}" + "".join(f" ({each})" for each in simple)
    percent = formatting.share_in_words(abs(ratio - 1), 1)
    return f"{percent} {direction} {noun} ({', '.join([formatting.times(factor), *simple])})"


def _verdict(comparison: Comparison, number: int) -> str:
    first, report = comparison.models[0], comparison.models[number]
    clauses = [_difference(first.params, report.params, "parameters")]
    clauses.append(
        _difference(first.macs, report.macs, "MACs" if first.complete and report.complete else "counted MACs")
    )
    if clauses[0].replace("parameters", "MACs") == clauses[1]:
        clauses = [clauses[0].replace("parameters", "parameters and MACs")]
    if fields := _fields(first.field, report.field):
        clauses.append(fields)
    if extra := report.nonlinearities - first.nonlinearities:
        more = "more" if extra > 0 else "fewer"
        clauses.append(formatting.counted(abs(extra), f"{more} nonlinearity", f"{more} nonlinearities"))
    if all(
        each.latency_ms and each.figures["latency_ms"].certainty is not Certainty.AT_LEAST for each in (first, report)
    ):
        time = formatting.change(first.latency_ms, report.latency_ms, "less", "more")
        clauses.append(f"{'the same' if time == 'same' else time} time")
    listed = f"{', '.join(clauses[:-1])} and {clauses[-1]}" if clauses[1:] else clauses[0]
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


def _change(before: Number | None, after: Number | None) -> Cell:
    if before is None or after is None:
        if before is after:
            return Cell("")
        return Cell("added" if before is None else "removed", "dim")
    if not is_plain(before, after):
        if surely(before == 0) or not is_plain(ratio := divide(after, before)):
            return Cell("")
        before, after = 1, ratio
    tone = "good" if after < before else "bad"
    return Cell(formatting.change(before, after), "dim" if before == after else tone)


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
            cells += [_change(figures[0], value)] if number else []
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
            columns.append(Column("", "left", optional=1 if len(comparison.names) > 2 else 0))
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
        Row([_label(row), *(notation.field_cell(block.last.field) if block else "-" for block in row.blocks)])
        for row in matched
    ]
    rows.append(Row(["widest", *(notation.field_cell(report.field) for report in comparison.models)], is_total=True))
    return Table([names_column("field", 20), *map(Column, comparison.names)], rows)


def sheet(comparison: Comparison, view: View) -> Sheet:
    """One row for each model's total, then one for each of its blocks that lines up."""
    has_time = all(report.forecast for report in comparison.models)
    asked = list(comparison.models[0].asked_figures)
    titles = ["model", "block", "input", "params", "macs", "receptive_field", "stride", "global", "exact"]
    titles += ["complete", "peak_memory_bytes", *(["latency_ms", "latency_is"] if has_time else []), *asked]
    rows: list[list[object]] = []
    for name, r in zip(comparison.names, comparison.models):
        inputs = " ".join(formatting.shape(port.tensor.shape) for port in r.graph.inputs)
        rows.append([name, "total", inputs, exported(r.params), exported(r.macs), *notation.field_values(r.field)])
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
                    [name, row.name, "", exported(b.params), exported(b.macs), *notation.field_values(b.last.field)]
                )
                rows[-1] += ["", "", *([b.milliseconds, ""] if has_time else []), *[""] * len(asked)]
    return Sheet(titles, rows)
