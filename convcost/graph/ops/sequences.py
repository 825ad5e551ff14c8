"""Ops through which the positions of a sequence meet: attention and recurrence."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

from convcost.graph.fields.attention import attended
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.node import FieldOf, Node, Op, Products
from convcost.graph.ops.products import without_ones
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape


@dataclass(eq=False, repr=False)
class Attention(Op):
    """Query, key and value are (..., tokens, width). A mask gives no discount."""

    heads: int | None = None  # where they are still side by side in the width
    past: Number = 0  # cached keys
    is_causal: bool = False
    scale: float | None = None

    roles: ClassVar = ("query", "key", "value", "mask", "cache")
    multiplies: ClassVar[bool] = True

    def shape(self, query: Tensor, key: Tensor, value: Tensor, *_: Tensor) -> Shape:
        # Several heads of queries may share one of keys, and either may be broadcast over the batch.
        batch = [max(sizes) for sizes in zip(query.shape[-3::-1], (*key.shape[-3::-1], *[1] * len(query.shape)))]
        width = value.shape[-1] * query.shape[-1] // key.shape[-1]
        return (*key.shape[: max(0, len(key.shape) - len(query.shape))], *reversed(batch), query.shape[-2], width)

    def scratch(self, node: Node) -> Shape:
        """The scores."""
        *batch, queries, _ = node.output.shape
        key = node.operand("key") or node.data
        return (*batch, *([self.heads] if self.heads else []), queries, key.shape[-2] + self.past)

    def read_beside_scratch(self, node: Node) -> Sequence[Tensor]:
        return node.inputs[2:]

    def products(self, node: Node) -> Sequence[Products]:
        scores = self.scratch(node)
        return (
            Products(without_ones(scores), (node.data.shape[-1] // (self.heads or 1),), "scores"),
            Products(without_ones(node.output.shape), (scores[-1],)),
        )

    def activations(self, node: Node) -> Number:
        return prod(self.scratch(node)) + node.output.elements

    def family(self, node: Node) -> str:
        return "attention layer"

    def field(self, node: Node, field_of: FieldOf) -> Field:
        query, key, value, *rest = node.inputs
        shape = node.output.shape
        field = field_of(query).read_along((len(query.shape) - 1,), "attention")
        field = field.moved(lambda axis: axis + len(shape) - len(query.shape))
        for tensor in (key, value):
            field = self._after_meeting(field, field_of(tensor), len(tensor.shape), shape)
        mask = node.operand("mask")
        if self.is_causal or (mask and mask.dtype == "bool"):  # it may hide most of the window
            field = field.as_bound()
        return merged([field, *(field_of(tensor).everywhere("attention") for tensor in rest)], shape)

    @staticmethod
    def _after_meeting(queries: Field, keys: Field, rank: int, shape: Shape) -> Field:
        if not (keys.tracks or keys.lost):
            return merged([queries, keys], shape)
        return attended(queries, keys, (rank - 2, rank - 1), lambda axis: axis + len(shape) - rank, shape)


@dataclass(eq=False, repr=False)
class Recurrent(Op):
    """An RNN, GRU or LSTM: each step of each sequence meets every matrix once."""

    matrices: tuple[tuple[Number, Number], ...]  # outputs and inputs, over all layers and directions
    settings: Any = None  # by its source's names

    roles: ClassVar = ("data", "state or weight")
    multiplies: ClassVar[bool] = True

    def shape(self, *operands: Tensor) -> None:
        return None

    def products(self, node: Node) -> Sequence[Products]:
        steps = without_ones(node.data.shape[:-1])
        return [Products(steps, matrix, "steps") for matrix in self.matrices]

    def activations(self, node: Node) -> Number:
        return prod(node.data.shape[:-1]) * sum(outputs for outputs, _ in self.matrices)

    def family(self, node: Node) -> str:
        return "recurrent layer"

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return merged([field_of(tensor).everywhere("recurrence") for tensor in node.inputs], ())
