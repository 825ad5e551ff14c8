"""Which op each of torch's operators is."""

import re
from collections.abc import Sequence
from functools import cache
from numbers import Integral
from typing import Any

import torch

from convcost import ops
from convcost.own_ops import FORMULAS
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.rules import elementwise, layout, products, spatial
from convcost.readers.pytorch.rules.registry import RULES, Call, Rule, Step, rule_for

__all__ = ["Call", "Step", "elementwise", "find_rule", "layout", "products", "reads_values", "spatial"]


# Known to hold no products. It is registered last, so that the rules above take what they can follow.
@rule_for(
    r"index_(put|add|copy|fill|reduce)|_index_put_impl|_unsafe_index_put|scatter(_add|_reduce)?|\w+_scatter|put|take"
    r"|masked_select|nonzero(_static)?|_?unique\w*|repeat_interleave|searchsorted|bincount|histc|multinomial|one_hot"
    r"|as_strided|unfold|diagonal|diag_embed|trace|col2im|max_unpool\dd|fractional_max_pool\dd|grid_sampler(_\dd)?"
    r"|affine_grid_generator|_?embedding_bag\w*|embedding_renorm|_weight_norm\w*|renorm|resize|set|_pack_padded_sequence"
    r"|\w+_loss(\dd)?(_forward)?|binary_cross_entropy\w*|_assert\w+|_local_scalar_dense|equal|allclose|exponential|random"
    r"|rot90|block_diag|histogram|poisson|cauchy|log_normal|geometric|dist|_foreach_(?!\w*mm)\w+|[a-z_]*[a-z]_copy"
    r"|_?sparse_(coo|csr|csc|compressed)_tensor\w*|_?(values|indices)|(crow|col|ccol|row)_indices|_?coalesced?|_to_sparse\w*"
    r"|(\w+_pool\dd\w*|upsample_\w+|\w+_pad\dd|native_\w+_norm|_(log_)?softmax|select|slice|gelu|glu|hard\w+)_backward(_data)?"
    r"|_nested_\w+|_padded_dense_to_jagged_forward|_jagged_to_padded_dense_forward|segment_reduce"
    r"|torchvision::(_?(ps_)?roi_(align|pool)|nms)"
)
def _free(call: Call) -> Step:
    return call.step(ops.Opaque(call.name))


def _uncounted(call: Call) -> Step:
    name = call.operator.qualified_name
    if name not in FORMULAS:
        return call.step(ops.Uncounted(name))
    ordered, named = call.operator.as_called(call.arguments)
    macs = FORMULAS[name](*ordered, **named)
    if not isinstance(macs, Integral) or macs < 0:
        raise ValueError(f"the MACs given for {name} must be a whole number, not {macs!r}")
    return call.step(ops.Declared(name, int(macs)))


@cache
def _rule_of(operator: Operator) -> Rule | None:
    rule = next((rule for pattern, rule in RULES if re.fullmatch(pattern, operator.qualified_name)), None)
    if operator.is_composite and rule in (None, _free):
        return None
    # In-place operators are not always tagged, but their plain twins are.
    twin = getattr(getattr(torch.ops.aten, operator.name, None), operator.func._overloadname, None)
    is_pointwise = operator.is_pointwise or torch.Tag.pointwise in getattr(twin, "tags", ())
    if operator.namespace == "profiler":
        return layout.same_values
    return rule or (elementwise.pointwise if is_pointwise and operator.namespace in ("aten", "prims") else _uncounted)


def find_rule(operator: Operator, arguments: dict[str, Any]) -> Rule | None:
    """None: lower the operator, and record its parts."""
    rule = _rule_of(operator)
    return None if rule is products.einsum_rule and products.contraction(arguments) is None else rule


_READS_VALUES = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "nms", "bincount"}
_READS_VALUES |= {"_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"}


def reads_values(operator: Operator, tensors: Sequence[torch.Tensor]) -> bool:
    """Whether what runs next, or its size, may depend on the values of `tensors`."""
    return operator.name in _READS_VALUES or (
        operator.name == "index" and any(t.dtype is torch.bool for t in tensors[1:])
    )
