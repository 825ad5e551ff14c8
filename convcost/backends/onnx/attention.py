"""A spec's attention as ONNX nodes: two matrix products around a softmax."""

from math import prod

import numpy

from convcost.backends.onnx.writer import Writer
from convcost.graph import Node, ops
from convcost.numbers.exact import Shape


def write_attention(writer: Writer, node: Node, op: ops.MapAttention) -> str:
    add, heads = writer.add, op.head_count
    width, sizes = node.data.shape[1] // heads, node.data.shape[2:]
    grid = [size // tile for size, tile in zip(sizes, op.tile)]
    end = 3 + 2 * len(grid)
    order = (0, *range(3, end, 2), 1, *range(4, end, 2), 2) if grid else (0, 1, 3, 2)
    tiles = [size for pair in zip(grid, op.tile) for size in pair] or [-1]

    def in_heads(name: str) -> str:
        """As (batch, windows * heads, positions, channels of a head)."""
        moved = add("Transpose", writer.reshaped(name, (0, heads, width, *tiles)), perm=order)
        return writer.reshaped(moved, (0, prod(grid) * heads, -1, width)) if grid else moved

    query, key, value = (in_heads(writer.names[tensor]) for tensor in node.inputs[:3])
    scaled = add("Mul", query, writer.constant(width**-0.5, "float32"))
    scores = add("MatMul", scaled, add("Transpose", key, perm=(0, 1, 3, 2)))
    if node.operand("weight"):
        scores = add("Add", scores, _bias_by_offset(writer, op, prod(grid)))
    if op.is_causal or op.shift:
        hidden = numpy.triu(numpy.ones(sizes * 2), 1) if op.is_causal else _parted_by_the_roll(op, sizes, grid)
        scores = add("Where", writer.constant(hidden, "bool"), writer.constant(-numpy.inf, "float32"), scores)
    mixed = add("MatMul", add("Softmax", scores, axis=-1), value)
    if grid:
        mixed = writer.reshaped(mixed, (0, *grid, heads, *op.tile, width))
    return writer.reshaped(add("Transpose", mixed, perm=numpy.argsort(order).tolist()), node.output.shape)


def _points(shape: Shape | list[int]) -> numpy.ndarray:
    return numpy.indices(shape).reshape(len(shape), -1).T


def _parted_by_the_roll(op: ops.MapAttention, sizes: Shape, grid: list[int]) -> numpy.ndarray:
    """For each window and head, the pairs of which only one has wrapped round."""
    has_wrapped = (_points(grid) * op.tile)[:, None] + _points(op.tile) >= numpy.subtract(sizes, op.shift)
    return (has_wrapped[:, :, None] != has_wrapped[:, None]).any(-1).repeat(op.head_count, 0)


def _bias_by_offset(writer: Writer, op: ops.MapAttention, windows: int) -> str:
    inside = _points(op.tile)
    offsets = numpy.moveaxis(inside[:, None] - inside + op.tile - 1, -1, 0)
    rows = numpy.ravel_multi_index(tuple(offsets), [2 * size - 1 for size in op.tile])
    bias = writer.add("Transpose", writer.add("Gather", writer.weight(), writer.constant(rows)), perm=(2, 0, 1))
    return writer.add("Tile", bias, writer.constant((windows, 1, 1)))
