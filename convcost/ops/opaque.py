"""Ops whose insides we do not follow."""

from collections.abc import Sequence
from dataclasses import dataclass

from convcost.fields.field import Field
from convcost.fields.merge import merged
from convcost.graph import Node, Op


@dataclass(frozen=True, eq=False, repr=False)
class Opaque(Op):
    """Known to hold no products, but it reads positions in a way that the field cannot follow."""

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        return merged([field.given_up() for field in fields], ())


@dataclass(frozen=True, eq=False, repr=False)
class Uncounted(Opaque):
    """It may hold products, and there is no rule for it. A report that has one is a lower bound."""
