"""Rules for pooling and resizing."""

from fractions import Fraction

from convcost import ops
from convcost.readers.pytorch.rules.registry import Call, Step, between, both_sides, last_axes, rule_for, spatial_rank


@rule_for(r"(quantized_|quantized::|mkldnn_)?(max|avg)_pool\dd(_with_indices)?")
def _pool(call: Call) -> Step:
    rank = spatial_rank(call)
    kernel, padding = call.sizes("kernel_size", rank), both_sides(call.sizes("padding", rank, (0,)))
    kind = "maxpool" if "max" in call.name else "avgpool"
    return call.step(ops.Pool(kind, kernel, call.sizes("stride", rank, kernel), padding, call.sizes("dilation", rank)))


@rule_for(r"im2col")
def _unfold(call: Call) -> list[Step]:
    padding = both_sides(call.sizes("padding", 2, (0,)))
    op = ops.Pool("unfold", call.sizes("kernel_size", 2), call.sizes("stride", 2), padding, call.sizes("dilation", 2))
    patches = between(call, (*call.outputs[0].shape[:-1], *op.output_sizes(tuple(call.tensors[0].shape[-2:]))))
    return [Step(op, call.tensors, [patches]), Step(ops.Reshape("reshape"), [patches], call.outputs)]


@rule_for(r"(_|mkldnn_)?adaptive_(avg|max)_pool\dd")
def _adaptive_pool(call: Call) -> Step:
    axes, kind = last_axes(call, spatial_rank(call)), "maxpool" if "max" in call.name else "avgpool"
    if all(call.outputs[0].shape[axis] == 1 for axis in axes):
        return call.step(ops.Reduce(f"global_{kind}", axes))
    return call.step(ops.Resize(f"adaptive_{kind}", axes, "area"))


@rule_for(r"_?upsample_[a-z_]+\dd(_aa)?")
def _upsample(call: Call) -> Step:
    axes = last_axes(call, spatial_rank(call))
    if call.name.endswith("_aa") and any(call.outputs[0].shape[a] < call.tensors[0].shape[a] for a in axes):
        return call.step(ops.Opaque("upsample"))  # antialiasing widens the window
    mode = next((mode for mode in ("nearest_exact", "nearest", "linear", "cubic") if mode in call.name), None)
    if mode is None:  # such as lanczos
        return call.step(ops.Opaque("upsample"))
    scales = tuple(Fraction(scale).limit_denominator(1000) for scale in call.arguments.get("scale_factors") or ())
    corners = bool(call.arguments.get("align_corners"))
    return call.step(ops.Resize("upsample", axes, mode.replace("_", "-"), corners, scales))


@rule_for(r"pixel_(un)?shuffle")
def _pixel_shuffle(call: Call) -> Step:
    factor = call.arguments.get("upscale_factor") or call.arguments["downscale_factor"]
    return call.step(ops.PixelShuffle(call.name, factor, last_axes(call, 2)))
