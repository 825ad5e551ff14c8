"""What is known about each named value of an ONNX graph."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from math import prod
from typing import Any

import numpy
import onnx
from onnx import TensorProto, numpy_helper

from convcost.graph import BITS, Tensor
from convcost.numbers.exact import Shape
from convcost.readers.masks import hides_keys, may_be_a_mask

MOST_FOLDED_ELEMENTS = 4096  # shapes, pads and scales are small; weights are never read
_LARGEST_MASK = 2**24
_DTYPES = {"float": "float32", "double": "float64", "string": "uint8", "undefined": "float32"}


@cache
def dtype_name(element_type: int) -> str:
    name = TensorProto.DataType.Name(element_type).lower() if element_type in TensorProto.DataType.values() else ""
    spellings = (_DTYPES.get(name), name, name[:6])  # float8e4m3fn is a float8
    return next((each for each in spellings if each in BITS), "int4")


class OnnxValue:
    def __init__(self, element_type: int, shape: Shape | None, compute: Callable[[], Any] | None = None) -> None:
        self.element_type = element_type
        self.shape = shape  # None: unknown
        self.activation: Tensor | None = None  # None: it does not depend on the input's values
        self.stored_in: Sequence[OnnxValue] = ()  # of a constant: the stored tensors that it is made from
        self.is_initializer = False
        self.packed_dtype = ""  # of a weight that is stored several to a byte
        self.is_scale = False  # of quantization
        self.is_masked = False
        self.is_reshaped = False
        self.other_type: onnx.TypeProto | None = None  # of a sequence or an optional
        self._compute = compute

    @classmethod
    def stored(cls, proto: TensorProto) -> "OnnxValue":
        is_inside = proto.data_location != TensorProto.EXTERNAL
        value = cls(proto.data_type, tuple(proto.dims), (lambda: numpy_helper.to_array(proto)) if is_inside else None)
        value.stored_in = (value,)
        return value

    @classmethod
    def sparse(cls, proto: onnx.SparseTensorProto) -> "OnnxValue":
        """It counts at its dense size, as it is multiplied."""
        value = cls(proto.values.data_type, tuple(proto.dims))
        value.stored_in = (value,)
        return value

    @property
    def dtype(self) -> str:
        return self.packed_dtype or dtype_name(self.element_type)

    @property
    def elements(self) -> int:
        return prod(self.shape or ())

    @property
    def is_foldable(self) -> bool:
        return self._compute is not None and self.shape is not None and self.elements <= MOST_FOLDED_ELEMENTS

    @cached_property
    def array(self) -> numpy.ndarray | None:
        """The contents of a small constant, worked out only when asked for."""
        return self._compute() if self._compute and self.is_foldable else None

    @cached_property
    def _parameter(self) -> Tensor:
        return Tensor.parameter(self.shape or (), self.dtype)

    def tensor(self, is_weight: bool = False) -> Tensor:
        """A constant is a parameter only by where it is used."""
        if self.activation:
            return self.activation
        sources = [value._parameter for value in self.stored_in] if is_weight else ()
        tensor = Tensor.constant(self.shape or (), self.dtype, sources)
        tensor.is_masked = self.is_masked
        return tensor

    def hides_keys(self, is_flag: bool) -> bool:
        """A mask of flags whose values cannot be had may hide any."""
        if self.activation or not may_be_a_mask(self.shape or ()):
            return False
        is_flag |= self.dtype == "bool"
        values = self._compute() if self._compute and self.elements <= _LARGEST_MASK else None
        return self.dtype == "bool" if values is None else hides_keys(values, is_flag)

    def type_proto(self) -> onnx.TypeProto:
        return self.other_type or onnx.helper.make_tensor_type_proto(self.element_type, self.shape)

    @property
    def looks_learned(self) -> bool:
        """For an operand of Add or Mul, where the file does not say: a float vector, or a float initializer."""
        if "float" not in self.dtype or self.elements < 2:
            return False
        return max(self.shape or (0,)) == self.elements or all(source.is_initializer for source in self.stored_in)
