"""One node of an ONNX graph, as a rule sees it."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy
import onnx
from onnx import defs, numpy_helper, shape_inference

from convcost.errors import ConvcostError
from convcost.graph import Op, Tensor
from convcost.numbers.exact import Shape
from convcost.readers.onnx.dialects import Standard
from convcost.readers.onnx.values import OnnxValue

# Their float inputs set the output's shape. For other operators only integers can.
_SIZED_BY_FLOATS = {"Resize", "Upsample", "Range", "OneHot"}


PREVIOUS = Tensor(())  # as an operand: the result of the op before, of the same node


class Unknowable(Exception):
    """A shape or a setting depends on the data."""


class NodeTranslation(NamedTuple):
    op: Op
    operands: Sequence[Tensor | None]
    # Of its results, where the op cannot tell them. Failing both, or with `is_inferred`, ONNX's inference is asked.
    shapes: Sequence[Shape] | None = None
    is_inferred: bool = False  # as where the type changes


@cache
def _schema(op_type: str, opset: int) -> defs.OpSchema | None:
    """Some early versions have no shape inference. The next that has gives the same shapes."""
    for version in range(min(opset, defs.onnx_opset_version()), defs.onnx_opset_version() + 1):
        if defs.has(op_type, version) and defs.get_schema(op_type, version).has_type_and_shape_inference_function:
            return defs.get_schema(op_type, version)
    return None


class OnnxNode:
    def __init__(self, node: onnx.NodeProto, standard: Standard, operands: list[OnnxValue | None], opset: int) -> None:
        self.node = node
        self.op_type = standard.op_type
        self.standard = standard
        self.opset = opset
        self._given = operands
        picked = standard.operands
        self.operands = operands[picked] if isinstance(picked, slice) else [(operands[n:] or [None])[0] for n in picked]
        self.present = [operand for operand in self.operands if operand is not None]

    @cached_property
    def attributes(self) -> dict[str, Any]:
        found = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in self.node.attribute}
        return {
            name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in found.items()
        }

    def given(self, place: int) -> OnnxValue | None:
        """By its place in the node itself, which may have scales that the standard operator lacks."""
        return self._given[place] if place < len(self._given) else None

    @property
    def own_output_type(self) -> int | None:
        """Where it is not that of the standard operator."""
        match self.standard.output_type:
            case "int32":
                return onnx.TensorProto.INT32
            case "float":
                return onnx.TensorProto.FLOAT
            case int(place):  # it has the type of that operand, and with none it is not quantized
                operand = self.given(place)
                return self.get("output_dtype") or (operand.element_type if operand else onnx.TensorProto.FLOAT)
        return self.present[0].element_type if self.op_type and self.node.op_type != self.op_type else None

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)

    def shape(self, number: int = 0) -> Shape:
        operand = self.operands[number]
        if operand is None or operand.shape is None:
            raise Unknowable
        return operand.shape

    @property
    def rank(self) -> int:
        return len(self.shape())

    @property
    def channels_last(self) -> bool:
        return self.standard.channels_last or bool(self.get("channels_last"))

    def axis(self, default: int) -> int:
        return self.get("axis", default) % max(self.rank, 1)

    def setting(self, name: str, number: int) -> list[Any] | None:
        """A list that old opsets give as an attribute, and new ones as an input."""
        if name in self.attributes:
            return numpy.ravel(self.attributes[name]).tolist()
        operand = self.operands[number] if number < len(self.operands) else None
        if operand is None:
            return None
        if operand.array is None:
            raise Unknowable
        return operand.array.reshape(-1).tolist()

    def number(self, place: int) -> float | None:
        """An operand that is one fixed number."""
        operand = self.operands[place] if place < len(self.operands) else None
        is_fixed = operand and not operand.activation and operand.shape in ((), (1,)) and operand.array is not None
        return operand.array.item() if is_fixed else None  # type: ignore[union-attr]

    def data(self, count: int = 1) -> list[Tensor]:
        return [operand.tensor() for operand in self.present[:count]]

    def by_place(self, are_weights: bool = False) -> list[Tensor | None]:
        """All its operands, with None for one that is left out."""
        return [operand.tensor(are_weights) if operand else None for operand in self.operands]

    def with_weights(self, last: int | None = None) -> list[Tensor]:
        """Its operands up to `last`, of which the constants are parameters."""
        return [operand.tensor(is_weight=True) for operand in self.operands[:last] if operand is not None]

    def with_learned(self) -> list[Tensor]:
        is_quantized = self.node.op_type.startswith("QLinear")
        return [each.tensor(each.looks_learned or (is_quantized and each.elements > 1)) for each in self.present]

    @cached_property
    def inferred(self) -> list[OnnxValue]:
        """The outputs, by ONNX's inference for this one node. Their shape is None where it cannot tell."""
        types = (
            self._infer() if all(operand.shape is not None or operand.other_type for operand in self.present) else {}
        )
        return [_value(types.get(f"out{number}")) for number in range(len(self.node.output))]

    def _infer(self) -> dict[str, onnx.TypeProto]:
        schema = _schema(self.op_type, self.opset)
        if schema is None:
            return {}
        named = {f"in{number}": operand for number, operand in enumerate(self.operands) if operand is not None}
        inputs = ["" if operand is None else f"in{number}" for number, operand in enumerate(self.operands)]
        outputs = [f"out{number}" if name else "" for number, name in enumerate(self.node.output)]
        node = onnx.NodeProto(op_type=self.op_type, input=inputs, output=outputs)
        node.attribute.extend(attribute for attribute in self.node.attribute if attribute.name in schema.attributes)
        types = {name: operand.type_proto() for name, operand in named.items()}
        if self.node.op_type != self.op_type:  # the standard operator may not take quantized types
            for each in types.values():
                each.tensor_type.elem_type = onnx.TensorProto.FLOAT
        if self.op_type == "Range":  # runtimes also take vectors of one number
            for each in types.values():
                del each.tensor_type.shape.dim[:]
        contents = {
            name: numpy_helper.from_array(operand.array.reshape(()) if self.op_type == "Range" else operand.array, name)
            for name, operand in named.items()
            if (operand.dtype in ("int64", "int32") or self.op_type in _SIZED_BY_FLOATS)
            and len(operand.shape or ()) < 2
            and operand.array is not None
        }
        try:
            return shape_inference.infer_node_outputs(schema, node, types, contents)
        except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ConvcostError(str(error).strip().partition("\n")[0]) from None


def _value(type_proto: onnx.TypeProto | None) -> OnnxValue:
    if type_proto is None or not type_proto.HasField("tensor_type"):
        value = OnnxValue(0, None)
        value.other_type = type_proto
        return value
    sizes = type_proto.tensor_type.shape.dim
    is_known = type_proto.tensor_type.HasField("shape") and all(size.HasField("dim_value") for size in sizes)
    return OnnxValue(type_proto.tensor_type.elem_type, tuple(size.dim_value for size in sizes) if is_known else None)
