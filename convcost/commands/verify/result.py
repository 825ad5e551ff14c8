"""The outcome of holding our counts against other counters."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from convcost.commands.count import Report
from convcost.commands.result import SCHEMA, Result


class Mismatch(NamedTuple):
    layer: str
    figure: str
    ours: Any
    theirs: Any
    witness: str


class Tally(NamedTuple):
    """A witness's total, and the terms that lead from our MACs to it."""

    witness: str
    total: int | None  # None if it could not run the model
    terms: dict[str, int]
    failure: str = ""


class Observation(NamedTuple):
    subject: str
    text: str
    passed: bool | None = True  # None: it could not be checked


class ModelVerification(NamedTuple):
    report: Report
    tallies: list[Tally]
    findings: list[Observation]
    mismatches: list[Mismatch]
    unconfirmed: Sequence[str] = ()  # the layers that no witness could count

    @property
    def passed(self) -> bool:
        return not (self.mismatches or self.unconfirmed) and all(each.passed is not False for each in self.findings)

    @property
    def has_every_witness(self) -> bool:
        return all(tally.total is not None for tally in self.tallies)

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.report.model,
            "passed": self.passed,
            "totals": self.report.totals(),
            "certainty": self.report.certainty(),
            "witnesses": [tally._asdict() for tally in self.tallies],
            "findings": [finding._asdict() for finding in self.findings],
            "mismatches": [mismatch._asdict() for mismatch in self.mismatches],
            "unconfirmed": list(self.unconfirmed),
        }


class Verification(Result):
    command = "verify"

    def __init__(self, verdicts: list[ModelVerification]) -> None:
        self.models = verdicts

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.models)

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "passed": self.passed, "models": [verdict.to_dict() for verdict in self.models]}
