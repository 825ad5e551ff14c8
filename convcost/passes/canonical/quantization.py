"""Quantize and dequantize pairs give types, and are no tensors.

A QDQ file wraps each float operator in such a pair. A runtime runs the three as one kernel on integers.
"""

from convcost.graph import Graph, Node, Port, Tensor, ops


def without_pairs(graph: Graph) -> Graph:
    if not any(node.op.kind == "dequantize" for node in graph.nodes):
        return graph
    readers: dict[Tensor, list[Node | None]] = {port.tensor: [None] for port in graph.outputs}
    for node in graph.nodes:
        for tensor in node.inputs:
            readers.setdefault(tensor, []).append(node)
    integers = _as_integers(graph, _types_at_the_end(graph, readers))
    runs_quantized = {node for node in graph.nodes if node.op.kind != "dequantize" and node.output in integers}
    nodes: list[Node] = []
    gone: list[Node] = []  # eager mode would run them, so their time goes to the next layer
    for node in graph.nodes:
        is_needless = node.op.kind == "dequantize" and runs_quantized.issuperset(readers.get(node.output, [None]))
        if is_needless or (node.op.kind == "quantize" and node in runs_quantized):
            gone.append(node)
            continue
        read = integers if node in runs_quantized else _behind_quantize(node, integers)
        outputs = (integers[node.output], *node.outputs[1:]) if node in runs_quantized else node.outputs
        operands = tuple(tensor and read.get(tensor, tensor) for tensor in node.operands)
        view_of = node.view_of and read.get(node.view_of, node.view_of)
        nodes.append(node.changed(operands=operands, outputs=outputs, view_of=view_of, parts=(*gone, node)))
        gone = []
    if nodes:
        nodes[-1].parts += tuple(gone)
    ports = (port if port.tensor.is_real_or_complex else _moved(port, integers) for port in graph.outputs)
    return graph._replace(nodes=tuple(nodes), outputs=tuple(ports))


def _moved(port: Port, integers: dict[Tensor, Tensor]) -> Port:
    return port._replace(tensor=integers.get(port.tensor, port.tensor))


def _behind_quantize(node: Node, integers: dict[Tensor, Tensor]) -> dict[Tensor, Tensor]:
    """A node that runs as it is written still reads integers from wherever they now are."""
    return {tensor: integers[tensor] for tensor in node.inputs if tensor in integers and not tensor.is_real_or_complex}


def _is_fused(node: Node) -> bool:
    """Into the kernel before it: a view, a clamp, or a bias."""
    is_bias = node.op.kind == "add" and [tensor.is_constant for tensor in node.inputs].count(False) == 1
    is_clamp = node.op.kind in ("relu", "relu6", "clamp", "hardtanh")
    return node.op.is_view or isinstance(node.op, ops.Pad) or is_clamp or is_bias


def _types_at_the_end(graph: Graph, readers: dict[Tensor, list[Node | None]]) -> dict[Tensor, str]:
    """The float tensors that only lead to being quantized, each with the type that it then gets."""
    types: dict[Tensor, str] = {}

    def type_after(reader: Node | None) -> str | None:
        if reader and reader.op.kind == "quantize":
            return reader.output.dtype
        return types.get(reader.output) if reader and _is_fused(reader) else None

    for node in reversed(graph.nodes):
        found = [type_after(reader) for reader in readers.get(node.output, [None])]
        if all(found):
            types[node.output] = str(found[0])
    return types


def _as_integers(graph: Graph, types: dict[Tensor, str]) -> dict[Tensor, Tensor]:
    """For each tensor that a runtime can hold as integers, the tensor that does."""
    integers: dict[Tensor, Tensor] = {}
    for node in graph.nodes:
        data = [tensor for tensor in node.inputs if not tensor.is_constant and tensor.is_real_or_complex]
        if node.op.kind == "dequantize" and not node.data.is_constant:
            integers[node.output] = integers.get(node.data, node.data)
        elif not data or not all(tensor in integers for tensor in data):
            continue
        elif node.op.kind == "quantize":
            if integers[node.data].bytes == node.output.bytes:
                integers[node.output] = integers[node.data]
        elif node.output in types:
            integers[node.output] = node.output.like(dtype=types[node.output])
    return integers
