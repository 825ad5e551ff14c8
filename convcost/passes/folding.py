"""The norms that a converter folds into the layer before them."""

from convcost.graph import Graph, Node, ops


def folded_norms(graph: Graph) -> dict[Node, Node]:
    """Each with its layer. A scale for each channel folds too, and so does a bias that a file adds apart."""
    readers = graph.count_readers()
    layers = {node.output: node for node in graph.nodes if _has_stored_weights(node)}
    folded = {}
    for node in graph.nodes:
        if node.inputs and node.data in layers and readers[node.data] == 1 and _is_fixed_for_each_channel(node):
            folded[node] = layers[node.output] = layers[node.data]
    return folded


def _has_stored_weights(node: Node) -> bool:
    is_layer = isinstance(node.op, ops.Conv) or node.op.kind == "linear"
    return is_layer and all(tensor.is_constant for tensor in node.inputs[1:])


def _is_fixed_for_each_channel(node: Node) -> bool:
    if not all(tensor.is_constant for tensor in node.inputs[1:]):
        return False
    if isinstance(node.op, ops.Norm):
        return node.op.kind == "batchnorm" and not node.op.axes
    is_vector = bool(node.inputs[1:]) and all(
        each.parameters and each.elements in each.shape for each in node.inputs[1:]
    )
    return node.op.kind == "scale" or (node.op.kind in ("add", "mul") and is_vector)
