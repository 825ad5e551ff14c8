"""The page of `check`."""

from fractions import Fraction
from operator import attrgetter

from convcost import phrases
from convcost.dims import Number
from convcost.gate.check import Check
from convcost.gate.judge import Change, Finding, Verdict
from convcost.render import words
from convcost.render.page import Cell, Column, Command, Heading, Note, Page, Row, Table, View, names_column

_MOST_LAYERS = 8


def page(check: Check, view: View) -> Page:
    failed = [verdict for verdict in check.models if not verdict.passed]
    total = len(check.models)
    status = f"{len(failed)} of {total} failed" if failed else f"{phrases.counted(total, 'model')} passed"
    parts: Page = [Heading(f"convcost check: {status}", tone="bad" if failed else "good"), _summary(check)]
    for verdict in sorted(check.models, key=lambda verdict: verdict.passed):
        if not verdict.passed or _is_different(verdict) or check.config is None or words.caveats(verdict.report):
            parts += _details(verdict)
    return parts + _next_steps(check)


def _is_different(verdict: Verdict) -> bool:
    moved = any(f.against == "baseline" and f.actual != f.reference for f in verdict.findings)
    return moved or bool(verdict.changes or verdict.causes)


def _summary(check: Check) -> Table:
    rows = []
    for verdict in check.models:
        report = verdict.report
        macs = "≥" * (not report.complete) + phrases.short(report.macs)
        figures = phrases.short(report.params), macs, phrases.byte_size(report.peak_memory_bytes)
        status = Cell("ok", "good") if verdict.passed else Cell("FAILED", "bad")
        rows.append(Row([verdict.name, *figures, words.field_cell(report.field), status]))
    titles = map(Column, ("params", "MACs", "peak memory", "field"))
    return Table([names_column("model"), *titles, Column("result", "left")], rows)


def _percent(part: Number, whole: Number) -> str:
    ratio = abs(Fraction(part) / Fraction(whole)) if whole else None
    return "" if ratio is None else "<0.1%" if ratio < 0.001 else f"{float(100 * ratio):,.{0 if ratio > 1 else 1}f}%"


def _finding_row(finding: Finding, tolerance: Fraction) -> Row:
    metric, against = finding.metric, finding.against
    if against == "baseline" and tolerance:
        against += f" {'-' if metric.is_minimum else '+'}{phrases.plain(100 * tolerance)}%"
    if finding.actual is None:
        return Row([metric.label, against, metric.short(finding.allowed), "unknown", Cell("cannot be checked", "bad")])
    if not finding.passed:
        amount = metric.short(finding.excess)
        side, share = "short" if metric.is_minimum else "over", _percent(finding.excess, finding.allowed)
        outcome = Cell(f"{amount} {side} ({share or 'new'})", "bad")
    elif finding.against == "limit":
        outcome = Cell(f"ok, {metric.short(-finding.excess)} to spare", "good")
    else:
        growth = finding.actual - finding.reference
        word = ("wider" if growth > 0 else "narrower") if metric.is_minimum else "more" if growth > 0 else "saved"
        outcome = Cell(f"{metric.short(abs(growth))} {word} ({_percent(growth, finding.reference)})", "good")
    return Row([metric.label, against, *metric.pair(finding.allowed, finding.actual), outcome])


def _details(verdict: Verdict) -> Page:
    report = verdict.report
    source = "" if verdict.name == report.model else f"{report.model}, "
    inputs = phrases.listed(verdict.snapshot.inputs, 4)
    parts: Page = [Heading(verdict.name, f"{source}{inputs}, {report.dtype}")]
    shown = [f for f in verdict.findings if f.against == "limit" or f.actual != f.reference]
    if shown:
        columns = [Column("figure", "left"), Column("against", "left"), Column("limit"), Column("actual")]
        parts.append(
            Table(
                [*columns, Column("outcome", "left", wraps=True)], [_finding_row(f, verdict.tolerance) for f in shown]
            )
        )
    parts += [Note(text, "warn") for text in (*verdict.causes, *words.caveats(report))]
    failed = {finding.metric.name for finding in verdict.failures}
    if verdict.changes:
        parts.append(_changes_table(verdict.changes))
    elif failed - {"min_receptive_field"} and not verdict.causes:
        parts.append(_dearest_table(verdict, failed))
    if "peak_memory" in failed:
        parts.append(Note(f"Memory peaks at {report.peak_layer}."))
    if report.forecast and any(finding.metric.name == "latency" for finding in verdict.findings):
        parts.append(Note(f"Latency is {report.forecast.conditions()}.", "dim"))
    return parts


def _signed(growth: int) -> Cell:
    return (
        Cell(f"{'+' if growth > 0 else '-'}{phrases.short(abs(growth))}", "bad" if growth > 0 else "good")
        if growth
        else Cell("")
    )


def _changes_table(changes: list[Change]) -> Table:
    rows = []
    for change in changes[:_MOST_LAYERS]:
        what = f"was {change.old.name}" if change.kind == "renamed" and change.old else change.kind
        if change.kind == "changed" and change.old and change.new and change.old.identity == change.new.identity:
            what = f"field {change.old.field} -> {change.new.field}"
        rows.append(Row([change.name, what, _signed(change.growth("macs")), _signed(change.growth("params"))]))
    if rest := changes[_MOST_LAYERS:]:
        sums = (_signed(sum(change.growth(figure) for change in rest)) for figure in ("macs", "params"))
        rows.append(Row([f"{len(rest):,} more", "", *sums], tone="dim"))
    return Table([names_column("layer"), Column("change", "left", 16), Column("MACs"), Column("params")], rows)


def _dearest_table(verdict: Verdict, failed: set[str]) -> Table:
    weighs_most = failed & {"params", "weight_memory"}
    figure = "macs" if failed & {"macs", "latency"} else "params" if weighs_most else "memory"
    rows = [
        Row([block.name, words.short(block.macs), words.short(block.params), phrases.byte_size(block.memory)])
        for block in sorted(verdict.snapshot.blocks, key=attrgetter(figure), reverse=True)[:5]
    ]
    return Table([names_column("largest layers"), Column("MACs"), Column("params"), Column("live memory")], rows)


def _next_steps(check: Check) -> Page:
    against = {finding.against for verdict in check.models for finding in verdict.failures}
    steps: Page = []
    if check.written:
        steps.append(Note(f"Wrote {check.written}. Commit it."))
    if "limit" in against and check.config:
        steps.append(Note(f"To accept a broken limit, change it in {check.config}. The baseline is kept until then."))
    if "baseline" in against:
        steps += [Note("To accept this change, run this and commit the baseline:"), Command(check.accept_command)]
    elif check.passed and any(map(_is_different, check.models)):
        steps += [Note("To make these figures the baseline, run:"), Command(check.accept_command)]
    return steps
