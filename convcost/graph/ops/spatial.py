"""Ops that slide a window over 1 to 3 spatial axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import prod
from operator import index
from typing import ClassVar

from convcost.errors import ConvcostError
from convcost.graph.backward import (
    KEEPS_NOTHING,
    Autograd,
    Backward,
    indices_of,
    of_a_product,
)
from convcost.graph.fields import channels
from convcost.graph.fields.field import UNTOLD, Field
from convcost.graph.fields.merge import merged
from convcost.graph.fields.span import Unfollowable
from convcost.graph.fields.windows import Resizing, Sliding, Transposed, Window
from convcost.graph.node import FieldOf, Node, Op, Products
from convcost.graph.ops.products import real_products
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape, ceil_div, concrete, divide, holds, is_plain, largest, smallest, surely

Padding = tuple[tuple[Number, Number], ...]  # before and after, per axis


def dilated(kernel: Number, dilation: Number) -> Number:
    return dilation * (kernel - 1) + 1


def same_padding(size: Number, kernel: Number, stride: Number, dilation: Number) -> tuple[Number, Number]:
    """The padding that gives ceil(size / stride) outputs, with the odd pixel at the end."""
    total = dilated(kernel, dilation) - 1
    if not surely(stride == 1):
        total = largest([(ceil_div(size, stride) - 1) * stride + total + 1 - size, 0])
    return total // 2, total - total // 2


class NothingLeft(ConvcostError):
    """The result would be empty along the spatial axis numbered `axis`."""

    def __init__(self, axis: int) -> None:
        super().__init__("the kernel is larger than its input")
        self.axis = axis


@dataclass(eq=False, repr=False)
class Windowed(Op):
    kernel: Shape
    stride: Shape
    padding: Padding
    dilation: Shape
    channels_last: bool = False

    @property
    def window(self) -> Shape:
        return self.kernel

    def spatial_axes(self, node: Node) -> range:
        end = len(node.data.shape) - 1 if self.channels_last else len(node.data.shape)
        return range(end - len(self.kernel), end)

    def channel_axis(self) -> int:
        """From the end, since the data may have no batch."""
        return -1 if self.channels_last else -len(self.kernel) - 1

    def shape(self, data: Tensor, *_: Tensor | None) -> Shape:
        rank = len(self.kernel)
        if not rank < len(data.shape) <= rank + 2:
            raise ConvcostError(f"the kernel has {rank} axes, but the input has {len(data.shape) - 2} spatial ones")
        sizes = self.output_sizes(data.shape[-rank - 1 : -1] if self.channels_last else data.shape[-rank:])
        for axis, size in enumerate(sizes):
            if not holds(size >= 1):
                raise NothingLeft(axis)
        batch, width = data.shape[: -rank - 1], self._channels_out(data.shape[self.channel_axis()])
        return (*batch, *sizes, width) if self.channels_last else (*batch, width, *sizes)

    def _channels_out(self, channels_in: Number) -> Number:
        return channels_in

    def output_sizes(self, sizes: Shape) -> Shape:
        axes = zip(sizes, self.kernel, self.stride, self.padding, self.dilation)
        return tuple([(size + pad[0] + pad[1] - dilated(k, d)) // s + 1 for size, k, s, pad, d in axes])

    def _window(self, kernel: Number, stride: Number, before: Number, dilation: Number) -> Window:
        return Sliding(kernel, stride, before, dilation)

    @cached_property
    def _windows(self) -> list[Window]:
        return list(map(self._window, self.kernel, self.stride, [pad[0] for pad in self.padding], self.dilation))

    @cached_property
    def _moves_nothing(self) -> bool:
        sides = [size for pad in self.padding for size in pad]
        return is_plain(*self.kernel, *self.stride, *sides) and {*self.kernel, *self.stride} == {1} and not any(sides)

    def _slid(self, node: Node, field: Field) -> Field:
        if self._moves_nothing and not field.channels and field.is_on_plain_axes:
            return field
        windows = dict(zip(self.spatial_axes(node), self._windows))
        try:
            return field.slid(windows, node.data.shape, node.output.shape)
        except Unfollowable:
            if all(window == Sliding() for window in windows.values()):  # on tokens, it moves no position
                return field
            raise

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return self._slid(node, field_of(node.data))

    def _padded_by(self, node: Node, extra: Sequence[Number]) -> Tensor:
        """torch's kernels pad both sides alike. For any other padding they are given a padded copy."""
        if all(surely(before == after) for before, after in self.padding):
            return node.data
        by_axis = dict(zip(self.spatial_axes(node), extra))
        return node.data.like(tuple([size + by_axis.get(axis, 0) for axis, size in enumerate(node.data.shape)]))


@dataclass(eq=False, repr=False)
class Conv(Windowed):
    """Its weight may be stored in any layout, so the op itself holds the kernel and the `channels` that come out."""

    channels: Number = 1
    groups: Number = 1
    transposed: bool = False
    output_padding: Shape = ()

    roles: ClassVar = ("data", "weight", "bias", "offsets", "mask")  # a deformable one has the last two
    multiplies: ClassVar[bool] = True

    def channels_in(self, node: Node) -> Number:
        return node.data.shape[self.channel_axis()]

    def _channels_out(self, channels_in: Number) -> Number:
        return self.channels

    def weight_shape(self, channels_in: Number) -> Shape:
        """As torch lays it out."""
        whole, grouped = (channels_in, self.channels) if self.transposed else (self.channels, channels_in)
        return whole, divide(grouped, self.groups), *self.kernel

    def is_depthwise(self, node: Node) -> bool:
        return bool(self.groups > 1 and self.groups == self.channels_in(node))

    def products(self, node: Node) -> Sequence[Products]:
        width, per_group, *kernel = self.weight_shape(self.channels_in(node))
        # A transposed convolution multiplies once per input position, not per output position.
        shape = node.data.shape if self.transposed else node.output.shape
        axes = self.spatial_axes(node)
        batch = [size for size in shape[: -len(kernel) - 1] if not surely(size == 1)]
        each = (*kernel, per_group, *real_products(node.data, node.operand("weight") or node.data))
        return (
            Products((*batch, *shape[axes.start : axes.stop], width), each, "inputs" if self.transposed else "outputs"),
        )

    def family(self, node: Node) -> str:
        if self.transposed:
            return "transposed convolution"
        if self.is_depthwise(node):
            return "depthwise convolution"
        return "pointwise convolution" if set(self.kernel) == {1} else "convolution"

    def output_sizes(self, sizes: Shape) -> Shape:
        if not self.transposed:
            return super().output_sizes(sizes)
        extra = self.output_padding or (0,) * len(sizes)
        axes = zip(sizes, self.kernel, self.stride, self.padding, self.dilation, extra)
        return tuple((size - 1) * s + dilated(k, d) - pad[0] - pad[1] + more for size, k, s, pad, d, more in axes)

    def _window(self, kernel: Number, stride: Number, before: Number, dilation: Number) -> Window:
        if self.transposed:
            return Transposed(index(kernel), index(stride), index(before), index(dilation))
        return Sliding(kernel, stride, before, dilation)

    def field(self, node: Node, field_of: FieldOf) -> Field:
        if node.operands[3:] and node.operand("offsets"):  # it reads wherever they point
            raise Unfollowable
        data, channel_axis = field_of(node.data), (len(node.data.shape) + self.channel_axis(),)
        if surely(self.groups == 1):
            data = data.read_along(channel_axis, "a convolution over positions")
        elif data.touches(channel_axis):
            raise Unfollowable
        result = self._slid(node, data)
        weight = node.operand("weight")
        if weight and weight.is_masked and set(self.kernel) != {1}:
            result = result.as_bound()
        computed = [field_of(each).everywhere("computed weights") for each in node.inputs[1:] if not each.is_constant]
        return merged([result, *computed], node.output.shape) if computed else result

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        weight = node.inputs[1]
        macs = of_a_product(node.data, weight, node.macs, autograd).macs
        if node.operand("offsets"):
            return Backward(node.inputs, macs, is_known=False)
        data = (
            node.data if self.transposed else self._padded_by(node, [after - before for before, after in self.padding])
        )
        return Backward([data, weight], macs)  # both, even where the weight is frozen


@dataclass(eq=False, repr=False)
class Pool(Windowed):
    """`kind` is maxpool or avgpool."""

    ceil_mode: bool = False
    counts_padding: bool = True  # in an average
    divisor: int | None = None

    def changes_nothing(self, node: Node) -> bool:
        return all(surely(size == 1) for size in (*self.kernel, *self.stride)) and self.divisor in (None, 1)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        data = self._padded_by(node, list(map(sum, self.padding)))
        return Backward([data, indices_of(node.outputs)] if self.kind == "maxpool" else [data])

    def output_sizes(self, sizes: Shape) -> Shape:
        if not self.ceil_mode:
            return super().output_sizes(sizes)
        return tuple(map(self._rounded_up, sizes, self.kernel, self.stride, self.padding, self.dilation))

    @staticmethod
    def _rounded_up(size: Number, kernel: Number, stride: Number, pad: Shape, dilation: Number) -> Number:
        rounded_up = ceil_div(size + pad[0] + pad[1] - dilated(kernel, dilation), stride) + 1
        if surely(dilated(kernel, dilation) - pad[1] >= stride):
            return rounded_up
        # As in torch, the last window may not start in the padding at the end.
        return smallest([rounded_up, ceil_div(size + pad[0], stride)])


class Unfold(Windowed):
    """Gives each tap of the window a channel."""

    def _channels_out(self, channels_in: Number) -> Number:
        return channels_in * prod(self.kernel)

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return super().field(node, field_of)._replace(channels=UNTOLD)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return KEEPS_NOTHING


@dataclass(eq=False, repr=False)
class Resize(Op):
    """Interpolation and adaptive pooling of `axes`, to `sizes`."""

    axes: tuple[int, ...]
    sizes: Shape
    mode: str  # nearest, nearest-exact, linear, cubic or area
    align_corners: bool = False
    scales: Shape = ()  # where coordinates follow a given factor and not the ratio of the sizes
    from_origin: bool = False  # output 0 sits on input 0, and not half a pixel in: ONNX's "asymmetric"

    def shape(self, data: Tensor) -> Shape:
        sizes = dict(zip(self.axes, self.sizes))
        return tuple([sizes.get(axis, size) for axis, size in enumerate(data.shape)])

    def changes_nothing(self, node: Node) -> bool:
        return all(surely(node.data.shape[axis] == size) for axis, size in zip(self.axes, self.sizes))

    def may_change_nothing(self, node: Node) -> bool:
        return all(holds(node.data.shape[axis] == size) for axis, size in zip(self.axes, self.sizes))

    def spatial_axes(self, node: Node) -> Sequence[int]:
        return self.axes

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        if self.kind == "adaptive_maxpool":
            return Backward([node.data, indices_of(node.outputs)])
        is_pool = self.mode == "area" and not all(surely(size == 1) for size in self.sizes)  # torch makes that a mean
        return Backward([node.data]) if is_pool else KEEPS_NOTHING

    def field(self, node: Node, field_of: FieldOf) -> Field:
        old, new = node.data.shape, node.output.shape
        field = field_of(node.data)
        if self.mode == "area":
            whole = [axis for axis in self.axes if surely(new[axis] == 1)]
            if len(whole) == len(self.axes) or field.touches(whole):
                return field.everywhere("pooling")
        if not field.touches(self.axes):
            return channels.of_some(field)
        if self.changes_nothing(node):
            return field
        windows: dict[int, Window] = {}
        exact = True
        for number, axis in enumerate(self.axes):
            if self.align_corners:
                if old[axis] == 1 or new[axis] == 1:
                    return field.everywhere("a broadcast")
                scale = divide(new[axis] - 1, old[axis] - 1)
            else:
                scale = self.scales[number] if self.scales else divide(new[axis], old[axis])
            scale = Fraction(concrete(scale))
            from_origin = self.align_corners or self.from_origin
            windows[axis] = Resizing(self.mode, scale.numerator, scale.denominator, from_origin)
            # With an odd ratio, the widest phase may not occur in a tensor of this size.
            exact &= 1 in (scale.numerator, scale.denominator)
        return field.slid(windows, old, new, exact)
