"""An op of the language, and the table of them all."""

from collections.abc import Callable
from functools import cached_property
from inspect import Parameter, signature
from typing import NamedTuple

from convcost.graph import Op, Tensor
from convcost.numbers.exact import Number, Shape
from convcost.readers.spec.arguments import (
    flag,
)
from convcost.readers.spec.steps import BlockDefinition
from convcost.readers.spec.values import Value


class Use(NamedTuple):
    """An op, the tensors that it reads, and the shapes of its weights."""

    op: Op
    inputs: tuple[Tensor, ...]
    weights: tuple[Shape, ...] = ()

    @classmethod
    def with_bias(cls, op: Op, x: Tensor, weight: Shape, channels: Number, bias: Value) -> "Use":
        return cls(op, (x,), (weight, (channels,)) if flag(bias, "bias") else (weight,))


class BlockUse(NamedTuple):
    """An op that is several layers: a block, and its arguments by name."""

    block: BlockDefinition
    arguments: dict[str, Value]


class Builtin:
    def __init__(self, name: str, make: Callable[..., Use | BlockUse]) -> None:
        self.name = name
        self.make = make

    @cached_property
    def _signature(self) -> list[Parameter]:
        return list(signature(self.make).parameters.values())[1:]

    @cached_property
    def parameters(self) -> dict[str, Value]:
        """By name, the default, or None where a value is required."""
        named = [p for p in self._signature if p.kind is not p.VAR_POSITIONAL]
        return {p.name: None if p.default is p.empty else (p.default,) for p in named}

    @cached_property
    def is_variadic(self) -> bool:
        return len(self.parameters) < len(self._signature)

    @cached_property
    def fewest_arguments(self) -> int:
        return list(self.parameters.values()).count(None)

    @property
    def needs_arguments(self) -> bool:
        return self.is_variadic or self.fewest_arguments > 0

    @cached_property
    def only_by_name(self) -> frozenset[str]:
        return frozenset(p.name for p in self._signature if p.kind is p.KEYWORD_ONLY)


LIBRARY: dict[str, Builtin] = {}


def builtin(make: Callable[..., Use | BlockUse], name: str = "") -> Callable[..., Use | BlockUse]:
    name = name or make.__name__.rstrip("_")
    LIBRARY[name] = Builtin(name, make)
    return make


def _include(x: Tensor, network: Value) -> Use:
    raise AssertionError("its arguments are another spec's variables, so `includes` binds them")


INCLUDE = LIBRARY["include"] = Builtin("include", _include)
