"""A spec's graph as a trainable torch module."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from convcost import ops
from convcost.errors import ConvcostError
from convcost.graph import Graph, Node, Tensor
from convcost.runtime.layers import make_layer


class Network(nn.Module):
    """Its submodules carry the layers' names. It returns a tensor, or a tuple if the spec has several outputs."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._input_names = [port.name for port in graph.inputs]
        slots = {port.tensor: slot for slot, port in enumerate(graph.inputs)}
        readers = Counter(tensor for node in graph.nodes for tensor in node.inputs)
        readers.update(port.tensor for port in graph.outputs)
        disposable: set[Tensor] = set()
        weights: dict[Tensor, nn.Parameter] = {}
        self._plan: list[tuple[list[str], list[int], list[int]]] = []
        for node in graph.nodes:
            layer = _make(node, in_place=node.inputs[0] in disposable)
            _tie(layer, node, weights)
            self._attach(node.name.split("."), layer)
            data = [tensor for tensor in node.inputs if not tensor.is_constant]
            # Their gradients do not need their own results, so an activation may overwrite those.
            if readers[node.outputs[0]] == 1 and (
                isinstance(node.op, ops.Conv) or node.op.kind in ("batchnorm", "add")
            ):
                disposable.add(node.outputs[0])
            readers.subtract(data)
            dead = [slots[tensor] for tensor in data if not readers[tensor]]
            self._plan.append((node.name.split("."), [slots[tensor] for tensor in data], dead))
            slots[node.outputs[0]] = len(slots)
        self._output_slots = [slots[port.tensor] for port in graph.outputs]

    def _attach(self, path: list[str], layer: nn.Module) -> None:
        # Not add_module, which refuses labels such as `train` or `float`.
        parent: Any = self
        for name in path[:-1]:
            if name not in parent._modules:
                parent._modules[name] = nn.Module()
            parent = parent._modules[name]
        parent._modules[path[-1]] = layer

    def forward(self, *inputs: torch.Tensor, **named: torch.Tensor) -> Any:
        values: list[Any] = [*inputs, *(named[name] for name in self._input_names[len(inputs) :] if name in named)]
        if len(values) != len(self._input_names):
            raise TypeError(f"This network takes the inputs {', '.join(self._input_names)}.")
        return self.run(values)

    def run(self, values: list[Any], after_each: Callable[[], None] | None = None) -> Any:
        for path, sources, dead in self._plan:
            layer: Any = self
            for name in path:  # looked up each time, so that a replaced layer takes effect
                layer = layer._modules[name]
            values.append(layer(*[values[slot] for slot in sources]))
            for slot in dead:
                values[slot] = None
            if after_each:
                after_each()
        outputs = tuple(values[slot] for slot in self._output_slots)
        return outputs if len(outputs) > 1 else outputs[0]


def _make(node: Node, in_place: bool) -> nn.Module:
    try:
        return make_layer(node, in_place)
    except RuntimeError as error:  # out of memory
        raise ConvcostError(f"torch cannot build {node.name}: {str(error).splitlines()[0]}") from None


def _tie(layer: nn.Module, node: Node, known: dict[Tensor, nn.Parameter]) -> None:
    weights = [tensor for tensor in node.inputs if tensor.is_constant]
    for tensor, (path, parameter) in zip(weights, list(layer.named_parameters())):
        owner, _, name = path.rpartition(".")
        setattr(layer.get_submodule(owner), name, known.setdefault(tensor, parameter))
