"""The ops that a spec can call. Each function's signature is the op's signature in the language."""

from collections.abc import Callable
from functools import cached_property
from inspect import Parameter, signature
from math import prod
from typing import NamedTuple

from convcost.errors import ConvcostError
from convcost.graph import Op, Tensor, ops
from convcost.graph.ops.elementwise import Misfit
from convcost.graph.ops.spatial import Padding, dilated, same_padding
from convcost.numbers.exact import Number, Shape, divide, holds, largest, smallest, surely
from convcost.readers.spec.arguments import AXIS_NAMES, check_divides, flag, sizes, spatial_rank, spread, whole, word
from convcost.readers.spec.misfits import in_a_specs_words
from convcost.readers.spec.values import Value, describe, number, show


class Use(NamedTuple):
    """An op, the tensors that it reads, and the shapes of its weights."""

    op: Op
    inputs: tuple[Tensor, ...]
    weights: tuple[Shape, ...] = ()


class Builtin:
    def __init__(self, name: str, make: Callable[..., Use]) -> None:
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


def _op(make: Callable[..., Use], name: str = "") -> Callable[..., Use]:
    name = name or make.__name__.rstrip("_")
    LIBRARY[name] = Builtin(name, make)
    return make


def _padding(padding: Value, x: Tensor, kernel: Shape, stride: Shape, dilation: Shape) -> Padding:
    if not isinstance(padding, str):
        return tuple([(size, size) for size in sizes(padding, "padding", len(kernel), 0)])
    if word(padding, "padding", ("same", "valid")) == "valid":
        return ((0, 0),) * len(kernel)
    return tuple(map(same_padding, x.shape[2:], kernel, stride, dilation))


def _groups(groups: Value, x: Tensor, channels: Number) -> Number:
    if type(groups) is int and groups == 1:
        return 1
    groups = x.shape[1] if isinstance(groups, str) and word(groups, "groups", ("depthwise",)) else groups
    groups = whole(groups, "groups")
    check_divides(groups, "groups", x.shape[1], "input channels")
    check_divides(groups, "groups", channels, "output channels")
    return groups


def _with_bias(weight: Shape, channels: Number, bias: Value) -> tuple[Shape, ...]:
    return (weight, (channels,)) if flag(bias, "bias") else (weight,)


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
) -> Use:
    rank, channels = spatial_rank(x), whole(channels, "channels")
    kernel, stride = sizes(kernel, "kernel", rank), sizes(stride, "stride", rank)
    dilation = sizes(dilation, "dilation", rank)
    padding = _padding(padding, x, kernel, stride, dilation)
    op = ops.Conv("conv", kernel, stride, padding, dilation, channels=channels, groups=_groups(groups, x, channels))
    return Use(op, (x,), _with_bias(op.weight_shape(x.shape[1]), channels, bias))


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
) -> Use:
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
    op = ops.Conv(
        "conv_transpose",
        kernel,
        stride,
        padding,
        dilation,
        channels=channels,
        groups=groups,
        transposed=True,
        output_padding=extra,
    )
    return Use(op, (x,), _with_bias(op.weight_shape(x.shape[1]), channels, bias))


@_op
def linear(x: Tensor, features: Value, bias: Value = True) -> Use:
    if len(x.shape) != 2:
        raise ConvcostError(f"linear needs a flat input, but got {show(x)}. Put `flatten ->` before it.")
    features = whole(features, "features")
    if type(bias) is int and bias > 1:
        raise ConvcostError(f"Input sizes are inferred. Write linear({bias}).")
    return Use(ops.MatMul.linear(2), (x,), _with_bias((features, x.shape[1]), features, bias))


def _pool(kind: str) -> None:
    def pool(x: Tensor, kernel: Value, stride: Value = None, padding: Value = 0, ceil_mode: Value = False) -> Use:
        rank = spatial_rank(x)
        kernel = sizes(kernel, "kernel", rank)
        stride = kernel if stride is None else sizes(stride, "stride", rank)
        rounds_up = flag(ceil_mode, "ceil_mode") and not (isinstance(padding, str) and padding == "same")
        padding = _padding(padding, x, kernel, stride, (1,) * rank)
        if not all(holds(2 * before <= size) for (before, _), size in zip(padding, kernel)):
            raise ConvcostError(f"A pool's padding can be at most half of its kernel, {show(kernel)}.")
        op = ops.Pool(kind, kernel, stride, padding, (1,) * rank, ceil_mode=rounds_up)
        return Use(op, (x,))

    _op(pool, kind)


def _spatial_axes(x: Tensor) -> tuple[int, ...]:
    return tuple(range(2, 2 + spatial_rank(x)))


def _global_pool(kind: str) -> None:
    _op(lambda x: Use(ops.Reduce(kind, _spatial_axes(x)), (x,)), kind)


for _kind in ("maxpool", "avgpool"):
    _pool(_kind)
    _global_pool(f"global_{_kind}")


@_op
def adaptive_avgpool(x: Tensor, size: Value) -> Use:
    return Use(ops.Resize("adaptive_avgpool", _spatial_axes(x), sizes(size, "size", spatial_rank(x)), "area"), (x,))


def _per_channel(op: Op, x: Tensor, weights: int = 0) -> Use:
    return Use(op, (x,), ((x.shape[1],),) * weights)


def _plain(op: Op, weights: int = 0) -> None:
    _op(lambda x: _per_channel(op, x, weights), op.kind)


for _kind in ("relu", "relu6", "gelu", "silu", "mish", "hardswish", "hardsigmoid", "sigmoid", "tanh", "abs"):
    _plain(ops.Activation(_kind))
_plain(ops.Activation("prelu"), weights=1)
_plain(ops.Scale("scale"), weights=1)
_plain(ops.Identity("identity"))
_plain(ops.Norm("batchnorm"), weights=2)
_plain(ops.Norm("layernorm", (1,)), weights=2)
_plain(ops.Norm("softmax", (1,)))


@_op
def groupnorm(x: Tensor, groups: Value) -> Use:
    op = ops.Norm("groupnorm", tuple(range(1, len(x.shape))), _groups(groups, x, x.shape[1]))
    return _per_channel(op, x, 2)


@_op
def instancenorm(x: Tensor, affine: Value = False) -> Use:
    return _per_channel(ops.Norm("instancenorm", _spatial_axes(x)), x, 2 if flag(affine, "affine") else 0)


@_op
def lrn(x: Tensor, size: Value = 5) -> Use:
    spatial_rank(x)
    return Use(ops.LocalResponseNorm("lrn", whole(size, "size")), (x,))


@_op
def leaky_relu(x: Tensor, slope: Value = None) -> Use:
    slope = divide(1, 100) if slope is None else number(slope)
    return Use(ops.Activation("leaky_relu", {"negative_slope": slope}), (x,))


@_op
def dropout(x: Tensor, p: Value = None) -> Use:
    p = divide(1, 2) if p is None else number(p)
    if not (holds(p >= 0) and holds(p <= 1)):
        raise ConvcostError(f"`p` must lie between 0 and 1, but is {show(p)}.")
    return Use(ops.Dropout("dropout", {"p": p}), (x,))


def _tensors(kind: str, arguments: tuple[Value, ...], fewest: int) -> tuple[Tensor, ...]:
    tensors = tuple(item for value in arguments for item in (value if isinstance(value, list) else [value]))
    for value in tensors:
        if not isinstance(value, Tensor):
            raise ConvcostError(f"{kind} takes labels of earlier steps, but got {describe(value)}.")
    if len(tensors) < fewest or (kind == "sub" and len(tensors) > 2):
        raise ConvcostError(f"{kind} uses exactly the tensors listed. Name both, as in {kind}(main, input).")
    return tensors


def _merge(kind: str) -> None:
    op = ops.Pointwise(kind, aligns_left=True)

    def merge(x: Tensor, *tensors: Value) -> Use:
        tensors = _tensors(kind, tensors, 2)
        maps = [tensor.shape for tensor in tensors if len(tensor.shape) > 2]  # a flat tensor lines up with any
        for shape in maps:
            if len(shape) != len(maps[0]):
                raise in_a_specs_words(Misfit(maps[0], shape, None), op, x)
        return Use(op, tensors)

    _op(merge, kind)


for _kind in ("add", "sub", "mul"):
    _merge(_kind)


@_op
def concat(x: Tensor, *tensors: Value) -> Use:
    return Use(ops.Concat("concat", 1), _tensors("concat", tensors, 1))


@_op
def flatten(x: Tensor) -> Use:
    return Use(ops.Reshape("flatten", (x.shape[0], prod(x.shape[1:]))), (x,))


@_op
def reshape(x: Tensor, channels: Value, *size: Value) -> Use:
    listed = [item for value in (channels, *size) for item in (value if isinstance(value, list | tuple) else [value])]
    if not 1 <= len(listed) <= 4:
        raise ConvcostError("reshape takes the channels and 0 to 3 spatial sizes.")
    shape = tuple(whole(item, "size") for item in listed)
    if not holds(prod(shape) == prod(x.shape[1:])):
        elements = f"{show(prod(x.shape[1:]))} elements, but {show(shape)} has {show(prod(shape))}"
        raise ConvcostError(f"The input is {show(x)} of {elements}.")
    return Use(ops.Reshape("reshape", (x.shape[0], *shape)), (x,))


@_op
def slice_(x: Tensor, start: Value, stop: Value = None) -> Use:
    channels = x.shape[1]
    ends = [whole(start, "start", None), channels if stop is None else whole(stop, "stop", None)]
    start, stop = (largest([end + channels, 0]) if surely(end < 0) else smallest([end, channels]) for end in ends)
    if not holds(start < stop):
        raise ConvcostError(f"slice({show(ends[0])}, {show(ends[1])}) keeps none of the {show(channels)} channels.")
    return Use(ops.Slice("slice", (1,), (start,), (stop - start,)), (x,))


@_op
def shuffle(x: Tensor, groups: Value) -> Use:
    return Use(ops.Shuffle("shuffle", _groups(groups, x, x.shape[1])), (x,))


@_op
def pad(x: Tensor, before: Value, after: Value = None) -> Use:
    before = sizes(before, "before", spatial_rank(x), 0)
    after = before if after is None else sizes(after, "after", len(before), 0)
    return Use(ops.Pad("pad", tuple(zip(before, after))), (x,))


@_op
def crop(x: Tensor, size: Value) -> Use:
    size = sizes(size, "size", spatial_rank(x))
    if not all(holds(new <= old) for new, old in zip(size, x.shape[2:])):
        raise ConvcostError(f"Cannot crop {show(x)} to the larger size {show(size)}.")
    starts = tuple((old - new) // 2 for new, old in zip(size, x.shape[2:]))
    return Use(ops.Slice("crop", _spatial_axes(x), starts, size), (x,))


@_op
def upsample(x: Tensor, scale: Value = None, mode: Value = "nearest", size: Value = None) -> Use:
    if (scale is None) == (size is None):
        raise ConvcostError("upsample takes a scale or a size, as in upsample(2) or upsample(size=skip.size).")
    mode = "nearest" if word(mode, "mode", ("nearest", "bilinear", "linear", "trilinear")) == "nearest" else "linear"
    scales = () if scale is None else tuple(map(number, spread(scale, "scale", spatial_rank(x))))
    size = tuple(old * factor // 1 for old, factor in zip(x.shape[2:], scales)) if scales else size
    return Use(
        ops.Resize("upsample", _spatial_axes(x), sizes(size, "size", spatial_rank(x)), mode, scales=scales), (x,)
    )


@_op
def pixel_shuffle(x: Tensor, factor: Value) -> Use:
    factor = whole(factor, "factor")
    check_divides(factor ** spatial_rank(x), f"factor^{spatial_rank(x)}", x.shape[1], "channels")
    return Use(ops.PixelShuffle("pixel_shuffle", factor), (x,))


@_op
def pixel_unshuffle(x: Tensor, factor: Value) -> Use:
    factor = whole(factor, "factor")
    for name, size in zip(AXIS_NAMES[spatial_rank(x)], x.shape[2:]):
        check_divides(factor, "factor", size, f"pixels of {name}")
    return Use(ops.PixelUnshuffle("pixel_unshuffle", factor), (x,))
