"""Quantized layers keep their weights packed, and not as parameters."""

from functools import lru_cache
from typing import Any

import torch
from torch import nn


def is_quantized(module: nn.Module) -> bool:
    return _is_quantized_class(type(module))  # type: ignore[arg-type]


@lru_cache(1024)
def _is_quantized_class(kind: type) -> bool:
    return any(".quantized." in each.__module__ for each in (kind, *kind.__bases__))


def weights_of_module(module: nn.Module) -> list[torch.Tensor]:
    if not is_quantized(module):
        return []
    if hasattr(module, "get_weight") and hasattr(module, "get_bias"):
        found: list[Any] = [*module.get_weight().values(), *module.get_bias().values()]  # type: ignore[operator]
    else:
        found = [getattr(module, name, None) for name in ("weight", "bias")]
        found = [each() if callable(each) else each for each in found]
    registered = set(map(id, module._parameters.values()))
    return [each for each in found if isinstance(each, torch.Tensor) and id(each) not in registered]


def weights_of_pack(pack: Any) -> list[torch.Tensor]:
    """For a pack that no quantized module owns, as after FX or TorchScript."""
    found = pack.unpack() if pack._has_method("unpack") else pack.__getstate__()[0]
    return [each for each in (found if isinstance(found, tuple) else [found]) if isinstance(each, torch.Tensor)]
