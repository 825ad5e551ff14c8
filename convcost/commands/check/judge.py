"""Holds one model against its limits and its baseline."""

from fractions import Fraction
from typing import Any, NamedTuple

from convcost.analysis.matching import match, without_numbering
from convcost.analysis.metrics import BY_LIMIT, METRICS, Metric
from convcost.commands.check.baseline import BlockRecord, Snapshot
from convcost.commands.check.config import Entry
from convcost.commands.count import Report
from convcost.errors import ConvcostError
from convcost.numbers.exact import Number

_MAY_NOT_GROW = [metric for metric in METRICS if metric.may_not_grow]


class Finding(NamedTuple):
    """One figure against one limit, or against its baseline."""

    metric: Metric
    against: str  # limit or baseline
    reference: Number
    allowed: Number
    actual: Number  # None: no longer known

    @property
    def excess(self) -> Number:
        if self.actual is None:
            return None
        return self.allowed - self.actual if self.metric.is_minimum else self.actual - self.allowed

    @property
    def passed(self) -> bool:
        return self.actual is not None and self.excess <= 0

    def to_dict(self) -> dict[str, Any]:
        figures = {"reference": self.reference, "limit": self.allowed, "actual": self.actual}
        figures["excess"] = self.excess and max(self.excess, 0)
        head = {"metric": self.metric.limit, "against": self.against, "passed": self.passed}
        return head | {key: self.metric.unit.export(value) for key, value in figures.items()}


class Change(NamedTuple):
    old: BlockRecord | None
    new: BlockRecord | None

    @property
    def name(self) -> str:
        return (self.new or self.old).name  # type: ignore[union-attr]

    @property
    def kind(self) -> str:
        if self.old is None or self.new is None:
            return "added" if self.new else "removed"
        is_same = self.old.identity[1:] == self.new.identity[1:]
        return "renamed" if is_same and self.old.name != self.new.name else "changed"

    def growth(self, figure: str) -> int:
        return getattr(self.new, figure, 0) - getattr(self.old, figure, 0)

    def to_dict(self) -> dict[str, Any]:
        head = {"name": self.name, "change": self.kind, "was": self.old and self.old.name}
        return head | {"params": self.growth("params"), "macs": self.growth("macs")}


class Verdict(NamedTuple):
    name: str
    report: Report
    snapshot: Snapshot
    findings: list[Finding]
    changes: list[Change]  # largest first
    baseline: Snapshot | None
    tolerance: Fraction

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]

    @property
    def passed(self) -> bool:
        return self.report.complete and not self.failures

    @property
    def causes(self) -> list[str]:
        """Changes in how the model was counted, not in the model."""
        if self.baseline is None:
            return []
        pairs = {
            "input": (", ".join(self.baseline.inputs), ", ".join(self.snapshot.inputs)),
            "dtype": (self.baseline.dtype, self.snapshot.dtype),
        }
        return [f"The {what} changed from {old} to {new}." for what, (old, new) in pairs.items() if old != new]

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model": self.report.model,
            "passed": self.passed,
            "uncounted": self.report.uncounted,
            "totals": self.report.totals(),
            "certainty": self.report.certainty(),
            "causes": self.causes,
            "findings": [finding.to_dict() for finding in self.findings],
            "changes": [change.to_dict() for change in self.changes],
        }


def judge(entry: Entry, report: Report, baseline: Snapshot | None) -> Verdict:
    snapshot = Snapshot.of(report)
    depends_on_input = entry.has_baseline or any(limit.metric.depends_on_input for limit in entry.limits)
    if report.graph.input_is_guessed and depends_on_input:
        raise ConvcostError(
            f"{entry.name}: its cost depends on its input, and a guess cannot be checked. "
            f'Give the shape, as in --input {snapshot.inputs[0]}, or input = "{snapshot.inputs[0]}" in the config.'
        )
    findings = [
        Finding(limit.metric, "limit", limit.value, limit.value, limit.actual_in(report)) for limit in entry.limits
    ]
    changes = []
    if baseline is not None:
        findings += _against_baseline(baseline.totals, snapshot.totals, entry.tolerance)
        changes = _changes(baseline, snapshot, {finding.metric.limit for finding in findings if not finding.passed})
    return Verdict(entry.name, report, snapshot, findings, changes, baseline, entry.tolerance)


def _against_baseline(old: dict[str, Any], new: dict[str, Any], tolerance: Fraction) -> list[Finding]:
    findings = [
        Finding(metric, "baseline", old[metric.key], old[metric.key] * (1 + tolerance) // 1, new[metric.key])
        for metric in _MAY_NOT_GROW
    ]
    if before := old["receptive_field"]:
        after = new["receptive_field"]
        # A bound could hide a smaller field, unless the baseline was one too.
        is_comparable = after and (new["receptive_field_exact"] or not old.get("receptive_field_exact", True))
        axes = list(zip(before, after)) if is_comparable else [(min(before), None)]
        was, now = min(axes, key=lambda axis: Fraction(axis[1] or 0, axis[0]))
        findings.append(Finding(BY_LIMIT["min_receptive_field"], "baseline", was, -(-was * (1 - tolerance) // 1), now))
    return findings


def _changes(old: Snapshot, new: Snapshot, failed: set[str]) -> list[Change]:
    pairs = match([block.identity for block in old.blocks], [block.identity for block in new.blocks])
    matched = [Change(None if i is None else old.blocks[i], None if j is None else new.blocks[j]) for i, j in pairs]
    changes = _without_group_renames([change for change in matched if not _is_unchanged(change)])
    if not changes and "min_receptive_field" in failed:  # as after a change of dilation: name where the fields part
        changes = [c for c in matched if c.old and c.new and c.old.field != c.new.field][:1]
    order = ("params", "macs") if "params" in failed and "macs" not in failed else ("macs", "params")
    sign = 1 if sum(change.growth(order[0]) for change in changes) >= 0 else -1
    return sorted(changes, key=lambda change: [-sign * change.growth(figure) for figure in order])


def _without_group_renames(changes: list[Change]) -> list[Change]:
    """Renaming a group renames every layer in it: report the group, once."""
    kept: dict[object, Change] = {}
    for change in changes:
        if change.kind == "renamed" and change.old and change.new:
            old, new = change.old.name.split("."), change.new.name.split(".")
            while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
                del old[-1], new[-1]
            change = Change(change.old._replace(name=".".join(old)), change.new._replace(name=".".join(new)))
        kept.setdefault((change.name, change.kind), change)
    return list(kept.values())


def _is_unchanged(change: Change) -> bool:
    """Numbers in a name shift when a layer is inserted before it, which is not a change of its own."""
    if change.old is None or change.new is None or change.old.identity[1:] != change.new.identity[1:]:
        return False
    return without_numbering(change.old.name) == without_numbering(change.new.name)
