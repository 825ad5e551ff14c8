"""Rules for convolutions, pooling and resizing."""

from fractions import Fraction

from convcost.graph import ops
from convcost.graph.ops.spatial import same_padding
from convcost.readers.pytorch.rules.call import OperatorCall, Translation, both_sides, spread


def convolution(call: OperatorCall) -> Translation:
    given = call.arguments
    kernel = tuple(given["weight"].shape[2:])
    rank = len(kernel)
    stride, dilation = call.sizes("stride", rank), call.sizes("dilation", rank)
    if given["padding"] == "same":
        padding = tuple(map(same_padding, call.tensors[0].shape[-rank:], kernel, stride, dilation))
    else:
        padding = both_sides(spread(0 if given["padding"] == "valid" else given["padding"], rank))
    op = ops.Conv("conv", kernel, stride, padding, dilation, False, call.outputs[0].shape[-rank - 1], given["groups"])
    if "transpose" in call.name or given.get("transposed"):
        op.kind, op.transposed, op.output_padding = "conv_transpose", True, call.sizes("output_padding", rank, (0,))
    return call.with_operands(op, "weight", "bias")


def convolution_gradients(call: OperatorCall) -> list[Translation]:
    """Each gradient that is asked for takes as many products as the convolution itself. A bias's takes none."""
    gradient, data, weight = call.tensors[:3]
    macs = (data if call.arguments["transposed"] else gradient).numel() * weight.shape[1:].numel()
    each = [
        (ops.Declared("conv_gradient", macs), [gradient, weight]),
        (ops.Declared("conv_gradient", macs), [gradient, data]),
        (ops.Opaque("sum"), [gradient]),
    ]
    wanted = [pair for pair, is_wanted in zip(each, call.arguments["output_mask"]) if is_wanted]
    return [Translation(op, operands, [result]) for (op, operands), result in zip(wanted, call.outputs)]


def deformable_convolution(call: OperatorCall) -> Translation:
    given = call.arguments
    stride, padding, dilation = ((given[f"{name}_h"], given[f"{name}_w"]) for name in ("stride", "pad", "dilation"))
    kernel = tuple(given["weight"].shape[2:])
    op = ops.Conv("deform_conv", kernel, stride, both_sides(padding), dilation, False, call.shape[1], given["groups"])
    return call.with_operands(op, "weight", "bias", "offset", "mask")


def quantized_convolution(call: OperatorCall) -> list[Translation]:
    packed, rank = call.arguments["packed_weight"], call.spatial_rank
    # A 1-D convolution is packed as a 2-D one.
    kernel, stride, padding, dilation, extra = (
        tuple(each[-rank:])
        for each in (
            packed.unpack()[0].shape,
            packed.stride(),
            packed.padding(),
            packed.dilation(),
            packed.output_padding(),
        )
    )
    op = ops.Conv("conv", kernel, stride, both_sides(padding), dilation, False, call.shape[1], packed.groups())
    if packed.transpose():
        op.kind, op.transposed, op.output_padding = "conv_transpose", True, extra
    operands = [call.tensors[0], *call.packed_weights()]
    if len(call.tensors) == 1:
        return [Translation(op, operands, call.outputs)]  # type: ignore[arg-type]
    convolved = call.between()
    added = Translation(ops.Pointwise("add"), [convolved, call.tensors[1]], call.outputs)
    return [Translation(op, operands, [convolved]), added]  # type: ignore[arg-type]


def pool(call: OperatorCall) -> Translation:
    rank, given = call.spatial_rank, call.arguments
    kernel = call.sizes("kernel_size", rank)
    op = ops.Pool(
        "maxpool" if "max" in call.name else "avgpool",
        kernel,
        call.sizes("stride", rank, kernel),
        both_sides(call.sizes("padding", rank, (0,))),
        call.sizes("dilation", rank),
        ceil_mode=given["ceil_mode"],
        counts_padding=given.get("count_include_pad", True),
        divisor=given.get("divisor_override"),
    )
    return call.as_op(op)


def unfold(call: OperatorCall) -> list[Translation]:
    padding = both_sides(call.sizes("padding", 2, (0,)))
    op = ops.Unfold("unfold", call.sizes("kernel_size", 2), call.sizes("stride", 2), padding, call.sizes("dilation", 2))
    patches = call.between((*call.shape[:-1], *op.output_sizes(tuple(call.tensors[0].shape[-2:]))))
    flattened = Translation(ops.Reshape("reshape", call.shape), [patches], call.outputs)
    return [Translation(op, call.tensors, [patches]), flattened]


def adaptive_pool(call: OperatorCall) -> Translation:
    axes, kind = call.last_axes(call.spatial_rank), "maxpool" if "max" in call.name else "avgpool"
    sizes = call.shape[axes[0] :]
    if set(sizes) == {1}:
        return call.as_op(ops.Reduce(f"global_{kind}", axes))
    return call.as_op(ops.Resize(f"adaptive_{kind}", axes, sizes, "area"))


def upsample(call: OperatorCall) -> Translation:
    axes = call.last_axes(call.spatial_rank)
    mode = next((mode for mode in ("nearest_exact", "nearest", "linear", "cubic") if mode in call.name), None)
    is_shrunk = any(call.shape[axis] < call.tensors[0].shape[axis] for axis in axes)
    if mode is None or (call.name.endswith("_aa") and is_shrunk):  # lanczos and antialiasing have wider windows
        return call.as_op(ops.Opaque("upsample"))
    scales = tuple(Fraction(scale).limit_denominator(1000) for scale in call.arguments.get("scale_factors") or ())
    corners = bool(call.arguments.get("align_corners"))
    return call.as_op(ops.Resize("upsample", axes, call.shape[axes[0] :], mode.replace("_", "-"), corners, scales))
