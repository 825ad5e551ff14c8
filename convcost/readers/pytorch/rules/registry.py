"""What a rule is given and gives back, and the list of rules. Argument names are those of torch's schemas."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from convcost.graph import Op, Tensor
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.values import dtype_name


class Call(NamedTuple):
    operator: Operator
    arguments: dict[str, Any]
    tensors: list[torch.Tensor]  # all that went in, in order
    outputs: list[torch.Tensor]
    packed_weights: Callable[[], list[Tensor]]

    @property
    def name(self) -> str:
        return self.operator.name.strip("_")

    @property
    def rank(self) -> int:
        return self.tensors[0].dim()

    def axis(self, name: str = "dim") -> int:
        return self.arguments[name] % max(self.rank, 1)

    def sizes(self, name: str, rank: int, default: Sequence[int] = (1,)) -> tuple[int, ...]:
        return spread(self.arguments.get(name) or default, rank)

    def step(self, op: Op | None) -> "Step":
        return Step(op, self.tensors, self.outputs)


class Step(NamedTuple):
    op: Op | None  # None: the result is the first input again, or a fresh constant if there is none
    inputs: Sequence[torch.Tensor | Tensor | None]
    outputs: Sequence[torch.Tensor | Tensor]


Rule = Callable[[Call], Step | list[Step]]
RULES: list[tuple[str, Rule]] = []


def rule_for(pattern: str) -> Callable[[Rule], Rule]:
    """`pattern` matches whole names, which outside aten start with their namespace."""

    def register(rule: Rule) -> Rule:
        RULES.append((pattern, rule))
        return rule

    return register


def spread(values: Any, rank: int) -> tuple[int, ...]:
    values = (values,) if isinstance(values, int) else tuple(values)
    return values * rank if len(values) == 1 else values


def both_sides(padding: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple((size, size) for size in padding)


def last_axes(call: Call, count: int) -> tuple[int, ...]:
    return tuple(range(call.rank - count, call.rank))


def spatial_rank(call: Call) -> int:
    return int(re.findall(r"(\d)d", call.name)[0])


def between(call: Call, shape: Sequence[int] | None = None) -> Tensor:
    """A tensor that passes from one step of an operator to the next."""
    return Tensor(tuple(call.outputs[0].shape if shape is None else shape), dtype_name(call.outputs[0].dtype))
