"""Ops that read several tensors."""

from convcost.errors import ConvcostError
from convcost.graph import Tensor, ops
from convcost.graph.ops.elementwise import Misfit
from convcost.numbers.exact import holds, is_plain
from convcost.readers.spec.arguments import (
    axis_of,
)
from convcost.readers.spec.library.builtin import Use, builtin
from convcost.readers.spec.misfits import in_a_specs_words
from convcost.readers.spec.values import Value, describe, is_number, show


def _tensors(kind: str, arguments: tuple[Value, ...], fewest: int, most: int | None = None) -> tuple[Tensor, ...]:
    tensors = tuple(item for value in arguments for item in (value if isinstance(value, list) else [value]))
    for value in tensors:
        if not isinstance(value, Tensor):
            advice = f" To name an axis, write axis={value}." if kind == "concat" and type(value) is int else ""
            raise ConvcostError(f"{kind} takes labels of earlier steps, but got {describe(value)}.{advice}")
    if most is None and any(isinstance(value, list) for value in arguments):
        fewest = 1  # a repeat may have had one copy
    if len(tensors) < fewest or (most and len(tensors) > most):
        raise ConvcostError(f"{kind} uses exactly the tensors listed. Name both, as in {kind}(main, input).")
    return tensors


def _merge(kind: str) -> None:
    op = ops.Pointwise(kind, aligns_left=True)

    def merge(x: Tensor, *tensors: Value) -> Use:
        if kind == "mul" and len(tensors) == 2 and sum(map(is_number, tensors)) == 1:
            factor, tensor = sorted(tensors, key=is_number, reverse=True)
            settings = {"other": float(factor) if is_plain(factor) else factor}
            return Use(ops.Pointwise(kind, settings), _tensors(kind, (tensor,), 1))
        tensors = _tensors(kind, tensors, 2, 2 if kind == "sub" else None)
        maps = [tensor.shape for tensor in tensors if len(tensor.shape) > 2]  # a flat tensor lines up with any
        for shape in maps:
            if len(shape) != len(maps[0]):
                raise in_a_specs_words(Misfit(maps[0], shape, None), op, x)
        return Use(op if tensors[1:] else ops.Identity("identity"), tensors)

    builtin(merge, kind)


for _kind in ("add", "sub", "mul"):
    _merge(_kind)


@builtin
def concat(x: Tensor, *tensors: Value, axis: Value = 1) -> Use:
    tensors = _tensors("concat", tensors, 1)
    return Use(ops.Concat("concat", axis_of(tensors[0], axis)), tensors)


@builtin
def matmul(x: Tensor, *tensors: Value) -> Use:
    left, right = _tensors("matmul", tensors, 2, 2)
    operands = f"{show(left)} by {show(right)}"
    if len(left.shape) != len(right.shape) or len(left.shape) < 3:
        raise ConvcostError(f"Cannot multiply {operands}: both need the same number of axes, and at least two.")
    if not holds(left.shape[-1] == right.shape[-2]):
        raise ConvcostError(f"Cannot multiply {operands}: the first's last axis must match the second's last but one.")
    if not all(holds(a == b) or holds(a == 1) or holds(b == 1) for a, b in zip(left.shape[:-2], right.shape)):
        raise ConvcostError(f"Cannot multiply {operands}: the axes before the last two must match, or be 1.")
    return Use(ops.MatMul.broadcasting(len(left.shape), len(right.shape)), (left, right))
