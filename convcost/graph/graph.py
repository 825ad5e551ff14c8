"""A whole network: its inputs, its nodes in running order, and its outputs."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from convcost.graph.node import Node
from convcost.graph.program import Program
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number


class Port(NamedTuple):
    name: str
    tensor: Tensor
    spatial_axes: tuple[int, ...] | None = None  # of an input; None: find them from the ops that read it


class Graph(NamedTuple):
    name: str
    inputs: tuple[Port, ...]
    nodes: tuple[Node, ...]  # in running order
    outputs: tuple[Port, ...]
    batch: Number = 1
    description: str = ""
    source: str = ""
    kind: str = ""  # its group in `list`
    reference: str = ""
    part: str = ""  # the method or the submodule that was run, if it was not the whole model
    variables: Mapping[str, Any] = MappingProxyType({})
    idle_parameters: tuple[tuple[str, Tensor], ...] = ()  # by owner: held by the model, but read by no node
    warnings: tuple[str, ...] = ()
    input_is_guessed: bool = False
    has_unknown_sizes: bool = False  # some tensors stand as scalars, so memory is a lower bound
    data_dependent: bool = False  # other input values may cost more or less
    took_the_costlier_branch: bool = False  # where the data decides, so its counts are upper bounds
    asks_about_its_run: bool = False  # its code reads a value, or asks which device it is on
    was_exported: bool = False  # for inference, so its norms may be folded and its dropout gone
    has_fixed_mode: bool = False  # it was traced for training, but could not be switched to that
    program: Program | None = None  # of a TFLite file

    def count_readers(self) -> Counter[Tensor]:
        """How often each tensor is read. Being an output counts as once."""
        readers = Counter(tensor for node in self.nodes for tensor in node.inputs)
        readers.update(port.tensor for port in self.outputs)
        return readers


def needed_for(nodes: Sequence[Node], results: Iterable[Tensor]) -> tuple[Node, ...]:
    wanted = set(results)
    kept = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return tuple(reversed(kept))


class UniqueNames:
    """Hands out `relu`, `relu_2`, `relu_3`, passing over names that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, wish: str) -> str:
        name = wish
        while name in self._uses:
            self._uses[wish] += 1
            name = f"{wish}_{self._uses[wish]}"
        self._uses[name] = 1
        return name
