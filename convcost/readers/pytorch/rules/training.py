"""The rules that differ in training mode, where it matters just which tensors autograd is handed."""

from itertools import pairwise
from typing import Any

import torch

from convcost.graph import ops
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.rules import find_rule, products
from convcost.readers.pytorch.rules.call import OperatorCall, Rule, Translation


def find_training_rule(operator: Operator, arguments: dict[str, Any]) -> Rule | None:
    """None: lower the operator, and record its parts."""
    if operator.qualified_name in ("matmul", "einsum"):  # which may copy their operands, and then keep the copies
        return None
    return _RULES.get(operator.qualified_name) or find_rule(operator, arguments)


def _dropout(call: OperatorCall) -> Translation:
    settings = {"p": call.arguments["p"], "inplace": call.operator.returns_written}
    return call.as_op(ops.Dropout("dropout", settings) if call.arguments["train"] else None)


def _detach(call: OperatorCall) -> Translation:
    return call.as_op(ops.Identity("detach"))


def _linear(call: OperatorCall) -> Translation | list[Translation]:
    product, data = products.linear(call), call.tensors[0]
    if _is_one_matrix(data):
        return product
    copy = call.between(data.shape)
    copying = Translation(ops.Reshape("copy", copy.shape), [data], [copy])
    return [copying, product._replace(operands=[copy, *product.operands[1:]])]


def _is_one_matrix(data: torch.Tensor) -> bool:
    """Whether a view can merge all its axes but the last."""
    if data.layout is not torch.strided:
        return True
    rows = [(size, stride) for size, stride in zip(data.shape[:-1], data.stride()) if size != 1]
    return all(outer == size * stride for (_, outer), (size, stride) in pairwise(rows))


def as_fused_attention_gives_it(result: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    """A real kernel lays its result out as the query is, so that merging the heads is a view. The meta one does not."""
    return torch.empty_like(query, device="meta") if result.is_meta and result.shape == query.shape else result


_RULES: dict[str, Rule] = {"dropout": _dropout, "detach": _detach, "linear": _linear}
