"""The page of `check`."""

from fractions import Fraction
from operator import attrgetter

from convcost.commands.check.difference import Difference
from convcost.commands.check.finding import Finding
from convcost.commands.check.judge import Verdict
from convcost.commands.check.result import Check
from convcost.numbers import formatting
from convcost.numbers.units import GLOBAL
from convcost.render.page import Cell, Column, Command, Heading, Note, Page, Row, Table, View, names_column
from convcost.render.pages import notation
from convcost.render.pages.blame import changes_table

_SUMMARY = {"params": "params", "macs": "MACs", "weight_bytes": "weights", "peak_memory_bytes": "peak"}
_SHORT_LABELS = _SUMMARY | {"train_memory_bytes": "training", "backward_macs": "backward"}
# By what a figure was held against, and whether it is a minimum.
_FAILURES = {
    ("limit", False): "over the limit",
    ("limit", True): "under the limit",
    ("baseline", False): "above the baseline",
    ("baseline", True): "narrower field",
}
# By whether it is a minimum, and whether it rose.
_DIRECTIONS = {(False, True): "more", (False, False): "saved", (True, True): "wider", (True, False): "narrower"}


def page(check: Check, view: View) -> Page:
    parts: Page = [
        Heading(f"convcost check: {_status(check)}", tone="good" if check.passed else "bad"),
        _summary(check),
        Note("Peak memory is for inference.", "dim"),
    ]
    if check.left:
        parts.append(Note(f"In the baseline, but no longer in the config: {formatting.listed(check.left)}.", "bad"))
    if check.left_since:
        parts.append(Note(f"Left the config {_since(check)}: {formatting.listed(check.left_since)}.", "warn"))
    parts += [Note(text, "warn") for text in check.notes]
    for verdict in sorted(check.models, key=lambda verdict: verdict.passed):
        is_notable = _has_content(verdict.from_baseline) or notation.caveats(verdict.report)
        if not verdict.passed or check.config is None or is_notable:
            parts += _details(verdict)
        if verdict.since and _has_content(verdict.since) and verdict.since != verdict.from_baseline:
            parts += _history(verdict.name, verdict.since, _since(check))
    return parts + _next_steps(check)


def _status(check: Check) -> str:
    total = len(check.models) + len(check.left)
    if failed := len([verdict for verdict in check.models if not verdict.passed]) + len(check.left):
        return f"{failed} of {total} failed"
    status = f"{formatting.counted(total, 'model')} passed"
    if changed := [verdict for verdict in check.models if verdict.since and verdict.since.moved]:
        return f"{status}, and {len(changed)} changed {_since(check)}"
    return status


def _since(check: Check) -> str:
    return f"since {check.against or 'the last baseline'}"


def _has_content(difference: Difference | None) -> bool:
    return difference is not None and not difference.is_empty


def _summary(check: Check) -> Table:
    keys = [*_SUMMARY, *(["train_memory_bytes"] if any(verdict.report.training for verdict in check.models) else [])]
    rows = []
    for verdict in check.models:
        report = verdict.report
        figures = [notation.marked(report, key) if key in report.figures else "" for key in keys]
        rows.append(
            Row([verdict.name, *figures, notation.field_cell(report.field), _change(verdict), _result(verdict)])
        )
    columns = [names_column("model", 14), *(Column(_SHORT_LABELS[key]) for key in keys), Column("field", optional=2)]
    table = Table([*columns, Column("change", "left"), Column("result", "left", wraps=10)], rows)
    return table if check.config else table.without("change")


def _change(verdict: Verdict) -> Cell:
    """The cost that grew most, or failing that, the figure that moved most."""
    difference = verdict.since or verdict.from_baseline
    if verdict.is_new or difference is None:
        return Cell("new" if verdict.is_new else "", "dim")
    costs = [finding for finding in difference.moved if not finding.metric.is_minimum]
    grown = [finding for finding in costs if finding.actual > finding.reference]
    if difference.obstacles and not (grown and verdict.since):  # a reviewer is shown growth, whatever its cause
        return Cell("not comparable", "warn")
    if not costs:
        return Cell("another field" if difference.moved else "same", "dim")
    # People look for MACs first, so another cost leads only if it moved over twice as much.
    finding = max(grown or costs, key=lambda each: abs(_growth(each)) * (2 if each.metric.key == "macs" else 1))
    label = _SHORT_LABELS.get(finding.metric.key, finding.metric.label)
    return Cell(f"{_relative(finding)} {label}", "bad" if grown else "good")


def _growth(finding: Finding) -> Fraction:
    return Fraction(finding.actual - finding.reference, finding.reference or 1)


def _relative(finding: Finding) -> str:
    """+39%, -2.0%, or 100x."""
    if not finding.reference:
        return "new"
    if _growth(finding) >= 9:
        return formatting.times(_growth(finding) + 1).replace(".0x", "x")
    sign = "+" if finding.actual > finding.reference else "-"
    return sign + formatting.percent(abs(_growth(finding)))


def _result(verdict: Verdict) -> Cell:
    reasons = [_FAILURES[finding.against, finding.metric.is_minimum] for finding in verdict.failures]
    if verdict.from_baseline and verdict.from_baseline.obstacles:
        reasons = [*(reason for reason in reasons if "limit" in reason), "needs --update"]
    if not verdict.report.complete:
        reasons.append("uncounted ops")
    elif verdict.has_unknown_training:
        reasons.append("unknown training cost")
    return Cell(", ".join(dict.fromkeys(reasons)), "bad") if reasons else Cell("ok", "good")


def _details(verdict: Verdict) -> Page:
    report, difference = verdict.report, verdict.from_baseline
    facts = [verdict.snapshot.settings["input"], report.dtype]
    if verdict.name != report.model:
        facts.insert(0, report.model)
    if difference and verdict.tolerance:
        facts.append(f"tolerance {formatting.plain(100 * verdict.tolerance)}%")
    parts: Page = [Heading(verdict.name, ", ".join(facts))]
    is_comparable = difference is not None and not difference.obstacles
    if shown := verdict.limits + (difference.moved if difference else []):
        columns = [Column("figure", "left"), Column("baseline"), Column("limit"), Column("actual")]
        rows = [_finding_row(finding, is_comparable) for finding in shown]
        table = Table([*columns, Column("outcome", "left", wraps=20)], rows)
        parts.append(table if difference else table.without("baseline"))
    parts += [Note(text, "warn") for text in notation.caveats(report)]
    if difference:
        parts += _explanation(difference, blames=not difference.obstacles)  # under other settings every layer differs
    if not (difference and (difference.changes or difference.obstacles)):
        figures = dict.fromkeys(finding.metric.grows_with for finding in verdict.failures)
        parts += [_most_expensive_table(verdict, figure) for figure in figures if figure]
    if any(finding.metric.limit == "peak_memory" for finding in verdict.failures):
        parts.append(Note(f"Memory peaks at {report.peak_layer}."))
    if report.training:
        from convcost.render.pages import training

        parts.append(training.footnote(report, report.training))
    if report.deployment:
        from convcost.render.pages import micro

        if any(finding.metric.limit == "ram" for finding in verdict.failures):
            parts.append(Note(f"The arena's planned part peaks at {report.deployment.plan.peak_layer}."))
        parts.append(micro.footnote(report.deployment))
    if report.forecast and any(finding.metric.limit == "latency" for finding in verdict.limits):
        parts.append(Note(f"Latency is {report.forecast.conditions()}.", "dim"))
    return parts


def _finding_row(finding: Finding, is_comparable: bool) -> Row:
    unit, label = finding.metric.unit, finding.metric.label
    baseline = unit.short(finding.reference) if finding.against == "baseline" else ""
    allowed, actual = _pair(finding, finding.allowed)
    if finding.against == "baseline" and not is_comparable:
        baseline, actual = _pair(finding, finding.reference)
        return Row([label, baseline, "", actual, Cell("not comparable", "warn")])
    outcome = "ok" if finding.passed else "FAILED"
    if margin := _margin(finding):
        outcome += f", {margin}"
    return Row([label, baseline, allowed, actual, Cell(outcome, "good" if finding.passed else "bad")])


def _pair(finding: Finding, other: int) -> tuple[str, str]:
    unit = finding.metric.unit
    return (unit.short(other), "unknown") if finding.actual is None else unit.pair(other, finding.actual)


def _has_sizes(finding: Finding) -> bool:
    """An unknown or a global field has none."""
    return finding.actual is not None and not (
        finding.metric.is_minimum and GLOBAL in (finding.actual, finding.reference)
    )


def _margin(finding: Finding) -> str:
    write = finding.metric.unit.short
    if not _has_sizes(finding):
        return ""
    if not finding.passed:
        share = formatting.percent(Fraction(finding.excess) / Fraction(finding.allowed)) if finding.allowed else "new"
        return f"{write(finding.excess)} {'short' if finding.metric.is_minimum else 'over'} ({share})"
    if finding.against == "limit":
        return f"{write(-finding.excess)} to spare"
    direction = _DIRECTIONS[finding.metric.is_minimum, finding.actual > finding.reference]
    return f"{write(abs(finding.actual - finding.reference))} {direction} ({formatting.percent(abs(_growth(finding)))})"


def _explanation(difference: Difference, blames: bool) -> Page:
    parts: Page = [Note(text, "warn") for text in (*difference.obstacles, *difference.notes)]
    if difference.changes and blames:
        parts.append(changes_table(difference.changes))
    return parts


def _history(name: str, difference: Difference, since: str) -> Page:
    rows = []
    for finding in difference.moved:
        is_worse = finding.actual is None or (finding.actual > finding.reference) != finding.metric.is_minimum
        change = Cell(_relative(finding) if _has_sizes(finding) else "", "bad" if is_worse else "good")
        rows.append(Row([finding.metric.label, *_pair(finding, finding.reference), change]))
    table = Table([Column("figure", "left"), Column("old"), Column("new"), Column("change")], rows)
    return [Heading(name, since), *([table] if rows else []), *_explanation(difference, blames=True)]


def _most_expensive_table(verdict: Verdict, figure: str) -> Table:
    rows = [
        Row([block.name, notation.short(block.macs), notation.short(block.params), formatting.byte_size(block.memory)])
        for block in sorted(verdict.snapshot.blocks, key=attrgetter(figure), reverse=True)[:5]
    ]
    title = f"most {'MACs' if figure == 'macs' else figure}"
    return Table([names_column(title), *map(Column, ("MACs", "params", "live memory"))], rows)


def _next_steps(check: Check) -> Page:
    differences = [verdict.from_baseline for verdict in check.models if verdict.from_baseline]
    breaks_a_limit = any(not finding.passed for verdict in check.models for finding in verdict.limits)
    steps: Page = []
    if check.written:
        steps.append(Note(f"Wrote {check.written}. Commit it."))
    if breaks_a_limit and check.config:
        steps.append(Note(f"To accept a broken limit, first change it in {check.config}."))
    if check.left or not all(difference.passed for difference in differences):
        start = "Then" if breaks_a_limit else "To accept this change,"
        steps += [Note(f"{start} run this and commit the baseline:"), Command(check.accept_command)]
    elif check.passed and differences and (check.notes or any(map(_has_content, differences))):
        steps += [Note("To make these figures the baseline, run:"), Command(check.accept_command)]
    return steps
