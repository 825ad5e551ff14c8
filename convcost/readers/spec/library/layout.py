"""Ops that move or pick elements."""

from math import prod

from convcost.errors import ConvcostError
from convcost.graph import Tensor, ops
from convcost.numbers.exact import divide, holds, largest, smallest, surely
from convcost.readers.spec.arguments import (
    AXIS_NAMES,
    axis_of,
    check_divides,
    groups_of,
    listed_sizes,
    sizes,
    spatial_axes,
    spatial_rank,
    whole,
)
from convcost.readers.spec.library.builtin import Use, builtin
from convcost.readers.spec.values import Value, show


@builtin
def flatten(x: Tensor) -> Use:
    return Use(ops.Reshape("flatten", (x.shape[0], prod(x.shape[1:]))), (x,))


@builtin
def reshape(x: Tensor, channels: Value, *size: Value) -> Use:
    listed, elements = listed_sizes("reshape", channels, *size), prod(x.shape[1:])
    is_open = [type(item) is int and item == -1 for item in listed]
    if sum(is_open) > 1:
        raise ConvcostError("Only one size can be -1.")
    shape = [1 if inferred else whole(item, "size") for item, inferred in zip(listed, is_open)]
    if any(is_open):
        check_divides(prod(shape), "the product of the other sizes", elements, f"elements of {show(x)}")
        shape[is_open.index(True)] = divide(elements, prod(shape))
    if not holds(prod(shape) == elements):
        wanted = f"{show(tuple(shape))} has {show(prod(shape))}"
        raise ConvcostError(f"The input is {show(x)} of {show(elements)} elements, but {wanted}.")
    return Use(ops.Reshape("reshape", (x.shape[0], *shape)), (x,))


@builtin
def permute(x: Tensor, axis: Value, *more: Value) -> Use:
    listed, rank = listed_sizes("permute", axis, *more), len(x.shape)
    if len(listed) == rank and listed[0] == 0:  # as PyTorch has it
        del listed[0]
    order = [axis_of(x, each) for each in listed]
    if sorted(order) != list(range(1, rank)):
        example = ", ".join(map(str, range(rank - 1, 0, -1)))
        raise ConvcostError(f"permute lists each axis of {show(x)} once, as in permute({example}).")
    return Use(ops.Permute("permute", (0, *order)), (x,))


@builtin
def slice_(x: Tensor, start: Value, stop: Value = None, axis: Value = 1) -> Use:
    axis = axis_of(x, axis)
    length = x.shape[axis]
    ends = [whole(start, "start", None), length if stop is None else whole(stop, "stop", None)]
    start, stop = (largest([end + length, 0]) if surely(end < 0) else smallest([end, length]) for end in ends)
    if not holds(start < stop):
        things = "channels" if axis == 1 else "positions"
        raise ConvcostError(f"slice({show(ends[0])}, {show(ends[1])}) keeps none of the {show(length)} {things}.")
    return Use(ops.Slice("slice", (axis,), (start,), (stop - start,)), (x,))


@builtin
def shuffle(x: Tensor, groups: Value) -> Use:
    return Use(ops.Shuffle("shuffle", groups_of(groups, x, x.shape[1])), (x,))


@builtin
def pad(x: Tensor, before: Value, after: Value = None) -> Use:
    before = sizes(before, "before", spatial_rank(x), 0)
    after = before if after is None else sizes(after, "after", len(before), 0)
    return Use(ops.Pad("pad", tuple(zip(before, after))), (x,))


@builtin
def crop(x: Tensor, size: Value) -> Use:
    size = sizes(size, "size", spatial_rank(x))
    if not all(holds(new <= old) for new, old in zip(size, x.shape[2:])):
        raise ConvcostError(f"Cannot crop {show(x)} to the larger size {show(size)}.")
    starts = tuple((old - new) // 2 for new, old in zip(size, x.shape[2:]))
    return Use(ops.Slice("crop", spatial_axes(x), starts, size), (x,))


@builtin
def pixel_shuffle(x: Tensor, factor: Value) -> Use:
    factor = whole(factor, "factor")
    check_divides(factor ** spatial_rank(x), f"factor^{spatial_rank(x)}", x.shape[1], "channels")
    return Use(ops.PixelShuffle("pixel_shuffle", factor), (x,))


@builtin
def pixel_unshuffle(x: Tensor, factor: Value) -> Use:
    factor = whole(factor, "factor")
    for name, size in zip(AXIS_NAMES[spatial_rank(x)], x.shape[2:]):
        check_divides(factor, "factor", size, f"pixels of {name}")
    return Use(ops.PixelUnshuffle("pixel_unshuffle", factor), (x,))
