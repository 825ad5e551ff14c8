"""`--dtype`: the same network with its floating-point tensors in another type."""

from convcost.graph import Graph, Node, Port, Tensor

DTYPES = ("float32", "float16", "bfloat16", "int8")


def with_floats_as(graph: Graph, dtype: str) -> Graph:
    """Indices, masks and tensors that are already quantized keep their own type."""
    converted: dict[Tensor | None, Tensor] = {}

    def convert(tensor: Tensor) -> Tensor:
        if tensor not in converted:
            twin = converted[tensor] = Tensor(
                tensor.shape, dtype if "float" in tensor.dtype else tensor.dtype, tensor.stored
            )
            twin.hides_keys = tensor.hides_keys
            if tensor.is_constant:
                twin.is_constant, twin.is_trained, twin.is_masked = True, tensor.is_trained, tensor.is_masked
                twin.parameters = tuple(map(convert, tensor.parameters))
        return converted[tensor]

    def convert_node(node: Node) -> Node:
        operands = tuple([tensor and convert(tensor) for tensor in node.operands])
        view_of = node.view_of and convert(node.view_of)
        return Node(node.name, node.op, operands, tuple(map(convert, node.outputs)), view_of, node.origin, node.as_read)

    def convert_ports(ports: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(port._replace(tensor=convert(port.tensor)) for port in ports)

    return graph._replace(
        inputs=convert_ports(graph.inputs),
        nodes=tuple(map(convert_node, graph.nodes)),
        outputs=convert_ports(graph.outputs),
        idle_parameters=tuple((owner, convert(weight)) for owner, weight in graph.idle_parameters),
    )
