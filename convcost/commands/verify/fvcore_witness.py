"""What fvcore counts, operator by operator, for each call of a module."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from convcost.readers.pytorch.devices import OnAnyMachine
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.internals import current_tracer
from convcost.readers.pytorch.nesting import named_tensors
from convcost.readers.pytorch.process import uncompiled
from convcost.readers.pytorch.scopes import Scopes
from convcost.readers.pytorch.subject import ModelCopy


class FvcoreCount(NamedTuple):
    operator: str  # by fvcore's name
    counted: int
    exact: int  # differs where fvcore's rule is known to be rough


class _Closed(nn.Module):
    """fvcore traces a module of plain tensors in and out. It is shown none inside, as it would file each call of a
    shared module under its first owner."""

    def __init__(self, run: Callable[[], Any]) -> None:
        super().__init__()
        self._run = [run]

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(tensor for _, tensor in named_tensors(self._run[0](), ""))


def count_with_fvcore(copy: ModelCopy, arguments: Arguments) -> dict[str, list[FvcoreCount]]:
    from fvcore.nn import FlopCountAnalysis

    scopes = Scopes(copy.module, copy.modules)
    paths = [""]
    by_module: dict[str, list[FvcoreCount]] = defaultdict(list)

    open_calls = 1

    def label_the_trace() -> None:
        """Each call adds `3/` to its nodes' scope: the number of our path, then fvcore's empty name for the model."""
        nonlocal open_calls
        tracer, has_entered = current_tracer(), len(scopes.stack) > open_calls
        open_calls = len(scopes.stack)
        if tracer and has_entered:
            paths.append(scopes.stack[-1].path)
            tracer.push_scope(str(len(paths) - 1))
            tracer.push_scope("")
        elif tracer:
            tracer.pop_scope()
            tracer.pop_scope()

    def noting(kind: str, handle: Callable[..., Any]) -> Callable[..., Any]:
        def noted(inputs: list[Any], outputs: list[Any]) -> Any:
            counts = handle(inputs, outputs)
            numbers = [part for part in outputs[0].node().scopeName().split("/") if part.isdigit()]
            name = kind.partition("::")[2]
            for operator, count in counts.items() if isinstance(counts, dict) else [(name, counts)]:
                exact = _EXACTLY[name](inputs, outputs) if name in _EXACTLY else round(count)
                by_module[paths[int(numbers[-1])] if numbers else ""].append(FvcoreCount(operator, round(count), exact))
            return counts

        return noted

    scopes.on_switch = label_the_trace
    for weight in {weight for module in copy.modules for weight in module.parameters()}:
        weight.requires_grad = False  # the tracer takes them for constants
    analysis = FlopCountAnalysis(_Closed(lambda: arguments.call(copy.entry)), tuple(t for _, t in arguments.tensors()))
    analysis.set_op_handle(**{kind: noting(kind, handle) for kind, handle in analysis._op_handles.items()})
    analysis.unsupported_ops_warnings(False).uncalled_modules_warnings(False).tracer_warnings("none")
    with uncompiled(), _no_logging(), torch.no_grad(), OnAnyMachine(copy.home):
        copy.evaluate()
        with scopes.following():
            analysis.total()
    return by_module


@contextmanager
def _no_logging() -> Iterator[None]:
    logger = logging.getLogger("fvcore.nn.jit_analysis")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def _matmul(inputs: list[Any], outputs: list[Any]) -> int:
    """fvcore multiplies the left operand's elements by the right one's last size, which misses a broadcast."""
    return prod(outputs[0].type().sizes()) * inputs[0].type().sizes()[-1]


def _einsum(inputs: list[Any], outputs: list[Any]) -> int:
    """fvcore takes NumPy's estimate, which has four digits."""
    operands = [torch.empty(each.type().sizes(), device="meta") for each in inputs[1].node().inputs()]
    with FlopCounterMode(display=False) as counter:
        torch.einsum(inputs[0].toIValue(), *operands)
    return counter.get_total_flops() // 2


_EXACTLY = {"matmul": _matmul, "einsum": _einsum}
