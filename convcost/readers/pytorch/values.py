"""The graph's tensor for each of torch's, through views and writes in place."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import nn

from convcost.graph import BITS, Tensor
from convcost.readers.pytorch.packed import is_quantized, weights_of_module, weights_of_pack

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
        self._parameters: dict[object, list[Tensor]] = {}  # by what holds them: a tensor's id, a module or a pack
        self._modules = modules
        self._run = object()

    def of(self, tensor: torch.Tensor) -> Value:
        value = getattr(tensor, "_convcost_value", None)
        if value is not None and value.run is self._run:
            return value
        if id(tensor) not in self._owned:
            self._owned[id(tensor)] = tensor, self._first_sight(tensor)
        return self._owned[id(tensor)][1]

    def _first_sight(self, tensor: torch.Tensor) -> Value:
        if isinstance(tensor, nn.Parameter):
            return Value(self._held_by(id(tensor), lambda: [tensor])[0], Memory(True), self._run)
        # as_subclass wraps the same memory anew, with no operator.
        twin = getattr(tensor.untyped_storage(), "_convcost_value", None) if tensor.layout is torch.strided else None
        if twin is not None and twin.run is self._run and twin.tensor.shape == tuple(tensor.shape):
            return twin
        return Value(Tensor.constant(tuple(tensor.shape), dtype_name(tensor.dtype)), Memory(True), self._run)

    def assign(self, tensor: torch.Tensor, graph_tensor: Tensor, memory: Memory | None = None) -> Value:
        value = Value(graph_tensor, memory or Memory(), self._run)
        if id(tensor) in self._owned:
            self._owned[id(tensor)] = tensor, value
        else:
            tensor._convcost_value = value  # type: ignore[attr-defined]
        if not value.memory.is_owned and tensor.layout is torch.strided:
            tensor.untyped_storage()._convcost_value = value  # type: ignore[attr-defined]
        return value

    def _held_by(self, holder: object, weights: Callable[[], Sequence[torch.Tensor]]) -> list[Tensor]:
        if holder not in self._parameters:
            self._parameters[holder] = [Tensor.parameter(tuple(w.shape), dtype_name(w.dtype)) for w in weights()]
        return self._parameters[holder]

    def packed_weights(self, module: nn.Module, packs: Iterable[Any] = ()) -> list[Tensor]:
        if is_quantized(module):
            return self._held_by(("module", id(module)), partial(weights_of_module, module))
        return [w for pack in packs for w in self._held_by(("pack", hash(pack)), partial(weights_of_pack, pack))]

    def idle_parameters(self, used: set[Tensor]) -> list[tuple[str, Tensor]]:
        owners: dict[Tensor, str] = {}
        for path, module in self._modules:
            for name, weight in module._parameters.items():
                if weight is not None and not nn.parameter.is_lazy(weight):
                    owners.setdefault(self._held_by(id(weight), partial(list, (weight,)))[0], path or name)
            owners |= dict.fromkeys(self.packed_weights(module), path or "weight")
        return [(owner, weight) for weight, owner in owners.items() if weight not in used]
