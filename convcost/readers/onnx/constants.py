"""Nodes whose results do not depend on the input's values: weights being prepared, and arithmetic on shapes."""

from collections.abc import Sequence
from copy import copy
from functools import cache, partial
from math import prod
from typing import Any

import numpy
import onnx
from onnx import TensorProto, numpy_helper

from convcost.readers.onnx.node import OnnxNode
from convcost.readers.onnx.values import OnnxValue

_LIKE_THEIR_INPUT = {"RandomNormalLike", "RandomUniformLike", "EyeLike"}
_OF_SEVERAL_WEIGHTS = {"Concat", "Add", "Sub", "Mul", "Div", "Sum"}


def is_constant(call: OnnxNode) -> bool:
    if call.op_type in ("Shape", "Size", *_LIKE_THEIR_INPUT):
        return call.present[0].shape is not None
    return not any(operand.activation for operand in (call.present[:1] if call.op_type == "CastLike" else call.present))


def _known(array: Any) -> OnnxValue:
    return OnnxValue.stored(numpy_helper.from_array(numpy.asarray(array)))


def fold(call: OnnxNode) -> list[OnnxValue]:
    match call.op_type:
        case "Constant":
            ((name, given),) = call.attributes.items()
            if name == "sparse_value":
                return [OnnxValue.sparse(given)]
            if name == "value":
                return [OnnxValue.stored(given)]
            return [_known(numpy.array(given, "f4" if "float" in name else None))]
        case "Shape":
            return [_known(numpy.array(call.shape()[call.get("start") : call.get("end")], numpy.int64))]
        case "Size":
            return [_known(numpy.int64(prod(call.shape())))]
        case "DequantizeLinear":
            value = OnnxValue(call.own_output_type or TensorProto.FLOAT, call.present[0].shape)
            value.stored_in = call.present[0].stored_in
            return [value]
        case "Optional" | "SequenceConstruct" | "SequenceEmpty":  # which NumPy cannot hold
            return call.inferred
        case "Identity":
            # PyTorch's exporter writes equal vectors, such as untrained biases, once, and the rest as copies.
            value = copy(call.present[0])
            if value.is_initializer and len(value.shape or ()) == 1:
                vars(value).pop("_parameter", None)
                value.stored_in = (value,)
            return [value]
    can_compute = all(operand.is_foldable for operand in call.present) and not call.op_type.startswith("Random")
    evaluate = cache(partial(_evaluate, call))
    results = []
    for number, inferred in enumerate(call.inferred):
        value = OnnxValue(
            inferred.element_type, inferred.shape, partial(_pick, evaluate, number) if can_compute else None
        )
        if inferred.shape is None and can_compute and call.op_type != "ConstantOfShape" and evaluate():
            value = _known(evaluate()[number])  # its size depends on its inputs' contents, as with NonZero
        value.other_type = inferred.other_type
        value.is_scale = any(operand.is_scale for operand in call.present)
        value.stored_in = () if value.is_scale else _origins(call, value)
        value.is_masked = any(each.is_masked for each in call.present) or _is_masking(call, value)
        results.append(value)
    return results


def _is_masking(call: OnnxNode, result: OnnxValue) -> bool:
    """A product of two tensors that both vary over the kernel."""
    kernel_axes = max(1, len(result.shape or ()) - 2)
    varying = {id(each) for each in call.present if prod((each.shape or ())[-kernel_axes:]) > 1}
    return call.op_type == "Mul" and len(varying) == 2


def _origins(call: OnnxNode, result: OnnxValue) -> Sequence[OnnxValue]:
    if call.op_type == "ConstantOfShape":
        return (result,)
    operands = call.present[:1]
    if call.op_type in _OF_SEVERAL_WEIGHTS:
        operands = [operand for operand in call.present if operand.elements > 1]
    return tuple(dict.fromkeys(source for operand in operands for source in operand.stored_in))


def _pick(evaluate: Any, number: int) -> Any:
    return numpy.asarray(evaluate()[number]) if evaluate() else None


def _evaluate(call: OnnxNode) -> Any:
    """By ONNX's reference implementation. None if that cannot."""
    from onnx.reference import ReferenceEvaluator

    contents = {name: operand.array for name, operand in zip(call.node.input, call.operands) if operand}
    if any(array is None for array in contents.values()):
        return None
    inputs, outputs = ([onnx.ValueInfoProto(name=name) for name in names] for names in (contents, call.node.output))
    try:
        graph = onnx.GraphProto(node=[call.node], input=inputs, output=outputs)
        return ReferenceEvaluator(graph, opsets={"": call.opset}).run(None, contents)
    except (RuntimeError, TypeError, NotImplementedError, AssertionError):
        return None
