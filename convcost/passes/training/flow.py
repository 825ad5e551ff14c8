"""Where gradients flow, and what each node's backward pass keeps and multiplies."""

from collections.abc import Mapping

from convcost.graph import Graph, Node, Port, Tensor
from convcost.graph.backward import UNKNOWN, Autograd, Backward, of_a_product
from convcost.numbers.exact import Number


def with_gradients(graph: Graph) -> set[Tensor]:
    """The tensors that depend on a trained weight."""
    found: set[Tensor] = set()
    made: set[Tensor] = set()
    for node in graph.nodes:
        for tensor in node.inputs:
            if tensor.is_trained or (tensor.parameters and tensor not in made and trained_weights_in(tensor)):
                found.update([tensor] if tensor.is_real_or_complex else [])
        made.update(node.outputs)
        if not found.isdisjoint(node.inputs) and not (node.origin and node.origin.stops_gradients):
            found.update([output for output in node.outputs if output.is_real_or_complex])
    return found


def trained_weights_in(constant: Tensor) -> list[Tensor]:
    """It is one itself, except in a file, whose constants stand for the weights that they were folded from."""
    return [weight for weight in constant.parameters if weight.is_trained and weight.is_real_or_complex]


class Flow:
    """The first output of `graph` is the loss."""

    def __init__(self, graph: Graph, regions: list[list[Node]], contractions: Mapping[str, Node], on_gpu: bool) -> None:
        self.graph = graph
        self.needs_gradient = with_gradients(graph)
        self.regions = {node: region for region in regions for node in region}
        self._contractions = contractions
        self._autograd = Autograd(self.needs_gradient, on_gpu)
        # What leads to any output is kept. Only what leads to the loss is run backward.
        self.backwards = {node: self._backward_of(node) for node in self._leading_to(*graph.outputs)}
        self.run_backward = self._leading_to(graph.outputs[0])

    def _leading_to(self, *ports: Port) -> list[Node]:
        """Last first."""
        reached = {port.tensor for port in ports} & self.needs_gradient
        nodes = []
        for node in reversed(self.graph.nodes):
            if not (reached.isdisjoint(node.outputs) or self.needs_gradient.isdisjoint(node.inputs)):
                reached.update(self.needs_gradient.intersection(node.inputs))
                nodes.append(node)
        return nodes

    def macs_of(self, node: Node) -> Number:
        """In the forward pass."""
        return (self._contractions.get(node.name, node) if node.op.kind == "mul" else node).macs

    def _backward_of(self, node: Node) -> Backward:
        if node.origin and node.origin.own_backward:
            return UNKNOWN
        backward = node.op.backward(node, self._autograd)
        if node.op.kind == "mul" and node.name in self._contractions:
            return backward._replace(
                macs=of_a_product(node.data, node.inputs[1], self.macs_of(node), self._autograd).macs
            )
        return backward

    def unknown(self) -> list[str]:
        """The kinds of op, and the functions, whose backward pass is not known in full."""
        nodes = (node for node, backward in self.backwards.items() if not backward.is_known)
        return sorted({(node.origin and node.origin.own_backward) or node.op.kind for node in nodes})
