"""Holds one model against its limits and its baselines."""

from fractions import Fraction
from typing import Any, NamedTuple

from convcost.commands.check.baseline import Baseline
from convcost.commands.check.config import Entry
from convcost.commands.check.difference import Difference, difference
from convcost.commands.check.finding import Finding
from convcost.commands.check.snapshot import Snapshot
from convcost.commands.count import Report
from convcost.errors import ConvcostError


class Verdict(NamedTuple):
    name: str
    report: Report
    snapshot: Snapshot
    tolerance: Fraction
    limits: list[Finding]
    from_baseline: Difference | None  # the one that it must pass
    since: Difference | None  # only shown: from the baseline that --update replaces, or from that of --against
    is_new: bool  # that earlier baseline did not have it

    @property
    def findings(self) -> list[Finding]:
        return self.limits + (self.from_baseline.findings if self.from_baseline else [])

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.passed]

    @property
    def passed(self) -> bool:
        is_known = self.report.complete and not self.has_unknown_training
        return is_known and not self.failures and (not self.from_baseline or self.from_baseline.passed)

    @property
    def has_unknown_training(self) -> bool:
        return self.report.training is not None and self.report.training.is_a_bound

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model": self.report.model,
            "passed": self.passed,
            "uncounted": self.report.uncounted,
            "totals": self.report.totals(),
            "certainty": self.report.certainty(),
            **(self.from_baseline.to_dict() if self.from_baseline else {"causes": [], "changes": []}),
            "findings": [finding.to_dict() for finding in self.findings],
            "since": self.since and self.since.to_dict(),
        }


def judge(entry: Entry, report: Report, binding: Baseline | None = None, earlier: Baseline | None = None) -> Verdict:
    snapshot = Snapshot.of(report)
    depends_on_input = entry.has_baseline or any(limit.metric.depends_on_input for limit in entry.limits)
    if report.graph.input_is_guessed and depends_on_input:
        guess = snapshot.settings["input"]
        raise ConvcostError(
            f"{entry.name}: its cost depends on its input, and a guess cannot be checked. "
            f'Give the shape, as in --input {guess}, or input = "{guess}" in the config.'
        )
    limits = [Finding(each.metric, "limit", each.value, each.value, each.actual_in(report)) for each in entry.limits]

    def against(baseline: Baseline | None) -> Difference | None:
        if baseline is None or entry.name not in baseline.own:
            return None
        return difference(report, baseline.own[entry.name], snapshot, entry.tolerance)

    is_new = earlier is not None and entry.has_baseline and entry.name not in earlier.own
    from_baseline = against(binding) if entry.has_baseline else None
    return Verdict(entry.name, report, snapshot, entry.tolerance, limits, from_baseline, against(earlier), is_new)
