"""The canonical form, in which it no longer matters which reader a network came from, or how it was spelt."""

from convcost.graph import Graph, Node, ops
from convcost.passes.canonical import activations, contractions, layout, norms
from convcost.passes.canonical.rewriting import Rewriter, Rule

# By the class of the node at which a pattern ends.
_RULES: dict[type, tuple[Rule, ...]] = {
    ops.Pointwise: (activations.written_out, norms.layer_norm, norms.local_response_norm),
    ops.Reshape: (layout.shuffle, norms.group_norm),
    ops.Pad: (layout.crop_after_transposed_convolution, layout.padding_of_a_window),
}


def canonical(graph: Graph) -> Graph:
    rewriter = Rewriter(graph)
    for node in graph.nodes:
        rewriter.try_rules(node, _RULES.get(type(node.op), ()))
    # Only now, since the multiply of a SiLU before a pool, or the square in a norm, is no product.
    for node in graph.nodes:
        if isinstance(node.op, ops.Reduce):
            rewriter.try_rules(node, (contractions.contraction,))
    nodes = tuple(map(_without_needless_copy, rewriter.nodes()))
    return graph._replace(nodes=nodes)


def _without_needless_copy(node: Node) -> Node:
    """A layer that changes nothing, which one exporter keeps and another drops, takes no memory."""
    if node.view_of is None and not node.op.is_view and node.op.changes_nothing(node):
        return node.changed(view_of=node.data)
    return node
