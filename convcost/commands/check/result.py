"""The result of `check`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from convcost.commands.check.judge import Verdict
from convcost.commands.result import SCHEMA, Result


@dataclass(repr=False, eq=False)
class Check(Result):
    command = "check"

    models: list[Verdict]
    config: Path | None = None
    accept_command: str = ""
    written: Path | None = None
    against: str | None = None
    left: Sequence[str] = ()  # the models that the baseline has, and the config no longer does
    left_since: Sequence[str] = ()  # the same for the baseline that is only shown
    notes: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return not self.left and all(verdict.passed for verdict in self.models)

    @property
    def warnings(self) -> list[str]:
        return [f"{verdict.name}: {warning}" for verdict in self.models for warning in verdict.report.warnings]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "baseline_written": self.written and str(self.written),
            "against": self.against,
            "left": list(self.left),
            "left_since": list(self.left_since),
            "notes": list(self.notes),
            "models": [verdict.to_dict() for verdict in self.models],
        }
