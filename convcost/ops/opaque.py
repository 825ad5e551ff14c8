"""Ops whose insides we do not follow."""

from collections.abc import Sequence
from dataclasses import dataclass

from convcost.fields.field import Field
from convcost.fields.merge import merged
from convcost.graph import Node, Op, Products


@dataclass(frozen=True, eq=False, repr=False)
class Opaque(Op):
    """Known to hold no products, but it reads positions in a way that the field cannot follow."""

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        return merged([field.given_up() for field in fields], ())


@dataclass(frozen=True, eq=False, repr=False)
class Uncounted(Opaque):
    """It may hold products, and there is no rule for it. A report that has one is a lower bound."""


@dataclass(frozen=True, eq=False, repr=False)
class Declared(Opaque):
    """An operator whose MACs the user gave."""

    macs: int

    def products(self, node: Node) -> Sequence[Products]:
        return (Products((1,), (self.macs,), "call"),) if self.macs else ()

    def activations(self, node: Node) -> int:
        return node.outputs[0].elements if self.macs else 0
