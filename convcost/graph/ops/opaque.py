"""Ops whose insides we do not follow, and rows that stand for no work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.node import FieldOf, Node, Op, Products
from convcost.graph.tensor import Tensor


class Opaque(Op):
    """Known to hold no products, but it reads positions in a way that the field cannot follow."""

    def shape(self, *operands: Tensor) -> None:
        return None

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return merged([field_of(tensor).given_up() for tensor in node.inputs], ())


class Uncounted(Opaque):
    """It may hold products, and there is no rule for it. A report that has one is a lower bound."""

    is_counted = False


@dataclass(eq=False, repr=False)
class Declared(Opaque):
    """Only its MACs are known, as when the user gave them."""

    macs: int

    multiplies: ClassVar[bool] = True

    def products(self, node: Node) -> Sequence[Products]:
        return (Products((1,), (self.macs,), "call"),)


class Unused(Op):
    """The row of parameters that never ran."""


@dataclass(eq=False, repr=False)
class Absorbed(Op):
    """A user's layer that a pass has made part of a later one. It keeps its row, with its shape and field."""

    original: Op

    is_view: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return self.original.field(node, field_of)
