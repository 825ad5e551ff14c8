"""Ops that lay several tensors side by side."""

from dataclasses import dataclass

from convcost.graph.backward import PASSES_ON, Autograd, Backward
from convcost.graph.fields import channels
from convcost.graph.fields.field import Field, widest_cause
from convcost.graph.fields.merge import merged
from convcost.graph.fields.span import Unfollowable
from convcost.graph.fields.windows import Sliding
from convcost.graph.node import FieldOf, Node, Op
from convcost.graph.ops.elementwise import Misfit
from convcost.graph.ops.layout import shifted
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Shape, holds


@dataclass(eq=False, repr=False)
class Concat(Op):
    axis: int

    def shape(self, *parts: Tensor) -> Shape:
        first = parts[0].shape
        for part in parts[1:]:
            if len(part.shape) != len(first):
                raise Misfit(first, part.shape, None)
            for axis, size in enumerate(part.shape):
                if size is not first[axis] and axis != self.axis and not holds(size == first[axis]):
                    raise Misfit(first, part.shape, axis)
        return (*first[: self.axis], sum([part.shape[self.axis] for part in parts]), *first[self.axis + 1 :])

    def changes_nothing(self, node: Node) -> bool:
        return len(node.inputs) == 1

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return PASSES_ON

    def field(self, node: Node, field_of: FieldOf) -> Field:
        shape, fields = node.output.shape, list(map(field_of, node.inputs))
        lengths = [tensor.shape[self.axis] for tensor in node.inputs]
        if not any(field.touches((self.axis,)) for field in fields):
            return channels.side_by_side(list(zip(lengths, fields)), self.axis, shape)
        seen = [number for number, field in enumerate(fields) if field.tracks or field.lost]
        if len(seen) == 1:  # constants before and after: padding, or a class token
            window = Sliding(before=sum(lengths[: seen[0]]))
            padded = shifted(fields[seen[0]], self.axis, window, node.inputs[seen[0]].shape, shape, self)
            return merged([padded, *(field for field in fields if not field.tracks)], shape)
        if any(field.lost for field in fields):
            raise Unfollowable
        # Positions end to end, as from the levels of a detector: the widest stands for all.
        widest = max(fields, key=lambda field: [track.span.size for track in field.tracks])
        cause = widest_cause([field.global_through for field in fields])
        joined = widest._replace(global_through=cause, exact=all(field.exact for field in fields))
        return joined.reordered(self.axis, shape[self.axis], self)


@dataclass(eq=False, repr=False)
class Stack(Op):
    """Joins its operands along a new `axis`."""

    axis: int

    def shape(self, *parts: Tensor) -> Shape:
        return (*parts[0].shape[: self.axis], len(parts), *parts[0].shape[self.axis :])

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return PASSES_ON

    def field(self, node: Node, field_of: FieldOf) -> Field:
        fields = [field_of(tensor) for tensor in node.inputs]
        moved = [field.moved(self._destination) if field.tracks else field for field in fields]
        return channels.side_by_side([(1, field) for field in moved], self.axis, node.output.shape)

    def _destination(self, axis: int) -> int:
        return axis + 1 if axis >= self.axis else axis
