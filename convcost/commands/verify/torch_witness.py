"""What torch's FlopCounterMode counts, for each call of a module."""

from collections import Counter, defaultdict
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from convcost.commands.verify.twins import twin_macs
from convcost.readers.pytorch.devices import OnAnyMachine
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.internals import TorchDispatchMode, without_dispatch_modes
from convcost.readers.pytorch.operators import as_constructed, is_jagged, operator_of, tensors_in
from convcost.readers.pytorch.process import uncompiled
from convcost.readers.pytorch.scopes import Meter, Scopes
from convcost.readers.pytorch.subject import ModelCopy


@dataclass
class TorchCount:
    counted: int = 0  # by FlopCounterMode
    missed: Counter[str] = field(default_factory=Counter)  # what torch counts beyond that, for the plain twins
    multiplies: list[int] = field(default_factory=list)  # the elements of each elementwise product
    weights: set[torch.nn.Parameter] = field(default_factory=set)  # that its operators read


class _Listener(TorchDispatchMode):
    """Sees each operator on its way to the counter."""

    supports_higher_order_operators = True

    def __init__(self, counter: FlopCounterMode, scopes: Scopes) -> None:
        super().__init__()
        self.by_module: dict[str, TorchCount] = defaultdict(TorchCount)
        self._counter = counter
        self._scopes = scopes

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if is_jagged(types):
            return NotImplemented  # it then runs plain operators on its rows, and those come here
        if any(tensor.is_nested for tensor in tensors_in(args)):  # a question about its sizes
            with without_dispatch_modes():
                return func(*args, **kwargs)
        result = func(*args, **kwargs)
        if not hasattr(func, "_schema"):
            return result
        operator, own = operator_of(func), self.by_module[self._scopes.stack[-1].path]
        own.weights.update(each for each in tensors_in(args) if isinstance(each, torch.nn.Parameter))
        if operator.qualified_name == "mul":
            own.multiplies.append(result.numel() * (4 if result.is_complex() else 1))
        formula = self._counter.flop_registry.get(func.overloadpacket)
        counted = formula(*args, **kwargs, out_val=result) // 2 if formula else 0
        name, macs = twin_macs(operator, operator.bind(args, kwargs), result) or ("", counted)
        own.missed[name] += macs - counted
        if macs and tensors_in(args)[-1].is_complex():
            own.missed["complex numbers"] += 3 * macs
        return as_constructed(operator, result)


class _NoModules(nullcontext):
    """The counter's own tracker hooks every module of the process, and cannot follow `autograd.grad`."""

    parents = ("Global",)

    def __exit__(self, *_: Any) -> None:
        pass


def count_with_torch(copy: ModelCopy, arguments: Arguments, with_gradients: bool = False) -> dict[str, TorchCount]:
    counter, scopes = FlopCounterMode(display=False), Scopes(copy.module, copy.modules)
    counter.mod_tracker = _NoModules()  # type: ignore[assignment]
    listener = _Listener(counter, scopes)
    meter = Meter(scopes, counter.get_total_flops)
    with uncompiled(), torch.set_grad_enabled(with_gradients), OnAnyMachine(copy.home):
        copy.evaluate()
        # The fused CPU kernels of attention and LSTM are unknown to the counter; their plain forms are not.
        with (
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.mkldnn.flags(enabled=False),
            scopes.following(),
            counter,
            listener,
        ):
            arguments.call(copy.entry)
    meter.settle()
    for path, flops in meter.amounts.items():
        listener.by_module[path].counted = flops // 2
    return listener.by_module
