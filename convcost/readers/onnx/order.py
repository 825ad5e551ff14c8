"""Puts nodes in running order. The format asks for that, but ONNX Runtime does not, and its own tools break it."""

from collections.abc import Sequence

import onnx

from convcost.readers.onnx.functions import nested_nodes, subgraphs_of


def in_running_order(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    """The file's own order, except that a node is pulled forward to where it is first needed."""
    nodes = list(nodes)
    makers = {name: place for place, node in enumerate(nodes) for name in node.output if name}
    ordered: list[onnx.NodeProto] = []
    entered: set[int] = set()
    waiting = [(place, False) for place in reversed(range(len(nodes)))]
    while waiting:
        place, is_ready = waiting.pop()
        if is_ready:
            ordered.append(nodes[place])
        elif place not in entered:
            entered.add(place)
            waiting.append((place, True))
            readers = nested_nodes(nodes[place : place + 1]) if subgraphs_of(nodes[place]) else nodes[place : place + 1]
            needed = [makers[name] for reader in readers for name in reader.input if name in makers]
            waiting += [(each, False) for each in reversed(needed) if each not in entered]
    return ordered
