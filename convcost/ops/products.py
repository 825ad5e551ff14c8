"""Matrix products, and the ops that are made of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import prod

from convcost.dims import Number, Shape, surely
from convcost.fields.field import Field
from convcost.fields.merge import merged
from convcost.fields.span import Unfollowable
from convcost.graph import Node, Op, Products, real_products

Labels = tuple[Hashable, ...]


def _labels(term: str, rank: int) -> Labels:
    """The axes under "..." are numbered from its end, since they broadcast."""
    before, dots, after = term.partition("...")
    return (*before, *(range(len(before) + len(after) - rank, 0) if dots else ()), *after)


def _without_ones(shape: Sequence[Number]) -> Shape:
    return tuple(size for size in shape if not surely(size == 1)) or (1,)


@dataclass(frozen=True, eq=False, repr=False)
class MatMul(Op):
    """A contraction of the first two inputs, with their axes labelled as in einsum. Later inputs are added."""

    left: Labels
    right: Labels
    result: Labels

    @classmethod
    def linear(cls, rank: int) -> "MatMul":
        """Data of `rank` axes, times weights of (out, in)."""
        rows = tuple(range(rank - 1))
        return cls("linear", (*rows, "in"), ("out", "in"), (*rows, "out"))

    @classmethod
    def broadcasting(cls, left_rank: int, right_rank: int, kind: str = "matmul") -> "MatMul":
        """NumPy's matmul: vectors on either side, and leading axes that broadcast."""
        batch = tuple(range(2 - max(left_rank, right_rank), 0))
        row, column = ("row",) * (left_rank > 1), ("column",) * (right_rank > 1)
        left = (*batch, *row, "in")[-left_rank:]
        right = (*batch, "in", *column)[-right_rank:]
        return cls(kind, left, right, (*batch, *row, *column))

    @classmethod
    def from_equation(cls, equation: str, ranks: Sequence[int]) -> "MatMul | None":
        """An einsum, if it is one product of two operands: every summed axis is in both."""
        terms, arrow, output = equation.replace(" ", "").partition("->")
        if len(ranks) != 2:
            return None
        left, right = (_labels(term, rank) for term, rank in zip(terms.split(","), ranks))
        unnamed = max(sum(isinstance(label, int) for label in labels) for labels in (left, right))
        if not arrow:
            output = "..." + "".join(
                sorted(letter for letter in terms if letter.isalpha() and terms.count(letter) == 1)
            )
        result = _labels(output, len(output.replace("...", "")) + unnamed)
        summed = {*left, *right} - set(result)
        has_diagonal = len(set(left)) < len(left) or len(set(right)) < len(right)
        if has_diagonal or not summed or not summed <= set(left) & set(right):
            return None
        return cls("einsum", left, right, result)

    def products(self, node: Node) -> Sequence[Products]:
        summed: dict[Hashable, Number] = {}
        for labels, tensor in zip((self.left, self.right), node.inputs):
            for label, size in zip(labels, tensor.shape):
                if label not in self.result and surely(summed.get(label, 1) == 1):
                    summed[label] = size
        real = real_products(*node.inputs[:2])
        dense = Products(_without_ones(node.outputs[0].shape), (*(summed.values() or (1,)), *real))
        for operand in node.inputs[:2]:
            if operand.stored is not None:
                return (Products((operand.stored,), (dense.total // operand.elements,), "stored entries"),)
        return (dense,)

    def activations(self, node: Node) -> Number:
        return node.outputs[0].elements

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        shape = node.outputs[0].shape
        both_computed = not any(tensor.is_constant for tensor in node.inputs[:2])
        cause = "attention" if both_computed else "a dense layer"
        carried = []
        for labels, field in zip((self.left, self.right), fields):
            summed = [axis for axis, label in enumerate(labels) if label not in self.result]
            field = field.everywhere(cause) if both_computed and field.touches(summed) else field.mixed(summed, cause)
            places = {axis: self.result.index(label) for axis, label in enumerate(labels) if axis not in summed}
            carried.append(field.moved(places.__getitem__) if field.tracks else field)
        for tensor, field in zip(node.inputs[2:], fields[2:]):
            carried.append(field.broadcast(tensor.shape, shape, len(shape) - len(tensor.shape)))
        try:
            return merged(carried, shape)
        except Unfollowable:  # each position meets every other, as in attention scores
            return Field(global_through=carried[0].global_through or carried[1].global_through or cause)


@dataclass(frozen=True, eq=False, repr=False)
class GroupedMatMul(Op):
    """Matrix products in groups, as for a mixture of experts. An operand of two axes is cut up among the groups."""

    def products(self, node: Node) -> Sequence[Products]:
        left, right = (tensor.shape for tensor in node.inputs[:2])
        groups = left[:1] if len(left) == len(right) == 3 else ()
        return (Products((*groups, left[-2], right[-1]), (left[-1],)),)

    def activations(self, node: Node) -> Number:
        return node.outputs[0].elements

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        raise Unfollowable


@dataclass(frozen=True, eq=False, repr=False)
class Attention(Op):
    """Inputs: query, key and value as (..., positions, width), then any mask. There is no causal discount."""

    heads: int | None = None  # where they are still side by side in the width
    past: Number = 0  # cached keys

    def scratch(self, node: Node) -> Shape:
        *batch, queries, _ = node.outputs[0].shape
        return (*batch, *[self.heads] * bool(self.heads), queries, node.inputs[1].shape[-2] + self.past)

    def products(self, node: Node) -> Sequence[Products]:
        scores = self.scratch(node)
        return (
            Products(_without_ones(scores), (node.inputs[0].shape[-1] // (self.heads or 1),), "scores"),
            Products(_without_ones(node.outputs[0].shape), (scores[-1],)),
        )

    def activations(self, node: Node) -> Number:
        return prod(self.scratch(node)) + node.outputs[0].elements

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        return merged([field.everywhere("attention") for field in fields], ())


@dataclass(frozen=True, eq=False, repr=False)
class Recurrent(Op):
    """An RNN, GRU or LSTM: each step of each sequence, in the first input, meets every matrix once."""

    matrices: tuple[tuple[Number, Number], ...]  # outputs and inputs, over all layers and directions

    def products(self, node: Node) -> Sequence[Products]:
        steps = _without_ones(node.inputs[0].shape[:-1])
        return [Products(steps, matrix, "steps") for matrix in self.matrices]

    def activations(self, node: Node) -> Number:
        return prod(node.inputs[0].shape[:-1]) * sum(outputs for outputs, _ in self.matrices)

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        return merged([field.everywhere("recurrence") for field in fields], ())
