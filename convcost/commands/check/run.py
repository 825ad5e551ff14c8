"""Checks every model of a config, or one model against limits."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from convcost.commands.check.baseline import NewerBaseline, read_baseline, write_baseline
from convcost.commands.check.config import Config, Entry, load_config
from convcost.commands.check.judge import Verdict, judge
from convcost.commands.count import Report, count
from convcost.commands.limits import Limit
from convcost.commands.options import Options
from convcost.commands.result import SCHEMA, Result
from convcost.errors import ConvcostError
from convcost.readers import Model, find_model


class Check(Result):
    command = "check"

    def __init__(
        self, verdicts: list[Verdict], config: Path | None = None, accept_command: str = "", written: Path | None = None
    ) -> None:
        self.models = verdicts
        self.config = config
        self.accept_command = accept_command
        self.written = written

    @property
    def passed(self) -> bool:
        return all(verdict.passed for verdict in self.models)

    @property
    def warnings(self) -> list[str]:
        return [f"{verdict.name}: {warning}" for verdict in self.models for warning in verdict.report.warnings]

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "passed": self.passed,
            "baseline_written": self.written and str(self.written),
            "models": [verdict.to_dict() for verdict in self.models],
        }


def check_model(model: Model, options: Options, limits: list[Limit]) -> Check:
    if not limits:
        raise ConvcostError(
            "There is nothing to check. Give a limit such as macs=300M with --limit, or no MODEL to check the config."
        )
    report = count(model, options.settled_for(model))
    return Check([judge(Entry(report.model, model.name, options, limits), report, None)])


def check_config(path: Path | None, update: bool) -> Check:
    config = load_config(path)
    command = "convcost check --update" + (f" --config {shlex.quote(str(path))}" if path else "")
    tracked = [entry.name for entry in config.entries if entry.has_baseline]
    if update:
        return _update(config, tracked, command)
    baseline = read_baseline(config.baseline_path, command) if tracked else {}
    for name in (name for name in tracked if name not in baseline):
        raise ConvcostError(f"The baseline {config.baseline_path} has no model '{name}'. Add it: {command}")
    verdicts = [judge(e, _count(config, e), baseline[e.name] if e.has_baseline else None) for e in config.entries]
    return Check(verdicts, config.path, command)


def _count(config: Config, entry: Entry) -> Report:
    try:
        model = find_model(entry.model, config.path.parent)
        return count(model, entry.options.settled_for(model))
    except ConvcostError as error:
        raise ConvcostError(f"[models.{entry.name}] {error}") from error


def _update(config: Config, tracked: Sequence[str], command: str) -> Check:
    if not tracked:
        raise ConvcostError(f"{config.path} sets baseline = false, so there is no baseline to update.")
    try:
        read_baseline(config.baseline_path, command)
    except NewerBaseline:
        raise  # it may hold what this version would drop
    except ConvcostError:
        pass
    verdicts = [judge(entry, _count(config, entry), None) for entry in config.entries]
    # Accepting a change never accepts a broken limit or an uncounted op.
    if not all(verdict.passed for verdict in verdicts):
        return Check(verdicts, config.path, command)
    write_baseline(config.baseline_path, {v.name: v.snapshot for v in verdicts if v.name in tracked})
    return Check(verdicts, config.path, command, config.baseline_path)
