"""Matrix products."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from convcost.errors import ConvcostError
from convcost.graph.backward import Autograd, Backward, of_a_product
from convcost.graph.fields.attention import attended
from convcost.graph.fields.field import Field, widest_cause
from convcost.graph.fields.merge import merged
from convcost.graph.fields.span import Unfollowable
from convcost.graph.node import FieldOf, Node, Op, Products
from convcost.graph.tensor import Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import Number, Shape, holds, surely

Labels = tuple[Hashable, ...]


def real_products(left: Tensor, right: Tensor) -> Shape:
    """The extra factor, if any: a product of two complex numbers is four real ones."""
    complex_operands = [left.is_complex, right.is_complex].count(True)
    return (2**complex_operands,) if complex_operands else ()


def without_ones(shape: Sequence[Number]) -> Shape:
    return tuple([size for size in shape if not surely(size == 1)]) or (1,)


def _labels(term: str, rank: int) -> Labels:
    """The axes under "..." are numbered from its end, since they broadcast."""
    before, dots, after = term.partition("...")
    return (*before, *(range(len(before) + len(after) - rank, 0) if dots else ()), *after)


def _axes_not_in(labels: Labels, others: Labels) -> list[int]:
    return [axis for axis, label in enumerate(labels) if label not in others]


@dataclass(eq=False, repr=False)
class MatMul(Op):
    """Its data times its weight, with their axes labelled as in einsum. Either may be computed."""

    left: Labels
    right: Labels
    result: Labels
    alpha: Any = 1  # a factor of the product
    beta: Any = 1  # and one of the bias

    roles: ClassVar = ("data", "weight", "bias")
    multiplies: ClassVar[bool] = True

    @classmethod
    def linear(cls, rank: int) -> "MatMul":
        """Data of `rank` axes, times weights of (out, in)."""
        rows = tuple(range(rank - 1))
        return cls("linear", (*rows, "in"), ("out", "in"), (*rows, "out"))

    @classmethod
    def broadcasting(cls, left_rank: int, right_rank: int, kind: str = "matmul") -> "MatMul":
        """NumPy's matmul: vectors on either side, and leading axes that broadcast."""
        batch = tuple(range(2 - max(left_rank, right_rank), 0))
        row, column = ("row",) if left_rank > 1 else (), ("column",) if right_rank > 1 else ()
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

    def _sizes(self, data: Tensor, weight: Tensor) -> dict[Hashable, Number]:
        sizes = dict(zip(self.left, data.shape))
        for label, size in zip(self.right, weight.shape):
            known = sizes.setdefault(label, size)
            if known is not size and not holds(known == size):
                if label == "in" or 1 not in (known, size):
                    shapes = formatting.shape(data.shape), formatting.shape(weight.shape)
                    raise ConvcostError("cannot multiply {} by {}".format(*shapes))
                sizes[label] = size if known == 1 else known
        return sizes

    def shape(self, data: Tensor, weight: Tensor, *_: Tensor) -> Shape:
        if (len(data.shape), len(weight.shape)) != (len(self.left), len(self.right)):
            raise ConvcostError("its operands have the wrong number of axes")
        sizes = self._sizes(data, weight)
        return tuple([sizes[label] for label in self.result])

    def products(self, node: Node) -> Sequence[Products]:
        data, weight, *_ = node.inputs
        summed = [size for label, size in self._sizes(data, weight).items() if label not in self.result]
        dense = Products(without_ones(node.output.shape), (*(summed or [1]), *real_products(data, weight)))
        for operand in (data, weight):
            if operand.stored is not None:
                return (Products((operand.stored,), (dense.total // max(operand.elements, 1),), "stored entries"),)
        return (dense,)

    def family(self, node: Node) -> str:
        data, weight, *_ = node.inputs
        return "dense layer" if data.parameters or weight.parameters else "matrix product"

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return of_a_product(node.data, node.inputs[1], node.macs, autograd)

    def field(self, node: Node, field_of: FieldOf) -> Field:
        shape = node.output.shape
        data, weight, *biases = node.inputs
        fields = [field_of(bias).broadcast(bias.shape, shape, len(shape) - len(bias.shape)) for bias in biases]
        if data.is_constant or weight.is_constant:
            sides = (field_of(data), self.left), (field_of(weight), self.right)
            return merged([*(self._carried(*side, "a dense layer") for side in sides), *fields], shape)
        return merged([self._of_computed(field_of(data), field_of(weight), shape), *fields], shape)

    def _carried(self, field: Field, labels: Labels, cause: str) -> Field:
        """One operand's field, on the axes of the result."""
        field = field.read_along(_axes_not_in(labels, self.result), cause)
        return field.moved(lambda axis: self.result.index(labels[axis])) if field.tracks else field

    def _of_computed(self, left: Field, right: Field, shape: Shape) -> Field:
        """Both halves of attention are such products: queries by keys, and then their scores by the values."""
        sides = [(left, self.left), (right, self.right)]
        sums_positions = [field.touches(_axes_not_in(labels, self.result)) for field, labels in sides]
        if all(sums_positions):  # as in attention over channels
            return merged([self._carried(*side, "attention") for side in sides], shape)
        (queries, query_labels), (keys, key_labels) = reversed(sides) if sums_positions[0] else sides
        token_axes = _axes_not_in(key_labels, tuple(label for label in query_labels if label in self.result))
        queries = self._carried(queries, query_labels, "attention")
        query_axes = _axes_not_in(self.result, key_labels)
        asking = {track.source for track in queries.tracks if track.touches(query_axes)}
        if any(sums_positions) or any(track.source in asking and track.touches(token_axes) for track in keys.tracks):
            return attended(queries, keys, token_axes, lambda axis: self.result.index(key_labels[axis]), shape)
        try:  # no position meets another, as with a filter that is made for each image
            return merged([queries, self._carried(keys, key_labels, "attention")], shape)
        except Unfollowable:
            return Field(global_through=widest_cause([left.global_through, right.global_through, "attention"]))


class Distances(MatMul):
    """Euclidean ones, between the rows of two matrices: their product, and two norms."""

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return super().backward(node, autograd)._replace(keeps=[*node.inputs, node.output], is_known=False)


class EndOfBilinear(MatMul):
    """The second of its two products. autograd keeps nothing from between them, and works that out again."""

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        backward = super().backward(node, autograd)
        return backward._replace(keeps=[each for each in backward.keeps if each is not node.data], is_known=False)


@dataclass(eq=False, repr=False)
class Contraction(Op):
    """A matrix product that is written as a multiply, perhaps some views, and a sum or a mean."""

    steps: tuple[Node, ...]

    roles: ClassVar = ("data", "weight")
    multiplies: ClassVar[bool] = True

    def shape(self, *operands: Tensor) -> Shape:
        return self.steps[-1].output.shape

    def products(self, node: Node) -> Sequence[Products]:
        last: Any = self.steps[-1]
        summed = without_ones([last.data.shape[axis] for axis in last.op.axes])
        return (Products(without_ones(node.output.shape), (*summed, *real_products(*node.inputs))),)

    def family(self, node: Node) -> str:
        return "dense layer" if any(tensor.parameters for tensor in node.inputs) else "matrix product"

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return of_a_product(node.data, node.inputs[1], node.macs, autograd)

    def field(self, node: Node, field_of: FieldOf) -> Field:
        known = dict(zip(self.steps[0].inputs, map(field_of, node.inputs)))
        for step in self.steps:
            known[step.output] = step.op.field(step, known.__getitem__)
        return known[self.steps[-1].output]


class GroupedMatMul(Op):
    """Matrix products in groups, as for a mixture of experts. An operand of two axes is cut up among the groups."""

    roles = ("data", "weight", "offsets")
    multiplies = True

    def shape(self, *operands: Tensor) -> None:
        return None

    def products(self, node: Node) -> Sequence[Products]:
        left, right, *_ = (tensor.shape for tensor in node.inputs)
        groups = left[:1] if len(left) == len(right) == 3 else ()
        return (Products((*groups, left[-2], right[-1]), (left[-1],)),)

    def family(self, node: Node) -> str:
        return "dense layer"

    def field(self, node: Node, field_of: FieldOf) -> Field:
        raise Unfollowable

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        backward = of_a_product(node.data, node.inputs[1], node.macs, autograd)
        return backward._replace(keeps=[*backward.keeps, *node.inputs[2:]])
