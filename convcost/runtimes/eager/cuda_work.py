"""What each layer takes on a GPU beyond its roof, under autocast and at a large batch.

Only whole networks have been timed, so there are few terms. Calls and weights are lost in such a batch, and have none.
"""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from convcost.graph import Graph, Node, Tensor, ops
from convcost.numbers.exact import Number, approximate, smallest
from convcost.passes.autocast import autocast
from convcost.runtimes.eager.work import TRAFFIC, Work, is_free, of_kind, rounded_up


class Load(NamedTuple):
    node: Node
    work: Work
    bytes_moved: Number  # of activations, in the types that they have


def loads_of(as_read: Graph) -> Iterator[Load]:
    for own, node in zip(as_read.nodes, autocast(as_read, shows_casts=False).nodes):
        if is_free(node) or node.output.is_constant:
            yield Load(own, {}, 0.0)
            continue
        data = [tensor for tensor in node.inputs if not tensor.is_constant]
        moved = sum([tensor.bytes for tensor in (*data, node.output)])
        work = _with_products(node, data) if node.op.multiplies else {(TRAFFIC, "moved"): moved} | _passing(node)
        yield Load(own, work, approximate(moved))


def _with_products(node: Node, data: list[Tensor]) -> Work:
    work: Work = {("cast", "reads"): sum([tensor.elements for tensor in data if tensor.dtype == "float32"])}
    if isinstance(node.op, ops.Conv):
        return work | (_depthwise if node.op.is_depthwise(node) else _convolution)(node, node.op)
    if isinstance(node.op, ops.Attention):  # which works on tiles of queries and keys
        query, key, *_ = node.op.for_each_head(node).inputs
        *heads, queries, width = query.shape
        tiles = rounded_up(queries, 128) * rounded_up(key.shape[-2], 64) * rounded_up(width, 32)
        return work | {("attention", "macs"): prod(heads) * tiles}
    return work | {("matmul", "planes"): prod(node.output.shape[:-2]) if len(data) > 1 else 0}


def _depthwise(node: Node, op: ops.Conv) -> Work:
    """cuDNN has fast kernels only for square filters of up to 5 taps."""
    if not all(size == op.kernel[0] and size <= 5 for size in op.kernel):
        return of_kind("large_depthwise", {"macs": node.macs, "rows": prod(node.output.shape[:3])})
    terms = {"macs": node.macs, "planes": prod(node.output.shape[:2])}
    return of_kind("depthwise", terms) if prod(op.stride) == 1 else {}


def _convolution(node: Node, op: ops.Conv) -> Work:
    macs, writes, pixels = node.macs, node.output.elements, prod(node.output.shape[2:])
    group_in, group_out = op.channels_in(node) // op.groups, op.channels // op.groups
    moved = node.data.elements + writes
    empty = macs // (group_in * group_out) * rounded_up(group_in, 32) * rounded_up(group_out, 64) - macs
    work: Work = {("conv", "macs"): macs, ("bias", "writes"): writes if node.operand("bias") else 0}
    if op.groups == 1 and prod(op.kernel) == prod(op.stride) == 1 and not op.transposed:
        # A plain matrix product, whose tiles also span pixels, and whose rows are best a multiple of 8.
        work["pixel_tiles", "macs"] = (macs // pixels * rounded_up(pixels, 128) - macs) * smallest([pixels - 1, 1])
        work["unaligned", "moved"] = moved * smallest([pixels % 8, 1])
        return work | of_kind("pointwise_conv", {"empty_macs": empty, "writes": writes})
    work["conv", "moved"] = moved  # cuDNN turns it to channels last, and back
    if op.groups > 1 or op.transposed:
        return work | {("grouped_conv", "writes"): writes}
    return work | ({("first_conv", "macs"): macs} if group_in < 8 else {("conv", "empty_macs"): empty})


def _passing(node: Node) -> Work:
    writes = node.output.elements
    match op := node.op:
        case ops.Pool() | ops.Unfold() if op.kind != "maxpool":
            return {("avgpool", "taps"): writes * prod(op.kernel)}
        case ops.Norm() if op.axes:
            rows = 0 if "softmax" in op.kind else writes // prod([node.output.shape[axis] for axis in op.axes])
            return {("norm", "rows"): rows, ("cast", "reads"): 0 if node.data.dtype == "float32" else writes}
        case ops.Resize() if "nearest" not in op.mode:
            return {("interpolate", "planes"): prod(node.output.shape[:2])}
        case ops.Concat():
            return {("concat", "writes"): writes}
    return {("smooth", "writes"): writes} if op.is_activation and not op.kind.startswith("relu") else {}
