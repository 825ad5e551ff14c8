"""The options of a training step. Any of them implies `train`."""

from collections.abc import Sequence
from typing import Any, TypedDict

from convcost.errors import ConvcostError, suggestion
from convcost.numbers.units import COUNT_UNITS, read_amount
from convcost.passes.recipe import OPTIMIZERS, Recipe


class TrainingOptions(TypedDict, total=False):
    train: bool
    optimizer: str | None
    freeze: str | Sequence[str] | None
    checkpoint: str | Sequence[str] | None
    samples: int | str | None


def make_recipe(given: TrainingOptions) -> Recipe | None:
    freeze, checkpoint = _patterns(given.get("freeze"), "freeze"), _patterns(given.get("checkpoint"), "checkpoint")
    optimizer, samples = given.get("optimizer"), given.get("samples")
    if not (given.get("train") or freeze or checkpoint) and optimizer is None and samples is None:
        return None
    name = "adamw" if optimizer is None else str(optimizer).lower()
    if name not in OPTIMIZERS:
        advice = suggestion(name, OPTIMIZERS, f"Use {', '.join(OPTIMIZERS)}.")
        raise ConvcostError(f"Unknown optimizer '{optimizer}'.{advice}")
    return Recipe(name, freeze, checkpoint, None if samples is None else _samples(samples))


def _patterns(given: Any, option: str) -> tuple[str, ...]:
    patterns = [given] if isinstance(given, str) else given or []
    if not isinstance(patterns, list | tuple) or not all(isinstance(each, str) and each for each in patterns):
        raise ConvcostError(f"`{option}` must be a layer's name or a glob, or a list of them, not {given!r}.")
    return tuple(dict.fromkeys(patterns))


def _samples(given: Any) -> int:
    amount = read_amount(given, COUNT_UNITS)
    if not amount or amount != int(amount):
        raise ConvcostError(f"Cannot read {given!r} as a number of samples. Write a whole number, as in 50000 or 115M.")
    return int(amount)
