"""The graph's tensor for each of torch's, through views and writes in place."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import nn

from convcost.graph import BITS, Tensor

_QUANTIZED = {"qint8": "int8", "quint8": "uint8", "qint32": "int32", "quint4x2": "uint4"}


@cache
def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    name = _QUANTIZED.get(name, name.partition("_")[0])
    return name if name in BITS else f"int{8 * dtype.itemsize}"


class Memory:
    """What a tensor shares with its views."""

    __slots__ = ("is_owned", "writes")

    def __init__(self, is_owned: bool = False) -> None:
        self.is_owned = is_owned  # by the model, from before the run
        self.writes: list[Value] = []


class Value:
    __slots__ = ("layout", "memory", "run", "seen_writes", "tensor")

    def __init__(self, tensor: Tensor, memory: Memory, run: object) -> None:
        self.tensor = tensor
        self.memory = memory
        self.run = run
        self.seen_writes = len(memory.writes)
        self.layout: Any = None  # of a write: which part of the memory it covered


class Values:
    def __init__(self, modules: Sequence[tuple[str, nn.Module]]) -> None:
        # The model's own tensors are kept by id, so that nothing is attached to them.
        self._owned: dict[int, tuple[torch.Tensor, Value]] = {}
        self._modules = modules
        self._run = object()
        self._packed: dict[int, list[Tensor]] = {}

    def of(self, tensor: torch.Tensor) -> Value:
        value = getattr(tensor, "_convcost_value", None)
        if value is not None and value.run is self._run:
            return value
        known = self._owned.get(id(tensor))
        if known is None:
            make = Tensor.parameter if isinstance(tensor, nn.Parameter) else Tensor.constant
            known = tensor, Value(make(tuple(tensor.shape), dtype_name(tensor.dtype)), Memory(True), self._run)
            self._owned[id(tensor)] = known
        return known[1]

    def assign(self, tensor: torch.Tensor, graph_tensor: Tensor, memory: Memory | None = None) -> Value:
        value = Value(graph_tensor, memory or Memory(), self._run)
        if id(tensor) in self._owned:
            self._owned[id(tensor)] = tensor, value
        else:
            tensor._convcost_value = value  # type: ignore[attr-defined]
        return value

    def packed_weights(self, module: nn.Module) -> list[Tensor]:
        """A quantized module keeps its weights packed, not as parameters."""
        if id(module) not in self._packed:
            found = []
            if hasattr(module, "get_weight") and hasattr(module, "get_bias"):
                found = [*module.get_weight().values(), *module.get_bias().values()]  # type: ignore[operator]
            elif is_quantized(module):
                found = [
                    getattr(module, name)() for name in ("weight", "bias") if callable(getattr(module, name, None))
                ]
            self._packed[id(module)] = [
                Tensor.parameter(tuple(weight.shape), dtype_name(weight.dtype))
                for weight in found
                if weight is not None
            ]
        return self._packed[id(module)]

    def idle_parameters(self, used: set[Tensor]) -> list[tuple[str, Tensor]]:
        idle = []
        seen = set()
        for path, module in self._modules:
            for name, weight in module._parameters.items():
                if weight is not None and id(weight) not in seen and not nn.parameter.is_lazy(weight):
                    seen.add(id(weight))
                    made_from = self.of(weight).tensor.parameters if id(weight) in self._owned else ()
                    if not made_from or made_from[0] not in used:
                        idle.append((path or name, Tensor.parameter(tuple(weight.shape), dtype_name(weight.dtype))))
            if is_quantized(module):
                idle += [(path, weight) for weight in self.packed_weights(module) if weight not in used]
        return idle


def is_quantized(module: nn.Module) -> bool:
    return ".quantized." in type(module).__module__ or any(
        ".quantized." in c.__module__ for c in type(module).__bases__
    )
