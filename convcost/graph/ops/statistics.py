"""Ops that take statistics over some axes: norms, softmax and reductions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.node import FieldOf, Node, Op
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape

_SUMS = ("sum", "nansum", "mean", "global_avgpool")


@dataclass(eq=False, repr=False)
class Norm(Op):
    """Rescales by statistics taken over `axes`: none where it uses running ones. Softmax is one too."""

    axes: tuple[int, ...] = ()
    groups: Number = 1  # of channels, each with statistics of its own
    epsilon: float | None = 1e-5

    roles: ClassVar = ("data", "weight", "bias", "mean", "variance")
    may_overwrite: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def spatial_axes(self, node: Node) -> Sequence[int]:
        return self.axes if self.kind == "instancenorm" else ()

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field = field_of(node.data)
        if field.touches(self.axes):
            field = field.also_global(self.kind)
        elif self.axes:
            field = field.with_channels_mixed()
        computed = [field_of(weight).everywhere(self.kind) for weight in node.inputs[1:] if not weight.is_constant]
        return merged([field, *computed], node.output.shape) if computed else field


@dataclass(eq=False, repr=False)
class LocalResponseNorm(Op):
    """x / (bias + alpha * the mean square of `size` neighbouring channels) ^ beta"""

    size: Number
    alpha: float = 1e-4
    beta: float = 0.75
    bias: float = 1.0

    may_overwrite: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field = field_of(node.data)
        if field.touches((1,)):
            return field.given_up()
        return field.with_tracks(field.tracks)  # the channels nearby may be another branch's


@dataclass(eq=False, repr=False)
class Reduce(Op):
    """Each output reads the whole of `axes`."""

    axes: tuple[int, ...]
    keeps_axes: bool = True
    length: int | None = 1  # of each of `axes` in the result, as topk's k; None where it stays, as in a sort
    settings: Any = None  # by PyTorch's names, such as a norm's order

    @property
    def is_sum(self) -> bool:
        """Or a mean."""
        return self.kind in _SUMS

    @property
    def is_mean(self) -> bool:
        return self.is_sum and self.kind not in ("sum", "nansum")

    def shape(self, data: Tensor, *_: Tensor) -> Shape:
        if self.length is None:
            return data.shape
        if self.keeps_axes:
            return tuple([self.length if axis in self.axes else size for axis, size in enumerate(data.shape)])
        return tuple([size for axis, size in enumerate(data.shape) if axis not in self.axes])

    def spatial_axes(self, node: Node) -> Sequence[int]:
        return self.axes if self.kind.startswith("global_") else ()

    def field(self, node: Node, field_of: FieldOf) -> Field:
        field = field_of(node.data).read_along(self.axes, "pooling")
        return field if self.keeps_axes else field.moved(lambda axis: axis - sum(gone < axis for gone in self.axes))
