"""Local functions, written out where they are called."""

from collections.abc import Iterator, Sequence

import onnx
from onnx.inliner import inline_local_functions


def nested_nodes(nodes: Sequence[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """With those of their branches and loops."""
    for node in nodes:
        yield node
        for graph in subgraphs_of(node):
            yield from nested_nodes(graph.node)


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX's inliner drops a function's default attributes, so each call is first given them."""
    defaults = {(each.domain, each.name, each.overload): each.attribute_proto for each in model.functions}
    for nodes in (model.graph.node, *(function.node for function in model.functions)):
        for node in nested_nodes(nodes):
            given = {attribute.name for attribute in node.attribute}
            own = defaults.get((node.domain, node.op_type, node.overload), ())
            node.attribute.extend([attribute for attribute in own if attribute.name not in given])
    return inline_local_functions(model)
