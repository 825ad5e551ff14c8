"""The graph that every reader builds and every analysis reads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

from convcost.dims import Number, Shape
from convcost.errors import ConvcostError, suggestion
from convcost.fields.field import Field
from convcost.fields.merge import merged

BITS = {
    **dict.fromkeys(("int4", "uint4", "float4"), 4),
    **dict.fromkeys(("bool", "int8", "uint8", "float8"), 8),
    **dict.fromkeys(("float16", "bfloat16", "int16", "uint16"), 16),
    **dict.fromkeys(("float32", "int32", "uint32", "complex32"), 32),
    **dict.fromkeys(("float64", "int64", "uint64", "complex64"), 64),
    "complex128": 128,
}


class Tensor:
    """A value in the graph. Identity matters: one object is one tensor.

    An activation depends on the model's input. A constant does not, and `parameters` lists the learnable
    tensors that it was made from: itself if it is one, none if it is a buffer.
    """

    __slots__ = ("base", "dtype", "is_constant", "parameters", "shape", "stored")

    def __init__(self, shape: Shape, dtype: str = "float32", view_of: "Tensor | None" = None) -> None:
        self.shape = shape
        self.dtype = dtype
        self.base: Tensor | None = view_of and view_of.storage
        self.is_constant = False
        self.parameters: tuple[Tensor, ...] = ()
        self.stored: int | None = None  # of a sparse tensor: the entries that it keeps

    @classmethod
    def constant(cls, shape: Shape, dtype: str = "float32", made_from: Iterable["Tensor"] = ()) -> "Tensor":
        tensor = cls(shape, dtype)
        tensor.is_constant = True
        tensor.parameters = tuple(dict.fromkeys(weight for source in made_from for weight in source.parameters))
        return tensor

    @classmethod
    def parameter(cls, shape: Shape, dtype: str = "float32") -> "Tensor":
        tensor = cls(shape, dtype)
        tensor.is_constant = True
        tensor.parameters = (tensor,)
        return tensor

    @property
    def storage(self) -> "Tensor":
        """The tensor whose memory this one uses."""
        return self.base or self

    @property
    def elements(self) -> Number:
        return prod(self.shape)

    @property
    def entries(self) -> Number:
        return prod(self.shape) if self.stored is None else self.stored

    @property
    def real_numbers(self) -> Number:
        return 2 * self.entries if self.dtype.startswith("complex") else self.entries

    def size_in_bytes(self, float_dtype: str | None = None) -> Number:
        """With `float_dtype`, floats are stored as that; indices and masks keep their own type."""
        bits = BITS[float_dtype if float_dtype and "float" in self.dtype else self.dtype]
        return self.entries * (bits // 8) if bits >= 8 else (self.entries * bits + 7) // 8


class Products(NamedTuple):
    """A batch of multiply-adds as a textbook writes it: so many outputs, times so many products each."""

    positions: Shape
    each: Shape
    noun: str = "outputs"

    @property
    def total(self) -> Number:
        return prod(self.positions) * prod(self.each)


def real_products(left: Tensor, right: Tensor) -> Shape:
    """The extra factor, if any: a product of two complex numbers is four real ones."""
    complex_operands = left.dtype.startswith("complex") + right.dtype.startswith("complex")
    return (2**complex_operands,) if complex_operands else ()


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """What a layer does. The defaults describe an op that is free, copies its data and keeps its field."""

    kind: str

    may_overwrite: ClassVar[bool] = False  # can write its result over an input of the same size
    is_minor: ClassVar[bool] = False  # tables fold it into the layer before it

    def products(self, node: "Node") -> Sequence[Products]:
        return ()

    def activations(self, node: "Node") -> Number:
        return 0

    def scratch(self, node: "Node") -> Shape | None:
        """The shape of a tensor that it holds only while it runs."""
        return None

    def spatial_axes(self, node: "Node") -> Sequence[int]:
        """The axes of its first input that it slides over."""
        return ()

    def field(self, node: "Node", fields: Sequence[Field]) -> Field:
        """The field of its outputs, from that of each input."""
        return merged(fields, node.outputs[0].shape)


class Node(NamedTuple):
    name: str  # a dotted path, unique in the graph
    op: Op
    inputs: tuple[Tensor, ...]  # weights too
    outputs: tuple[Tensor, ...]


class Port(NamedTuple):
    name: str
    tensor: Tensor
    spatial_axes: tuple[int, ...] | None = None  # of an input; None: find them from the ops that read it


class Graph(NamedTuple):
    name: str
    inputs: tuple[Port, ...]
    nodes: tuple[Node, ...]  # in running order
    outputs: tuple[Port, ...]
    batch: Number = 1
    description: str = ""
    source: str = ""
    reference: str = ""
    variables: Mapping[str, Any] = MappingProxyType({})
    idle_parameters: tuple[tuple[str, Tensor], ...] = ()  # by owner: held by the model, but read by no node
    warnings: tuple[str, ...] = ()
    origins: Mapping[str, tuple[str, str]] = MappingProxyType({})  # by traced node: its module, and torch's operator
    input_is_guessed: bool = False
    has_unknown_sizes: bool = False  # some tensors stand as scalars, so memory is a lower bound
    data_dependent: bool = False  # other input values may cost more or less

    def until(self, name: str) -> "Graph":
        """The layer or group called `name`, and all that it depends on."""
        group = [node for node in self.nodes if node.name == name or node.name.startswith(name + ".")]
        if not group:
            paths = [node.name.split(".") for node in self.nodes[:2000]]
            known = {".".join(path[: name.count(".") + 1]): None for path in paths}
            raise ConvcostError(f"{self.name} has no layer or group '{name}'.{suggestion(name, known)}")
        members = {node.name for node in group}
        nodes = needed_for(self.nodes, [tensor for node in group for tensor in node.outputs])
        read = {tensor for node in nodes for tensor in node.inputs}
        # Results that left the group are its outputs even where the group reads them too.
        left = {tensor for node in self.nodes if node.name not in members for tensor in node.inputs}
        left.update(port.tensor for port in self.outputs)
        ends = [Port(node.name, t) for node in group for t in node.outputs if t not in read or t in left]
        if len(ends) == 1:
            ends = [Port(name, ends[0].tensor)]
        inputs = tuple(port for port in self.inputs if port.tensor in read)
        return self._replace(inputs=inputs, nodes=nodes, outputs=tuple(ends), idle_parameters=(), reference="")


def needed_for(nodes: Sequence[Node], results: Iterable[Tensor]) -> tuple[Node, ...]:
    wanted = set(results)
    kept = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return tuple(reversed(kept))


class UniqueNames:
    """Hands out `relu`, `relu_2`, `relu_3`, passing over names that are taken."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def claim(self, wish: str) -> str:
        name = wish
        while name in self._uses:
            self._uses[wish] += 1
            name = f"{wish}_{self._uses[wish]}"
        self._uses[name] = 1
        return name
