"""The rules that differ in training mode, where it matters just which tensors autograd is handed."""

from itertools import pairwise
from typing import Any

import torch

from convcost.graph import ops
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.rules import elementwise, find_rule, layout, products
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


def _clone(call: OperatorCall) -> Translation:
    """torch copies a conjugate view just before a kernel reads it, but autograd keeps the view."""
    return layout.same_values(call) if call.tensors[0].is_conj() else layout.copy(call)


def _linear(call: OperatorCall) -> Translation | list[Translation]:
    product = products.linear(call)
    return product if _can_merge(call.tensors[0], call.rank - 1) else _after_a_copy(product, call)


def _bilinear(call: OperatorCall) -> list[Translation]:
    first, second = products.bilinear(call)
    assert isinstance(second.op, ops.MatMul)
    return [first, second._replace(op=ops.EndOfBilinear("bilinear", second.op.left, second.op.right, second.op.result))]


def _instance_norm(call: OperatorCall) -> Translation | list[Translation]:
    norm = elementwise.norm(call)
    return norm if call.tensors[0].is_contiguous() else _after_a_copy(norm, call)


def _after_a_copy(said: Translation, call: OperatorCall) -> list[Translation]:
    data = call.tensors[0]
    copy = call.between(data.shape)
    copying = Translation(ops.Reshape("copy", copy.shape), [data], [copy])
    return [copying, said._replace(operands=[copy, *said.operands[1:]])]


def _attention(call: OperatorCall) -> Translation:
    said, value = products.attention(call), call.arguments["value"]
    assert isinstance(said.op, ops.Attention)
    said.op.copies_values = not _can_merge(value, value.dim() - 2)
    return said


def _can_merge(data: torch.Tensor, axes: int) -> bool:
    """Whether a view can make one axis of the first few."""
    if data.layout is not torch.strided:
        return True
    rows = [(size, stride) for size, stride in zip(data.shape[:axes], data.stride()) if size != 1]
    return all(outer == size * stride for (_, outer), (size, stride) in pairwise(rows))


def as_fused_attention_gives_it(result: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    """A real kernel lays its result out as the query is, so that merging the heads is a view. The meta one does not."""
    return torch.empty_like(query, device="meta") if result.is_meta and result.shape == query.shape else result


_RULES: dict[str, Rule] = {
    "dropout": _dropout,
    "detach": _detach,
    "clone": _clone,
    "linear": _linear,
    "bilinear": _bilinear,
    "instance_norm": _instance_norm,
    "scaled_dot_product_attention": _attention,
}
