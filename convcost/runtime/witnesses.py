"""What torch's FlopCounterMode and fvcore count, module by module."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from convcost.readers.pytorch.guard import isolated, left_as_found
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.operators import tensors_in

# fvcore's names for operators whose count is multiply-adds. Its others are norms, pooling and interpolation.
FVCORE_PRODUCTS = {"conv", "linear", "addmm", "bmm", "mm", "matmul", "einsum"}

FvcoreCount = dict[str, Counter[str]]  # by module and fvcore's operator, without the modules inside it


class TorchCount(NamedTuple):
    macs: Counter[str]  # by module, without those that it calls
    shapes: dict[str, tuple[int, ...]]


def count_with_torch(module: nn.Module, arguments: Arguments) -> TorchCount:
    counter = FlopCounterMode(display=False)
    result = TorchCount(Counter(), {})
    stack = [""]
    seen = 0

    def settle() -> None:
        nonlocal seen
        total = counter.get_total_flops() // 2
        result.macs[stack[-1]] += total - seen
        seen = total

    def enter(name: str) -> None:
        settle()
        stack.append(name)

    def leave(output: Any) -> None:
        settle()
        result.shapes[stack.pop()] = tuple(getattr(output, "shape", ()))

    # The fused CPU kernels of attention and LSTM are unknown to the counter; their plain forms are not.
    plain = (
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False),
    )
    with isolated(), left_as_found(module) as modules, torch.no_grad(), ExitStack() as hooks, plain[0], plain[1]:
        for path, each in modules:
            if not isinstance(each, torch.jit.ScriptModule):
                name = path.replace("._orig_mod", "")
                hooks.enter_context(each.register_forward_pre_hook(lambda *_, n=name: enter(n), prepend=True))  # type: ignore[misc]
                hooks.enter_context(each.register_forward_hook(lambda _, __, output: leave(output)))
        with counter:
            arguments.call(module)
        settle()
    return result


class _Closed(nn.Module):
    """fvcore traces a module of plain tensors in and out."""

    def __init__(self, model: nn.Module, arguments: Arguments) -> None:
        super().__init__()
        self.model = model
        self.arguments = arguments

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(tensors_in(torch.utils._pytree.tree_leaves(self.arguments.call(self.model))))


@contextmanager
def _no_logging() -> Iterator[None]:
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(previous)


def count_with_fvcore(module: nn.Module, arguments: Arguments) -> FvcoreCount:
    with isolated(), _no_logging(), left_as_found(module), torch.no_grad():
        from fvcore.nn import FlopCountAnalysis

        inputs = tuple(tensors_in([*arguments.ordered, *arguments.named.values()]))
        analysis = FlopCountAnalysis(_Closed(module, arguments), inputs).ancestor_mode("owner")
        inclusive = analysis.by_module_and_operator()
    own = {name: Counter({op: round(count) for op, count in counts.items()}) for name, counts in inclusive.items()}
    for name, counts in inclusive.items():
        if name and "." in name:
            own[name.rpartition(".")[0]].subtract({op: round(count) for op, count in counts.items()})
    return {name.partition(".")[2].replace("._orig_mod", ""): counts for name, counts in own.items() if name}
