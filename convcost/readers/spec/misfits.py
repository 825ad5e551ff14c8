"""Shapes that do not fit an op, in the words of a spec: with no batch, and with what to change."""

from typing import Any

from convcost.errors import ConvcostError
from convcost.graph import Op, Tensor
from convcost.graph.ops.elementwise import Misfit
from convcost.graph.ops.spatial import NothingLeft, dilated
from convcost.numbers import formatting
from convcost.readers.spec.arguments import AXIS_NAMES
from convcost.readers.spec.values import show


def in_a_specs_words(error: Misfit | NothingLeft, op: Op, x: Tensor) -> ConvcostError:
    return ConvcostError(_of_branches(error) if isinstance(error, Misfit) else _of_a_window(error.axis, op, x))


def _of_branches(misfit: Misfit) -> str:
    first, second, axis = misfit.first, misfit.second, misfit.axis
    shapes = f"{formatting.shape(first[1:])} and {formatting.shape(second[1:])}"
    if axis is None:
        return f"The branches do not fit: {shapes} have different numbers of axes."
    name = ("batch", "channels", *AXIS_NAMES[len(first) - 2])[axis] if len(first) <= 5 else f"axis {axis}"
    advice = "A 1x1 conv can match them." if axis == 1 else "Check each branch's stride and padding."
    sizes = f"{show(first[axis])} against {show(second[axis])}"
    return f"The branches do not fit: {shapes} differ in {name} ({sizes}). {advice}"


def _of_a_window(axis: int, op: Any, x: Tensor) -> str:
    name, given = AXIS_NAMES[len(op.kernel)][axis], x.shape[2 + axis]
    if getattr(op, "transposed", False):
        return f"The padding leaves nothing of the output's {name}. Use less padding."
    return (
        f"The kernel is larger than its input, {show(x)}: it spans "
        f"{show(dilated(op.kernel[axis], op.dilation[axis]))} but the {name} is {show(given)} "
        f"({show(given + sum(op.padding[axis]))} padded). Use more padding, a smaller kernel or a larger input."
    )
