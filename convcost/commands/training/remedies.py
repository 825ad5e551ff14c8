"""What would make a step fit that does not."""

import glob
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from convcost.analysis.blocks import Block
from convcost.analysis.training import Share
from convcost.commands.training.result import Training
from convcost.passes.until import NoSuchLayer


class Remedy(NamedTuple):
    options: list[str]  # to add to the command
    train_memory_bytes: int
    backward_macs: int
    fits: bool

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


def remedies_for(training: Training, blocks: Sequence[Block], shares: Mapping[str, Share]) -> list[Remedy]:
    """Each by itself, with its figure even if it is not enough. The first two together, where neither is."""
    recipe, dtype = training.recipe, training.options.dtype
    found = []
    is_wide = dtype in (None, "float32") and all(weight.dtype == "float32" for weight in training.weights)
    if is_wide:
        found.append(_remedy(["--dtype", "mixed"], training.with_changes(recipe, "mixed")))
    if best := min(_checkpoints(training, blocks, shares), key=_preference, default=None):
        found.append(best)
        if is_wide and not any(remedy.fits for remedy in found):
            both = training.with_changes(recipe._replace(checkpoint=(*recipe.checkpoint, best.options[1])), "mixed")
            found.append(_remedy(["--dtype", "mixed", *best.options], both))
    found = [remedy for remedy in found if remedy.train_memory_bytes < training.peak_bytes]
    if batch := training.max_batch:
        macs = training.backward_macs * batch // training.batch
        found.append(Remedy(["--batch", str(batch)], training.peak_at(batch), macs, True))
    return found


def _remedy(options: list[str], changed: Training) -> Remedy:
    return Remedy(options, changed.peak_bytes, changed.backward_macs, changed.fits)


def _preference(remedy: Remedy) -> tuple[bool, int]:
    """The least extra work that fits, or failing that, the least memory."""
    return not remedy.fits, remedy.backward_macs if remedy.fits else remedy.train_memory_bytes


def _checkpoints(training: Training, blocks: Sequence[Block], shares: Mapping[str, Share]) -> Iterator[Remedy]:
    """Of the group that keeps the most, of each of its parts, and of every group."""
    heaviest = max(blocks, key=lambda block: sum(shares[layer.name].saved_bytes for layer in block.layers))
    recipe, name = training.recipe, glob.escape(heaviest.name)
    for pattern in (name, f"{name}.*", "*", "*.*"):
        try:
            changed = training.with_changes(
                recipe._replace(checkpoint=(*recipe.checkpoint, pattern)), training.options.dtype
            )
        except NoSuchLayer:  # it has no parts
            continue
        yield _remedy(["--checkpoint", pattern], changed)
