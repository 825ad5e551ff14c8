"""A graph as a trainable torch module."""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import groupby
from keyword import iskeyword
from typing import Any, NamedTuple, SupportsIndex

import torch
from torch import nn

from convcost.backends.torch.layers import held_operands, make_layer
from convcost.errors import ConvcostError
from convcost.graph import Graph, Node, Tensor, ops
from convcost.passes.in_place import activations_in_place

_BATCH = Tensor(())  # stands for the size of the batch, which a learned tensor is repeated to


class _Planned(NamedTuple):
    path: list[str]  # of the layer
    sources: list[int]  # slots
    results: int
    dead: list[int]  # the slots that nothing reads after it


@cache
def _network_taking(names: tuple[str, ...]) -> type:
    """fx reads the inputs from the signature of `forward`, so each list of inputs has a class of its own."""
    plain = all(name.isidentifier() and not iskeyword(name) and name != "self" for name in names)
    arguments = ", ".join(names if plain else (f"input_{number}" for number in range(len(names))))
    # Only names that have just been checked go into this text.
    forward = eval(f"lambda self, {arguments}: self.run([{arguments}])")
    return type("Network", (Network,), {"forward": forward, "__module__": __name__})


def _blank_network(names: tuple[str, ...]) -> "Network":
    return object.__new__(_network_taking(names))


class Network(nn.Module):
    """Its submodules carry the layers' names. It returns a tensor, or a tuple if the graph has several outputs.

    `constants` gives the values of a traced model's weights. Without them, the weights are fresh.
    """

    def __init__(self, graph: Graph, constants: Mapping[Tensor, torch.Tensor] | None = None) -> None:
        super().__init__()
        self._input_names = tuple(port.name for port in graph.inputs)
        self.__class__ = _network_taking(self._input_names)
        constants = constants or {}
        self._constants = [None, *constants.values()]  # the first stands for an operand that is left out
        self._needs_batch = any(isinstance(node.op, ops.Learned) for node in graph.nodes)
        given = [*(port.tensor for port in graph.inputs), _BATCH, None, *constants]
        slots = {each: slot for slot, each in enumerate(given)}
        readers = graph.count_readers()
        in_place = activations_in_place(graph)
        weights: dict[Tensor, Any] = {}
        norms: dict[Tensor, list[nn.Module]] = {}  # by their weight
        self._plan: list[_Planned] = []
        self._checkpoints: list[tuple[int, int]] = []  # parts of the plan
        for node in graph.nodes:
            layer = _make(node, in_place=node in in_place)
            self._attach(node.name.split("."), layer)
            if node.op.kind == "batchnorm" and node.origin is None:
                norms.setdefault(node.inputs[1], []).append(layer)
            passed = _hand_over_weights(layer, node, weights, constants)
            readers.subtract(node.inputs)
            if node.op.kind in ("add", "mul") and len(passed) > 2 and len({len(t.shape) for t in node.inputs}) == 1:
                # So that the sum so far can take the place of an operand that dies here.
                passed.sort(key=lambda tensor: bool(tensor and (readers[tensor] or tensor.shape != node.output.shape)))
            dead = [slots[tensor] for tensor in passed if tensor not in (None, _BATCH) and not readers[tensor]]  # type: ignore[index]
            self._plan.append(_Planned(node.name.split("."), [slots[each] for each in passed], len(node.outputs), dead))
            slots |= {tensor: slot for slot, tensor in enumerate(node.outputs, len(slots))}
        self._output_slots = [slots[port.tensor] for port in graph.outputs]
        self._shared_norms = [each for each in norms.values() if each[1:]]
        self._share_statistics()
        stored = {tensor.dtype for tensor in weights if tensor not in constants}
        for dtype in stored & {"float16", "bfloat16", "float64"}:
            self.to(getattr(torch, dtype))

    def _share_statistics(self) -> None:
        """Batch norms with the same weights are one layer, as in a siamese network."""
        for first, *others in self._shared_norms:
            for other in others:
                other._buffers.update(first._buffers)

    def _apply(self, *arguments: Any, **named: Any) -> Any:
        """A move to another device or type gives each layer buffers of its own."""
        super()._apply(*arguments, **named)
        self._share_statistics()
        return self

    def checkpoint_groups(self, groups: Mapping[str, str]) -> None:
        """`groups` gives the group of each layer that is to be run again in the backward pass."""
        start = 0
        for group, steps in groupby(self._plan, lambda step: groups.get(".".join(step.path))):
            stop = start + len(list(steps))
            self._checkpoints += [(start, stop)] if group else []
            start = stop

    def _attach(self, path: list[str], layer: nn.Module) -> None:
        # Not add_module, which refuses labels such as `train` or `float`.
        if "training" in path:
            raise ConvcostError("A torch module cannot have a part called `training`. Rename that label or block.")
        parent: Any = self
        for name in path[:-1]:
            if name not in parent._modules:
                parent._modules[name] = nn.Module()
            parent = parent._modules[name]
        parent._modules[path[-1]] = layer

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Its class cannot be found by name."""
        return _blank_network, (self._input_names,), self.__getstate__()

    def run(self, values: list[Any], after_each: Callable[[], None] | None = None) -> Any:
        values += [values[0].shape[0] if self._needs_batch else None, *self._constants]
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
    if isinstance(node.op, ops.Learned):
        return [_BATCH]
    if isinstance(node.op, ops.MapAttention):
        return list(node.inputs[:3])
    return [node.data] if held or isinstance(node.op, ops.Norm) else list(node.operands)
