"""`--freeze` and `--checkpoint`: the layers and groups that a name or a glob picks."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate, groupby

from convcost.errors import suggestion
from convcost.graph import Graph, Node, Tensor
from convcost.passes.retyping import Twins
from convcost.passes.until import NoSuchLayer


def groups_named(names: Iterable[str], patterns: Sequence[str], model: str, option: str) -> dict[str, str]:
    """For each name that a pattern picks, the outermost group around it that does. So `a.*` picks each child of `a`."""
    paths = {name: list(accumulate(name.split("."), "{}.{}".format)) for name in names}
    known = dict.fromkeys(group for path in paths.values() for group in path)
    picked = set()
    for pattern in patterns:
        if not (found := [group for group in known if group == pattern or fnmatchcase(group, pattern)]):
            advice = suggestion(pattern, [group for group in known if group.count(".") == pattern.count(".")][:2000])
            raise NoSuchLayer(f"{model} has no layer or group '{pattern}' to {option}.{advice}")
        picked.update(found)
    outermost = {name: next((group for group in path if group in picked), None) for name, path in paths.items()}
    return {name: group for name, group in outermost.items() if group}


def frozen(graph: Graph, patterns: Sequence[str]) -> Graph:
    if not patterns:
        return graph
    owned = [(node.name, weight) for node in graph.nodes for tensor in node.inputs for weight in tensor.parameters]
    names = [*(node.name for node in graph.nodes), *(owner for owner, _ in graph.idle_parameters)]
    picked = groups_named(names, patterns, graph.name, "freeze")
    weights = {weight for owner, weight in (*owned, *graph.idle_parameters) if owner in picked}

    def freeze(old: Tensor, twin: Tensor) -> None:
        twin.is_trained &= old not in weights

    return Twins(freeze).of_graph(graph)


def checkpointed(graph: Graph, patterns: Sequence[str]) -> list[list[Node]]:
    """The runs of nodes that are run again in the backward pass. The model's own calls of `checkpoint` count too."""
    loss = graph.outputs[0].name
    names = (node.name for node in graph.nodes if node.name != loss)
    picked = groups_named(names, patterns, graph.name, "checkpoint") if patterns else {}

    def region_of(node: Node) -> object:
        return (node.origin and node.origin.checkpoint) or picked.get(node.name)

    return [list(nodes) for region, nodes in groupby(graph.nodes, region_of) if region]
