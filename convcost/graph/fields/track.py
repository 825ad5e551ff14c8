"""One spatial axis of one input, as it runs through a tensor."""

from collections.abc import Collection
from math import prod
from operator import index
from typing import NamedTuple

from convcost.graph.fields.digits import Digit
from convcost.graph.fields.span import Span, Unfollowable
from convcost.graph.fields.windows import Resizing, Sliding
from convcost.numbers.exact import Shape, surely


class Embedded(NamedTuple):
    """Flattened positions with others around them. A class token before 14x14 patches has start 1 and length 196."""

    start: int
    length: int
    digits: tuple[tuple[int, int], ...]  # steps and extents, from before


class Track(NamedTuple):
    source: tuple[int, int]  # which input, and which of its spatial axes
    span: Span  # what each position sees
    digits: tuple[Digit, ...]  # where the positions are; empty once a single one has been picked
    # None while the digits tell the whole story. Otherwise an `Embedded`, or, after something like a concat of a
    # detector's levels, the op that left the positions in an order that we do not know.
    irregular_order: object = None

    def touches(self, axes: Collection[int]) -> bool:
        for digit in self.digits:  # noqa: SIM110 (a generator is slower, and this runs for every layer)
            if digit.axis in axes:
                return True
        return False

    def as_whole_axis(self, shape: Shape) -> "Track":
        """The track as the plain index of one axis.

        After a pixel shuffle by 2, 8 positions sit at step 2 of an axis of 16. As a whole axis, that is 16 positions of
        which each pair sees the same.
        """
        if len(self.digits) != 1 or self.irregular_order is not None:
            raise Unfollowable
        axis, step, extent = self.digits[0]
        if type(step) is int and step == 1 and extent is shape[axis]:
            return self
        if not surely(step * extent == shape[axis]):
            raise Unfollowable
        span = self.span if step == 1 else self.span.through(Resizing("nearest", index(step), 1))
        return Track(self.source, span, (Digit(axis, 1, shape[axis]),))

    def in_patches(self, axes: Collection[int]) -> "Track | None":
        """Each position joined with those that differ from it only on `axes`. None unless they are neighbours.

        56 rows cut into 8 windows of 7, and read along the axis of the 7, are 8 positions that each see 7 rows.
        """
        kept = tuple(digit for digit in self.digits if digit.axis not in axes)
        if len(kept) == len(self.digits):
            return self
        if kept != self.digits[: len(kept)] or self.irregular_order is not None:
            return None
        patch = prod(digit.extent for digit in self.digits[len(kept) :])
        return Track(self.source, self.span.through(Sliding(patch, patch)), kept)

    def spread_over(self, finer: "Track") -> "Track":
        """The reverse: each of a patch's positions in `finer` gets what the whole patch sees."""
        if self.digits != finer.digits[: len(self.digits)] or finer.irregular_order is not None:
            raise Unfollowable
        patch = prod(digit.extent for digit in finer.digits[len(self.digits) :])
        return Track(self.source, self.span.through(Resizing("nearest", index(patch), 1)), finer.digits)
