"""Ops that equal a reshape, a permute and a reshape, with the channels on axis 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import index
from typing import ClassVar

from convcost.graph.backward import KEEPS_NOTHING, Autograd, Backward
from convcost.graph.fields import channels
from convcost.graph.fields.field import UNTOLD, Field
from convcost.graph.fields.span import Unfollowable
from convcost.graph.fields.windows import Resizing, Sliding
from convcost.graph.node import FieldOf, Node, Op
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape, divide, holds, surely


@dataclass(eq=False)
class Shuffle(Op):
    """Interleaves `factor` groups of channels."""

    factor: Number

    is_minor: ClassVar[bool] = True

    def shape(self, data: Tensor) -> Shape:
        return self.shuffled(data.shape)

    def shuffled(self, shape: Shape) -> Shape:
        return shape

    def as_views(self, shape: Shape) -> tuple[Shape, tuple[int, ...]]:
        """The first reshape's sizes, and the permute's order."""
        split = (shape[0], self.factor, shape[1] // self.factor, *shape[2:])
        return split, (0, 2, 1, *range(3, len(split)))

    def changes_nothing(self, node: Node) -> bool:
        return surely(self.factor == 1) or (type(self) is Shuffle and surely(self.factor == node.data.shape[1]))

    def may_change_nothing(self, node: Node) -> bool:
        return holds(self.factor == 1) or (type(self) is Shuffle and holds(self.factor == node.data.shape[1]))

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return KEEPS_NOTHING

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field = field_of(node.data)
        if field.touches((1,)):
            raise Unfollowable
        return field if self.changes_nothing(node) else channels.shuffled(field, self.factor, node.data.shape[1])


class PixelShuffle(Shuffle):
    """Trades channels for `factor` times the positions on each spatial axis."""

    is_minor = False

    def shuffled(self, shape: Shape) -> Shape:
        batch, width, *sizes = shape
        return batch, divide(width, self.factor ** len(sizes)), *(size * self.factor for size in sizes)

    def as_views(self, shape: Shape) -> tuple[Shape, tuple[int, ...]]:
        rank = len(shape) - 2
        split = (shape[0], shape[1] // self.factor**rank, *[self.factor] * rank, *shape[2:])
        return split, (0, 1, *(axis for i in range(rank) for axis in (2 + rank + i, 2 + i)))

    def spatial_axes(self, node: Node) -> Sequence[int]:
        return range(2, len(node.data.shape))

    def field(self, node: Node, field_of: FieldOf) -> Field:
        if self.changes_nothing(node):
            return field_of(node.data)
        windows = dict.fromkeys(self.spatial_axes(node), Resizing("nearest", index(self.factor), 1))
        return channels.of_some(field_of(node.data)).slid(windows, node.data.shape, node.output.shape)  # type: ignore[arg-type]


class PixelUnshuffle(PixelShuffle):
    """The reverse."""

    def shuffled(self, shape: Shape) -> Shape:
        batch, width, *sizes = shape
        return batch, width * self.factor ** len(sizes), *(size // self.factor for size in sizes)

    def as_views(self, shape: Shape) -> tuple[Shape, tuple[int, ...]]:
        split = (*shape[:2], *(part for size in shape[2:] for part in (size // self.factor, self.factor)))
        return split, (0, 1, *range(3, len(split), 2), *range(2, len(split), 2))

    def field(self, node: Node, field_of: FieldOf) -> Field:
        if self.changes_nothing(node):
            return field_of(node.data)
        windows = dict.fromkeys(self.spatial_axes(node), Sliding(self.factor, self.factor))
        field = field_of(node.data).slid(windows, node.data.shape, node.output.shape)  # type: ignore[arg-type]
        return field._replace(channels=UNTOLD)  # each holds one corner of the patch
