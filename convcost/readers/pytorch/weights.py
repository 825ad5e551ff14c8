"""Building a model with no memory for its weights, and giving it weights if it must run after all."""

from collections.abc import Iterable
from math import prod
from typing import Any

import torch
from torch import nn

from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.readers.model import MOST_BYTES_FOR_REAL
from convcost.readers.pytorch.devices import OnAnyMachine

_LARGE = 2**16  # elements; smaller tensors are often sizes and indices that a constructor reads back
_FACTORIES = {torch.zeros, torch.ones, torch.rand, torch.randn}
_FILLERS = {
    "uniform_",
    "normal_",
    "kaiming_uniform_",
    "constant_",
    "fill_",
    "zero_",
    "erfinv_",
    "mul_",
    "add_",
    "clamp_",
}


class WithoutWeights(OnAnyMachine):
    """Unlike `torch.device("meta")`, keeps small tensors real, and spends no time on initializing weights."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty or (func in _FACTORIES and _elements(args) > _LARGE):
            return func(*args, **{**kwargs, "device": "meta"})
        if getattr(func, "__name__", "") in _FILLERS:
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return super().__torch_function__(func, types, args, kwargs)


def _elements(args: tuple[Any, ...]) -> int:
    return prod(args[0] if args and isinstance(args[0], list | tuple) else args)


def refuse_if_too_large(module: nn.Module, name: str) -> None:
    size = sum(w.numel() * w.element_size() for w in module.parameters() if w.is_meta and not nn.parameter.is_lazy(w))
    if size > MOST_BYTES_FOR_REAL:
        raise ConvcostError(
            f"{name} has to run for real, and its {formatting.byte_size(size)} of weights pass the limit of "
            f"{formatting.byte_size(MOST_BYTES_FOR_REAL)}."
        )


def fill_weights(modules: Iterable[nn.Module]) -> None:
    """Seeded values in place of every tensor on the meta device."""
    filled: dict[torch.Tensor, Any] = {}
    for module in modules:
        for table in (module._parameters, module._buffers):
            for name, tensor in list(table.items()):
                if tensor is not None and tensor.is_meta and not nn.parameter.is_lazy(tensor):
                    if tensor not in filled:
                        filled[tensor] = _with_values(tensor)
                    setattr(module, name, filled[tensor])


def _with_values(tensor: torch.Tensor) -> torch.Tensor:
    values = torch.zeros_like(tensor, device="cpu")
    if not tensor.is_floating_point():
        return nn.Parameter(values, False) if isinstance(tensor, nn.Parameter) else values
    if isinstance(tensor, nn.Parameter):
        return nn.Parameter(values.normal_(std=0.02), tensor.requires_grad)
    return values + 1  # a variance must not be zero
