"""The copies and the overwrites that torch would make, for a network that was not traced and so does not say."""

from collections.abc import Iterator
from math import prod

from convcost.graph import Graph, Node, Tensor, ops
from convcost.numbers.exact import surely
from convcost.passes.canonical import canonical
from convcost.passes.in_place import activations_in_place
from convcost.passes.retyping import Twins


def as_eager_mode_runs_it(graph: Graph) -> Graph:
    if graph.was_exported:  # what the exporter wrote out was one op to autograd
        nodes = canonical(graph).nodes
        graph = graph._replace(nodes=tuple(node for node in nodes if not isinstance(node.op, ops.Absorbed)))
    elif any(node.origin for node in graph.nodes):
        return graph
    return graph._replace(nodes=tuple(_rewritten(graph)))


def with_batch_marked(graph: Graph) -> Graph:
    """Learned queries that are repeated for each image, and masks that the code makes for each, are no constants."""
    growing: set[Tensor] = set()
    for node in graph.nodes:
        if node.output.is_constant:
            is_made_to_size = node.op.repeats_elements or node.op.kind in ("repeat", "constant")
            has_batch = len(node.output.shape) > 1 and node.output.shape[0] == graph.batch
            is_from_one = not node.inputs or node.data.shape[: -len(node.output.shape) + 1] in ((), (1,))
            if (is_made_to_size and has_batch and is_from_one) or not growing.isdisjoint(node.inputs):
                growing.update(node.outputs)

    def mark(old: Tensor, twin: Tensor) -> None:
        twin.is_constant &= old not in growing

    return Twins(mark).of_graph(graph) if growing else graph


def _rewritten(graph: Graph) -> Iterator[Node]:
    in_place = activations_in_place(graph)
    cut_out: set[Tensor] = set()  # views with gaps between their elements
    reordered: set[Tensor] = set()  # tensors whose batch and channels do not lie in memory as their shape says
    for node in graph.nodes:
        op = node.op
        if _leaves_reordered(node, reordered):
            reordered.add(node.output)
        elif isinstance(op, ops.Reshape) and node.data in reordered and not _keeps_its_channels(node):
            node = node.changed(view_of=None)
        elif op.kind == "matmul" and len(node.output.shape) > 3:  # it folds its leading axes into one
            copies = {tensor: tensor.like() for tensor in node.inputs if tensor in reordered}
            for tensor, copy in copies.items():
                yield Node(node.name, ops.Copy("copy"), (tensor,), (copy,), None, node.origin)
            node = node.changed(operands=tuple(copies.get(tensor, tensor) for tensor in node.inputs))
        if isinstance(op, ops.Dropout) and op.drops_any:
            node = node.changed(view_of=None)
        elif node in in_place or (isinstance(op, ops.Shuffle) and op.changes_nothing(node)):
            node = node.changed(view_of=node.data)
        elif op.kind == "instancenorm" and node.data in cut_out:
            copy = node.data.like()
            yield Node(node.name, ops.Copy("copy"), (node.data,), (copy,), None, node.origin)
            node = node.changed(operands=(copy, *node.operands[1:]))
        if node.view_of and (node.view_of in cut_out or (isinstance(op, ops.Slice) and not op.changes_nothing(node))):
            cut_out.add(node.output)
        yield node


def _leaves_reordered(node: Node, reordered: set[Tensor]) -> bool:
    """torch's layers hand on channels that lie last in memory. This is for specs alone."""
    op, rank = node.op, len(node.output.shape)
    if node.origin or rank < 3 or surely(node.output.shape[1] == 1):
        return False
    if isinstance(op, ops.Permute):
        return op.order[1] != 1 or node.data in reordered
    if isinstance(op, ops.MapAttention):
        return not op.tile
    if isinstance(op, ops.Reshape):
        return node.data in reordered and _keeps_its_channels(node)
    hands_it_on = isinstance(op, ops.Pointwise | ops.Slice) or (isinstance(op, ops.Windowed) and rank == 4)
    return op.kind == "layernorm" or (hands_it_on and node.data in reordered)


def _keeps_its_channels(node: Node) -> bool:
    """Such a reshape is a view, wherever the channels lie."""
    return surely(node.data.shape[1] == node.output.shape[1]) or surely(prod(node.data.shape[2:]) == 1)
