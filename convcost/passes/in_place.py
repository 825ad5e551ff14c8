"""The activations that overwrite their input, in a network that has no code of its own to say."""

from convcost.graph import Graph, Node, ops

_CAN_OVERWRITE = ("relu", "relu6", "silu", "hardswish", "hardsigmoid", "mish")


def activations_in_place(graph: Graph) -> set[Node]:
    """Those that alone read the result of a layer whose own backward pass does not need it."""
    readers = graph.count_readers()
    makers = (node for node in graph.nodes if isinstance(node.op, ops.Conv) or node.op.kind in ("batchnorm", "add"))
    disposable = {node.output for node in makers if readers[node.output] == 1}
    return {node for node in graph.nodes if node.op.kind in _CAN_OVERWRITE and node.data in disposable}
