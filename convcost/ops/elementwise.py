"""Ops with no products: activations, merges, norms and reductions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from convcost.dims import Number
from convcost.fields.field import Field
from convcost.fields.merge import merged
from convcost.graph import Node, Op

NONLINEARITIES = frozenset(
    {"relu", "relu6", "gelu", "silu", "mish", "hardswish", "hardsigmoid", "sigmoid", "tanh", "abs"}
    | {"leaky_relu", "prelu", "elu", "selu", "celu", "softplus", "hardtanh"}
)


@dataclass(frozen=True, eq=False, repr=False)
class Pointwise(Op):
    """Each output element reads the same element of each input. Sizes of 1 broadcast."""

    setting: Number = None  # a slope or a probability; only a torch build needs it
    aligns_left: bool = False  # a shorter shape lines up with the first axes, not NumPy's last

    may_overwrite: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        shape = node.outputs[0].shape
        if len(fields) == 1 and node.inputs[0].shape is shape:
            return fields[0]
        stretched = [
            field.broadcast(tensor.shape, shape, 0 if self.aligns_left else len(shape) - len(tensor.shape))
            for tensor, field in zip(node.inputs, fields)
        ]
        return merged(stretched, shape)


@dataclass(frozen=True, eq=False, repr=False)
class Norm(Op):
    """Rescales by statistics taken over `axes`: none for batch norm at inference. Softmax is one too."""

    axes: tuple[int, ...] = ()
    setting: Number = None  # groups, or a window of channels; only a torch build needs it

    may_overwrite: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        result = fields[0].normalized(self.axes, self.kind)
        if self.kind == "lrn":  # it reads the channels nearby, which may be another branch's
            result = result.with_tracks(result.tracks)
        if all(weight.is_constant for weight in node.inputs[1:]):
            return result
        return merged([result, *(field.everywhere(self.kind) for field in fields[1:])], node.outputs[0].shape)


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Op):
    """Each output reads the whole of `axes`, which stay or go as the output's rank shows."""

    axes: tuple[int, ...]

    def field(self, node: Node, fields: Sequence[Field]) -> Field:
        field = fields[0].mixed(self.axes, "pooling")
        if len(node.outputs[0].shape) == len(node.inputs[0].shape):
            return field
        return field.moved(lambda axis: axis - sum(gone < axis for gone in self.axes))
