"""Ops that take statistics over some axes: norms, softmax and reductions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from convcost.graph.backward import (
    KEEPS_NOTHING,
    PASSES_ON,
    UNKNOWN,
    Autograd,
    Backward,
    indices_of,
)
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.node import FieldOf, Node, Op
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number, Shape

_SUMS = ("sum", "nansum", "mean", "global_avgpool")
_NORMS_WITH_STATISTICS = ("batchnorm", "instancenorm", "groupnorm", "layernorm", "rmsnorm")
# For their backward pass.
_KEEP_DATA = ("var", "var_mean", "sumsquare")
_KEEP_DATA_AND_RESULT = "std std_mean norm linalg_vector_norm l1 l2 amax amin max min logsumexp prod cumprod".split()
_KEEP_INDICES = ("topk", "sort", "kthvalue", "median", "max", "min")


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
        if not self.axes and node.origin is None:  # a spec's batch norm
            return field
        if field.touches(self.axes):
            field = field.also_global(self.kind)
        elif self.axes:
            field = field.with_channels_mixed()
        computed = [field_of(weight).everywhere(self.kind) for weight in node.inputs[1:] if not weight.is_constant]
        return merged([field, *computed], node.output.shape) if computed else field

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        data = node.data
        if "softmax" in self.kind:
            return Backward([node.output])
        if self.kind not in _NORMS_WITH_STATISTICS:
            return UNKNOWN
        keeps = [data, *node.inputs[1:]]
        statistics = self._statistics(node, autograd.on_gpu)
        if self.kind == "rmsnorm":  # a CPU runs it as smaller ops
            is_scaled_apart = not autograd.on_gpu and node.operand("weight") in autograd.needs_gradient
            return Backward([*keeps, statistics, *([data.like()] if is_scaled_apart else [])])
        if self.kind == "instancenorm":  # a batch norm over every image's channels, with its weights repeated
            keeps += [statistics.like() for role in ("weight", "mean", "variance") if node.operand(role)]
        if self.axes or node.origin is None:  # a spec's batch norm takes the batch's statistics in training
            keeps += [statistics, statistics.like()]
        return Backward(keeps)

    def _statistics(self, node: Node, on_gpu: bool) -> Tensor:
        shape, dtype = node.data.shape, (node.operand("weight") or node.data).dtype
        if on_gpu and dtype != "float64":
            dtype = "float32"
        if self.kind == "batchnorm":
            return Tensor.constant(shape[1:2], dtype)
        sizes = [size for axis, size in enumerate(shape) if axis not in self.axes]
        return node.data.like((*sizes, self.groups), dtype)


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

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        """torch runs it as smaller ops, which keep the padded squares, their scaled mean, and its power."""
        batch, channels, *sizes = node.data.shape
        squares = node.data.like((batch, channels + self.size - 1, *sizes))
        return Backward([node.data, squares, node.data.like(), node.data.like()], temporaries=[node.data] * 3)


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

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        if self.kind == "nansum":  # for where its NaNs were
            return Backward([node.data])
        if self.is_sum or self.kind == "cumsum":
            return PASSES_ON if self.kind == "sum" else KEEPS_NOTHING
        if self.kind == "global_maxpool":
            return Backward([node.data, indices_of(node.outputs)])
        if self.kind in _KEEP_INDICES and node.outputs[1:]:
            return Backward(node.outputs[1:])
        if self.kind in _KEEP_DATA:
            return Backward([node.data], temporaries=[node.data])
        if self.kind in _KEEP_DATA_AND_RESULT:
            return Backward([node.data, node.output], temporaries=[node.data])
        return UNKNOWN


class Loss(Op):
    """The negative log-likelihood of one class, on axis 1, for each position."""

    def shape(self, data: Tensor) -> Shape:
        return ()

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        batch, _, *sizes = node.data.shape
        return Backward(
            [node.data, Tensor((batch, *sizes), "int64"), Tensor.constant((), node.data.dtype)]
        )  # the labels, and their number
