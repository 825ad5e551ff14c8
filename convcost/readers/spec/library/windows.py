"""Convolutions, pools and resizing."""

from convcost.errors import ConvcostError
from convcost.graph import Tensor, ops
from convcost.graph.ops.spatial import Padding, dilated, same_padding
from convcost.numbers.exact import Shape, holds, largest
from convcost.readers.spec.arguments import (
    flag,
    groups_of,
    sizes,
    spatial_axes,
    spatial_rank,
    spread,
    whole,
    word,
)
from convcost.readers.spec.library.builtin import Use, builtin
from convcost.readers.spec.values import Value, number, show


def _padding(padding: Value, x: Tensor, kernel: Shape, stride: Shape, dilation: Shape) -> Padding:
    if not isinstance(padding, str):
        return tuple([(size, size) for size in sizes(padding, "padding", len(kernel), 0)])
    if word(padding, "padding", ("same", "valid")) == "valid":
        return ((0, 0),) * len(kernel)
    return tuple(map(same_padding, x.shape[2:], kernel, stride, dilation))


@builtin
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
    op = ops.Conv("conv", kernel, stride, padding, dilation, channels=channels, groups=groups_of(groups, x, channels))
    return Use.with_bias(op, x, op.weight_shape(x.shape[1]), channels, bias)


@builtin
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
    groups = groups_of(groups, x, channels)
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
    return Use.with_bias(op, x, op.weight_shape(x.shape[1]), channels, bias)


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

    builtin(pool, kind)


def _global_pool(kind: str) -> None:
    builtin(lambda x: Use(ops.Reduce(kind, spatial_axes(x)), (x,)), kind)


for _kind in ("maxpool", "avgpool"):
    _pool(_kind)
    _global_pool(f"global_{_kind}")


@builtin
def adaptive_avgpool(x: Tensor, size: Value) -> Use:
    return Use(ops.Resize("adaptive_avgpool", spatial_axes(x), sizes(size, "size", spatial_rank(x)), "area"), (x,))


@builtin
def upsample(x: Tensor, scale: Value = None, mode: Value = "nearest", size: Value = None) -> Use:
    if (scale is None) == (size is None):
        raise ConvcostError("upsample takes a scale or a size, as in upsample(2) or upsample(size=skip.size).")
    mode = "nearest" if word(mode, "mode", ("nearest", "bilinear", "linear", "trilinear")) == "nearest" else "linear"
    scales = () if scale is None else tuple(map(number, spread(scale, "scale", spatial_rank(x))))
    size = tuple(old * factor // 1 for old, factor in zip(x.shape[2:], scales)) if scales else size
    return Use(ops.Resize("upsample", spatial_axes(x), sizes(size, "size", spatial_rank(x)), mode, scales=scales), (x,))
