"""`convcost.toml`, or `[tool.convcost]` in `pyproject.toml`."""

import re
import tomllib
from collections.abc import Collection, Mapping
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from convcost.commands.limits import Limit, parse_limits, with_limits
from convcost.commands.options import Options, is_micro, make_options
from convcost.errors import ConvcostError, suggestion
from convcost.files import BASELINE_NAME, read_text
from convcost.numbers.units import read_amount
from convcost.runtimes.profiles import find_device

_TOP_KEYS = ("tolerance", "baseline", "models")
_MODEL_KEYS = (
    "model input batch set until dtype device train optimizer freeze checkpoint limits tolerance baseline".split()
)


class Entry(NamedTuple):
    name: str
    model: Any
    options: Options
    limits: list[Limit]
    tolerance: Fraction = Fraction(0)
    has_baseline: bool = False


class Config(NamedTuple):
    path: Path
    entries: list[Entry]

    @property
    def baseline_path(self) -> Path:
        return self.path.with_name(BASELINE_NAME)

    @property
    def tracked(self) -> list[str]:
        """The models that are held to the baseline."""
        return [entry.name for entry in self.entries if entry.has_baseline]

    def neighbours(self) -> dict[str, list[str]]:
        """The other configs in its folder, which share its baseline file, each with the names of its models."""
        found = {}
        for path in sorted(set(self.path.parent.glob("*.toml")) - {self.path}):
            with suppress(ConvcostError):
                if _has_models(table := _read(path) or {}):
                    found[path.name] = list(table["models"])
        return found

    def has_gone(self, name: str) -> bool:
        """Whether the config of that name in its folder is no more. One that cannot be read is still there."""
        path = self.path.parent / name
        with suppress(ConvcostError):
            return not path.exists() or _read(path) is None
        return False


def load_config(path: Path | None) -> Config:
    path = path or _find_config()
    table = _read(path)
    try:
        if table is None:
            raise ConvcostError("there is no [tool.convcost] table.")
        _check_keys(table, _TOP_KEYS)
        if not _typed(table, "models", dict, "a table for each model, as [models.NAME]"):
            raise ConvcostError('there are no models to check. Add a [models.NAME] table with model = "net.yaml".')
        shared = {"tolerance": 0, "baseline": True} | {key: table[key] for key in table.keys() - {"models"}}
        _tolerance(shared["tolerance"])
        return Config(path, [_entry(name, own, shared, path.parent) for name, own in table["models"].items()])
    except ConvcostError as error:
        raise ConvcostError(f"{path}: {error}") from None


def _read(path: Path) -> dict[str, Any] | None:
    try:
        table = tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        advice = 'Text and amounts go in quotes, as in macs = "300M"; write paths with /.'
        raise ConvcostError(f"{path} is not valid TOML: {error}. {advice}") from None
    tool = table.get("tool")
    inner = tool.get("convcost") if isinstance(tool, dict) else None
    if not isinstance(inner, dict):
        return None if path.name == "pyproject.toml" else table
    for key in _TOP_KEYS if path.name == "pyproject.toml" else table.keys() - {"tool"}:
        if key in table:
            raise ConvcostError(
                f"{path} has `{key}` outside [tool.convcost], where it would be ignored. "
                "Move it in, as in [tool.convcost.models.NAME]."
            )
    return inner


def _has_models(table: Mapping[str, Any]) -> bool:
    return isinstance(table.get("models"), dict) and bool(table["models"])


def _configures_us(project: Path) -> bool:
    """A pyproject.toml that says nothing of convcost need not even be valid."""
    try:
        return project.is_file() and _read(project) is not None
    except ConvcostError:
        if re.search(rb"(?m)^[\s\[]*tool\.convcost", project.read_bytes()):
            raise
        return False


def _find_config() -> Path:
    """Here or above, but not outside the repository."""
    for number, folder in enumerate([Path.cwd(), *Path.cwd().parents]):
        own, project = (Path(*[".."] * number, name) for name in ("convcost.toml", "pyproject.toml"))
        in_project = _configures_us(project)
        if own.is_file() and in_project:
            raise ConvcostError(f"Both {own} and {project} configure convcost. Keep one, or choose with --config.")
        if own.is_file() or in_project:
            return project if in_project else own
        if (folder / ".git").exists():
            break
    raise ConvcostError(
        "Found no convcost.toml, and no [tool.convcost] in a pyproject.toml. "
        "Write one, or check without it: convcost check MODEL --limit macs=300M"
    )


def _check_keys(table: Mapping[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise ConvcostError(
                f"unknown key '{key}'.{suggestion(key, known, 'The keys are ' + ', '.join(known) + '.')}"
            )


def _typed(table: Mapping[str, Any], key: str, kind: Any, wanted: str) -> Any:
    if key in table and not isinstance(table[key], kind):
        raise ConvcostError(f"`{key}` must be {wanted}, not {table[key]!r}.")
    return table.get(key)


def _tolerance(given: Any) -> Fraction:
    amount = Fraction(0) if read_amount(given, {"": 1}) == 0 else read_amount(given, {"%": Fraction(1, 100)})
    if amount is None:  # a bare 2 or 0.02 could mean either of two things
        raise ConvcostError(f'cannot read tolerance = {given!r}. Write a percentage, as in "2%".')
    return Fraction(amount)


def _entry(name: str, own: Any, shared: dict[str, Any], folder: Path) -> Entry:
    try:
        if not isinstance(own, dict):
            raise ConvcostError(f'write this as a table, with model = "{own}".')
        _check_keys(own, _MODEL_KEYS)
        table = shared | own
        if not _typed(table, "model", str, "text"):
            raise ConvcostError('there is no `model`. Add one, as in model = "net.yaml".')
        device = _typed(table, "device", str, "text")
        options = make_options(
            _typed(table, "input", str | list | dict, 'a shape such as "1x3x224x224", or a list of them'),
            table.get("batch"),
            _typed(table, "set", dict, "a table, as in set = { width = 0.5 }"),
            _typed(table, "until", str, "a layer's name"),
            table.get("dtype"),
            device if not device or is_micro(device) else find_device(device, folder),
            training={
                "train": _typed(table, "train", bool, "true or false"),
                "optimizer": _typed(table, "optimizer", str, "text"),
                "freeze": table.get("freeze"),
                "checkpoint": table.get("checkpoint"),
            },
        )
        limits = parse_limits(_typed(table, "limits", dict, 'a table, as in limits = { macs = "300M" }'))
        options = with_limits(options, limits)
        if table.get("train") is False and options.recipe:
            raise ConvcostError("train = false contradicts its training options or limits. Remove one of them.")
        has_baseline = _typed(table, "baseline", bool, "true or false")
        if not limits and not has_baseline:
            raise ConvcostError("with baseline = false and no limits, there is nothing to check.")
        model = table["model"].replace("\\", "/")
        return Entry(name, model, options, limits, _tolerance(table["tolerance"]), has_baseline)
    except ConvcostError as error:
        raise ConvcostError(f"[models.{name}]: {error}") from None
