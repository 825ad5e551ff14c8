"""One figure, held against what it may be."""

from typing import Any, NamedTuple

from convcost.analysis.metrics import Metric
from convcost.numbers.exact import Number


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

    @property
    def has_moved(self) -> bool:
        return self.actual != self.reference

    def to_dict(self) -> dict[str, Any]:
        figures = {"reference": self.reference, "limit": self.allowed, "actual": self.actual}
        figures["excess"] = self.excess and max(self.excess, 0)
        head = {"metric": self.metric.limit, "against": self.against, "passed": self.passed}
        return head | {key: self.metric.unit.export(value) for key, value in figures.items()}
