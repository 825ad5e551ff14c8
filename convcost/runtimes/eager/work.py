"""The work that a layer does, in the terms that a device profile puts a price on."""

from collections.abc import Collection, Sequence
from math import prod
from typing import NamedTuple

from convcost.graph import Node, Tensor, ops
from convcost.numbers.exact import Number, approximate, ceil_div, largest

# What each term waits for. Those that count once a batch, and not once an image, are in PER_BATCH.
TERMS = {
    "calls": "launch",
    "planes": "launch",
    "rows": "launch",
    "macs": "compute",
    "tiled_macs": "compute",
    "edge_macs": "compute",
    "empty_macs": "memory",
    "taps": "compute",
    "reads": "memory",
    "writes": "memory",
    "large_writes": "memory",
    "patches": "memory",
    "weights": "memory",
    "large_weights": "memory",
    "moved": "memory",
}
PER_BATCH = ("calls", "weights", "large_weights")
# ONNX Runtime has a slower kernel for these, on tensors that it has not packed or has left in floats.
HAVE_A_PLAIN_KIND = "maxpool avgpool reduce batchnorm nearest elementwise broadcast silu hardswish copy".split()
# A kind that a profile has no prices for is priced as its stand-in.
STAND_INS = {
    "first_conv": "conv",
    "small_conv": "conv",
    "strided_pointwise": "conv",
    "transposed_conv": "conv",
    "attention": "matmul",
    "matmul": "pointwise_conv",
    "dense": "matmul",
    # The rest are ONNX Runtime's.
    "plain_conv": "conv",
    "plain_depthwise": "plain_conv",
    "hardswish": "silu",
    "shuffle": "copy",
    "elementwise": "broadcast",
    **{f"plain_{kind}": kind for kind in HAVE_A_PLAIN_KIND},
}
TRAFFIC = "traffic"  # the kind that every pass over memory pays, besides its own
SURCHARGES = ("cast", "bias", "fused", "reorder")  # the kinds that a layer with products may pay, besides its own
_CHEAP = {"relu", "relu6", "hardtanh", "leaky_relu", "abs", "neg", "clamp", "add", "sub", "mul", "copy", "cast"}
_SMALL_CONV_INPUT = 20480  # up to here torch's CPU convolution unfolds patches itself, and does not call oneDNN
_LARGE = 2**18  # elements; past a megabyte, fresh memory comes from the system and misses the caches
# torch.autocast runs these in float32, and what they feed stays so until the next product.
_RUN_IN_FLOAT32 = {
    "layernorm",
    "groupnorm",
    "softmax",
    "log_softmax",
    "pow",
    "exp",
    "sum",
    "rsqrt",
    "linalg_vector_norm",
}

Work = dict[tuple[str, str], Number]  # by kind and term


class Setting(NamedTuple):
    """What a layer's work depends on, apart from the layer."""

    doubled: frozenset[Tensor] = frozenset()  # float32 tensors under mixed precision
    batch: int = 1

    def size(self, tensor: Tensor) -> Number:
        return tensor.elements * (2 if tensor in self.doubled else 1)


def float32_tensors(nodes: Sequence[Node]) -> frozenset[Tensor]:
    wide: set[Tensor] = set()
    for node in nodes:
        has_weight = isinstance(node.op, ops.Pointwise) and any(t.is_constant and t.shape for t in node.inputs)
        is_wide = has_weight or node.op.kind in _RUN_IN_FLOAT32 or not wide.isdisjoint(node.inputs)
        if is_wide and not node.op.multiplies:
            wide.update(node.outputs)
    return frozenset(wide)


def is_free(node: Node) -> bool:
    """A view. An op that works in place is none."""
    return node.view_of is not None and (node.op.is_view or not (node.op.may_overwrite or node.op.multiplies))


def elements_moved(node: Node, images: int) -> Number:
    """So many `images` share one read of the weights."""
    if is_free(node):
        return 0.0
    return sum([approximate(t.elements) / (images if t.is_constant else 1) for t in node.inputs + node.outputs])


def rare_kind(node: Node, priced: Collection[str]) -> str:
    """What to call a layer of a sort that no profile is fitted on, or that this one is not. Empty for any other."""
    match op := node.op:
        case ops.Conv() if node.operand("offsets"):
            return "deformable convolutions"
        case ops.Conv() if len(op.kernel) != 2 and set(op.kernel) != {1}:
            return f"{len(op.kernel)}-D convolutions"
        case ops.Conv():
            return "transposed convolutions" if op.transposed and "transposed_conv" not in priced else ""
        case ops.Attention():
            return "attention"
        case ops.Recurrent():
            return "recurrent layers"
        case ops.GroupedMatMul() | ops.Declared():
            return op.kind
    return ""


def work_of(node: Node, macs: Number, setting: Setting) -> Work:
    if is_free(node):
        return {("view", "calls"): 1}
    data = [tensor for tensor in node.inputs if not tensor.is_constant]
    reads, writes = sum([tensor.elements for tensor in data]), node.output.elements
    if not node.op.multiplies:
        kind, terms = _passing_terms(node, writes)
        moved = sum(map(setting.size, data)) + setting.size(node.output)
        return {(TRAFFIC, "moved"): moved, (kind, "calls"): 1, (kind, "moved"): moved} | of_kind(kind, terms)
    if isinstance(node.op, ops.Conv):
        kind, terms = _conv_terms(node, node.op, macs, setting)
    else:
        kind, terms = _matmul_terms(node, macs, setting)
    weights = sum([tensor.elements for tensor in node.inputs if tensor.is_constant])
    work = of_kind(kind, {"calls": 1, "reads": reads, "writes": writes, "weights": weights, **terms})
    work[kind, "large_weights"] = large(weights)
    if not setting.doubled.isdisjoint(data):
        work["cast", "reads"] = reads
    if isinstance(node.op, ops.Conv) and node.operand("bias"):
        work["bias", "writes"] = writes
    return work


def of_kind(kind: str, terms: dict[str, Number]) -> Work:
    return {(kind, term): amount for term, amount in terms.items()}


def rounded_up(size: Number, multiple: int) -> Number:
    return ceil_div(size, multiple) * multiple


def large(elements: Number) -> Number:
    return largest([elements - _LARGE, 0])


def _conv_terms(node: Node, op: ops.Conv, macs: Number, setting: Setting) -> tuple[str, dict[str, Number]]:
    channels_in, channels_out, writes = op.channels_in(node), op.channels, node.output.elements
    is_strided = any(stride > 1 for stride in op.stride)
    terms = {"large_writes": large(writes)}
    if op.is_depthwise(node):
        # cuDNN has fast kernels only for square filters of up to 5 taps.
        is_common = all(size == op.kernel[0] and size <= 5 for size in op.kernel)
        kind = "strided_depthwise" if is_strided else "depthwise"
        return kind if is_common else "large_depthwise", terms | {
            "macs": macs,
            "planes": node.output.shape[0] * channels_out,
        }
    # Kernels work on whole blocks of channels, so a part block costs as much as a full one.
    group_in, group_out = channels_in // op.groups, channels_out // op.groups
    taps = macs // (group_in * group_out)
    terms["macs"] = taps * rounded_up(group_in, 8) * rounded_up(group_out, 8)
    terms["tiled_macs"] = taps * rounded_up(group_in, 32) * rounded_up(group_out, 128)
    terms["patches"] = macs // group_out
    if op.transposed or op.groups > 1:
        return "transposed_conv" if op.transposed else "grouped_conv", terms
    if channels_in < 8 and prod(op.kernel) > 1:  # runtimes have kernels of their own for images
        return "first_conv", terms | {"macs": macs}
    if prod(op.kernel) == 1 and not is_strided:
        del terms["patches"]
        return "pointwise_conv", terms
    is_small = setting.batch == 1 and any(size <= 3 for size in op.kernel) and node.data.elements <= _SMALL_CONV_INPUT
    if is_small:
        return "small_conv", terms
    return "strided_pointwise" if prod(op.kernel) == 1 else "conv", terms


def _matmul_terms(node: Node, macs: Number, setting: Setting) -> tuple[str, dict[str, Number]]:
    terms = {"macs": macs, "tiled_macs": macs}
    if isinstance(node.op, ops.Attention):
        return "attention", terms | {"writes": node.op.activations(node)}
    if isinstance(node.op, ops.Recurrent):
        return "dense", terms | {"weights": macs // setting.batch}  # every step reads them again
    is_one_row = prod(node.output.shape[1:-1]) == 1 and node.op.kind == "linear"
    return "dense" if is_one_row else "matmul", terms


def _passing_terms(node: Node, writes: Number) -> tuple[str, dict[str, Number]]:
    shape = node.output.shape
    planes = prod(shape[:2])
    match op := node.op:
        case ops.Pool() | ops.Unfold():
            return "maxpool" if op.kind == "maxpool" else "avgpool", {
                "taps": writes * prod(op.kernel),
                "writes": writes,
            }
        case ops.LocalResponseNorm():
            return "lrn", {}
        case ops.Norm(axes=()):
            return "batchnorm", {"planes": planes, "large_writes": large(writes)}
        case ops.Norm():
            return "norm", {}
        case ops.Reduce():
            return "reduce", {"planes": writes}
        case ops.Resize(mode="area"):
            return "avgpool", {"taps": node.data.elements, "writes": writes}
        case ops.Resize():
            return "nearest" if "nearest" in op.mode else "interpolate", {"planes": planes}
        case ops.Pointwise():
            if any(t.shape is not shape and t.elements != writes and t.elements != 1 for t in node.inputs):
                return "broadcast", {}
            if op.kind in ("gelu", "erf", "mish", "tanh"):
                return "gelu", {}
            if op.kind not in _CHEAP:
                return "hard" if op.kind.startswith("hard") else "smooth", {}
            return "merge" if len(node.inputs) > 1 else "simple", {}
    return "copy", {"large_writes": large(writes)}
