"""A node is an op applied to tensors. The op says what is done, and the node to what."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar, NamedTuple

from convcost.graph.backward import UNKNOWN, Autograd, Backward
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape

FieldOf = Callable[[Tensor], Field]


class Products(NamedTuple):
    """A batch of multiply-adds as a textbook writes it: so many outputs, times so many products each."""

    positions: Shape
    each: Shape
    noun: str = "outputs"

    @property
    def total(self) -> Number:
        return prod(self.positions) * prod(self.each)


@dataclass(eq=False, repr=False)
class Op:
    """Holds every setting that is needed to run it again. Other code asks its traits, and never its name.

    The defaults describe an op that multiplies nothing, copies its data and keeps its field.
    """

    kind: str

    roles: ClassVar[tuple[str, ...]] = ("data",)  # of its operands, in order; the last may repeat
    multiplies: ClassVar[bool] = False  # it has products, or may have
    is_counted: ClassVar[bool] = True  # its products are all known
    is_activation: ClassVar[bool] = False
    is_view: ClassVar[bool] = False  # its result needs no memory of its own
    only_rearranges: ClassVar[bool] = False  # its result has the same elements in another shape
    lays_out_anew: ClassVar[bool] = False  # it is a view only of data that has no repeats
    repeats_elements: ClassVar[bool] = False  # its result looks larger than the memory behind it
    may_overwrite: ClassVar[bool] = False  # it can write its result over an operand of the same size
    is_minor: ClassVar[bool] = False  # tables fold it into the layer before it

    def shape(self, *operands: Any) -> Shape | None:
        """Of its first result, or None if only the model's source can tell. Raises if the operands do not fit."""
        return operands[0].shape

    def dtype(self, data: Tensor, *others: Tensor) -> str:
        return data.dtype

    def changes_nothing(self, node: "Node") -> bool:
        """As for a pad by zero. Exporters leave such layers out."""
        return False

    def may_change_nothing(self, node: "Node") -> bool:
        """At some value of a symbol."""
        return False

    def products(self, node: "Node") -> Sequence[Products]:
        return ()

    def activations(self, node: "Node") -> Number:
        return node.output.elements if self.multiplies else 0

    def scratch(self, node: "Node") -> Shape | None:
        """The shape of a tensor that it holds only while it runs."""
        return None

    def read_beside_scratch(self, node: "Node") -> Sequence[Tensor]:
        """The operands that it still needs once it has that tensor, to make its result."""
        return node.inputs

    def family(self, node: "Node") -> str:
        """What a sentence calls a layer that multiplies, such as "depthwise convolution"."""
        return "other layer"

    @property
    def window(self) -> Shape:
        """The kernel that it slides, if any."""
        return ()

    def spatial_axes(self, node: "Node") -> Sequence[int]:
        """The axes of its data that hold positions, where it tells."""
        return ()

    def field(self, node: "Node", field_of: FieldOf) -> Field:
        """The field of its results, from those of its operands."""
        return merged(list(map(field_of, node.inputs)), node.output.shape)

    def backward(self, node: "Node", autograd: Autograd) -> Backward:
        """Asked only where some operand needs a gradient."""
        return UNKNOWN


class Origin(NamedTuple):
    module: str  # the dotted path of the call that ran it; empty at the top
    operator: str  # by the name that torch or ONNX has for it
    # The rest is known only of a model that was traced in training mode.
    stops_gradients: bool = False  # under `no_grad`, or by `detach`
    own_backward: str = ""  # the `autograd.Function` that it ran in
    checkpoint: int = 0  # which call of `checkpoint` it ran in, from 1 on
    held_until: str = ""  # the last node that ran while the model's code still had its result


class Node:
    __slots__ = ("inputs", "name", "op", "operands", "origin", "outputs", "parts", "view_of")

    def __init__(
        self,
        name: str,
        op: Op,
        operands: tuple[Tensor | None, ...],
        outputs: tuple[Tensor, ...],
        view_of: Tensor | None = None,
        origin: Origin | None = None,
        parts: tuple["Node", ...] = (),
    ) -> None:
        self.name = name  # a dotted path, unique in the graph
        self.op = op
        self.operands = operands  # in the order of the op's roles, with None for one that is left out
        self.inputs: tuple[Tensor, ...] = operands if None not in operands else tuple(filter(None, operands))  # type: ignore[assignment]
        self.outputs = outputs
        self.view_of = view_of  # the tensor whose memory its result uses
        self.origin = origin  # None in a spec
        self.parts = parts  # after a pass: the reader's nodes that it stands for

    def operand(self, role: str) -> Tensor | None:
        if role not in self.op.roles:
            return None
        place = self.op.roles.index(role)
        return self.operands[place] if place < len(self.operands) else None

    @property
    def data(self) -> Tensor:
        """Its first operand."""
        return self.inputs[0]

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def as_read(self) -> tuple["Node", ...]:
        return self.parts or (self,)

    @property
    def is_users_layer(self) -> bool:
        """A call in a spec, or all that one module does."""
        return self.origin is None or self.origin.module == self.name

    @property
    def is_in_place(self) -> bool:
        return self.view_of is not None and not self.op.is_view

    @property
    def macs(self) -> Number:
        return sum([products.total for products in self.op.products(self)]) if self.op.multiplies else 0

    def changed(self, **changes: Any) -> "Node":
        """A node in this one's place. It remembers what it came from."""
        own = {name: getattr(self, name) for name in ("name", "op", "operands", "outputs", "view_of", "origin")}
        return Node(**{**own, "parts": self.as_read, **changes})
