"""The kernels that ONNX Runtime makes of a graph's nodes."""

from typing import NamedTuple

from convcost.graph import Graph, Node, Tensor, ops
from convcost.passes.folding import folded_norms
from convcost.runtimes.eager.work import is_free

_CLAMPS = ("relu", "relu6", "hardtanh", "clamp")  # which the range of an int8 result does for nothing
_FUSED_IN_FLOAT = (*_CLAMPS, "leaky_relu", "sigmoid", "tanh", "hardsigmoid", "hardswish")


class Kernel(NamedTuple):
    nodes: list[Node]  # the first does the work, and the rest are applied to its result

    @property
    def main(self) -> Node:
        return self.nodes[0]

    @property
    def output(self) -> Tensor:
        return self.nodes[-1].output


def kernels_of(graph: Graph, is_quantized: bool) -> list[Kernel]:
    """In running order. `graph` is in its canonical form."""
    readers, folded = graph.count_readers(), folded_norms(graph)
    kernels: list[Kernel] = []
    makers: dict[Tensor, Kernel] = {}
    for node in graph.nodes:
        hosts = [makers[tensor] for tensor in node.inputs if tensor in makers and readers[tensor] == 1]
        kernel = next((host for host in hosts if node in folded or _fuses(host, node, is_quantized)), None)
        if kernel is None:
            kernels.append(kernel := Kernel([]))
        kernel.nodes.append(node)
        makers[node.output] = kernel
    return kernels


def _fuses(host: Kernel, node: Node, is_quantized: bool) -> bool:
    if is_free(host.main):
        return False
    if is_quantized:
        return node.op.kind in _CLAMPS
    if any(each.op.is_activation for each in host.nodes):
        return False
    is_convolution = host.main.op.kind in ("conv", "batchnorm")  # a norm by itself runs as a depthwise convolution
    if node.op.kind in _FUSED_IN_FLOAT:
        return is_convolution or host.main.op.kind == "linear"
    is_residual = isinstance(node.op, ops.Pointwise) and node.op.kind == "add" and len(node.inputs) == 2
    has_one = any(each.op.kind == "add" and not each.inputs[-1].is_constant for each in host.nodes)
    return is_convolution and is_residual and not has_one and node.inputs[0].shape == node.inputs[1].shape
