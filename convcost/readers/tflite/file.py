"""The tensors and operators of a TFLite file, as plain records. Weights are never read."""

import mmap
import struct
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy
from flatbuffers.number_types import Int32Flags
from tflite.BuiltinOperator import BuiltinOperator
from tflite.BuiltinOptions import BuiltinOptions
from tflite.Model import Model
from tflite.TensorType import TensorType

from convcost.errors import ConvcostError
from convcost.files import read_start
from convcost.graph import BITS
from convcost.numbers.exact import Shape

DAMAGE = (struct.error, ValueError, TypeError, LookupError, AttributeError, ArithmeticError)  # as flatbuffers raises
_MOST_VALUES = 4096  # shapes, pads and axes are small
_MOST_AXES = 16
_BUILTIN_CODE_SLOT = 10


def _names_in(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if type(number) is int}


_OPERATORS = _names_in(BuiltinOperator)
_OPTIONS = _names_in(BuiltinOptions)
# The rest are handles and text.
_TYPES = {number: name.lower() if name.lower() in BITS else "int32" for number, name in _names_in(TensorType).items()}


class StoredTensor(NamedTuple):
    name: str
    shape: Shape
    open_axes: tuple[int, ...]  # whose size the file leaves to the caller, and stores as 1
    dtype: str
    has_data: bool
    values: list[Any] | None  # of a small constant
    is_variable: bool
    scales: int


class StoredOperator(NamedTuple):
    name: str  # such as CONV_2D, or a custom operator's own
    is_custom: bool
    inputs: list[int]  # -1 for one that is left out
    outputs: list[int]
    options: Any  # as the schema's class for them; for a custom operator, the first of its own bytes


class Subgraph(NamedTuple):
    tensors: list[StoredTensor]
    operators: list[StoredOperator]
    inputs: list[int]
    outputs: list[int]


class TfliteFile(NamedTuple):
    subgraphs: list[Subgraph]  # the first is the model
    size: int


def load_file(path: Path) -> TfliteFile:
    if read_start(path)[4:8] != b"TFL3":
        raise ConvcostError(f"{path} is not a TFLite file. Download or convert it again.")
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        model = Model.GetRootAs(data, 0)
        names = [_name_of(model.OperatorCodes(number)) for number in range(model.OperatorCodesLength())]
        subgraphs = [_subgraph(model, model.Subgraphs(number), names) for number in range(model.SubgraphsLength())]
        if not subgraphs[0].outputs:
            raise ValueError
    except DAMAGE:
        raise ConvcostError(f"{path} is truncated or damaged. Download or convert it again.") from None
    return TfliteFile(subgraphs, len(data))


def _name_of(code: Any) -> tuple[str, bool]:
    # TFLite takes the larger of two fields. The package's BuiltinCode() gives the older one for any code below 127.
    number = max(code._tab.GetSlot(_BUILTIN_CODE_SLOT, 0, Int32Flags), code.DeprecatedBuiltinCode())
    if number == BuiltinOperator.CUSTOM:
        return code.CustomCode().decode(errors="replace"), True
    return _OPERATORS.get(number, f"operator {number}"), False


def _listed(vector: Any) -> list[int]:
    """The schema gives 0 for a vector that is not there."""
    return [] if type(vector) is int else vector.tolist()


def _subgraph(model: Any, graph: Any, names: list[tuple[str, bool]]) -> Subgraph:
    tensors = [_tensor(model, graph.Tensors(number)) for number in range(graph.TensorsLength())]
    operators = [_operator(graph.Operators(number), names) for number in range(graph.OperatorsLength())]
    subgraph = Subgraph(tensors, operators, _listed(graph.InputsAsNumpy()), _listed(graph.OutputsAsNumpy()))
    used = [*subgraph.inputs, *subgraph.outputs, *(n for each in operators for n in each.inputs + each.outputs)]
    if not all(-1 <= number < len(tensors) for number in used):
        raise ValueError
    return subgraph


def _tensor(model: Any, tensor: Any) -> StoredTensor:
    shape, dtype = tuple(_listed(tensor.ShapeAsNumpy())), _TYPES.get(tensor.Type(), "int4")
    if len(shape) > _MOST_AXES or min(shape, default=0) < 0 or tensor.Buffer() >= max(1, model.BuffersLength()):
        raise ValueError
    buffer = model.Buffers(tensor.Buffer()) if tensor.Buffer() else None
    data: Any = buffer.DataAsNumpy() if buffer else 0  # a view, which fails if the file is cut short
    has_data = buffer is not None and (buffer.DataLength() > 0 or buffer.Offset() > 1)  # past 2 GB, it lies outside
    is_a_setting = type(data) is not int and dtype in ("int32", "int64", "float32") and prod(shape) <= _MOST_VALUES
    quantization = tensor.Quantization()
    return StoredTensor(
        (tensor.Name() or b"").decode(errors="replace"),
        shape,
        tuple(axis for axis, size in enumerate(_listed(tensor.ShapeSignatureAsNumpy())[: len(shape)]) if size < 0),
        dtype,
        has_data,
        numpy.frombuffer(data, dtype).tolist() if is_a_setting and not tensor.Sparsity() else None,
        bool(tensor.IsVariable()),
        quantization.ScaleLength() if quantization else 0,
    )


def _operator(operator: Any, names: list[tuple[str, bool]]) -> StoredOperator:
    options, table = None, operator.BuiltinOptions()
    if table and (kind := _OPTIONS.get(operator.BuiltinOptionsType(), "NONE")) != "NONE":
        options = getattr(import_module(f"tflite.{kind}"), kind)()
        options.Init(table.Bytes, table.Pos)
    inputs, outputs = _listed(operator.InputsAsNumpy()), _listed(operator.OutputsAsNumpy())
    name, is_custom = names[operator.OpcodeIndex()]
    if is_custom and operator.CustomOptionsLength():
        options = operator.CustomOptionsAsNumpy()[:_MOST_VALUES].tobytes()
    return StoredOperator(name, is_custom, inputs, outputs, options)
