"""Attention among the positions of feature maps, as a spec has it: channels first, with the heads side by side."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from operator import index
from typing import ClassVar

from convcost.graph.backward import Autograd, Backward
from convcost.graph.fields.attention import attended
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.fields.windows import Tiling, Window
from convcost.graph.node import FieldOf, Node, Products
from convcost.graph.ops.sequences import Attention
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape, divide, surely


@dataclass(eq=False, repr=False)
class MapAttention(Attention):
    """Its weight, if it has one, holds a bias for each head and each offset within a window."""

    head_count: Number = 1
    tile: Shape = ()  # the window, which divides the map; empty where all positions meet
    shift: Shape = ()  # how far the map has been rolled: what wrapped round is masked

    roles: ClassVar = ("query", "key", "value", "weight")

    def shape(self, query: Tensor, *_: Tensor) -> Shape:  # type: ignore[override]
        return query.shape

    def for_each_head(self, node: Node) -> Node:
        """Each window counts as further heads."""

        def split(tensor: Tensor) -> Tensor:
            batch, channels, *sizes = tensor.shape
            windows = prod(map(divide, sizes, self.tile))
            tokens = prod(self.tile or sizes)
            return tensor.like((batch, windows * self.head_count, tokens, divide(channels, self.head_count)))

        query, key, value = map(split, node.inputs[:3])
        has_mask = node.operand("weight") or self.shift
        mask = Tensor.constant((1, *query.shape[1:3], key.shape[2]), query.dtype) if has_mask else None
        return Node(node.name, Attention(self.kind), (query, key, value, mask), (query.like(),))

    def scratch(self, node: Node) -> Shape:
        return super().scratch(self.for_each_head(node))

    def products(self, node: Node) -> Sequence[Products]:
        plain = self.for_each_head(node)
        return plain.op.products(plain)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        plain = self.for_each_head(node)
        needs_gradient = {twin for own, twin in zip(node.inputs, plain.inputs) if own in autograd.needs_gradient}
        backward = plain.op.backward(plain, autograd._replace(needs_gradient=needs_gradient))
        if self.tile:
            return backward
        # With no windows to put back, the result is a view of what the kernel keeps.
        return backward._replace(keeps=[node.output if each is plain.output else each for each in backward.keeps])

    def field(self, node: Node, field_of: FieldOf) -> Field:
        query, key, value = (field_of(tensor).read_along((1,), "attention") for tensor in node.inputs[:3])
        shape, axes = node.output.shape, range(2, len(node.inputs[1].shape))
        keys = merged([key, value], node.inputs[1].shape)
        if not (keys.tracks or keys.lost):
            return merged([query, keys], shape)
        whole = [axis for axis in axes if not self.tile or surely(self.tile[axis - 2] >= shape[axis])]
        is_along_whole_axes = all(axis in whole or surely(self.tile[axis - 2] == 1) for axis in axes)
        is_everywhere = all(digit.axis in whole for track in keys.tracks for digit in track.digits)
        if is_everywhere or (is_along_whole_axes and any(track.digits[1:] for track in keys.tracks)):
            field = attended(query, keys, whole, lambda axis: axis, shape)
            return field.as_bound() if self.is_causal else field
        windows: dict[int, Window] = {axis: Tiling(index(size)) for axis, size in zip(axes, self.tile)}
        return merged([query, keys.slid(windows, shape, shape)], shape)
