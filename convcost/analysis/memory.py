"""The activation bytes that are alive while each layer runs."""

from convcost.dims import Number, surely
from convcost.graph import Graph, Node, Tensor


def live_bytes(graph: Graph, dtype: str | None) -> list[Number]:
    last_use: dict[Tensor, int] = {}
    for step, node in enumerate(graph.nodes):
        for tensor in (*node.outputs, *node.inputs):
            last_use[tensor.base or tensor] = step
    last_use.update((port.tensor.storage, len(graph.nodes)) for port in graph.outputs)

    held = {port.tensor: port.tensor.size_in_bytes(dtype) for port in graph.inputs if port.tensor in last_use}
    live = sum(held.values())
    history = []
    for step, node in enumerate(graph.nodes):
        for output in node.outputs:
            if output.base is None and not output.is_constant:
                dying = [t for t in node.inputs if t.storage in held and last_use[t.storage] == step]
                if overwritten := _overwritten(node, output, dying, dtype):
                    held[output] = held.pop(overwritten.storage)
                else:
                    held[output] = output.size_in_bytes(dtype)
                    live += held[output]
        scratch = node.op.scratch(node)
        history.append(live + Tensor(scratch, node.outputs[0].dtype).size_in_bytes(dtype) if scratch else live)
        for tensor in (*node.inputs, *node.outputs):
            storage = tensor.base or tensor
            if last_use[storage] == step and storage in held:
                live -= held.pop(storage)
    return history


def _overwritten(node: Node, output: Tensor, dying: list[Tensor], dtype: str | None) -> Tensor | None:
    """The input whose memory the result takes over, if any."""
    for tensor in dying if node.op.may_overwrite else ():
        if tensor.shape is output.shape and tensor.base is None and tensor.dtype == output.dtype:
            return tensor
        size = output.size_in_bytes(dtype)
        # An expanded view looks larger than the memory behind it.
        if surely(tensor.size_in_bytes(dtype) == size) and surely(tensor.storage.size_in_bytes(dtype) >= size):
            return tensor
    return None
