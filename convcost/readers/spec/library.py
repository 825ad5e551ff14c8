"""The ops that a spec can call. Each function's signature is the op's signature in the language."""

from collections.abc import Callable
from functools import cached_property
from inspect import Parameter, signature
from math import prod
from typing import NamedTuple

from convcost import ops, phrases
from convcost.dims import Number, Shape, divide, holds, largest, smallest, surely
from convcost.errors import ConvcostError
from convcost.graph import Op, Tensor
from convcost.ops.spatial import Padding, dilated, same_padding
from convcost.readers.spec.arguments import AXIS_NAMES, check_divides, flag, sizes, spatial_rank, spread, whole, word
from convcost.readers.spec.values import Value, describe, number, show


class Layer(NamedTuple):
    op: Op
    inputs: tuple[Tensor, ...]
    shape: Shape
    weights: tuple[Shape, ...] = ()
    is_view: bool = False


class Builtin:
    def __init__(self, name: str, make: Callable[..., Layer]) -> None:
        self.name = name
        self.make = make

    @cached_property
    def _signature(self) -> list[Parameter]:
        return list(signature(self.make).parameters.values())[1:]

    @cached_property
    def parameters(self) -> dict[str, Value]:
        """By name, the default, or None where a value is required."""
        named = [p for p in self._signature if p.kind is not p.VAR_POSITIONAL]
        return {p.name: None if p.default is p.empty else (p.default,) for p in named}

    @cached_property
    def is_variadic(self) -> bool:
        return len(self.parameters) < len(self._signature)


LIBRARY: dict[str, Builtin] = {}


def _op(make: Callable[..., Layer], name: str = "") -> Callable[..., Layer]:
    name = name or make.__name__.rstrip("_")
    LIBRARY[name] = Builtin(name, make)
    return make


def _padding(padding: Value, x: Tensor, kernel: Shape, stride: Shape, dilation: Shape) -> Padding:
    if not isinstance(padding, str):
        return tuple([(size, size) for size in sizes(padding, "padding", len(kernel), 0)])
    if word(padding, "padding", ("same", "valid")) == "valid":
        return ((0, 0),) * len(kernel)
    return tuple(map(same_padding, x.shape[2:], kernel, stride, dilation))


def _slide(op: ops.Conv | ops.Pool, x: Tensor, channels: Number) -> Shape:
    output = op.output_sizes(x.shape[2:])
    for axis, size in enumerate(output):
        if not holds(size >= 1):
            name, given = AXIS_NAMES[len(output)][axis], x.shape[2 + axis]
            if isinstance(op, ops.Conv) and op.transposed:
                raise ConvcostError(f"The padding leaves nothing of the output's {name}. Use less padding.")
            raise ConvcostError(
                f"The kernel is larger than its input, {show(x)}: it spans "
                f"{show(dilated(op.kernel[axis], op.dilation[axis]))} but the {name} is {show(given)} "
                f"({show(given + sum(op.padding[axis]))} padded). Use more padding, a smaller kernel or a larger input."
            )
    return x.shape[0], channels, *output


def _groups(groups: Value, x: Tensor, channels: Number) -> Number:
    if type(groups) is int and groups == 1:
        return 1
    groups = x.shape[1] if isinstance(groups, str) and word(groups, "groups", ("depthwise",)) else groups
    groups = whole(groups, "groups")
    check_divides(groups, "groups", x.shape[1], "input channels")
    check_divides(groups, "groups", channels, "output channels")
    return groups


def _convolve(op: ops.Conv, x: Tensor, channels: Number, bias: Value) -> Layer:
    weights = (op.weight_shape(x.shape[1], channels), *[(channels,)] * flag(bias, "bias"))
    return Layer(op, (x,), _slide(op, x, channels), weights)


@_op
def conv(
    x: Tensor,
    channels: Value,
    kernel: Value,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
    bias: Value = True,
) -> Layer:
    rank, channels = spatial_rank(x), whole(channels, "channels")
    kernel, stride = sizes(kernel, "kernel", rank), sizes(stride, "stride", rank)
    dilation = sizes(dilation, "dilation", rank)
    padding = _padding(padding, x, kernel, stride, dilation)
    op = ops.Conv("conv", kernel, stride, padding, dilation, groups=_groups(groups, x, channels))
    return _convolve(op, x, channels, bias)


@_op
def conv_transpose(
    x: Tensor,
    channels: Value,
    kernel: Value,
    stride: Value = 1,
    padding: Value = 0,
    output_padding: Value = 0,
    dilation: Value = 1,
    groups: Value = 1,
    bias: Value = True,
) -> Layer:
    rank, channels = spatial_rank(x), whole(channels, "channels")
    kernel, stride = sizes(kernel, "kernel", rank), sizes(stride, "stride", rank)
    dilation, extra = sizes(dilation, "dilation", rank), sizes(output_padding, "output_padding", rank, 0)
    if not all(holds(more < largest([s, d])) for more, s, d in zip(extra, stride, dilation)):
        raise ConvcostError("`output_padding` must be smaller than the stride or the dilation.")
    if isinstance(padding, str) and padding == "same":
        if not all(holds(more == 0) for more in extra):
            raise ConvcostError("padding=same already fixes the output's size. Remove `output_padding`.")
        overhangs = [dilated(k, d) - s for k, d, s in zip(kernel, dilation, stride)]
        extra = tuple(largest([-overhang, 0]) for overhang in overhangs)
        totals = [overhang + more for overhang, more in zip(overhangs, extra)]
        padding = tuple((total // 2, total - total // 2) for total in totals)
    else:
        padding = _padding(padding, x, kernel, stride, dilation)
    groups = _groups(groups, x, channels)
    op = ops.Conv("conv_transpose", kernel, stride, padding, dilation, False, groups, True, extra)
    return _convolve(op, x, channels, bias)


@_op
def linear(x: Tensor, features: Value, bias: Value = True) -> Layer:
    if len(x.shape) != 2:
        raise ConvcostError(f"linear needs a flat input, but got {show(x)}. Put `flatten ->` before it.")
    features = whole(features, "features")
    if type(bias) is int and bias > 1:
        raise ConvcostError(f"Input sizes are inferred. Write linear({bias}).")
    weights = ((features, x.shape[1]), *[(features,)] * flag(bias, "bias"))
    return Layer(ops.MatMul.linear(2), (x,), (x.shape[0], features), weights)


def _pool(kind: str) -> None:
    def pool(x: Tensor, kernel: Value, stride: Value = None, padding: Value = 0, ceil_mode: Value = False) -> Layer:
        rank = spatial_rank(x)
        kernel = sizes(kernel, "kernel", rank)
        stride = kernel if stride is None else sizes(stride, "stride", rank)
        rounds_up = flag(ceil_mode, "ceil_mode") and not (isinstance(padding, str) and padding == "same")
        padding = _padding(padding, x, kernel, stride, (1,) * rank)
        if not all(holds(2 * before <= size) for (before, _), size in zip(padding, kernel)):
            raise ConvcostError(f"A pool's padding can be at most half of its kernel, {show(kernel)}.")
        op = ops.Pool(kind, kernel, stride, padding, (1,) * rank, ceil_mode=rounds_up)
        return Layer(op, (x,), _slide(op, x, x.shape[1]))

    _op(pool, kind)


def _spatial_axes(x: Tensor) -> tuple[int, ...]:
    return tuple(range(2, 2 + spatial_rank(x)))


def _global_pool(kind: str) -> None:
    _op(lambda x: Layer(ops.Reduce(kind, _spatial_axes(x)), (x,), (*x.shape[:2], *(1,) * spatial_rank(x))), kind)


for _kind in ("maxpool", "avgpool"):
    _pool(_kind)
    _global_pool(f"global_{_kind}")


@_op
def adaptive_avgpool(x: Tensor, size: Value) -> Layer:
    op = ops.Resize("adaptive_avgpool", _spatial_axes(x), "area")
    return Layer(op, (x,), (*x.shape[:2], *sizes(size, "size", spatial_rank(x))))


def _per_channel(op: Op, x: Tensor, weights: int = 0) -> Layer:
    return Layer(op, (x,), x.shape, ((x.shape[1],),) * weights)


def _plain(op: Op, weights: int = 0) -> None:
    _op(lambda x: _per_channel(op, x, weights), op.kind)


for _kind in ("relu", "relu6", "gelu", "silu", "mish", "hardswish", "hardsigmoid", "sigmoid", "tanh", "abs"):
    _plain(ops.Pointwise(_kind))
_plain(ops.Pointwise("prelu"), weights=1)
_plain(ops.Pointwise("scale"), weights=1)
_plain(ops.Norm("batchnorm"), weights=2)
_plain(ops.Norm("layernorm", (1,)), weights=2)
_plain(ops.Norm("softmax", (1,)))


@_op
def groupnorm(x: Tensor, groups: Value) -> Layer:
    op = ops.Norm("groupnorm", tuple(range(1, len(x.shape))), _groups(groups, x, x.shape[1]))
    return _per_channel(op, x, 2)


@_op
def instancenorm(x: Tensor, affine: Value = False) -> Layer:
    return _per_channel(ops.Norm("instancenorm", _spatial_axes(x)), x, 2 * flag(affine, "affine"))


@_op
def lrn(x: Tensor, size: Value = 5) -> Layer:
    spatial_rank(x)
    return _per_channel(ops.Norm("lrn", setting=whole(size, "size")), x)


@_op
def leaky_relu(x: Tensor, slope: Value = None) -> Layer:
    return _per_channel(ops.Pointwise("leaky_relu", divide(1, 100) if slope is None else number(slope)), x)


@_op
def dropout(x: Tensor, p: Value = None) -> Layer:
    p = divide(1, 2) if p is None else number(p)
    if not (holds(p >= 0) and holds(p <= 1)):
        raise ConvcostError(f"`p` must lie between 0 and 1, but is {show(p)}.")
    return Layer(ops.Pointwise("dropout", p), (x,), x.shape, is_view=True)  # at inference it returns its input


@_op
def identity(x: Tensor) -> Layer:
    return Layer(ops.Pointwise("identity"), (x,), x.shape, is_view=True)


def _tensors(kind: str, arguments: tuple[Value, ...], fewest: int) -> tuple[Tensor, ...]:
    tensors = tuple(item for value in arguments for item in (value if isinstance(value, list) else [value]))
    for value in tensors:
        if not isinstance(value, Tensor):
            raise ConvcostError(f"{kind} takes labels of earlier steps, but got {describe(value)}.")
    if len(tensors) < fewest or (kind == "sub" and len(tensors) > 2):
        raise ConvcostError(f"{kind} uses exactly the tensors listed. Name both, as in {kind}(main, input).")
    return tensors


def _misfit(first: Shape, second: Shape, axis: int | None, advice: str) -> ConvcostError:
    shapes = f"{phrases.shape(first[1:])} and {phrases.shape(second[1:])}"
    if axis is None:
        return ConvcostError(f"The branches do not fit: {shapes} have different numbers of axes.")
    name = ("batch", "channels", *AXIS_NAMES[len(first) - 2])[axis]
    sizes = f"{show(first[axis])} against {show(second[axis])}"
    return ConvcostError(f"The branches do not fit: {shapes} differ in {name} ({sizes}). {advice}")


_FIT_SIZES = "Check each branch's stride and padding."


def _broadcast(first: Shape, second: Shape) -> Shape:
    if len(first) != len(second):
        if min(len(first), len(second)) != 2:
            raise _misfit(first, second, None, "")
        first, second = first + (1,) * (len(second) - 2), second + (1,) * (len(first) - 2)
    result = []
    for axis, (a, b) in enumerate(zip(first, second)):
        if a is not b and not (holds(a == b) or holds(a == 1) or holds(b == 1)):
            raise _misfit(first, second, axis, "A 1x1 conv can match them." if axis == 1 else _FIT_SIZES)
        result.append(b if a is not b and surely(a == 1) else a)
    return tuple(result)


def _merge(kind: str) -> None:
    op = ops.Pointwise(kind, aligns_left=True)

    def merge(x: Tensor, *tensors: Value) -> Layer:
        tensors = _tensors(kind, tensors, 2)
        shape = tensors[0].shape
        for tensor in tensors[1:]:
            shape = _broadcast(shape, tensor.shape)
        return Layer(op, tensors, shape)

    _op(merge, kind)


for _kind in ("add", "sub", "mul"):
    _merge(_kind)


@_op
def concat(x: Tensor, *tensors: Value) -> Layer:
    tensors = _tensors("concat", tensors, 1)
    first = tensors[0].shape
    for shape in (tensor.shape for tensor in tensors[1:]):
        if len(shape) != len(first):
            raise _misfit(first, shape, None, "")
        for axis in (0, *range(2, len(first))):
            if not holds(shape[axis] == first[axis]):
                raise _misfit(first, shape, axis, _FIT_SIZES)
    return Layer(ops.Concat("concat", 1), tensors, (first[0], sum(t.shape[1] for t in tensors), *first[2:]))


@_op
def flatten(x: Tensor) -> Layer:
    return Layer(ops.Reshape("flatten"), (x,), (x.shape[0], prod(x.shape[1:])), is_view=True)


@_op
def reshape(x: Tensor, channels: Value, *size: Value) -> Layer:
    listed = [item for value in (channels, *size) for item in (value if isinstance(value, list | tuple) else [value])]
    if not 1 <= len(listed) <= 4:
        raise ConvcostError("reshape takes the channels and 0 to 3 spatial sizes.")
    shape = tuple(whole(item, "size") for item in listed)
    if not holds(prod(shape) == prod(x.shape[1:])):
        elements = f"{show(prod(x.shape[1:]))} elements, but {show(shape)} has {show(prod(shape))}"
        raise ConvcostError(f"The input is {show(x)} of {elements}.")
    return Layer(ops.Reshape("reshape"), (x,), (x.shape[0], *shape), is_view=True)


@_op
def slice_(x: Tensor, start: Value, stop: Value = None) -> Layer:
    channels = x.shape[1]
    ends = [whole(start, "start", None), channels if stop is None else whole(stop, "stop", None)]
    start, stop = (largest([end + channels, 0]) if surely(end < 0) else smallest([end, channels]) for end in ends)
    if not holds(start < stop):
        raise ConvcostError(f"slice({show(ends[0])}, {show(ends[1])}) keeps none of the {show(channels)} channels.")
    return Layer(ops.Slice("slice", (1,), (start,)), (x,), (x.shape[0], stop - start, *x.shape[2:]), is_view=True)


@_op
def shuffle(x: Tensor, groups: Value) -> Layer:
    return Layer(ops.Shuffle("shuffle", _groups(groups, x, x.shape[1])), (x,), x.shape)


@_op
def pad(x: Tensor, before: Value, after: Value = None) -> Layer:
    before = sizes(before, "before", spatial_rank(x), 0)
    op = ops.Pad("pad", tuple(zip(before, before if after is None else sizes(after, "after", len(before), 0))))
    return Layer(op, (x,), (*x.shape[:2], *op.output_sizes(x.shape[2:])))


@_op
def crop(x: Tensor, size: Value) -> Layer:
    size = sizes(size, "size", spatial_rank(x))
    if not all(holds(new <= old) for new, old in zip(size, x.shape[2:])):
        raise ConvcostError(f"Cannot crop {show(x)} to the larger size {show(size)}.")
    starts = tuple((old - new) // 2 for new, old in zip(size, x.shape[2:]))
    return Layer(ops.Slice("crop", _spatial_axes(x), starts), (x,), (*x.shape[:2], *size), is_view=True)


@_op
def upsample(x: Tensor, scale: Value = None, mode: Value = "nearest", size: Value = None) -> Layer:
    if (scale is None) == (size is None):
        raise ConvcostError("upsample takes a scale or a size, as in upsample(2) or upsample(size=skip.size).")
    mode = "nearest" if word(mode, "mode", ("nearest", "bilinear", "linear", "trilinear")) == "nearest" else "linear"
    scales = () if scale is None else tuple(map(number, spread(scale, "scale", spatial_rank(x))))
    size = tuple(old * factor // 1 for old, factor in zip(x.shape[2:], scales)) if scales else size
    op = ops.Resize("upsample", _spatial_axes(x), mode, scales=scales)
    return Layer(op, (x,), (*x.shape[:2], *sizes(size, "size", spatial_rank(x))))


@_op
def pixel_shuffle(x: Tensor, factor: Value) -> Layer:
    factor = whole(factor, "factor")
    block = factor ** spatial_rank(x)
    check_divides(block, f"factor^{spatial_rank(x)}", x.shape[1], "channels")
    shape = x.shape[0], divide(x.shape[1], block), *(size * factor for size in x.shape[2:])
    return Layer(ops.PixelShuffle("pixel_shuffle", factor, _spatial_axes(x)), (x,), shape)


@_op
def pixel_unshuffle(x: Tensor, factor: Value) -> Layer:
    factor = whole(factor, "factor")
    for name, size in zip(AXIS_NAMES[spatial_rank(x)], x.shape[2:]):
        check_divides(factor, "factor", size, f"pixels of {name}")
    shape = x.shape[0], x.shape[1] * factor ** spatial_rank(x), *(size // factor for size in x.shape[2:])
    return Layer(ops.PixelShuffle("pixel_unshuffle", factor, _spatial_axes(x)), (x,), shape)
