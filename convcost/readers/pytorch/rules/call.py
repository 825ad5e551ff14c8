"""What a rule is given and gives back. Argument names are those of torch's schemas."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from convcost.graph import Op, Tensor
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.values import dtype_name


class OperatorCall(NamedTuple):
    operator: Operator
    arguments: dict[str, Any]
    tensors: list[torch.Tensor]  # all that went in, in order
    outputs: list[torch.Tensor]
    packed_weights: Callable[[], list[Tensor]]

    @property
    def name(self) -> str:
        return self.operator.bare_name

    @property
    def rank(self) -> int:
        return self.tensors[0].dim()

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its first result."""
        return tuple(self.outputs[0].shape)

    @property
    def spatial_rank(self) -> int:
        """From a name such as max_pool2d."""
        return int(re.findall(r"(\d)d", self.name)[0])

    def axis(self, name: str = "dim") -> int:
        return self.arguments[name] % max(self.rank, 1)

    def last_axes(self, count: int) -> tuple[int, ...]:
        return tuple(range(self.rank - count, self.rank))

    def sizes(self, name: str, rank: int, default: Sequence[int] = (1,)) -> tuple[int, ...]:
        return spread(self.arguments.get(name) or default, rank)

    def settings(self) -> dict[str, Any] | None:
        """The arguments that are no tensors, where they differ from their defaults."""
        defaults = self.operator.defaults
        plain = {name: value for name, value in self.arguments.items() if type(value) in _PLAIN}
        return {name: value for name, value in plain.items() if name not in defaults or value != defaults[name]} or None

    def as_op(self, op: Op | None) -> "Translation":
        return Translation(op, self.tensors, self.outputs)

    def with_operands(self, op: Op, *names: str) -> "Translation":
        """The first tensor, then the arguments of those names, in the order of the op's roles."""
        return Translation(op, [self.tensors[0], *map(self.arguments.get, names)], self.outputs[:1])

    def between(self, shape: Sequence[int] | None = None) -> Tensor:
        """A tensor that passes from one op of this operator to the next."""
        return Tensor(self.shape if shape is None else tuple(shape), dtype_name(self.outputs[0].dtype))


class Translation(NamedTuple):
    op: Op | None  # None: the result is the first operand again, or a fresh constant if there is none
    operands: Sequence[torch.Tensor | Tensor | None]
    outputs: Sequence[torch.Tensor | Tensor]


Rule = Callable[[OperatorCall], Translation | list[Translation]]
_PLAIN = frozenset({int, float, bool, str, complex})


def spread(values: Any, rank: int) -> tuple[int, ...]:
    values = (values,) if isinstance(values, int) else tuple(values)
    return values * rank if len(values) == 1 else values


def both_sides(padding: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple([(size, size) for size in padding])
