"""Ops that move elements and change none. Whether one is a view shows in its output's storage."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import index
from typing import ClassVar

from convcost.dims import Number, Shape, holds, is_plain, surely
from convcost.fields.field import Field
from convcost.fields.merge import merged
from convcost.fields.span import Unfollowable
from convcost.fields.windows import Resizing, Sliding
from convcost.graph import Node, Op
from convcost.ops.spatial import Padding

MOST_PARTS = 16  # keeps a dense block's bookkeeping linear


@dataclass(frozen=True, eq=False, repr=False)
class Reshape(Op):
    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        return fields[0].reshaped(node.inputs[0].shape, node.outputs[0].shape)


@dataclass(frozen=True, eq=False, repr=False)
class Permute(Op):
    order: tuple[int, ...]  # output axis i is input axis order[i]

    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        field = fields[0]
        # Swapping two neighbouring axes that hold no positions is a channel shuffle, which interleaves branches.
        swapped = [axis for axis, source in enumerate(self.order) if axis != source]
        is_shuffle = len(swapped) == 2 and swapped[1] - swapped[0] == 1 and not field.touches(swapped)
        return (field.evened() if is_shuffle else field).moved(self.order.index)


@dataclass(frozen=True, eq=False, repr=False)
class Shuffle(Op):
    """Interleaves `groups` groups of channels."""

    groups: Number

    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        if fields[0].touches((1,)):
            raise Unfollowable
        field, channels = fields[0], node.outputs[0].shape[1]
        if surely(self.groups == 1):
            return field
        # Where each branch is one group, any few neighbouring channels then hold them all.
        lengths = [length for length, part in field.parts[1] if not part.uneven] if field.parts else []
        is_interleaved = surely(len(lengths) == self.groups) and all(
            surely(n * self.groups == channels) for n in lengths
        )
        return field.evened()._replace(grain=self.groups) if is_interleaved else field.with_tracks(field.tracks)


@dataclass(frozen=True, eq=False, repr=False)
class Slice(Op):
    """Keeps, on each of `axes`, as many elements as the output has, from `starts` on. Also a crop or a roll."""

    axes: tuple[int, ...]
    starts: Shape
    steps: Shape = ()  # positive

    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        field, old, new = fields[0], node.inputs[0].shape, node.outputs[0].shape
        for axis, start, step in zip(self.axes, self.starts, self.steps or (1,) * len(self.axes)):
            if field.touches((axis,)):
                field = _shifted(field, axis, Sliding(1, step, -start), old, new, node)
            elif field.parts and field.parts[0] == axis and step == 1:
                field = _parts_between(field.parts[1], start, start + new[axis], axis, new)
            elif surely(new[axis] < field.grain):
                field = field._replace(exact=False)
            elif not surely(old[axis] == new[axis]):
                field = field.of_some_channels()
        return field


@dataclass(frozen=True, eq=False, repr=False)
class Select(Op):
    """One index of `axis`, which goes."""

    axis: int

    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        is_only_index = node.inputs[0].shape[self.axis] == 1
        field = fields[0] if is_only_index or fields[0].touches((self.axis,)) else fields[0].of_some_channels()
        return field.picked(self.axis)


@dataclass(frozen=True, eq=False, repr=False)
class Pad(Op):
    """`padding` is for the last axes. Every mode of padding gives the same field, borders being ignored."""

    padding: Padding

    is_minor: ClassVar[bool] = True

    def output_sizes(self, sizes: Shape) -> Shape:
        return tuple(size + before + after for size, (before, after) in zip(sizes, self.padding))

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        field, old, new = fields[0], node.inputs[0].shape, node.outputs[0].shape
        for axis, (before, after) in enumerate(self.padding, len(old) - len(self.padding)):
            if not (surely(before == 0) and surely(after == 0)):
                field = _shifted(field, axis, Sliding(before=before), old, new, node)
        return field


@dataclass(frozen=True, eq=False, repr=False)
class Concat(Op):
    axis: int

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        shape = node.outputs[0].shape
        lengths = [tensor.shape[self.axis] for tensor in node.inputs]
        if not any(field.touches((self.axis,)) for field in fields):
            return _side_by_side(list(zip(lengths, fields)), self.axis, shape)
        seen = [number for number, field in enumerate(fields) if field.tracks or field.lost]
        if len(seen) == 1:  # constants before and after: padding, or a class token
            window = Sliding(before=sum(lengths[: seen[0]]))
            padded = _shifted(fields[seen[0]], self.axis, window, node.inputs[seen[0]].shape, shape, node)
            return merged([padded, *(field for field in fields if not field.tracks)], shape)
        if any(field.lost for field in fields):
            raise Unfollowable
        # Positions end to end, as from the levels of a detector: the widest stands for all.
        widest = max(fields, key=lambda field: [track.span.size for track in field.tracks])
        cause = next((field.global_through for field in fields if field.global_through), "")
        joined = widest._replace(global_through=cause, exact=all(field.exact for field in fields))
        return joined.disordered(self.axis, shape[self.axis], node.op)


@dataclass(frozen=True, eq=False, repr=False)
class Stack(Op):
    """Joins its inputs along a new `axis`."""

    axis: int

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        parts = [
            (1, field.moved(lambda axis: axis + (axis >= self.axis)) if field.tracks else field) for field in fields
        ]
        return _side_by_side(parts, self.axis, node.outputs[0].shape)


@dataclass(frozen=True, eq=False, repr=False)
class PixelShuffle(Op):
    """Trades channels for `factor` times the positions on each of `axes`, or back if `kind` is pixel_unshuffle."""

    factor: Number
    axes: tuple[int, ...]

    def spatial_axes(self, node: Node) -> Sequence[int]:
        return self.axes

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        old, new = node.inputs[0].shape, node.outputs[0].shape
        if self.kind == "pixel_unshuffle":  # each channel then holds one corner of the patch
            return (
                fields[0]
                .slid(dict.fromkeys(self.axes, Sliding(self.factor, self.factor)), old, new)
                ._replace(uneven=True)
            )
        repeated = Resizing("nearest", index(self.factor), 1)
        return fields[0].of_some_channels().slid(dict.fromkeys(self.axes, repeated), old, new)


@dataclass(frozen=True, eq=False, repr=False)
class Rearrange(Op):
    """Gathers, flips or tiles the first input along `axes`, in an order that is not followed."""

    axes: tuple[int, ...]

    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        if fields[0].touches(self.axes) or any(field.tracks or field.lost for field in fields[1:]):
            raise Unfollowable
        growth = len(node.outputs[0].shape) - len(node.inputs[0].shape)
        last = max(self.axes, default=-1)
        moved = fields[0].of_some_channels().moved(lambda axis: axis + growth * (axis > last))
        return merged([moved, *fields[1:]], node.outputs[0].shape)


def _shifted(field: Field, axis: int, window: Sliding, old: Shape, new: Shape, node: Node) -> Field:
    with suppress(Unfollowable):
        return field.slid({axis: window}, old, new)
    with suppress(Unfollowable):  # the axis holds flattened positions
        if window.advance == 1:
            return field.shifted_flat(axis, window.before, old[axis], new[axis])
    return field.disordered(axis, new[axis], node.op)


def _side_by_side(parts: list[tuple[Number, Field]], axis: int, shape: Shape) -> Field:
    whole = merged([field for _, field in parts], shape)
    if not whole.tracks or all(_sees_the_same(field, whole) for _, field in parts):
        return whole
    flat = [p for part in parts for p in (part[1].parts[1] if part[1].parts and part[1].parts[0] == axis else [part])]
    return whole._replace(uneven=True) if len(flat) > MOST_PARTS else whole._replace(parts=(axis, tuple(flat)))


def _sees_the_same(part: Field, whole: Field) -> bool:
    if (
        part.uneven
        or part.parts
        or part.global_through != whole.global_through
        or len(part.tracks) != len(whole.tracks)
    ):
        return False
    # Only plain numbers are compared: a comparison would split a sweep's grid for nothing.
    return all(
        a.span is b.span or (is_plain(*(a.span.phases[0] or ()), *(b.span.phases[0] or ())) and a.span == b.span)
        for a, b in zip(part.tracks, whole.tracks)
    )


def _parts_between(
    parts: Sequence[tuple[Number, Field]], start: Number, stop: Number, axis: int, shape: Shape
) -> Field:
    kept = []
    offset = 0
    for length, field in parts:
        if holds(offset < stop) and holds(offset + length > start):
            if surely(start <= offset) and surely(offset + length <= stop):
                kept.append((length, field))
            else:
                kept.append((min(stop, offset + length) - max(start, offset), field.of_some_channels()))
        offset += length
    return _side_by_side(kept, axis, shape)
