"""What autograd does for one node. The facts are those of `derivatives.yaml` in torch's source."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Number


class Autograd(NamedTuple):
    """What an op is told about the training step."""

    needs_gradient: Container[Tensor]
    on_gpu: bool = False  # where dropout and attention have other kernels


class Backward(NamedTuple):
    keeps: Sequence[Tensor] = ()  # from the forward pass: operands, results, and new tensors such as a pool's indices
    macs: Number = 0
    temporaries: Sequence[Tensor] = ()  # as large as what it holds while it runs, beside the gradients
    passes_on: bool = False  # an operand's gradient is that of the result, or a view of it
    is_known: bool = True  # otherwise it may keep more, and do more


KEEPS_NOTHING = Backward()
PASSES_ON = Backward(passes_on=True)
UNKNOWN = Backward(is_known=False)


def of_a_product(left: Tensor, right: Tensor, macs: Number, autograd: Autograd) -> Backward:
    """Each factor's gradient needs the other factor, and as many products as the forward pass had."""
    keeps = [other for own, other in ((left, right), (right, left)) if own in autograd.needs_gradient]
    return Backward(keeps, len(keeps) * macs)


def indices_among(tensors: Sequence[Tensor]) -> list[Tensor]:
    """And masks."""
    return [tensor for tensor in tensors if not tensor.is_real_or_complex]


def indices_of(results: Sequence[Tensor]) -> Tensor:
    """Where a maximum was found. autograd has them made even if the model does not ask."""
    return results[1] if results[1:] else results[0].like(dtype="int64")
