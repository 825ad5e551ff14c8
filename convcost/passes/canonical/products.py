"""A matrix product costs the same however it is spelt."""

from collections.abc import Sequence
from typing import Any

from convcost.graph import Node, Tensor, ops
from convcost.graph.fields import digits
from convcost.graph.fields.span import Unfollowable
from convcost.numbers.exact import Undecided, surely
from convcost.passes.canonical.rewriting import NoMatch, Rewriter, number_in, require

_MOST_DEPTH = 3


def contraction(rewriter: Rewriter, total: Any) -> None:
    """`(a * b).sum(axes)` is the einsum that it equals.

    Both operands must extend along every summed axis. So a gate before a pool is none, and nor is a square.
    """
    require(total.op.is_sum and not all(surely(total.data.shape[axis] == 1) for axis in total.op.axes))
    steps = [total]
    while (node := rewriter.direct_maker(steps[0].data)) and _keeps_every_product(node):
        steps.insert(0, node)
    require(node and node.op.kind == "mul" and isinstance(node.op, ops.Pointwise) and len(node.inputs) == 2)
    assert node is not None
    require(not _are_one_tensor(rewriter, node.data, node.inputs[1]))
    for operand in node.inputs:
        for axis in _stretched_axes(rewriter, node, operand):
            require(_is_kept(axis, steps))
    steps.insert(0, node)
    rewriter.fuse(steps[:-1], total, ops.Contraction("contraction", tuple(steps)), node.inputs)


def _keeps_every_product(node: Node) -> bool:
    is_factor = node.op.kind in ("mul", "div", "neg") and len(node.inputs) == 1
    return is_factor or node.op.only_rearranges or isinstance(node.op, ops.Cast) or node.op.changes_nothing(node)


def _are_one_tensor(rewriter: Rewriter, first: Tensor, second: Tensor, depth: int = _MOST_DEPTH) -> bool:
    """As in a square whose factor was worked out twice."""
    first, second = rewriter.source(first), rewriter.source(second)
    one, other = rewriter.find(first), rewriter.find(second)
    if first is second or not (one and other and depth):
        return first is second
    if not isinstance(one.op, ops.Pointwise | ops.Reduce | ops.Reshape) or len(one.inputs) != len(other.inputs):
        return False
    has_same_inputs = all(_are_one_tensor(rewriter, *pair, depth - 1) for pair in zip(one.inputs, other.inputs))
    return has_same_inputs and vars(one.op) == vars(other.op)


def _stretched_axes(rewriter: Rewriter, multiply: Any, operand: Tensor) -> list[int]:
    """The axes of the product along which `operand` only repeats itself."""
    while (node := rewriter.find(operand)) and (node.op.repeats_elements or node.op.kind in ("repeat", "tile")):
        operand = node.data
    shape = multiply.output.shape
    sizes = multiply.op.lined_up(operand.shape, len(shape))
    return [axis for axis, size in enumerate(sizes) if surely(size == 1) and not surely(shape[axis] == 1)]


def _is_kept(axis: int, steps: Sequence[Any]) -> bool:
    """Whether an axis of the product is still there after the views and the sum."""
    places: tuple[digits.Digit, ...] = (digits.Digit(axis, 1, steps[0].data.shape[axis]),)
    try:
        for step in steps[:-1]:
            if isinstance(step.op, ops.Permute):
                places = tuple(place._replace(axis=step.op.order.index(place.axis)) for place in places)
            else:
                places = digits.reshaped(places, step.data.shape, step.output.shape)
    except (Unfollowable, Undecided):
        raise NoMatch from None
    return not any(place.axis in steps[-1].op.axes for place in places)


def factor_of_a_product(rewriter: Rewriter, scaled: Node) -> None:
    """`(q * 0.125) @ k` needs no scaled copy of `q`, as attention in one op makes none."""
    require(scaled.op.kind in ("mul", "div"))
    number_in(scaled)
    require(_only_products_read(rewriter, scaled.output))
    rewriter.change(scaled, view_of=scaled.data)


def _only_products_read(rewriter: Rewriter, tensor: Tensor) -> bool:
    def is_product(node: Node | None) -> bool:
        if node and node.op.only_rearranges:
            return _only_products_read(rewriter, node.output)
        return node is not None and isinstance(node.op, ops.MatMul | ops.Attention)

    return all(map(is_product, rewriter.readers(tensor)))
