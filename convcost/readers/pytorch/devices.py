"""Runs code that was written for a GPU on a machine that may have none."""

import sys
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

CPU = torch.device("cpu")
_GPUS = ("cuda", "mps", "xpu")


class OnAnyMachine(TorchFunctionMode):
    """Whatever is sent to a GPU stays on `home`. A move between devices is no layer, so the cost is the same."""

    def __init__(self, home: torch.device = CPU) -> None:
        super().__init__()
        self.home = home

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if "device" in kwargs:
            kwargs = {**kwargs, "device": self._placed(kwargs["device"])}
        if is_flex_attention(func):
            return _plain_attention(*args[:3])
        if func is torch.Tensor.cuda:
            return args[0] if args[0].is_meta else args[0].to(self.home)
        if func is torch.Tensor.to and len(args) > 1:
            args = (args[0], self._placed(args[1]), *args[2:])
            if args[0].is_meta and isinstance(args[1], str | torch.device):  # it has nothing to move
                args = (args[0], args[0].device, *args[2:])
        elif func is torch.Tensor.type and len(args) > 1 and not isinstance(args[1], torch.dtype):
            name = args[1] if isinstance(args[1], str) else args[1].__name__  # such as torch.cuda.FloatTensor
            return args[0].to(getattr(torch, name.rpartition(".")[2]).dtype)
        return func(*args, **kwargs)

    def _placed(self, device: Any) -> Any:
        is_gpu = type(device) is int or (isinstance(device, str | torch.device) and str(device).startswith(_GPUS))
        return self.home if is_gpu else device


def is_flex_attention(func: Any) -> bool:
    return type(func).__name__ == "FlexAttentionHOP"


def _plain_attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """flex_attention has the same two products, and only a compiler can run it with its own scores and mask."""
    is_grouped = query.shape[-3] != key.shape[-3]
    result = torch.nn.functional.scaled_dot_product_attention(query, key, value, enable_gqa=is_grouped)
    statistics = result.new_zeros(result.shape[:-1], dtype=torch.float32)
    if hasattr(sys.modules["torch.nn.attention.flex_attention"], "AuxRequest"):  # it also gives the largest scores
        return result, statistics, statistics
    return result, statistics
