"""Which op each of torch's operators is."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import Any

import torch

from convcost.graph import ops
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.own_ops import FORMULAS
from convcost.readers.pytorch.rules import elementwise, layout, products
from convcost.readers.pytorch.rules.call import OperatorCall, Rule, Translation
from convcost.readers.pytorch.rules.table import FREE, RULES

__all__ = ["OperatorCall", "Translation", "find_rule", "reads_values"]

_READS_VALUES = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "nms", "bincount"}
_READS_VALUES |= {"_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"}


def find_rule(operator: Operator, arguments: dict[str, Any]) -> Rule | None:
    """None: lower the operator, and record its parts."""
    rule = _rule_of(operator)
    return None if rule is products.einsum and products.as_one_product(arguments) is None else rule


@cache
def _rule_of(operator: Operator) -> Rule | None:
    if operator.qualified_name in RULES:
        return RULES[operator.qualified_name]
    if operator.is_composite:
        return None
    if operator.namespace == "profiler":
        return layout.same_values
    if FREE.fullmatch(operator.qualified_name):
        return _free
    return elementwise.pointwise if operator.is_pointwise and operator.namespace in ("aten", "prims") else _uncounted


def _free(call: OperatorCall) -> Translation:
    return call.as_op(ops.Opaque(call.name))


def _uncounted(call: OperatorCall) -> Translation:
    name = call.operator.qualified_name
    if name not in FORMULAS:
        return call.as_op(ops.Uncounted(name))
    ordered, named = call.operator.as_called(call.arguments)
    macs = FORMULAS[name](*ordered, **named)
    if not isinstance(macs, Integral) or int(macs) < 0:
        raise ValueError(f"the MACs given for {name} must be a whole number, not {macs!r}")
    return call.as_op(ops.Declared(name, int(macs)) if macs else ops.Opaque(name))


def reads_values(operator: Operator, tensors: Sequence[torch.Tensor]) -> bool:
    """Whether what runs next, or its size, may depend on the values of `tensors`."""
    if operator.name == "index":
        return any(tensor.dtype is torch.bool for tensor in tensors[1:])
    return operator.name in _READS_VALUES
