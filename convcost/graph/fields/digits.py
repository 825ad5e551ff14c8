"""Where a spatial axis of the input sits in a tensor that has been reshaped.

A position is a number in mixed radix. Flattening 14x14 to 196 puts the row at step 14 and the column at
step 1 of one axis; cutting 56 rows into windows of 7 spreads the row over two digits on two axes.
"""

from math import prod
from typing import NamedTuple

from convcost.graph.fields.span import Unfollowable
from convcost.numbers.exact import Number, Shape, surely


class Digit(NamedTuple):
    axis: int
    step: Number
    extent: Number


def reshaped(digits: tuple[Digit, ...], old: Shape, new: Shape) -> tuple[Digit, ...]:
    """The same digits, most significant first, after a reshape from `old` to `new`."""
    leading = _shared_length(old, new)
    trailing = _shared_length(old[leading:][::-1], new[leading:][::-1])
    moved: list[Digit] = []
    for digit in digits:
        if digit.axis < leading:
            moved.append(digit)
        elif digit.axis >= len(old) - trailing:
            moved.append(digit._replace(axis=digit.axis + len(new) - len(old)))
        elif len(new) - leading - trailing == 1:  # a flatten needs no division, so it works on symbols
            moved.append(Digit(leading, digit.step * prod(old[digit.axis + 1 : len(old) - trailing]), digit.extent))
        else:
            moved += _spread(digit.step * prod(old[digit.axis + 1 :]), digit.extent, new)
    return _joined(moved)


def _shared_length(first: Shape, second: Shape) -> int:
    differs = (i for i, (a, b) in enumerate(zip(first, second)) if not surely(a == b))
    return next(differs, min(len(first), len(second)))


def _spread(step: Number, extent: Number, shape: Shape) -> list[Digit]:
    """Lay a digit of the flat index over the axes that it falls on."""
    pieces = []
    below, end = 1, step * extent
    for axis in reversed(range(len(shape))):
        above = below * shape[axis]
        low, high = max(step, below), min(end, above)
        if low < high:
            if high % low or low % below or low % step or above % high or end % high:
                raise Unfollowable
            pieces.append(Digit(axis, low // below, high // low))
        elif extent == 1 and below <= step <= above and not step % below:
            return [Digit(axis, step // below, 1)]
        below = above
    if not pieces:
        raise Unfollowable
    return pieces[::-1]


def _joined(digits: list[Digit]) -> tuple[Digit, ...]:
    joined = digits[:1]
    for digit in digits[1:]:
        higher = joined[-1]
        if higher.axis == digit.axis and higher.step == digit.step * digit.extent:
            joined[-1] = digit._replace(extent=higher.extent * digit.extent)
        else:
            joined.append(digit)
    return tuple(joined)
