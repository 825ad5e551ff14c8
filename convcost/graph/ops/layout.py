"""Ops that move or pick the elements of one tensor, and change none."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import ClassVar

from convcost.errors import ConvcostError
from convcost.graph.backward import KEEPS_NOTHING, PASSES_ON, Autograd, Backward
from convcost.graph.fields import channels
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.fields.span import Unfollowable
from convcost.graph.fields.windows import Sliding
from convcost.graph.node import FieldOf, Node, Op
from convcost.graph.ops.spatial import Padding
from convcost.graph.tensor import Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import Shape, holds, surely


@dataclass(eq=False, repr=False)
class Reshape(Op):
    sizes: Shape

    is_view: ClassVar[bool] = True
    lays_out_anew: ClassVar[bool] = True
    only_rearranges: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def shape(self, data: Tensor) -> Shape:
        if not holds(prod(self.sizes) == data.elements):
            raise ConvcostError(f"{formatting.shape(data.shape)} cannot be reshaped to {formatting.shape(self.sizes)}")
        return self.sizes

    def changes_nothing(self, node: Node) -> bool:
        return same_shape(node.data.shape, self.sizes)

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field = field_of(node.data)
        if self.changes_nothing(node):
            return field
        if node.origin is None and self.sizes[2:] and surely(self.sizes[1] < node.data.shape[1]):
            field = channels.of_some(field)  # unlike channels have become positions
        return field.reshaped(node.data.shape, self.sizes)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return PASSES_ON


@dataclass(eq=False, repr=False)
class Permute(Op):
    order: tuple[int, ...]  # output axis i is input axis order[i]

    is_view: ClassVar[bool] = True
    only_rearranges: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def shape(self, data: Tensor) -> Shape:
        if sorted(self.order) != list(range(len(data.shape))):
            raise ConvcostError(f"{list(self.order)} is no order of {len(data.shape)} axes")
        return tuple([data.shape[axis] for axis in self.order])

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field = field_of(node.data)
        if node.origin is None and self.order[1] != 1:
            field = channels.of_some(field)  # as after a reshape
        return field.moved(self.order.index)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return PASSES_ON


@dataclass(eq=False, repr=False)
class Slice(Op):
    """Keeps `lengths` elements of each of `axes`, from `starts` on. Also a crop."""

    axes: tuple[int, ...]
    starts: Shape
    lengths: Shape
    steps: Shape = ()  # positive

    is_view: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def shape(self, data: Tensor) -> Shape:
        lengths = dict(zip(self.axes, self.lengths))
        return tuple([lengths.get(axis, size) for axis, size in enumerate(data.shape)])

    def changes_nothing(self, node: Node) -> bool:
        return self.is_view and same_shape(node.data.shape, node.output.shape)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return KEEPS_NOTHING

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field, old, new = field_of(node.data), node.data.shape, node.output.shape
        for axis, start, step in zip(self.axes, self.starts, self.steps or (1,) * len(self.axes)):
            if field.touches((axis,)):
                field = shifted(field, axis, Sliding(1, step, -start), old, new, self)
            elif step != 1 or not self.is_view:
                field = channels.of_some(field)
            elif not surely(old[axis] == new[axis]):
                field = channels.of_range(field, axis, start, new)
        return field


class Roll(Slice):
    """A slice as long as its data, which wraps round. Borders are ignored, so its field is the slice's."""

    is_view = False

    @classmethod
    def by(cls, shifts: Sequence[int], axes: tuple[int, ...], shape: Shape) -> "Roll":
        lengths = tuple(shape[axis] for axis in axes)
        # Rolling by all but one is rolling back by one, so take the short way round.
        starts = tuple((n // 2 - shift) % max(n, 1) - n // 2 for shift, n in zip(shifts, lengths))
        return cls("roll", axes, starts, lengths)


@dataclass(eq=False, repr=False)
class Select(Op):
    """One index of `axis`, which goes."""

    axis: int
    index: int

    is_view: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def shape(self, data: Tensor) -> Shape:
        return data.shape[: self.axis] + data.shape[self.axis + 1 :]

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field = field_of(node.data)
        if node.data.shape[self.axis] != 1 and not field.touches((self.axis,)):
            field = channels.of_some(field)
        return field.picked(self.axis)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return KEEPS_NOTHING


@dataclass(eq=False, repr=False)
class Pad(Op):
    """`padding` is for the last axes, and crops where it is negative. Every mode gives the same field."""

    padding: Padding
    mode: str = "constant"  # or reflect, replicate or circular
    fill: float | None = 0.0  # None: it is not known

    is_minor: ClassVar[bool] = True

    def shape(self, data: Tensor) -> Shape:
        first = len(data.shape) - len(self.padding)
        padded = [size + before + after for size, (before, after) in zip(data.shape[first:], self.padding)]
        return (*data.shape[:first], *padded)

    def padded_axes(self, node: Node) -> Sequence[int]:
        sides = enumerate(self.padding, len(node.data.shape) - len(self.padding))
        return [axis for axis, (before, after) in sides if not (surely(before == 0) and surely(after == 0))]

    def changes_nothing(self, node: Node) -> bool:
        return not self.padded_axes(node)

    def may_change_nothing(self, node: Node) -> bool:
        return all(holds(size == 0) for sides in self.padding for size in sides)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return Backward([node.data]) if self.mode in ("reflect", "replicate") else KEEPS_NOTHING

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field, old, new = field_of(node.data), node.data.shape, node.output.shape
        for axis in self.padded_axes(node):
            if field.touches((axis,)):
                field = shifted(field, axis, Sliding(before=self.padding[axis - len(old)][0]), old, new, self)
            else:  # the channels that it adds see nothing
                field = field.with_tracks(field.tracks)
        return field


@dataclass(eq=False, repr=False)
class Rearrange(Op):
    """Gathers, flips or tiles its data along `axes`, in an order that the field does not follow."""

    axes: tuple[int, ...]
    settings: object = None  # by PyTorch's names

    roles: ClassVar = ("data", "indices")
    is_minor: ClassVar[bool] = True

    def shape(self, *operands: Tensor) -> None:
        return None

    def field(self, node: Node, field_of: FieldOf) -> Field:
        data, *indices = map(field_of, node.inputs)
        if data.touches(self.axes) or any(field.tracks or field.lost for field in indices):
            raise Unfollowable
        growth = len(node.output.shape) - len(node.data.shape)
        last = max(self.axes, default=-1)
        moved = channels.of_some(data).moved(lambda axis: axis + growth if axis > last else axis)
        return merged([moved, *indices], node.output.shape)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return Backward(node.inputs if self.kind in ("gather", "glu") else node.inputs[1:])


class Embedding(Op):
    """Each index becomes a row of the table."""

    roles = ("data", "weight")
    is_minor = True

    def dtype(self, data: Tensor, *others: Tensor) -> str:
        return others[0].dtype

    def shape(self, data: Tensor, weight: Tensor | None = None, *_: Tensor) -> Shape | None:
        return data.shape + weight.shape[1:] if weight else None

    def field(self, node: Node, field_of: FieldOf) -> Field:
        if not all(weight.is_constant for weight in node.inputs[1:]):
            raise Unfollowable
        return field_of(node.data)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return Backward([node.data])


class MapEmbedding(Embedding):
    """As a spec has it: the rows become the channels."""

    is_minor = False

    def shape(self, data: Tensor, weight: Tensor | None = None, *_: Tensor) -> Shape | None:
        return (data.shape[0], weight.shape[1], *data.shape[1:]) if weight else None

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return field_of(node.data).moved(lambda axis: axis + 1)


def same_shape(first: Shape, second: Shape) -> bool:
    return len(first) == len(second) and all(a is b or surely(a == b) for a, b in zip(first, second))


def shifted(field: Field, axis: int, window: Sliding, old: Shape, new: Shape, op: Op) -> Field:
    """The field after a slice or a pad of one axis."""
    with suppress(Unfollowable):
        return field.slid({axis: window}, old, new)
    with suppress(Unfollowable):  # the axis holds flattened positions
        if window.advance == 1:
            return field.shifted_flat(axis, window.before, old[axis], new[axis])
    return field.reordered(axis, new[axis], op)
