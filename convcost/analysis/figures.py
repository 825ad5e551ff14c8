"""A figure is a value, how far to trust it, and why."""

from enum import StrEnum
from typing import Any, NamedTuple


class Certainty(StrEnum):
    EXACT = "exact"
    AT_LEAST = "at_least"
    AT_MOST = "at_most"
    ESTIMATE = "estimate"  # with an error that its source states
    UNKNOWN = "unknown"  # any value is a guess


class Figure(NamedTuple):
    value: Any
    certainty: Certainty = Certainty.EXACT
    reasons: tuple[str, ...] = ()  # each a clause, such as "these ops are uncounted: fft_r2c"
    is_for_this_run: bool = True  # not so for a time per image at another batch

    def weakened(self, certainty: Certainty, reason: str) -> "Figure":
        """With one more doubt. A value that may be too low and may be too high is unknown."""
        if self.certainty not in (Certainty.EXACT, Certainty.ESTIMATE, certainty):
            certainty = Certainty.UNKNOWN
        return self._replace(certainty=certainty, reasons=(*self.reasons, reason))

    def with_value(self, value: Any) -> "Figure":
        return self._replace(value=value)
