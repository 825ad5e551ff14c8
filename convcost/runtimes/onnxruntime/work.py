"""The work of each of ONNX Runtime's kernels, in the terms that a device profile puts a price on."""

from math import prod

from convcost.graph import Graph, Node, ops
from convcost.numbers.exact import Number
from convcost.runtimes.eager.work import (
    HAVE_A_PLAIN_KIND,
    TRAFFIC,
    Setting,
    Work,
    is_free,
    large,
    of_kind,
    rounded_up,
    work_of,
)
from convcost.runtimes.onnxruntime.fusion import Kernel, kernels_of
from convcost.runtimes.onnxruntime.layouts import Layouts, Target, has_a_blocked_kernel

_FILTER_BLOCKS = 4  # that a float32 kernel works on at once
_PIXELS = 3  # and how many outputs of a row
# Generated networks have too few of these by themselves.
_PRICED_AS = {"simple": "elementwise", "hard": "elementwise", "merge": "elementwise", "smooth": "silu"}


def works_of(graph: Graph, target: Target) -> list[tuple[Kernel, Work]]:
    """`graph` is in its canonical form."""
    layouts, readers = Layouts(target), graph.count_readers()
    readers.update(node.data for node in graph.nodes if node.op.kind == "silu")  # which is written as two nodes
    works = []
    for kernel in kernels_of(graph, target.is_quantized):
        # On x86, a signed tensor with several readers keeps its maker and its readers in float32.
        tensors = [tensor for tensor in (*kernel.main.inputs, kernel.output) if not tensor.is_constant]
        is_unfused = target.is_signed and any(readers[tensor] > 1 for tensor in tensors)
        copies = layouts.copies_for(kernel, is_unfused)
        works.append((kernel, _work_of(kernel, target, is_unfused, kernel.output in layouts.packed) | copies))
    return works


def _work_of(kernel: Kernel, target: Target, is_unfused: bool, is_packed: bool) -> Work:
    node = kernel.main
    if isinstance(node.op, ops.Conv):
        passes = [each for each in kernel.nodes[1:] if _takes_another_pass(each) and not target.is_quantized]
        fused = {("fused", "writes"): len(passes) * node.output.elements}
        return of_kind(*_convolution(node, node.op, target, is_unfused)) | fused
    if is_free(node):
        return {("view", "calls"): 1, ("copy", "moved"): node.output.elements if _is_copied(node) else 0}
    work = work_of(node, node.macs, Setting())
    kind = list(work)[-1][0]
    terms = {term: amount for (own, term), amount in work.items() if own != TRAFFIC}
    if kind == "matmul":  # the same routine as a pointwise convolution's
        is_in_integers = target.is_quantized and not is_unfused
        return of_kind("pointwise_conv" if is_in_integers else "plain_conv", terms | {"tiled_macs": 0})
    if node.op.multiplies:
        return work
    kind = node.op.kind if node.op.kind in ("silu", "hardswish") else _PRICED_AS.get(kind, kind)
    kind = "shuffle" if isinstance(node.op, ops.Shuffle) else "elementwise" if isinstance(node.op, ops.Cast) else kind
    if kind in HAVE_A_PLAIN_KIND and (is_unfused or not (is_packed or isinstance(node.op, ops.Pointwise))):
        kind = f"plain_{kind}"
    return of_kind(kind, terms | {"large_writes": large(node.output.elements)})


def _takes_another_pass(node: Node) -> bool:
    """A norm and a ReLU cost the convolution that they are fused into nothing."""
    is_residual = node.op.kind == "add" and not node.inputs[-1].is_constant
    return is_residual or (node.op.is_activation and node.op.kind != "relu")


def _is_copied(node: Node) -> bool:
    """ONNX Runtime has no strides, so only a reshape is a view."""
    return isinstance(node.op, ops.Slice | ops.Select | ops.Permute) and not node.op.changes_nothing(node)


def _convolution(node: Node, op: ops.Conv, target: Target, is_unfused: bool) -> tuple[str, dict[str, Number]]:
    macs, writes, weights = node.macs, node.output.elements, node.inputs[1].elements
    group_in, group_out = op.channels_in(node) // op.groups, op.channels // op.groups
    terms = {"calls": 1, "reads": node.data.elements, "writes": writes, "weights": weights}
    terms |= {"large_writes": large(writes), "large_weights": large(weights)}
    is_depthwise, is_pointwise = op.is_depthwise(node), prod(op.kernel) == 1
    if op.transposed:
        return "transposed_conv", terms | {"macs": macs}
    if is_unfused or not (target.is_quantized or has_a_blocked_kernel(node, op, target.block)):
        patches = 0 if is_pointwise and prod(op.stride) == 1 else macs // group_out
        terms |= {"macs": macs, "patches": patches, "planes": node.output.shape[0] * op.groups}
        return "plain_depthwise" if is_depthwise else "plain_conv", terms
    kind = "pointwise_conv" if is_pointwise else "first_conv" if group_in < target.block else "conv"
    kind = "depthwise" if is_depthwise else "grouped_conv" if op.groups > 1 else kind
    taps = macs // (group_in * group_out)
    if target.is_quantized:
        if is_depthwise:
            kind = "depthwise" if op.kernel == (3, 3) else "large_depthwise"
            return kind, terms | {"macs": macs, "tiled_macs": macs // op.channels * (op.channels % 16)}
        terms |= {"macs": taps * rounded_up(group_in, 4) * rounded_up(group_out, 16)}
        return kind, terms | {"patches": macs // group_out, "taps": taps}
    if is_depthwise:
        macs = macs // op.channels * rounded_up(op.channels, target.block)
        return kind, terms | {"macs": macs, "edge_macs": macs // node.output.shape[-1] * sum(op.padding[-1])}
    padded_in = group_in if kind == "first_conv" else rounded_up(group_in, target.block)
    macs = taps * padded_in * rounded_up(group_out, target.block)
    # Outputs beside the padding, and those left over in a row, are worked out one at a time.
    width, edges = node.output.shape[-1], sum([-(-side // op.stride[-1]) for side in op.padding[-1]])
    width = prod(node.output.shape[2:]) if is_pointwise and prod(op.stride) == 1 else width
    return kind, terms | {
        "macs": macs,
        "tiled_macs": taps * padded_in * rounded_up(group_out, _FILTER_BLOCKS * target.block),
        "edge_macs": macs // width * (edges + (width - edges) % _PIXELS),
        "patches": writes * rounded_up(group_in, target.block) // target.block,
    }
