"""A copy of a graph with other tensors."""

from collections.abc import Callable

from convcost.graph import Graph, Node, Port, Tensor


class Twins:
    """Gives each tensor a twin, which `adjust` may change once it is made."""

    def __init__(self, adjust: Callable[[Tensor, Tensor], None] = lambda old, twin: None) -> None:
        self._adjust = adjust
        self._twins: dict[Tensor, Tensor] = {}

    def of(self, tensor: Tensor) -> Tensor:
        if tensor not in self._twins:
            twin = self._twins[tensor] = Tensor(tensor.shape, tensor.dtype, tensor.stored)
            twin.hides_keys, twin.is_trained = tensor.hides_keys, tensor.is_trained
            if tensor.is_constant:
                twin.is_constant, twin.is_masked, twin.name = True, tensor.is_masked, tensor.name
                twin.parameters = tuple(map(self.of, tensor.parameters))
            self._adjust(tensor, twin)
        return self._twins[tensor]

    def of_graph(self, graph: Graph) -> Graph:
        return graph._replace(
            inputs=self._of_ports(graph.inputs),
            nodes=tuple(map(self._of_node, graph.nodes)),
            outputs=self._of_ports(graph.outputs),
            idle_parameters=tuple((owner, self.of(weight)) for owner, weight in graph.idle_parameters),
        )

    def _of_node(self, node: Node) -> Node:
        operands = tuple([tensor and self.of(tensor) for tensor in node.operands])
        view_of = node.view_of and self.of(node.view_of)
        return Node(node.name, node.op, operands, tuple(map(self.of, node.outputs)), view_of, node.origin, node.as_read)

    def _of_ports(self, ports: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(port._replace(tensor=self.of(port.tensor)) for port in ports)
