"""Ops through which the positions of a sequence meet: attention and recurrence."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, ClassVar

from convcost.graph.backward import Autograd, Backward
from convcost.graph.fields.attention import attended
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.node import FieldOf, Node, Op, Products
from convcost.graph.ops.products import without_ones
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape, divide


@dataclass(eq=False, repr=False)
class Attention(Op):
    """Query, key and value are (..., tokens, width). A mask gives no discount."""

    heads: int | None = None  # where they are still side by side in the width
    past: Number = 0  # cached keys
    is_causal: bool = False
    scale: float | None = None
    dropout: float = 0.0  # of the scores, in training
    copies_values: bool = True  # unfused, it must, unless their heads and batch can be viewed as one axis

    roles: ClassVar[tuple[str, ...]] = ("query", "key", "value", "mask", "cache")
    multiplies: ClassVar[bool] = True

    def shape(self, query: Tensor, key: Tensor, value: Tensor, *_: Tensor) -> Shape:
        # Several heads of queries may share one of keys, and either may be broadcast over the batch.
        batch = [max(sizes) for sizes in zip(query.shape[-3::-1], (*key.shape[-3::-1], *[1] * len(query.shape)))]
        width = value.shape[-1] * query.shape[-1] // key.shape[-1]
        return (*key.shape[: max(0, len(key.shape) - len(query.shape))], *reversed(batch), query.shape[-2], width)

    def for_each_head(self, node: Node) -> Node:
        """The same attention, with operands of (..., tokens, width)."""
        return node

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
            Products(without_ones(scores), (divide(node.data.shape[-1], self.heads or 1),), "scores"),
            Products(without_ones(node.output.shape), (scores[-1],)),
        )

    def activations(self, node: Node) -> Number:
        return prod(self.scratch(node)) + node.output.elements

    def family(self, node: Node) -> str:
        return "attention layer"

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        query, key, value, *_ = node.inputs
        mask = node.operand("mask")
        of_scores, of_result = (products.total for products in self.products(node))
        for_query, for_key, for_value, for_mask = (
            each in autograd.needs_gradient for each in (query, key, value, mask)
        )
        for_scores = for_query or for_key or for_mask
        macs = (for_query + for_key) * of_scores + (for_scores + for_value) * of_result
        scores = query.like(self.scratch(node))
        has_one_width = len(query.shape) == 4 and query.shape[-1] == value.shape[-1]
        is_fused = has_one_width and not (self.dropout or for_mask) and query.shape[0] == key.shape[0]
        if is_fused or self.heads or (autograd.on_gpu and len(query.shape) == 4):
            # One kernel, which keeps a number for each row of scores, and works the scores out again.
            masks = [mask.like(dtype=query.dtype) if mask.dtype == "bool" else mask] if mask else []
            return Backward([query, key, value, *masks, node.output, query.like(scores.shape[:-1], "float32")], macs)
        values = value.like() if self.copies_values else value
        factors = (query.like(), for_key), (key.like(), for_query), (values, for_scores)
        copies = [each for each, is_kept in factors if is_kept]
        dropped = [scores.like() for is_kept in (for_scores, for_scores and for_value) if is_kept and self.dropout]
        return Backward([*copies, scores, *dropped], macs, [scores, scores])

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

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        """A lower bound: oneDNN and cuDNN each keep a workspace of their own, and the gates are the least of it."""
        steps = prod(node.data.shape[:-1])
        weights = sum(map(prod, self.matrices))
        is_trained = all(each in autograd.needs_gradient for each in node.inputs if each.parameters)
        # Those that may read the data need pass nothing back, and nor need any in the first step.
        inner = weights if node.data in autograd.needs_gradient else weights - self._like_the_first()
        later_steps = steps - (prod(node.outputs[-1].shape[1:-1]) if node.outputs[1:] else steps)
        gates = node.data.like((steps, sum(outputs for outputs, _ in self.matrices) // 2))
        return Backward([*node.inputs, gates], is_trained * steps * weights + later_steps * inner, is_known=False)

    def _like_the_first(self) -> Number:
        return self.matrices.count(self.matrices[0]) * prod(self.matrices[0])

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return merged([field_of(tensor).everywhere("recurrence") for tensor in node.inputs], ())
