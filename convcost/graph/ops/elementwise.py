"""Ops in which each output element reads the same element of each operand."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from convcost.errors import ConvcostError
from convcost.graph.backward import KEEPS_NOTHING, PASSES_ON, Autograd, Backward, of_a_product
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.node import FieldOf, Node, Op
from convcost.graph.ops.derivatives import backward_of
from convcost.graph.tensor import Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import Shape, holds, surely


def _clamped(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


def _gelu(x: float, approximate: str = "none") -> float:
    if approximate == "tanh":
        return x / 2 * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + math.erf(x / math.sqrt(2)))


# Every activation, with its formula where we need one to recognize it when it is written out.
ACTIVATIONS: dict[str, Callable[..., float] | None] = {
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: _clamped(x, 0, 6),
    "gelu": _gelu,
    "silu": lambda x: x / (1 + math.exp(-x)),
    "mish": lambda x: x * math.tanh(math.log1p(math.exp(x))),
    "hardswish": lambda x: x * _clamped(x / 6 + 0.5, 0, 1),
    "hardsigmoid": lambda x, alpha=1 / 6, beta=0.5: _clamped(alpha * x + beta, 0, 1),
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "tanh": math.tanh,
    "abs": abs,
    "softplus": lambda x, beta=1, threshold=20: math.log1p(math.exp(beta * x)) / beta,
    "hardtanh": lambda x, min_val=-1, max_val=1: _clamped(x, min_val, max_val),
    **dict.fromkeys(("leaky_relu", "prelu", "elu", "selu", "celu")),
}


class Misfit(ConvcostError):
    """Two operands differ on `axis`, or in their number of axes if that is None."""

    def __init__(self, first: Shape, second: Shape, axis: int | None) -> None:
        super().__init__(f"the shapes {formatting.shape(first)} and {formatting.shape(second)} do not fit together")
        self.first, self.second, self.axis = first, second, axis


@dataclass(eq=False, repr=False)
class Pointwise(Op):
    """Sizes of 1 broadcast."""

    settings: Mapping[str, Any] | None = None  # plain numbers and words, by PyTorch's names: {"other": 2} in `x * 2`
    aligns_left: bool = False  # a shorter shape lines up with the first axes, not NumPy's last

    may_overwrite: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def shape(self, *operands: Tensor) -> Shape:
        shape = operands[0].shape
        for tensor in operands[1:]:
            if tensor.shape is not shape:
                shape = self._broadcast(shape, tensor.shape)
        return shape

    def _broadcast(self, first: Shape, second: Shape) -> Shape:
        rank = max(len(first), len(second))
        first, second = self.lined_up(first, rank), self.lined_up(second, rank)
        result = []
        for axis, (a, b) in enumerate(zip(first, second)):
            if a is not b and not (holds(a == b) or holds(a == 1) or holds(b == 1)):
                raise Misfit(first, second, axis)
            result.append(b if a is not b and surely(a == 1) else a)
        return tuple(result)

    def lined_up(self, shape: Shape, rank: int) -> Shape:
        ones = (1,) * (rank - len(shape))
        return shape + ones if self.aligns_left else ones + shape

    def field(self, node: Node, field_of: FieldOf) -> Field:
        shape = node.output.shape
        if len(node.inputs) == 1 and node.data.shape is shape:
            return field_of(node.data)
        stretched = [
            field_of(tensor).broadcast(tensor.shape, shape, 0 if self.aligns_left else len(shape) - len(tensor.shape))
            for tensor in node.inputs
        ]
        return merged(stretched, shape)

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return backward_of(node, autograd)


class Activation(Pointwise):
    roles = ("data", "weight")  # PReLU's slopes
    is_activation = True

    def shape(self, *operands: Tensor) -> Shape:
        return operands[0].shape


class Scale(Pointwise):
    """Its other operands hold a number for each channel, such as a learned factor or a quantizer's step."""

    roles = ("data", "weight")

    def shape(self, *operands: Tensor) -> Shape:
        return operands[0].shape

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        if self.kind == "scale":
            return of_a_product(node.data, node.inputs[1], 0, autograd)
        if self.kind.startswith(("fake_quantize", "fused_moving")):  # a mask of the values that were in range
            return Backward([node.data.like(dtype="bool")])
        return super().backward(node, autograd)


class Identity(Pointwise):
    is_view = True

    def changes_nothing(self, node: Node) -> bool:
        return True

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return PASSES_ON


class Dropout(Identity):
    """At inference it hands back its data."""

    @property
    def drops_any(self) -> bool:
        return not surely((self.settings or {}).get("p", 0.5) == 0)

    @property
    def is_in_place(self) -> bool:
        return bool((self.settings or {}).get("inplace"))

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        if not self.drops_any:
            return PASSES_ON
        if surely((self.settings or {}).get("p", 0.5) == 1):  # torch multiplies by a single zero
            return Backward([node.data.like(shape=())])
        is_fused = autograd.on_gpu and not self.is_in_place
        return Backward([node.data.like(dtype="bool" if is_fused else None)])


class Copy(Op):
    may_overwrite = True
    is_minor = True

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return PASSES_ON


@dataclass(eq=False, repr=False)
class Cast(Pointwise):
    to: str = "float32"

    def dtype(self, data: Tensor, *others: Tensor) -> str:
        return self.to

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return KEEPS_NOTHING


@dataclass(eq=False, repr=False)
class Expand(Pointwise):
    sizes: Shape = ()

    is_view: ClassVar[bool] = True
    repeats_elements: ClassVar[bool] = True

    def shape(self, *operands: Tensor) -> Shape:
        return self.sizes

    def changes_nothing(self, node: Node) -> bool:
        return node.data.shape == node.output.shape

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return PASSES_ON


class Learned(Expand):
    """A weight, such as a class token, repeated for each image of the batch."""

    roles = ("weight",)
    is_minor = False

    def changes_nothing(self, node: Node) -> bool:
        return False


class Write(Expand):
    """Its data, written into part of another tensor."""

    is_view = False
    repeats_elements = False

    def changes_nothing(self, node: Node) -> bool:
        return False


def pointwise(kind: str, settings: Mapping[str, Any] | None = None) -> Pointwise:
    """The op for an elementwise function, by its name."""
    return (Activation if kind in ACTIVATIONS else Pointwise)(kind, settings)
