"""The graph's tensor for each of torch's, through views and writes in place."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any
from weakref import WeakSet, ref

import torch
from torch import nn

from convcost.graph import BITS, Tensor
from convcost.readers.pytorch.packed import is_quantized, weights_of_module, weights_of_pack

_QUANTIZED = {"qint8": "int8", "quint8": "uint8", "qint32": "int32", "quint4x2": "uint4"}
_SPARSE = {torch.sparse_coo, torch.sparse_csr, torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc}


@cache
def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    name = _QUANTIZED.get(name, name.partition("_")[0])
    return name if name in BITS else f"int{8 * dtype.itemsize}"


def stored_entries(tensor: torch.Tensor) -> int | None:
    """None for a dense tensor."""
    if tensor.layout not in _SPARSE:
        return None
    return (tensor._values() if tensor.is_sparse else tensor.values()).numel()


class TracedValue:
    __slots__ = ("holder", "layout", "memory", "seen_writes", "tensor")

    def __init__(self, holder: torch.Tensor, tensor: Tensor, memory: "Memory") -> None:
        self.holder = ref(holder)  # weakly, and with no mark on it, since it may end up in a cache of the caller's
        self.tensor = tensor
        self.memory = memory
        self.seen_writes = len(memory)
        self.layout: Any = None

    def note_write(self, layout: Any) -> None:
        """`layout` says which part of the memory it covered."""
        self.layout = layout
        self.memory.append(self)
        self.seen_writes += 1


Memory = list[TracedValue]  # what a tensor shares with its views: the writes to it so far


class Values:
    def __init__(self, modules: Sequence[nn.Module], cloned: set[int]) -> None:
        self._cloned = cloned
        self._weights = {id(weight): weight for module in modules for _, weight in _weights_of(module)}
        self._has_packed_weights = any(map(is_quantized, modules))
        self._by_tensor: dict[int, TracedValue] = {}
        self._by_storage: dict[int, tuple[ref, TracedValue]] = {}
        self._packed: dict[object, list[Tensor]] = {}  # by what holds them: a quantized module, or a pack
        self._parameters: dict[int, Tensor] = {}  # by the id of torch's
        self._strangers: list[ref] = []
        self._callers: WeakSet[torch.UntypedStorage] = WeakSet()

    def of(self, tensor: torch.Tensor, is_fresh: bool = False) -> TracedValue:
        """`is_fresh`: it was just made from Python's numbers, which takes no operator."""
        value = self._by_tensor.get(id(tensor))
        if value is not None and value.holder() is tensor:
            return value
        if id(tensor) in self._cloned and id(tensor) not in self._weights and type(tensor) is torch.Tensor:
            return self.assign(tensor, _as_constant(tensor))  # a small buffer, of which a model has hundreds
        is_own = is_fresh or id(tensor) in self._cloned
        twin = None if is_own or id(tensor) in self._weights else self._twin_of(tensor)
        if twin and (twin.tensor.parameters or not isinstance(tensor, nn.Parameter)):
            return self.assign(tensor, twin.tensor, twin.memory)
        is_parameter = id(tensor) in self._weights or isinstance(tensor, nn.Parameter)
        if not (is_own or twin) and tensor.layout is torch.strided:
            self._callers.add(tensor.untyped_storage())
            if not is_parameter and tensor.is_floating_point():
                self._strangers.append(ref(tensor.untyped_storage()))
        if is_parameter:
            self._weights[id(tensor)] = tensor
            self._parameters[id(tensor)] = _as_parameter(tensor)
            return self.assign(tensor, self._parameters[id(tensor)])
        return self.assign(tensor, _as_constant(tensor))

    def is_callers(self, tensor: torch.Tensor) -> bool:
        """Whether its memory is borrowed from the model, or is that of some global."""
        return tensor.layout is torch.strided and tensor.untyped_storage() in self._callers

    def _twin_of(self, tensor: torch.Tensor) -> TracedValue | None:
        """`as_subclass` and `nn.Parameter` wrap the same memory anew, with no operator."""
        if tensor.layout is not torch.strided:
            return None
        storage = tensor.untyped_storage()
        holder, twin = self._by_storage.get(id(storage), (None, None))
        return twin if holder and twin and holder() is storage and twin.tensor.shape == tensor.shape else None

    def assign(self, tensor: torch.Tensor, graph_tensor: Tensor, memory: Memory | None = None) -> TracedValue:
        value = self._by_tensor[id(tensor)] = TracedValue(tensor, graph_tensor, [] if memory is None else memory)
        if id(tensor) not in self._cloned and tensor.layout is torch.strided:
            storage = tensor.untyped_storage()
            self._by_storage[id(storage)] = ref(storage), value
        return value

    def was_made_unseen(self) -> bool:
        """After the run: whether it used a tensor that no recorded operator made, and that nothing keeps."""
        return any(storage() is None for storage in self._strangers)

    def _held_by(self, holder: object, weights: Callable[[], Sequence[torch.Tensor]]) -> list[Tensor]:
        if holder not in self._packed:
            self._packed[holder] = list(map(_as_parameter, weights()))
        return self._packed[holder]

    def packed_weights(self, module: nn.Module, packs: Iterable[Any] = ()) -> list[Tensor]:
        if is_quantized(module):
            return self._held_by(("module", id(module)), partial(weights_of_module, module))
        return [w for pack in packs for w in self._held_by(("pack", hash(pack)), partial(weights_of_pack, pack))]

    def name_parameters(self, root: nn.Module) -> None:
        for name, weight in root.named_parameters():
            if id(weight) in self._parameters:
                self._parameters[id(weight)].name = name

    def idle_parameters(self, root: nn.Module, used: set[Tensor]) -> list[tuple[str, Tensor]]:
        """Each with the name of its owner."""
        has_used_all = len(self._parameters) == len(self._weights) and used.issuperset(self._parameters.values())
        if has_used_all and not self._has_packed_weights:
            return []
        owners: dict[Tensor, str] = {}
        for path, module in root.named_modules():
            for name, weight in _weights_of(module):
                if id(weight) not in self._parameters and not nn.parameter.is_lazy(weight):
                    self.of(weight)
                if id(weight) in self._parameters:
                    owners.setdefault(self._parameters[id(weight)], path or name)
            if is_quantized(module):
                owners |= dict.fromkeys(self.packed_weights(module), path or "weight")
        return [(owner, weight) for weight, owner in owners.items() if weight not in used]


def _weights_of(module: nn.Module) -> list[tuple[str, torch.Tensor]]:
    if not (module._parameters or module._buffers):
        return []
    weights: list[tuple[str, torch.Tensor]] = [
        (name, weight) for name, weight in module._parameters.items() if weight is not None
    ]
    if isinstance(module, torch.jit.ScriptModule):  # to_mkldnn turns weights into buffers
        buffers = module.named_buffers(recurse=False)
        weights += [(name, buffer) for name, buffer in buffers if buffer.is_mkldnn and name in ("weight", "bias")]
    return weights


def _as_constant(tensor: torch.Tensor) -> Tensor:
    constant = Tensor.constant(tuple(tensor.shape), dtype_name(tensor.dtype))
    constant.stored = stored_entries(tensor)
    return constant


def _as_parameter(weight: torch.Tensor) -> Tensor:
    parameter = Tensor.parameter(tuple(weight.shape), dtype_name(weight.dtype), weight.requires_grad)
    parameter.stored = stored_entries(weight)
    return parameter
