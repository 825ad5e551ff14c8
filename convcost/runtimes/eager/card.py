"""What a training step needs of a GPU's memory beyond its tensors.

The allowances were set against 305 published runs on an RTX 3090, each with the batch that ran and the one that failed.
"""

from convcost.graph import Graph, ops
from convcost.numbers.exact import Number, largest

_DRIVER_BYTES = 700 * 2**20  # CUDA's context and its kernels
_USABLE_PERCENT = 96  # the rest is lost between the allocator's blocks


def usable_bytes(memory: int) -> int:
    return max(0, memory * _USABLE_PERCENT // 100 - _DRIVER_BYTES)


def workspace_bytes(graph: Graph) -> Number:
    """cuDNN copies a convolution's data and result into the layout that it works in, and torch keeps that block."""
    return largest([0, *(node.data.bytes + node.output.bytes for node in graph.nodes if isinstance(node.op, ops.Conv))])
