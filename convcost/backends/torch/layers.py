"""A torch module for each op. Only its settings come from us: torch works out the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from convcost.backends.torch import functions, parts
from convcost.backends.torch.constructors import Constructor, constructors_for
from convcost.graph import Node

# What torch's modules call the operands that they hold.
_STATE_NAMES = {"weight": "weight", "bias": "bias", "running_mean": "mean", "running_var": "variance"}


class Function(nn.Module):
    """A step that holds no weights."""

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        super().__init__()
        self.function = partial(function, **settings)

    def forward(self, *tensors: torch.Tensor | None) -> Any:
        return self.function(*tensors)

    def extra_repr(self) -> str:
        settings = [f"{name}={value}" for name, value in self.function.keywords.items()]
        return ", ".join([self.function.func.__name__.strip("_"), *settings])


def held_operands(layer: nn.Module) -> dict[str, tuple[nn.Module, str]]:
    """By role: the module that holds the operand, and the name that it has there."""
    held: dict[str, tuple[nn.Module, str]] = {}
    for module in layer.modules():
        state = {**dict(module.named_parameters(recurse=False)), **dict(module.named_buffers(recurse=False))}
        held |= {role: (module, name) for name, role in _STATE_NAMES.items() if name in state}
    return held


def make_layer(node: Node, in_place: bool = False) -> nn.Module:
    """Raises NotImplementedError for an op whose insides the graph does not hold."""
    modules = list(map(_constructed, constructors_for(node, in_place)))
    if modules:
        return nn.Sequential(*modules) if modules[1:] else modules[0]
    function, settings = functions.function_for(node)
    return Function(function, **settings)


def _constructed(constructor: Constructor) -> nn.Module:
    name, ordered, optional = constructor
    kind = getattr(nn, name.removeprefix("nn.")) if name.startswith("nn.") else getattr(parts, name)
    return kind(*ordered.values(), **{name: value for name, (value, _) in optional.items()})
