"""Rules for matrix products, attention and recurrent layers."""

from typing import Any

from convcost.graph import Tensor, ops
from convcost.readers.pytorch.rules.call import OperatorCall, Translation


def linear(call: OperatorCall) -> Translation:
    is_vector = call.arguments["weight"].dim() == 1
    op = ops.MatMul.broadcasting(call.rank, 1, "linear") if is_vector else ops.MatMul.linear(call.rank)
    return call.with_operands(op, "weight", "bias")


def quantized_linear(call: OperatorCall) -> Translation:
    weights = call.packed_weights() or [Tensor.constant((call.shape[-1], call.tensors[0].shape[-1]))]
    return Translation(ops.MatMul.linear(call.rank), [call.tensors[0], *weights], call.outputs)


def matmul(call: OperatorCall) -> Translation:
    return Translation(ops.MatMul.broadcasting(call.rank, call.tensors[1].dim()), call.tensors[:2], call.outputs[:1])


def matmuls(call: OperatorCall) -> list[Translation]:
    lefts, rights = call.tensors[: len(call.outputs)], call.tensors[len(call.outputs) :]
    return [
        Translation(ops.MatMul.broadcasting(2, 2), pair, [result]) for *pair, result in zip(lefts, rights, call.outputs)
    ]


def matmul_and_add(call: OperatorCall) -> Translation:
    added, left, right = call.tensors[:3]
    op = ops.MatMul.broadcasting(left.dim(), right.dim())
    op.alpha, op.beta = call.arguments["alpha"], call.arguments["beta"]
    if call.name == "addbmm":  # it also sums over the batch
        op.result = op.result[1:]
    return Translation(op, [left, right, added], call.outputs)


def grouped(call: OperatorCall) -> Translation:
    return call.as_op(ops.GroupedMatMul("grouped_matmul"))


def distances(call: OperatorCall) -> Translation:
    if call.arguments.get("p", 2) != 2:  # other norms take no products
        return call.as_op(ops.Opaque("cdist"))
    op = ops.MatMul.broadcasting(call.rank, call.tensors[1].dim())
    return call.as_op(ops.Distances("cdist", op.left, (*op.right[:-2], "column", "in"), op.result))


def vector_products(call: OperatorCall) -> Translation:
    rank = len(call.shape) + 1
    left, right = (tuple(range(rank - tensor.dim(), rank)) for tensor in call.tensors[:2])
    result = tuple(axis for axis in range(rank) if axis != call.arguments["dim"] % rank)
    return call.as_op(ops.MatMul("matmul", left, right, result))


def bilinear(call: OperatorCall) -> list[Translation]:
    first, second, weight, *bias = call.tensors
    rows = tuple(range(call.rank - 1))
    halfway = call.between((*call.shape, second.shape[-1]))
    with_first = ops.MatMul("linear", (*rows, "i"), ("o", "i", "j"), (*rows, "o", "j"))
    with_second = ops.MatMul("matmul", (*rows, "o", "j"), (*rows, "j"), (*rows, "o"))
    return [
        Translation(with_first, [first, weight], [halfway]),
        Translation(with_second, [halfway, second, *bias], call.outputs),
    ]


def as_one_product(arguments: dict[str, Any]) -> ops.MatMul | None:
    """For an einsum."""
    return ops.MatMul.from_equation(arguments["equation"], [tensor.dim() for tensor in arguments["tensors"]])


def einsum(call: OperatorCall) -> Translation:
    return call.as_op(as_one_product(call.arguments))


def attention(call: OperatorCall) -> Translation:
    op = ops.Attention("attention", is_causal=call.arguments["is_causal"], scale=call.arguments.get("scale"))
    op.dropout = call.arguments.get("dropout_p", 0.0)
    return call.with_operands(op, "key", "value", "attn_bias" if "attn_bias" in call.arguments else "attn_mask")


def recurrent(call: OperatorCall) -> Translation:
    packed = call.packed_weights() if "quantized" in call.name else []
    matrices = tuple(tuple(weight.shape) for weight in packed or call.arguments["params"] if len(weight.shape) == 2)
    kind = call.name.removeprefix("quantized_").partition("_")[0]
    settings = {"operator": call.name, **(call.settings() or {})}
    return Translation(ops.Recurrent(kind, matrices, settings), [*call.tensors, *packed], call.outputs)
