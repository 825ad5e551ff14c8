"""What autograd really keeps and multiplies in one training step, for each call of a module."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import ref

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import set_checkpoint_early_stop
from torch.utils.flop_counter import conv_flop_count, flop_registry

from convcost.backends.torch.training import loss_of
from convcost.commands.verify.twins import twin_macs
from convcost.passes.training import LOSS
from convcost.readers.pytorch import internals
from convcost.readers.pytorch.devices import OnAnyMachine
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.operators import operator_of, tensors_in
from convcost.readers.pytorch.process import uncompiled
from convcost.readers.pytorch.scopes import Scopes
from convcost.readers.pytorch.subject import ModelCopy


class _Packed:
    """autograd holds this for as long as it would hold the tensor."""

    def __init__(self, tensor: torch.Tensor, path: str) -> None:
        self.tensor = tensor.detach()
        self.path = path


class _Maker(internals.TorchDispatchMode):
    """Notes the memory that the step itself makes. The rest is weights, buffers and the input."""

    def __init__(self) -> None:
        super().__init__()
        self.made: set[ref] = set()
        self.read: set[ref] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        is_fresh = func is torch.ops.aten.lift_fresh.default  # `torch.tensor` hands over what it has just made
        read = set() if is_fresh else {ref(tensor.untyped_storage()) for tensor in _dense(args)}
        self.read |= read
        self.made |= {ref(tensor.untyped_storage()) for tensor in _dense([result])} - read
        return result


def _dense(values: Any) -> list[torch.Tensor]:
    return [tensor for tensor in tensors_in(values) if tensor.layout is torch.strided]


@contextmanager
def _running(copy: ModelCopy, scopes: Scopes) -> Iterator[None]:
    with uncompiled(), torch.enable_grad(), OnAnyMachine(copy.home), scopes.following():
        yield


def saved_by_autograd(copy: ModelCopy, arguments: Arguments, has_checkpoints: bool) -> Counter[str]:
    """Bytes, by the call that first kept them."""
    scopes, maker = Scopes(copy.module, copy.modules), _Maker()
    packs: list[ref] = []
    in_loss = False

    def pack(tensor: torch.Tensor) -> _Packed:
        packed = _Packed(tensor, LOSS if in_loss else scopes.stack[-1].path)
        packs.append(ref(packed))
        return packed

    with _running(copy, scopes), torch.autograd.graph.saved_tensors_hooks(pack, lambda packed: packed.tensor), maker:
        result = arguments.call(copy.entry)
        in_loss = True
        loss = loss_of(result)
    # After `weight.data = weight.data * mask`, the new memory is still a weight's.
    maker.made -= {ref(weight.untyped_storage()) for weight in _dense(copy.module.parameters())}
    saved: Counter[str] = Counter()
    for packed in filter(None, (each() for each in packs)):
        for storage in (tensor.untyped_storage() for tensor in _dense([packed.tensor])):
            if ref(storage) in maker.made:
                maker.made.remove(ref(storage))
                saved[packed.path] += storage.nbytes()
    if has_checkpoints:  # which also hold their keyword arguments, past any hook, and read them when they run again
        del result
        alive = [held for each in maker.made if (held := each()) is not None]
        with uncompiled(), _Maker() as again:
            loss.backward()
        saved[""] += sum(
            each.nbytes() for each in alive if ref(each) in again.read and each is not loss.untyped_storage()
        )
    return saved


class _Multiplier(internals.TorchDispatchMode):
    """Files each product of the backward pass under the call that made its autograd node."""

    def __init__(self, starts: list[int], paths: list[str]) -> None:
        super().__init__()
        self.macs: Counter[str] = Counter()
        self._starts, self._paths = starts, paths

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if macs := _macs_of(func, args, kwargs, result):
            self.macs[self._paths[bisect_right(self._starts, internals.running_autograd_number()) - 1]] += macs
        return result


def _macs_of(func: Any, args: Any, kwargs: Any, result: Any) -> int:
    operator = operator_of(func)
    given = operator.bind(args, kwargs)
    if operator.name == "convolution_backward":  # torch's own formula for it has left out the groups
        shapes = given["input"].shape, given["weight"].shape, given["grad_output"].shape
        return sum(given["output_mask"][:2]) * conv_flop_count(*shapes, given["transposed"]) // 2
    if twin := twin_macs(operator, given, result):
        return twin[1]
    formula = flop_registry.get(func.overloadpacket)
    return formula(*args, **kwargs, out_val=result) // 2 if formula else 0


def backward_macs_by_autograd(copy: ModelCopy, arguments: Arguments) -> Counter[str]:
    scopes = Scopes(copy.module, copy.modules)
    starts, paths = [0], [""]

    def note_switch() -> None:
        starts.append(internals.next_autograd_number())
        paths.append(scopes.stack[-1].path)

    # The fused CPU kernels of attention and LSTM have no formula; their plain forms do.
    with sdpa_kernel(SDPBackend.MATH), torch.backends.mkldnn.flags(enabled=False), set_checkpoint_early_stop(False):
        scopes.on_switch = note_switch
        with _running(copy, scopes):
            loss = loss_of(arguments.call(copy.entry))
        with uncompiled(), _Multiplier(starts, paths) as multiplier:
            loss.backward()
    return multiplier.macs
