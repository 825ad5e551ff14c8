"""The values that flow through a graph, and the weights that they meet."""

from collections.abc import Iterable
from math import prod

from convcost.numbers.exact import Number, Shape

BITS = {
    **dict.fromkeys(("int2", "uint2"), 2),
    **dict.fromkeys(("int4", "uint4", "float4"), 4),
    **dict.fromkeys(("bool", "int8", "uint8", "float8"), 8),
    **dict.fromkeys(("float16", "bfloat16", "int16", "uint16"), 16),
    **dict.fromkeys(("float32", "int32", "uint32", "complex32"), 32),
    **dict.fromkeys(("float64", "int64", "uint64", "complex64"), 64),
    "complex128": 128,
}
FOLDED = "folded"  # the type of a parameter that has become part of another, and so takes no bytes


class Tensor:
    """Identity matters: one object is one tensor.

    An activation depends on the model's input. A constant does not, and `parameters` lists the learnable
    tensors that it was made from: itself if it is one, none if it is a buffer.
    """

    __slots__ = (
        "dtype",
        "hides_keys",
        "is_constant",
        "is_masked",
        "is_trained",
        "name",
        "parameters",
        "shape",
        "stored",
    )

    def __init__(self, shape: Shape, dtype: str = "float32", stored: int | None = None) -> None:
        self.shape = shape
        self.dtype = dtype
        self.stored = stored  # of a sparse tensor: the entries that it keeps
        self.name = ""  # of a parameter, where its model has one for it
        self.is_constant = False
        self.is_trained = False  # a parameter that is not frozen, or a tensor for which the code asks a gradient
        self.is_masked = False  # a weight of which a mask may have zeroed some part
        self.hides_keys = False  # a mask under which no query sees all of its window
        self.parameters: tuple[Tensor, ...] = ()

    @classmethod
    def constant(cls, shape: Shape, dtype: str = "float32", made_from: Iterable["Tensor"] = ()) -> "Tensor":
        tensor = cls(shape, dtype)
        tensor.is_constant = True
        for source in made_from:
            tensor.is_masked |= source.is_masked
            tensor.hides_keys |= source.hides_keys
            tensor.parameters += tuple([weight for weight in source.parameters if weight not in tensor.parameters])
        return tensor

    @classmethod
    def parameter(cls, shape: Shape, dtype: str = "float32", is_trained: bool = True) -> "Tensor":
        tensor = cls(shape, dtype)
        tensor.is_constant = True
        tensor.is_trained = is_trained
        tensor.parameters = (tensor,)
        return tensor

    @property
    def elements(self) -> Number:
        return prod(self.shape)

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def is_real_or_complex(self) -> bool:
        """Only such a tensor can have a gradient."""
        return "float" in self.dtype or self.is_complex

    def like(self, shape: Shape | None = None, dtype: str | None = None) -> "Tensor":
        """A new tensor, which is a constant if this one is."""
        tensor = Tensor(self.shape if shape is None else shape, dtype or self.dtype)
        tensor.is_constant = self.is_constant
        return tensor

    @property
    def real_numbers(self) -> Number:
        """Those that it stores."""
        entries = prod(self.shape) if self.stored is None else self.stored
        return 2 * entries if self.is_complex else entries

    @property
    def bytes(self) -> Number:
        entries, bits = prod(self.shape) if self.stored is None else self.stored, BITS.get(self.dtype, 0)
        return entries * (bits // 8) if bits >= 8 else (entries * bits + 7) // 8
