"""Ops that slide a window over 1 to 3 spatial axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from operator import index

from convcost.dims import Number, Shape, ceil_div, concrete, divide, largest, smallest, surely
from convcost.fields.field import Field
from convcost.fields.merge import merged
from convcost.fields.span import Unfollowable
from convcost.fields.windows import Resizing, Sliding, Transposed, Window
from convcost.graph import Node, Op, Products, real_products

Padding = tuple[tuple[Number, Number], ...]  # before and after, per axis


def dilated(kernel: Number, dilation: Number) -> Number:
    return dilation * (kernel - 1) + 1


def same_padding(size: Number, kernel: Number, stride: Number, dilation: Number) -> tuple[Number, Number]:
    """The padding that gives ceil(size / stride) outputs, with the odd pixel at the end."""
    total = dilated(kernel, dilation) - 1
    if not surely(stride == 1):
        total = largest([(ceil_div(size, stride) - 1) * stride + total + 1 - size, 0])
    return total // 2, total - total // 2


@dataclass(frozen=True, eq=False, repr=False)
class _Windowed(Op):
    kernel: Shape
    stride: Shape
    padding: Padding
    dilation: Shape
    channels_last: bool = False

    def spatial_axes(self, node: Node) -> range:
        end = len(node.inputs[0].shape) - self.channels_last
        return range(end - len(self.kernel), end)

    def output_sizes(self, sizes: Shape) -> Shape:
        axes = zip(sizes, self.kernel, self.stride, self.padding, self.dilation)
        return tuple([self._output_size(*axis) for axis in axes])

    def _output_size(self, size: Number, kernel: Number, stride: Number, pad: Shape, dilation: Number) -> Number:
        return (size + pad[0] + pad[1] - dilated(kernel, dilation)) // stride + 1

    def _window(self, kernel: Number, stride: Number, before: Number, dilation: Number) -> Window:
        return Sliding(kernel, stride, before, dilation)

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        axes = zip(self.spatial_axes(node), self.kernel, self.stride, self.padding, self.dilation)
        windows = {axis: self._window(k, stride, pad[0], dilation) for axis, k, stride, pad, dilation in axes}
        return fields[0].slid(windows, node.inputs[0].shape, node.outputs[0].shape)


@dataclass(frozen=True, eq=False, repr=False)
class Conv(_Windowed):
    """Inputs: the data, then the weights in any layout. Channel counts come from the data and the result."""

    groups: Number = 1
    transposed: bool = False
    output_padding: Shape = ()
    deformable: bool = False

    def channels(self, node: Node) -> tuple[Number, Number]:
        """In and out."""
        axis = -1 if self.channels_last else -len(self.kernel) - 1
        return node.inputs[0].shape[axis], node.outputs[0].shape[axis]

    def weight_shape(self, channels_in: Number, channels_out: Number) -> Shape:
        whole, grouped = (channels_in, channels_out) if self.transposed else (channels_out, channels_in)
        return whole, divide(grouped, self.groups), *self.kernel

    def products(self, node: Node) -> Sequence[Products]:
        channels, per_group, *kernel = self.weight_shape(*self.channels(node))
        # A transposed convolution multiplies once per input position, not per output position.
        shape = (node.inputs if self.transposed else node.outputs)[0].shape
        axes = self.spatial_axes(node)
        batch = [size for size in shape[: axes.start - 1 + self.channels_last] if not surely(size == 1)]
        positions = (*batch, *shape[axes.start : axes.stop], channels)
        each = (*kernel, per_group, *real_products(*node.inputs[:2]))
        return (Products(positions, each, "inputs" if self.transposed else "outputs"),)

    def activations(self, node: Node) -> Number:
        return node.outputs[0].elements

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

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        if self.deformable:  # it reads wherever its offsets point
            raise Unfollowable
        data = fields[0]
        channel_axis = (len(node.inputs[0].shape) - 1 if self.channels_last else self.spatial_axes(node).start - 1,)
        if surely(self.groups == 1):
            data = data.mixed(channel_axis, "a convolution over positions")
        elif data.touches(channel_axis):
            raise Unfollowable
        result = super().field(node, [data])
        if all(weight.is_constant for weight in node.inputs[1:]):
            return result
        computed = [field.everywhere("computed weights") for field in fields[1:]]
        return merged([result, *computed], node.outputs[0].shape)


@dataclass(frozen=True, eq=False, repr=False)
class Pool(_Windowed):
    """`kind` is maxpool, avgpool or unfold."""

    ceil_mode: bool = False

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        field = super().field(node, fields)
        return field._replace(uneven=True) if self.kind == "unfold" else field  # which gives each tap a channel

    def _output_size(self, size: Number, kernel: Number, stride: Number, pad: Shape, dilation: Number) -> Number:
        if not self.ceil_mode:
            return super()._output_size(size, kernel, stride, pad, dilation)
        rounded_up = ceil_div(size + pad[0] + pad[1] - dilated(kernel, dilation), stride) + 1
        if surely(dilated(kernel, dilation) - pad[1] >= stride):
            return rounded_up
        # As in torch, the last window may not start in the padding at the end.
        return smallest([rounded_up, ceil_div(size + pad[0], stride)])


@dataclass(frozen=True, eq=False, repr=False)
class Resize(Op):
    """Interpolation and adaptive pooling of `axes`, to the sizes that the output has."""

    axes: tuple[int, ...]
    mode: str  # nearest, nearest-exact, linear, cubic or area
    align_corners: bool = False
    scales: Shape = ()  # where coordinates follow a given factor and not the ratio of the sizes
    from_origin: bool = False  # output 0 sits on input 0, and not half a pixel in: ONNX's "asymmetric"

    def spatial_axes(self, node: Node) -> Sequence[int]:
        return self.axes

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        old, new = node.inputs[0].shape, node.outputs[0].shape
        field = fields[0]
        if self.mode == "area":
            whole = [axis for axis in self.axes if surely(new[axis] == 1)]
            if len(whole) == len(self.axes) or field.touches(whole):
                return field.everywhere("pooling")
        if not field.touches(self.axes):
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
            windows[axis] = Resizing(
                self.mode, scale.numerator, scale.denominator, self.align_corners or self.from_origin
            )
            # With an odd ratio, the widest phase may not occur in a tensor of this size.
            exact &= 1 in (scale.numerator, scale.denominator)
        return field.slid(windows, old, new, exact)
