"""The work of a training step on a GPU, in the terms that a profile's training prices are for.

A price is for a layer's three passes together: forward, and the gradients of its data and its weight.
"""

from collections import Counter
from math import prod

from convcost.graph import Node, Tensor, ops
from convcost.numbers.exact import Number, ceil_div, largest
from convcost.passes.recipe import OPTIMIZERS, Recipe
from convcost.passes.training.step import Step
from convcost.runtimes.eager.work import TRAFFIC, Work, is_free, rounded_up

_MULTIPROCESSORS = 82  # of an RTX 3090
_QUICK_GROUPS = (4, 8, 16, 32)  # cuDNN has kernels of its own for groups this wide


def work_of_step(step: Step, recipe: Recipe, gradient_bytes: Number) -> Work:
    """In thirds, so that it stays whole: a frozen layer has one pass, and one that is checkpointed has four."""
    flow = step.flow
    run_backward, run_again = set(flow.run_backward), set(step.run_again)
    work: Work = {(TRAFFIC, "moved"): OPTIMIZERS[recipe.optimizer].passes * gradient_bytes}
    for node in flow.graph.nodes:
        if not node.inputs or is_free(node):
            continue
        passes = 2 if node in run_again else 1
        if node in run_backward:
            passes += sum(each in flow.needs_gradient for each in node.inputs[:2]) if node.op.multiplies else 2
        for key, amount in (_of_product(node) if node.op.multiplies else _of_other(node)).items():
            work[key] = work.get(key, 0) + passes * amount
    readers: Counter[Tensor] = Counter(tensor for node in flow.run_backward for tensor in node.inputs)
    shared = [(count - 1) * each.bytes for each, count in readers.items() if count > 1 and each in flow.needs_gradient]
    return work | {("summed_gradients", "moved"): 3 * sum(shared)}


def _of_product(node: Node) -> Work:
    op, macs, reads, writes = node.op, node.macs, node.data.elements, node.output.elements
    work: Work = {("conv", "reads"): reads, ("conv", "writes"): writes}
    if not isinstance(op, ops.Conv):
        return work | {("pointwise_conv", "macs"): macs}
    if op.is_depthwise(node):
        return _of_depthwise(node, op)
    group_in, group_out = op.channels_in(node) // op.groups, op.channels // op.groups
    taps = macs // (group_in * group_out)
    padded_in, padded_out = rounded_up(group_in, 8), rounded_up(group_out, 8)
    is_pointwise = prod(op.kernel) == prod(op.stride) == 1
    if op.groups > 1:
        is_quick = group_in == group_out and group_in in _QUICK_GROUPS
        work["quick_groups" if is_quick else "grouped_conv", "moved"] = reads + writes
    elif is_pointwise:  # channels that are no multiple of 8 are first copied, with padding
        is_padded = ceil_div(padded_in - group_in + padded_out - group_out, 14)  # 0 or 1, with no branch for a sweep
        work["padded_channels", "moved"] = is_padded * (reads + writes)
    elif group_in >= 8:
        return work | {("conv", "tiled_macs"): taps * rounded_up(group_in, 32) * rounded_up(group_out, 32)}
    return work | {("pointwise_conv", "macs"): taps * padded_in * padded_out}


def _of_depthwise(node: Node, op: ops.Conv) -> Work:
    if prod(op.stride) > 1:
        return {("strided_depthwise", "macs"): node.macs}
    if all(size == op.kernel[0] and size <= 5 for size in op.kernel):
        return {("depthwise", "macs"): node.macs, ("depthwise", "planes"): node.output.shape[0] * op.channels}
    return {("large_depthwise", "macs"): node.macs, ("large_depthwise", "reads"): node.data.elements}


def _of_other(node: Node) -> Work:
    moved = node.output.bytes + sum([tensor.bytes for tensor in node.inputs])
    work: Work = {(TRAFFIC, "moved"): moved}
    if isinstance(node.op, ops.Pool):
        work[node.op.kind, "taps"] = node.output.elements * prod(node.op.kernel)
    elif node.op.kind == "batchnorm":
        # A channel goes to one multiprocessor, so a layer with few channels leaves the rest idle.
        channels = node.data.shape[1]
        work["idle_batchnorm", "moved"] = moved // channels * largest([_MULTIPROCESSORS - channels, 0])
    return work
