"""The canonical form, in which it no longer matters which reader a network came from, or how it was spelt."""

from convcost.graph import Graph, Node, ops
from convcost.passes.canonical import activations, layout, norms, products
from convcost.passes.canonical.quantization import without_pairs
from convcost.passes.canonical.rewriting import Rewriter, Rule

# By the class of the node at which a pattern ends.
_FIRST: dict[type, tuple[Rule, ...]] = {
    ops.Pointwise: (activations.written_out, norms.layer_norm, norms.local_response_norm),
    ops.Concat: (layout.roll,),
    ops.Reshape: (layout.shuffle, norms.group_norm),
}
# These would take a part of the patterns above: the multiply of a SiLU before a pool, or the pad inside a norm.
_THEN: dict[type, tuple[Rule, ...]] = {
    ops.Reduce: (products.contraction,),
    ops.Pointwise: (products.factor_of_a_product,),
    ops.Pad: (layout.crop_after_transposed_convolution, layout.padding_of_a_window),
}


def canonical(graph: Graph) -> Graph:
    graph = without_pairs(graph)
    rewriter = Rewriter(graph)
    for rules in (_FIRST, _THEN):
        for node in graph.nodes:
            if type(node.op) in rules:
                rewriter.try_rules(node, rules[type(node.op)])
    return graph._replace(nodes=tuple(map(_without_needless_copy, rewriter.nodes())))


def _without_needless_copy(node: Node) -> Node:
    """A layer that changes nothing, which one exporter keeps and another drops, takes no memory."""
    if node.view_of is None and not node.op.is_view and node.op.changes_nothing(node):
        return node.changed(view_of=node.data)
    return node
