"""A torch function for each op that has no module of torch's own. It is given all the op's operands, in order."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F

from convcost.backends.torch.constructors import flat_padding
from convcost.graph import Node, ops


def function_for(node: Node) -> tuple[Callable[..., Any], dict[str, Any]]:
    """The function, and its settings."""
    match op := node.op:
        case ops.Concat():
            return _concat, {"axis": op.axis}
        case ops.Stack():
            return _stack, {"axis": op.axis}
        case ops.Reshape():
            keeps_batch = op.sizes[:1] == node.data.shape[:1] and node.data.elements > 0
            return torch.reshape, {"shape": (-1, *op.sizes[1:]) if keeps_batch and op.sizes else op.sizes}
        case ops.Permute():
            return torch.permute, {"dims": op.order}
        case ops.Roll():
            return torch.roll, {"shifts": [-start for start in op.starts], "dims": op.axes}
        case ops.Slice(kind="crop"):
            return _crop, {"size": op.lengths}
        case ops.Slice():
            return _slice, {"cuts": tuple(zip(op.axes, op.starts, op.lengths, op.steps or (1,) * len(op.axes)))}
        case ops.Select():
            return torch.select, {"dim": op.axis, "index": op.index}
        case ops.Pad():
            return F.pad, {"pad": flat_padding(op.padding), "mode": op.mode, "value": op.fill or None}
        case ops.Shuffle():
            return _shuffle, {"op": op, "rank": len(node.data.shape)}
        case ops.Unfold():
            return _unfold, {"op": op}
        case ops.Embedding():
            return F.embedding, {}
        case ops.Rearrange(kind="flip"):
            return torch.flip, {"dims": op.axes}
        case ops.Rearrange(kind="repeat"):
            return torch.tile, {"dims": op.settings}
        case ops.Rearrange(kind="glu"):
            return F.glu, {"dim": op.axes[0]}
        case ops.Rearrange(kind="index" | "index_select" | "gather"):
            return _pick, {"op": op}
        case ops.Distances():
            return torch.cdist, {}
        case ops.MatMul(kind="matmul") if node.origin is None:
            return torch.matmul, {}
        case ops.MatMul():
            return _product, {"op": op}
        case ops.Attention(heads=None):
            return _attention, {"is_causal": op.is_causal, "scale": op.scale}
        case ops.Recurrent() if "batch_first" in op.settings:
            return _recurrent, dict(op.settings)
        case ops.Reduce(kind="mean" | "amax") if node.origin is None:
            return getattr(torch, op.kind), {"dim": op.axes, "keepdim": True}
        case ops.Pointwise(kind="mul") if node.origin is None and op.settings:
            return torch.mul, dict(op.settings)
        case ops.Pointwise(kind="abs"):
            return torch.abs, {}
        case ops.Reduce():
            return _reduce, {"op": op}
        case ops.Copy():
            return torch.clone, {}
        case ops.Cast():
            return torch.Tensor.to, {"dtype": getattr(torch, op.to)}
        case ops.Expand():
            return torch.broadcast_to, {"size": op.sizes}
        case ops.Pointwise(aligns_left=True):
            missing = [len(node.output.shape) - len(tensor.shape) for tensor in node.inputs]
            return _merge, {"by": op.kind, "missing": missing}
        case ops.Pointwise():
            return _elementwise, {"name": op.kind, **(op.settings or {})}
    raise NotImplementedError(f"there is no torch layer for {op.kind}")


def _merge(*tensors: torch.Tensor, by: str, missing: Sequence[int]) -> torch.Tensor:
    """`missing` is how many axes each lacks. fx traces this, so it asks the tensors nothing."""
    lined_up = [x[(..., *[None] * axes)] if axes else x for x, axes in zip(tensors, missing)]
    return reduce(getattr(operator, by), lined_up)


def _elementwise(*tensors: torch.Tensor, name: str, **settings: Any) -> torch.Tensor:
    first = [settings.pop("self")] if "self" in settings else []  # as in 2 ** x
    return getattr(torch.ops.aten, name)(*first, *tensors, **settings)


def _concat(*tensors: torch.Tensor, axis: int) -> torch.Tensor:
    return torch.cat(tensors, axis)


def _stack(*tensors: torch.Tensor, axis: int) -> torch.Tensor:
    return torch.stack(tensors, axis)


def _crop(x: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    for axis, length in enumerate(size, 2):
        x = x.narrow(axis, (x.shape[axis] - length) // 2, length)
    return x


def _slice(x: torch.Tensor, cuts: Sequence[tuple[int, int, int, int]]) -> torch.Tensor:
    for axis, start, length, step in cuts:
        x = x[(*[slice(None)] * axis, slice(start, start + length * step, step))]
    return x


def _shuffle(x: torch.Tensor, op: ops.Shuffle, rank: int) -> torch.Tensor:
    """torch's own pixel shuffle takes only two spatial axes."""
    shape = (1, *(x.shape[axis] for axis in range(1, rank)))
    split, order = op.as_views(shape)
    sizes = op.shuffled((1, op.factor**rank, *shape[2:]))[2:]
    return x.reshape(-1, *split[1:]).permute(order).reshape(x.shape[0], -1, *sizes)


def _unfold(x: torch.Tensor, op: ops.Unfold) -> torch.Tensor:
    patches = F.unfold(x, op.kernel, op.dilation, tuple(before for before, _ in op.padding), op.stride)
    return patches.unflatten(-1, op.output_sizes(tuple(x.shape[-2:])))


def _pick(x: torch.Tensor, *indices: torch.Tensor, op: ops.Rearrange) -> torch.Tensor:
    if op.kind == "index":
        skipped: Any = (slice(None),) * op.axes[0]
        return x[skipped + indices]
    return getattr(torch, op.kind)(x, op.axes[0], *indices)


def _product(data: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None, *, op: ops.MatMul) -> Any:
    numbers = {label: number for number, label in enumerate(dict.fromkeys((*op.left, *op.right)))}
    left, right, result = ([numbers[label] for label in labels] for labels in (op.left, op.right, op.result))
    product = op.alpha * torch.einsum(data, left, weight, right, result)
    return product if bias is None else product + op.beta * bias


def _attention(query: torch.Tensor, key: torch.Tensor, *rest: Any, **settings: Any) -> torch.Tensor:
    is_grouped = query.dim() > 3 and 1 < key.shape[-3] < query.shape[-3]
    return F.scaled_dot_product_attention(query, key, *rest, **{"enable_gqa": is_grouped, **settings})


def _recurrent(x: torch.Tensor, *rest: torch.Tensor, operator: str, **settings: Any) -> Any:
    states = 2 if operator == "lstm" else 1
    return getattr(torch.ops.aten, operator)(x, rest[:2] if states == 2 else rest[0], rest[states:], **settings)


def _reduce(x: torch.Tensor, op: ops.Reduce) -> Any:
    function, settings = getattr(torch.ops.aten, op.kind), op.settings or {}
    if op.length != 1 or op.kind == "topk":
        return function(x, dim=op.axes[0], **settings)
    if len(op.axes) == x.dim() and not op.keeps_axes:
        return function(x, **settings)
    try:
        return function(x, dim=list(op.axes), keepdim=op.keeps_axes, **settings)
    except RuntimeError:  # it takes one axis, and no list
        return function(x, dim=op.axes[0], keepdim=op.keeps_axes, **settings)
