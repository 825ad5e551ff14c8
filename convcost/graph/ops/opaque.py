"""Ops whose insides we do not follow, and rows that stand for no work."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from convcost.graph.backward import UNKNOWN, Autograd, Backward, indices_among
from convcost.graph.fields.field import Field
from convcost.graph.fields.merge import merged
from convcost.graph.node import FieldOf, Node, Op, Products
from convcost.graph.tensor import Tensor

# For their backward pass.
_KEEP_INDICES = """assign as_strided unfold diagonal diag_embed col2im upsample roll rot90 index index_put
    index_put_impl unsafe_index_put index_fill scatter scatter_add slice_scatter select_scatter
    repeat_interleave max_unpool2d max_unpool3d affine_grid_generator pack_padded_sequence
    pixel_shuffle pixel_unshuffle gathernd scatternd scatterelements""".split()
_KEEP_OPERANDS = """grid_sampler_2d grid_sampler_3d gridsample gatherelements masked_select weight_norm_interface
    mse_loss smooth_l1_loss huber_loss nll_loss_forward nll_loss2d_forward
    binary_cross_entropy binary_cross_entropy_with_logits""".split()


class Opaque(Op):
    """Known to hold no products, but it reads positions in a way that the field cannot follow."""

    def shape(self, *operands: Tensor) -> None:
        return None

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return merged([field_of(tensor).given_up() for tensor in node.inputs], ())

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        if self.kind in ("index_add", "index_copy"):
            target, indices, source = node.inputs[:3]
            if source in autograd.needs_gradient:  # which is kept only for its shape
                return Backward([indices, source])
            return Backward([indices] if self.kind == "index_copy" and target in autograd.needs_gradient else [])
        if self.kind in _KEEP_INDICES:
            return Backward(indices_among(node.inputs))
        return Backward([*node.inputs, *node.outputs[1:]]) if self.kind in _KEEP_OPERANDS else UNKNOWN


class Uncounted(Opaque):
    """It may hold products, and there is no rule for it. A report that has one is a lower bound."""

    is_counted = False

    def backward(self, node: Node, autograd: Autograd) -> Backward:
        return UNKNOWN


@dataclass(eq=False, repr=False)
class Declared(Opaque):
    """Only its MACs are known, as when the user gave them."""

    macs: int

    multiplies: ClassVar[bool] = True

    def products(self, node: Node) -> Sequence[Products]:
        return (Products((1,), (self.macs,), "call"),)


class Kernel(Op):
    """A moment of a training step. It reads some memory and makes more, and overwrites none."""


class Unused(Op):
    """The row of parameters that never ran."""


@dataclass(eq=False, repr=False)
class Absorbed(Op):
    """A user's layer that a pass has made part of a later one. It keeps its row, with its shape and field."""

    original: Op

    is_view: ClassVar[bool] = True
    is_minor: ClassVar[bool] = True

    def field(self, node: Node, field_of: FieldOf) -> Field:
        return self.original.field(node, field_of)
