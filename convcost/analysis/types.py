"""The types that a network's tensors are held in."""

from collections.abc import Iterable
from typing import NamedTuple

from convcost.graph import Graph, Tensor
from convcost.graph.tensor import FOLDED
from convcost.numbers.exact import is_plain
from convcost.numbers.formatting import in_a_sentence


class Types(NamedTuple):
    """Each with the most used first."""

    weights: list[str]
    activations: list[str]  # that layers with products read
    biases: list[str]

    @property
    def is_uniform(self) -> bool:
        return len({*self.weights, *self.activations, *self.biases}) <= 1

    def __str__(self) -> str:
        """As in "int8 weights and activations, int32 biases"."""
        by_types: dict[str, list[str]] = {}
        for part, dtypes in self._asdict().items():
            if dtypes:
                by_types.setdefault(" and ".join(dtypes), []).append(part)
        return ", ".join(f"{dtypes} {in_a_sentence(parts)}" for dtypes, parts in by_types.items())


def types_in(graph: Graph) -> Types:
    weights = dict.fromkeys(weight for node in graph.nodes for tensor in node.inputs for weight in tensor.parameters)
    layers = [node for node in graph.nodes if node.op.multiplies] or graph.nodes
    biases = {weight for node in layers if (bias := node.operand("bias")) for weight in bias.parameters}
    biases.update(weight for weight in weights if weight.dtype == "int32")
    return Types(
        _by_use(weight for weight in weights if weight not in biases),
        _by_use(node.data for node in layers if node.inputs and not node.data.is_constant),
        _by_use(biases),
    )


def _by_use(tensors: Iterable[Tensor]) -> list[str]:
    tensors = list(tensors)
    if len(dtypes := {tensor.dtype for tensor in tensors} - {FOLDED}) < 2:
        return list(dtypes)
    elements: dict[str, int] = {}
    for tensor in tensors:
        elements[tensor.dtype] = elements.get(tensor.dtype, 0) + (tensor.elements if is_plain(*tensor.shape) else 1)
    return sorted(elements.keys() - {FOLDED}, key=lambda dtype: (-elements[dtype], dtype))
