"""How a model differs from what a baseline holds of it."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from convcost.analysis.figures import Certainty
from convcost.analysis.metrics import BY_LIMIT, METRICS
from convcost.commands.check.blame import Change, changes_between
from convcost.commands.check.finding import Finding
from convcost.commands.check.rule_changes import rule_changes
from convcost.commands.check.snapshot import Snapshot, blocks_as_under
from convcost.commands.count import Report
from convcost.graph import BITS
from convcost.numbers.exact import ceil_div
from convcost.numbers.units import GLOBAL

_MAY_NOT_GROW = [metric for metric in METRICS if metric.may_not_grow]
_FIELD = BY_LIMIT["min_receptive_field"]
_STORED_WEIGHTS = BY_LIMIT["weight_memory"]._replace(label="stored weights", limit="stored_weights")
_SETTING_NAMES = {
    "input": "The input",
    "dtype": "The dtype",
    "set": "`set`",
    "until": "`until`",
    "part": "The part that runs",
    "train": "The training step",
}


class Difference(NamedTuple):
    findings: list[Finding]
    changes: list[Change]
    obstacles: list[str]  # why its figures cannot be held against the baseline's
    notes: list[str]

    @property
    def passed(self) -> bool:
        return not self.obstacles and all(finding.passed for finding in self.findings)

    @property
    def moved(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.has_moved]

    @property
    def is_empty(self) -> bool:
        return not (self.moved or self.changes or self.obstacles or self.notes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "causes": self.obstacles + self.notes,
            "findings": [finding.to_dict() for finding in self.findings],
            "changes": [change.to_dict() for change in self.changes],
        }


def difference(report: Report, old: Snapshot, new: Snapshot, tolerance: Fraction) -> Difference:
    """`new` is the snapshot of `report`."""
    findings = [*_growth(old, new, tolerance), *_field(old.totals, new.totals, tolerance)]
    worse = {finding.metric.limit for finding in findings if not finding.passed}
    blocks = new.blocks if old.rules == new.rules else blocks_as_under(old.rules, report)
    result = Difference(findings, changes_between(old.blocks, blocks, worse), list(_changed_settings(old, new)), [])
    if old.may_be_anothers and result.moved:
        result.obstacles.append(
            "Another config has a model of this name, and a baseline of format 1 may hold that one."
        )
    for what in ("weights", "activations"):
        before, now = old.stored.get(what), new.stored[what]
        if before and now and before != now:
            remarks = result.obstacles if BITS[now] > BITS[before] else result.notes
            remarks.append(f"The {what} were stored as {before}, and are now {now}.")
    if rules := rule_changes(report, old, {finding.metric.limit for finding in result.moved}):
        result.notes.append(f"A counting rule has changed since this baseline was made: {'; '.join(rules)}.")
    return result


def _changed_settings(old: Snapshot, new: Snapshot) -> Iterator[str]:
    for key, name in _SETTING_NAMES.items():
        before, now = old.settings.get(key, "" if key == "train" else None), new.settings[key]
        if key == "input" and old.rules == 1:  # which held only the shapes
            now = ", ".join(each.partition(":")[0] for each in now.split(", ") if "value:" not in each)
        if before is None or before == now:
            continue
        if key == "input" and _without_batches(before) == _without_batches(now):
            name = "The batch of the input"
        yield f"{name} changed from {before or 'nothing'} to {now or 'nothing'}."


def _without_batches(inputs: str) -> list[str]:
    return [each.partition("x")[2] or each for each in inputs.split(", ")]


def _growth(old: Snapshot, new: Snapshot, tolerance: Fraction) -> Iterator[Finding]:
    both = old.totals.keys() & new.totals.keys()
    figures = [(each, old.totals[each.key], new.totals[each.key]) for each in _MAY_NOT_GROW if each.key in both]
    # A dtype hides what a quantized file really holds.
    is_hidden = new.stored["weight_bytes"] != new.totals["weight_bytes"]
    if old.stored.get("weights", "float32") not in ("float32", "") and is_hidden:
        figures.append((_STORED_WEIGHTS, old.stored["weight_bytes"], new.stored["weight_bytes"]))
    for metric, before, now in figures:
        yield Finding(metric, "baseline", before, before * (1 + tolerance) // 1, now)


def _field(old: dict[str, Any], new: dict[str, Any], tolerance: Fraction) -> Iterator[Finding]:
    before, after = old["receptive_field"], new["receptive_field"]
    if old.get("meets_every_position"):
        before, tolerance = [GLOBAL], Fraction(0)
        after = after and [min(after)]
    if not before:
        return
    if new["meets_every_position"]:
        # With no record of it, the old model may have been global too. Then only the local sizes tell of a change.
        is_as_before = "meets_every_position" not in old and after == before
        axes = [(min(before), min(before) if is_as_before else GLOBAL)]
    elif after and _can_be_compared(old, new):
        axes = list(zip(before, after))
    else:
        axes = [(min(before), None)]
    was, now = min(axes, key=lambda axis: Fraction(axis[1] or 0, axis[0]))
    yield Finding(_FIELD, "baseline", was, ceil_div(was * (1 - tolerance), 1), now)


def _can_be_compared(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """An upper bound could hide a smaller field, unless the baseline was no surer."""
    if new["receptive_field_certainty"] in (Certainty.EXACT, Certainty.AT_LEAST):
        return True
    return not old.get("receptive_field_exact", True) and old.get("receptive_field_certainty") != Certainty.AT_LEAST
