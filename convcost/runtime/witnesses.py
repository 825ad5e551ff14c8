"""What torch's FlopCounterMode and fvcore count, module by module."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from convcost.readers.pytorch.guard import isolated, keeping_buffers, left_as_found
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.operators import tensors_in
from convcost.readers.pytorch.scopes import users_path
from convcost.runtime.attribution import Attribution, attributing

# fvcore's names for operators whose count is multiply-adds. Its others are norms, pooling and interpolation.
FVCORE_PRODUCTS = {"conv", "linear", "addmm", "bmm", "mm", "matmul", "einsum"}

FvcoreCount = dict[str, Counter[str]]  # by module and fvcore's operator, without the modules inside it


def count_with_torch(module: nn.Module, arguments: Arguments) -> Attribution:
    """MACs and shapes by module."""
    counter = FlopCounterMode(display=False)
    with (
        isolated(),
        left_as_found(module) as modules,
        keeping_buffers(module),
        torch.no_grad(),
        # The fused CPU kernels of attention and LSTM are unknown to the counter; their plain forms are not.
        sdpa_kernel(SDPBackend.MATH),
        torch.backends.mkldnn.flags(enabled=False),
        counter,
        attributing(modules, lambda: counter.get_total_flops() // 2) as attribution,
    ):
        arguments.call(module)
    return attribution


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
    with isolated(), _no_logging(), left_as_found(module), keeping_buffers(module), torch.no_grad():
        from fvcore.nn import FlopCountAnalysis

        inputs = tuple(tensors_in([*arguments.ordered, *arguments.named.values()]))
        analysis = FlopCountAnalysis(_Closed(module, arguments), inputs).ancestor_mode("owner")
        inclusive = analysis.by_module_and_operator()
    own = {name: Counter({op: round(count) for op, count in counts.items()}) for name, counts in inclusive.items()}
    for name, counts in inclusive.items():
        if name and "." in name:
            own[name.rpartition(".")[0]].subtract({op: round(count) for op, count in counts.items()})
    return {users_path(name.partition(".")[2]): counts for name, counts in own.items() if name}
