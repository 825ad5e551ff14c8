"""The page of `check`."""

from fractions import Fraction
from operator import attrgetter

from convcost.analysis.matching import without_numbering
from convcost.commands.check.judge import Change, Finding, Verdict
from convcost.commands.check.run import Check
from convcost.numbers import formatting
from convcost.numbers.exact import Number
from convcost.render.page import Cell, Column, Command, Heading, Note, Page, Row, Table, View, names_column
from convcost.render.pages import notation

_MOST_LAYERS = 8


def page(check: Check, view: View) -> Page:
    failed = [verdict for verdict in check.models if not verdict.passed]
    total = len(check.models)
    status = f"{len(failed)} of {total} failed" if failed else f"{formatting.counted(total, 'model')} passed"
    parts: Page = [Heading(f"convcost check: {status}", tone="bad" if failed else "good"), _summary(check)]
    for verdict in sorted(check.models, key=lambda verdict: verdict.passed):
        if not verdict.passed or _is_different(verdict) or check.config is None or notation.caveats(verdict.report):
            parts += _details(verdict)
    return parts + _next_steps(check)


def _is_different(verdict: Verdict) -> bool:
    moved = any(f.against == "baseline" and f.actual != f.reference for f in verdict.findings)
    return moved or bool(verdict.changes or verdict.causes)


def _summary(check: Check) -> Table:
    rows = []
    for verdict in check.models:
        report = verdict.report
        figures = [notation.marked(report, key) for key in ("params", "macs", "peak_memory_bytes")]
        status = Cell("ok", "good") if verdict.passed else Cell("FAILED", "bad")
        rows.append(Row([verdict.name, *figures, notation.field_cell(report.field), status]))
    titles = map(Column, ("params", "MACs", "peak memory", "field"))
    return Table([names_column("model"), *titles, Column("result", "left")], rows)


def _percent(part: Number, whole: Number) -> str:
    ratio = abs(Fraction(part) / Fraction(whole)) if whole else None
    return "" if ratio is None else "<0.1%" if ratio < 0.001 else f"{float(100 * ratio):,.{0 if ratio > 1 else 1}f}%"


def _finding_row(finding: Finding) -> Row:
    metric = finding.metric
    baseline = metric.unit.short(finding.reference) if finding.against == "baseline" else ""
    if finding.actual is None:
        return Row([metric.label, baseline, metric.unit.short(finding.allowed), "unknown", Cell("FAILED", "bad")])
    if not finding.passed:
        side, share = "short" if metric.is_minimum else "over", _percent(finding.excess, finding.allowed)
        outcome = f"FAILED, {metric.unit.short(finding.excess)} {side} ({share or 'new'})"
    elif finding.against == "limit":
        outcome = f"ok, {metric.unit.short(-finding.excess)} to spare"
    else:
        growth = finding.actual - finding.reference
        word = ("wider" if growth > 0 else "narrower") if metric.is_minimum else "more" if growth > 0 else "saved"
        outcome = f"ok, {metric.unit.short(abs(growth))} {word} ({_percent(growth, finding.reference)})"
    figures = metric.unit.pair(finding.allowed, finding.actual)
    return Row([metric.label, baseline, *figures, Cell(outcome, "good" if finding.passed else "bad")])


def _details(verdict: Verdict) -> Page:
    report = verdict.report
    source = "" if verdict.name == report.model else f"{report.model}, "
    inputs = formatting.listed(verdict.snapshot.inputs, 4)
    tolerance = f", tolerance {formatting.plain(100 * verdict.tolerance)}%" * bool(
        verdict.baseline and verdict.tolerance
    )
    parts: Page = [Heading(verdict.name, f"{source}{inputs}, {report.dtype}{tolerance}")]
    shown = [f for f in verdict.findings if f.against == "limit" or f.actual != f.reference]
    if shown:
        columns = [Column("figure", "left"), Column("baseline"), Column("limit"), Column("actual")]
        table = Table([*columns, Column("outcome", "left", wraps=True)], list(map(_finding_row, shown)))
        parts.append(table if verdict.baseline else table.only([0, 2, 3, 4]))
    parts += [Note(text, "warn") for text in (*verdict.causes, *notation.caveats(report))]
    failed = {finding.metric.limit for finding in verdict.failures}
    if verdict.changes:
        parts.append(_changes_table(verdict.changes))
    elif not verdict.causes:
        parts += [
            _most_expensive_table(verdict, figure)
            for figure in dict.fromkeys(f.metric.grows_with for f in verdict.failures)
            if figure
        ]
    if "peak_memory" in failed:
        parts.append(Note(f"Memory peaks at {report.peak_layer}."))
    if report.forecast and any(finding.metric.limit == "latency" for finding in verdict.findings):
        parts.append(Note(f"Latency is {report.forecast.conditions()}.", "dim"))
    return parts


def _signed(growth: int) -> Cell:
    return (
        Cell(f"{'+' if growth > 0 else '-'}{formatting.short(abs(growth))}", "bad" if growth > 0 else "good")
        if growth
        else Cell("")
    )


def _describe(change: Change) -> str:
    old, new = change.old, change.new
    if old is None or new is None:
        block = new or old
        return f"{change.kind} {block.op}" if block else ""
    if without_numbering(old.name) != without_numbering(new.name):
        return f"was {old.name}"
    if old.shape != new.shape:
        return f"{old.shape.partition('x')[2]} -> {new.shape.partition('x')[2]}"
    return f"field {old.field} -> {new.field}" if old.identity[1:] == new.identity[1:] else f"changed {new.op}"


def _changes_table(changes: list[Change]) -> Table:
    # A pool whose only change is the size that it is handed would bury the causes.
    changes = [c for c in changes if c.kind != "changed" or c.growth("macs") or c.growth("params")] or changes
    rows = [
        Row([change.name, _describe(change), _signed(change.growth("macs")), _signed(change.growth("params"))])
        for change in changes[:_MOST_LAYERS]
    ]
    if rest := changes[_MOST_LAYERS:]:
        sums = (_signed(sum(change.growth(figure) for change in rest)) for figure in ("macs", "params"))
        rows.append(Row([f"{len(rest):,} more", "", *sums], tone="dim"))
    return Table([names_column("layer"), Column("change", "left", 26), Column("MACs"), Column("params")], rows)


def _most_expensive_table(verdict: Verdict, figure: str) -> Table:
    rows = [
        Row([block.name, notation.short(block.macs), notation.short(block.params), formatting.byte_size(block.memory)])
        for block in sorted(verdict.snapshot.blocks, key=attrgetter(figure), reverse=True)[:5]
    ]
    return Table(
        [
            names_column(f"most {'MACs' if figure == 'macs' else figure}"),
            Column("MACs"),
            Column("params"),
            Column("live memory"),
        ],
        rows,
    )


def _next_steps(check: Check) -> Page:
    against = {finding.against for verdict in check.models for finding in verdict.failures}
    steps: Page = []
    if check.written:
        steps.append(Note(f"Wrote {check.written}. Commit it."))
    if "limit" in against and check.config:
        steps.append(Note(f"To accept a broken limit, first change it in {check.config}."))
    if "baseline" in against:
        steps += [
            Note(f"{'Then' if 'limit' in against else 'To accept this change,'} run this and commit the baseline:"),
            Command(check.accept_command),
        ]
    elif check.passed and any(map(_is_different, check.models)):
        steps += [Note("To make these figures the baseline, run:"), Command(check.accept_command)]
    return steps
