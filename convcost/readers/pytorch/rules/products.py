"""Rules for convolutions, matrix products, attention and recurrent layers."""

from typing import Any

from convcost import ops
from convcost.graph import Tensor
from convcost.ops.spatial import same_padding
from convcost.readers.pytorch.rules.registry import Call, Step, between, both_sides, rule_for, spatial_rank, spread


@rule_for(r"conv(_transpose)?\dd|(_|mkldnn_)?convolution(_mode)?")
def _convolution(call: Call) -> Step:
    kernel = tuple(call.arguments["weight"].shape[2:])
    stride, dilation = call.sizes("stride", len(kernel)), call.sizes("dilation", len(kernel))
    given = call.arguments["padding"]
    if given == "same":
        padding = tuple(map(same_padding, call.tensors[0].shape[-len(kernel) :], kernel, stride, dilation))
    else:
        padding = both_sides(spread(0 if given == "valid" else given, len(kernel)))
    transposed = "transpose" in call.name or bool(call.arguments.get("transposed"))
    kind = "conv_transpose" if transposed else "conv"
    return call.step(ops.Conv(kind, kernel, stride, padding, dilation, False, call.arguments["groups"], transposed))


@rule_for(r"convolution_backward")
def _convolution_gradients(call: Call) -> list[Step]:
    """Each gradient that is asked for takes as many products as the convolution itself."""
    gradient, data, weight = call.tensors[:3]
    kernel, is_transposed = tuple(weight.shape[2:]), call.arguments["transposed"]
    window = call.sizes("stride", len(kernel)), both_sides(call.sizes("padding", len(kernel), (0,)))
    outputs = iter(call.outputs)
    wants_data, wants_weight, wants_bias = call.arguments["output_mask"]
    steps = []
    if wants_data:
        kind = "conv" if is_transposed else "conv_transpose"
        op = ops.Conv(
            kind,
            kernel,
            *window,
            call.sizes("dilation", len(kernel)),
            False,
            call.arguments["groups"],
            not is_transposed,
        )
        steps.append(Step(op, [gradient, weight], [next(outputs)]))
    if wants_weight:
        macs = (data if is_transposed else gradient).numel() * weight.shape[1:].numel()
        steps.append(Step(ops.Declared("conv_gradient", macs), [gradient, data], [next(outputs)]))
    if wants_bias:
        steps.append(Step(ops.Opaque("sum"), [gradient], [next(outputs)]))
    return steps


@rule_for(r"torchvision::deform_conv2d")
def _deformable(call: Call) -> Step:
    kernel, groups = tuple(call.arguments["weight"].shape[2:]), call.arguments["groups"]
    stride = call.arguments["stride_h"], call.arguments["stride_w"]
    return call.step(ops.Conv("deform_conv", kernel, stride, ((0, 0),) * 2, (1, 1), groups=groups, deformable=True))


@rule_for(r"quantized::conv(_transpose)?\dd(_relu|_add|_add_relu|_dynamic)?")
def _quantized_convolution(call: Call) -> Step | list[Step]:
    packed, rank = call.arguments["packed_weight"], spatial_rank(call)
    kernel = tuple(packed.unpack()[0].shape[-rank:])  # a 1-D convolution is packed as a 2-D one
    stride, padding, dilation = (tuple(each[-rank:]) for each in (packed.stride(), packed.padding(), packed.dilation()))
    kind = "conv_transpose" if packed.transpose() else "conv"
    op = ops.Conv(kind, kernel, stride, both_sides(padding), dilation, False, packed.groups(), packed.transpose())
    if len(call.tensors) == 1:
        return Step(op, [call.tensors[0], *call.packed_weights()], call.outputs)
    convolved = between(call)
    added = Step(ops.Pointwise("add"), [convolved, call.tensors[1]], call.outputs)
    return [Step(op, [call.tensors[0], *call.packed_weights()], [convolved]), added]


@rule_for(r"(mkldnn_)?linear")
def _linear(call: Call) -> Step:
    is_vector = call.tensors[1].dim() == 1
    return call.step(ops.MatMul.broadcasting(call.rank, 1, "linear") if is_vector else ops.MatMul.linear(call.rank))


@rule_for(r"quantized::linear(_relu|_leaky_relu|_tanh)?(_dynamic(_fp16)?)?")
def _quantized_linear(call: Call) -> Step:
    weights = call.packed_weights() or [Tensor.constant((call.outputs[0].shape[-1], call.tensors[0].shape[-1]))]
    return Step(ops.MatMul.linear(call.rank), [call.tensors[0], *weights], call.outputs)


@rule_for(r"matmul|b?mm|mv|v?dot|_int_mm|_scaled_mm|quantized::matmul|_sparse_mm|_sparse_sparse_matmul|hspmm")
def _matmul(call: Call) -> Step:
    return Step(ops.MatMul.broadcasting(call.rank, call.tensors[1].dim()), call.tensors[:2], call.outputs[:1])


@rule_for(r"_foreach_mm")
def _matmuls(call: Call) -> list[Step]:
    lefts, rights = call.tensors[: len(call.outputs)], call.tensors[len(call.outputs) :]
    return [Step(ops.MatMul.broadcasting(2, 2), pair, [result]) for *pair, result in zip(lefts, rights, call.outputs)]


@rule_for(r"(_sparse_)?addmm|addmv|baddbmm|addbmm|_addmm_activation")
def _matmul_and_add(call: Call) -> Step:
    added, left, right = call.tensors[:3]
    op = ops.MatMul.broadcasting(left.dim(), right.dim())
    if call.name == "addbmm":
        op = ops.MatMul("matmul", op.left, op.right, op.result[1:])
    return Step(op, [left, right, added], call.outputs)


@rule_for(r"_grouped_mm|_scaled_grouped_mm|transformers::grouped_mm_fallback")
def _grouped(call: Call) -> Step:
    return call.step(ops.GroupedMatMul("grouped_matmul"))


@rule_for(r"cdist|_cdist_forward|_euclidean_dist")
def _distances(call: Call) -> Step:
    """Euclidean distances are a matrix product and two norms. Other norms take no products."""
    if call.arguments.get("p", 2) != 2:
        return call.step(ops.Opaque("cdist"))
    op = ops.MatMul.broadcasting(call.rank, call.tensors[1].dim())
    return call.step(ops.MatMul("cdist", op.left, (*op.right[:-2], "column", "in"), op.result))


@rule_for(r"linalg_vecdot")
def _vector_products(call: Call) -> Step:
    rank = call.outputs[0].dim() + 1
    left, right = (tuple(range(rank - tensor.dim(), rank)) for tensor in call.tensors[:2])
    result = tuple(axis for axis in range(rank) if axis != call.arguments["dim"] % rank)
    return call.step(ops.MatMul("matmul", left, right, result))


@rule_for(r"bilinear")
def _bilinear(call: Call) -> list[Step]:
    first, second, weight, *bias = call.tensors
    rows = tuple(range(call.rank - 1))
    partial = between(call, (*call.outputs[0].shape, second.shape[-1]))
    return [
        Step(ops.MatMul("linear", (*rows, "i"), ("o", "i", "j"), (*rows, "o", "j")), [first, weight], [partial]),
        Step(
            ops.MatMul("matmul", (*rows, "o", "j"), (*rows, "j"), (*rows, "o")), [partial, second, *bias], call.outputs
        ),
    ]


def contraction(arguments: dict[str, Any]) -> ops.MatMul | None:
    return ops.MatMul.from_equation(arguments["equation"], [tensor.dim() for tensor in arguments["tensors"]])


@rule_for(r"einsum")
def einsum_rule(call: Call) -> Step:
    return call.step(contraction(call.arguments))


@rule_for(r"_?scaled_dot_product_\w*attention(_for_cpu|_math)?")
def _attention(call: Call) -> Step:
    return Step(ops.Attention("attention"), call.tensors, call.outputs[:1])


@rule_for(r"(quantized_)?(lstm|gru)|rnn_tanh|rnn_relu")
def _recurrent(call: Call) -> Step:
    packed = call.packed_weights() if "quantized" in call.name else []
    matrices = tuple(tuple(weight.shape) for weight in packed or call.arguments["params"] if len(weight.shape) == 2)
    kind = call.name.removeprefix("quantized_").partition("_")[0]
    return Step(ops.Recurrent(kind, matrices), [*call.tensors, *packed], call.outputs)
