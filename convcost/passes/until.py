"""`--until`: the part of a network that one layer depends on."""

from convcost.errors import ConvcostError, suggestion
from convcost.graph import Graph, Port, needed_for


class NoSuchLayer(ConvcostError):
    pass


def until(graph: Graph, name: str) -> Graph:
    """The layer or group called `name`, and all that it depends on."""
    group = [node for node in graph.nodes if node.name == name or node.name.startswith(name + ".")]
    if not group:
        paths = [node.name.split(".") for node in graph.nodes[:2000]]
        known = {".".join(path[: name.count(".") + 1]): None for path in paths}
        raise NoSuchLayer(f"{graph.name} has no layer or group '{name}'.{suggestion(name, known)}")
    members = set(group)
    nodes = needed_for(graph.nodes, [tensor for node in group for tensor in node.outputs])
    read = {tensor for node in nodes for tensor in node.inputs}
    # Results that left the group are its outputs even where the group reads them too.
    left = {tensor for node in graph.nodes if node not in members for tensor in node.inputs}
    left.update(port.tensor for port in graph.outputs)
    ends = [Port(node.name, t) for node in group for t in node.outputs if t not in read or t in left]
    if len(ends) == 1:
        ends = [Port(name, ends[0].tensor)]
    inputs = tuple(port for port in graph.inputs if port.tensor in read)
    return graph._replace(
        inputs=inputs, nodes=nodes, outputs=tuple(ends), idle_parameters=(), reference="", program=None
    )
