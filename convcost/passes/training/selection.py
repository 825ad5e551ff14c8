"""`--freeze` and `--checkpoint`: the layers and groups that a name or a glob picks."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate, groupby, pairwise, zip_longest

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
    owned = [(weight.name or owner, weight) for owner, weight in graph.idle_parameters]
    for node in graph.nodes:
        for role, tensor in zip_longest(node.op.roles, node.operands):
            weights_of_operand = tensor.parameters if tensor else ()
            owned += [(weight.name or f"{node.name}.{role or 'weight'}", weight) for weight in weights_of_operand]
            if tensor and weights_of_operand == (tensor,):  # it reads the weight itself, whoever owns that
                owned.append((node.name, tensor))
    names = [*(node.name for node in graph.nodes), *(name for name, _ in owned)]
    picked = groups_named(names, patterns, graph.name, "freeze")
    weights = {weight for name, weight in owned if name in picked}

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

    runs = [list(nodes) for region, nodes in groupby(graph.nodes, region_of) if region]
    return [call for run in runs for call in _by_call(run)]


def _by_call(run: list[Node]) -> list[list[Node]]:
    """A module that is called twice in a row makes two checkpoints. It starts again on the same weights."""
    first = run[0]
    if first.origin is None or first.origin.checkpoint or not any(tensor.parameters for tensor in first.inputs[1:]):
        return [run]
    starts = [place for place, node in enumerate(run) if node.inputs[1:] == first.inputs[1:] and node.origin]
    return [run[start:stop] for start, stop in pairwise([*starts, len(run)])]
