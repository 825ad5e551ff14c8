"""Checks every model of a config, or one model against limits."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from convcost.commands.check.baseline import (
    Baseline,
    DamagedBaseline,
    NewerBaseline,
    read_baseline,
    read_baseline_at,
    write_baseline,
)
from convcost.commands.check.config import Config, Entry, load_config
from convcost.commands.check.judge import judge
from convcost.commands.check.result import Check
from convcost.commands.count import Report, count
from convcost.commands.limits import Limit, with_limits
from convcost.commands.options import Options
from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.readers import Model, find_model

_EMPTY = Baseline({}, {})


def check_model(model: Model, options: Options, limits: list[Limit]) -> Check:
    if not limits:
        raise ConvcostError(
            "There is nothing to check. Give a limit such as macs=300M with --limit, or no MODEL to check the config."
        )
    report = count(model, with_limits(options, limits).settled_for(model))
    return Check([judge(Entry(report.model, model.name, options, limits), report)])


def check_config(path: Path | None, update: bool, against: str | None) -> Check:
    config = load_config(path)
    command = "convcost check --update" + (f" --config {shlex.quote(str(path))}" if path else "")
    if not config.tracked and (update or against is not None):
        raise ConvcostError(
            f"{config.path} sets baseline = false, so there is no baseline to update or to look back to."
        )
    notes: list[str] = []
    current = _replaceable(config, command) if update else _binding(config, command)
    earlier = current if update else None
    if against is not None:
        earlier = _in_commit(against, config, notes)
    left_since = _left(earlier, config)
    earlier = earlier and _following_a_rename(earlier, config, notes)
    verdicts = [judge(entry, _count(config, entry), None if update else current, earlier) for entry in config.entries]
    result = Check(verdicts, config.path, command, None, against, left_since=left_since, notes=notes)
    if not update:
        result.left = _left(current, config) if config.tracked else []
        notes += _blind_spots(current, config, result.left)
    elif result.passed:  # accepting a change never accepts a broken limit or an uncounted op
        write_baseline(config, {v.name: v.snapshot for v in verdicts if v.name in config.tracked}, current.others)
        result.written = config.baseline_path
    return result


def _count(config: Config, entry: Entry) -> Report:
    try:
        model = find_model(entry.model, config.path.parent)
        return count(model, entry.options.settled_for(model))
    except ConvcostError as error:
        raise ConvcostError(f"[models.{entry.name}] {error}") from error


def _binding(config: Config, command: str) -> Baseline:
    if not config.tracked:  # it binds nothing, but what it holds is named
        with suppress(ConvcostError):
            return read_baseline(config) or _EMPTY
        return _EMPTY
    try:
        baseline = read_baseline(config)
    except DamagedBaseline as error:
        raise ConvcostError(f"{error} Restore it from git, or remake it: {command}") from None
    if baseline is None:
        raise ConvcostError(f"There is no baseline {config.baseline_path}. Make it, and commit it: {command}")
    for name in (name for name in config.tracked if name not in baseline.own):
        gone = f" It has {formatting.listed(left)}, which left the config." if (left := _left(baseline, config)) else ""
        raise ConvcostError(
            f"The baseline {config.baseline_path} has no model '{name}' for {config.path.name}.{gone} Add it: {command}"
        )
    return baseline


def _replaceable(config: Config, command: str) -> Baseline:
    try:
        return read_baseline(config) or _EMPTY
    except DamagedBaseline as error:
        if neighbours := config.neighbours():
            raise ConvcostError(
                f"{error} It also serves {formatting.listed(neighbours)}. "
                f"Restore it from git, or delete it and remake each config's part: {command}"
            ) from None
        return _EMPTY


def _in_commit(ref: str, config: Config, notes: list[str]) -> Baseline | None:
    """A damaged one must not block the change that mends it."""
    try:
        baseline = read_baseline_at(ref, config)
    except (DamagedBaseline, NewerBaseline) as error:
        notes.append(str(error))
        return None
    if baseline is None:
        notes.append(f"There is no baseline in {ref}, so every model is new.")
    return baseline or _EMPTY


def _following_a_rename(earlier: Baseline, config: Config, notes: list[str]) -> Baseline:
    """Where one model has left and one has come, a reviewer wants to see them side by side."""
    left, new = _left(earlier, config), [name for name in config.tracked if name not in earlier.own]
    if len(left) != 1 or len(new) != 1:
        return earlier
    notes.append(f"{new[0]} is shown against {left[0]}, whose place it has taken.")
    return earlier._replace(own=earlier.own | {new[0]: earlier.own[left[0]]})


def _left(baseline: Baseline | None, config: Config) -> list[str]:
    return sorted(baseline.own.keys() - {entry.name for entry in config.entries}) if baseline else []


def _blind_spots(baseline: Baseline, config: Config, left: Sequence[str]) -> list[str]:
    notes = []
    if released := sorted(baseline.own.keys() - {*config.tracked, *left}):
        notes.append(f"With baseline = false, the baseline no longer holds {formatting.listed(released)}.")
    if any(not baseline.own[name].stored for name in config.tracked):
        notes.append("This baseline is from format 1, which lacks weight memory, stored types, `set` and `until`.")
    return notes
