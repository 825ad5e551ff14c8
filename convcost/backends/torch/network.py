"""A graph as a trainable torch module."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import nn

from convcost.backends.torch.layers import held_operands, make_layer
from convcost.errors import ConvcostError
from convcost.graph import Graph, Node, Tensor, ops
from convcost.passes.in_place import activations_in_place


class _Planned(NamedTuple):
    path: list[str]  # of the layer
    sources: list[int]  # slots
    results: int
    dead: list[int]  # the slots that nothing reads after it


class Network(nn.Module):
    """Its submodules carry the layers' names. It returns a tensor, or a tuple if the graph has several outputs.

    `constants` gives the values of a traced model's weights. Without them, the weights are fresh.
    """

    def __init__(self, graph: Graph, constants: Mapping[Tensor, torch.Tensor] | None = None) -> None:
        super().__init__()
        self._input_names = [port.name for port in graph.inputs]
        constants = constants or {}
        self._constants = [None, *constants.values()]  # the first stands for an operand that is left out
        slots = {each: slot for slot, each in enumerate([*(port.tensor for port in graph.inputs), None, *constants])}
        readers = graph.count_readers()
        in_place = activations_in_place(graph)
        weights: dict[Tensor, Any] = {}
        self._plan: list[_Planned] = []
        self._checkpoints: list[tuple[int, int]] = []  # parts of the plan
        for node in graph.nodes:
            layer = _make(node, in_place=node in in_place)
            self._attach(node.name.split("."), layer)
            passed = _hand_over_weights(layer, node, weights, constants)
            readers.subtract(node.inputs)
            if (
                node.op.kind in ("add", "mul") and len(passed) > 2
            ):  # so that the sum so far can take a dying one's place
                passed.sort(key=lambda tensor: bool(tensor and (readers[tensor] or tensor.shape != node.output.shape)))
            dead = [slots[tensor] for tensor in passed if tensor and not readers[tensor]]
            self._plan.append(_Planned(node.name.split("."), [slots[each] for each in passed], len(node.outputs), dead))
            slots |= {tensor: slot for slot, tensor in enumerate(node.outputs, len(slots))}
        self._output_slots = [slots[port.tensor] for port in graph.outputs]

    def checkpoint_groups(self, groups: Mapping[str, str]) -> None:
        """`groups` gives the group of each layer that is to be run again in the backward pass."""
        start = 0
        for group, steps in groupby(self._plan, lambda step: groups.get(".".join(step.path))):
            stop = start + len(list(steps))
            self._checkpoints += [(start, stop)] if group else []
            start = stop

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
        values += self._constants
        done = 0
        for start, stop in self._checkpoints if torch.is_grad_enabled() else ():
            self._run_layers(self._plan[done:start], values, after_each)
            self._run_checkpointed(self._plan[start:stop], values)
            done = stop
        self._run_layers(self._plan[done:], values, after_each)
        outputs = tuple(values[slot] for slot in self._output_slots)
        return outputs if len(outputs) > 1 else outputs[0]

    def _run_checkpointed(self, plan: list[_Planned], values: list[Any]) -> None:
        from torch.utils.checkpoint import checkpoint

        known = len(values)
        slots = sorted({slot for step in plan for slot in step.sources if slot < known})

        def new_values(*tensors: torch.Tensor) -> list[Any]:
            given = dict(zip(slots, tensors))
            own = [given.get(slot) for slot in range(known)]
            self._run_layers(plan, own, None)
            return own[known:]

        values += checkpoint(new_values, *(values[slot] for slot in slots), use_reentrant=False)
        for slot in (slot for step in plan for slot in step.dead):
            values[slot] = None

    def _run_layers(self, plan: list[_Planned], values: list[Any], after_each: Callable[[], None] | None) -> None:
        for path, sources, results, dead in plan:
            layer: Any = self
            for name in path:  # looked up each time, so that a replaced layer takes effect
                layer = layer._modules[name]
            if results == 1:
                values.append(layer(*[values[slot] for slot in sources]))
            else:
                values += layer(*[values[slot] for slot in sources])
            for slot in dead:
                values[slot] = None
            if after_each:
                after_each()


def _make(node: Node, in_place: bool) -> nn.Module:
    try:
        return make_layer(node, in_place)
    except RuntimeError as error:  # out of memory, or an op that cannot be built
        raise ConvcostError(f"torch cannot build {node.name}: {str(error).splitlines()[0]}") from None


def _hand_over_weights(
    layer: nn.Module, node: Node, known: dict[Tensor, Any], constants: Mapping[Tensor, torch.Tensor]
) -> list[Tensor | None]:
    """Gives the operands that the layer does not hold, and so must be passed. A shared weight is one parameter."""
    held = held_operands(layer)
    for role, (module, name) in held.items():
        if tensor := node.operand(role):
            own = known.setdefault(tensor, getattr(module, name))
            if tensor in constants:
                own.data = constants[tensor]
            setattr(module, name, own)
    return [node.data] if held or isinstance(node.op, ops.Norm) else list(node.operands)
