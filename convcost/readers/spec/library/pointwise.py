"""Activations, norms and other statistics."""

from convcost.errors import ConvcostError
from convcost.graph import Op, Tensor, ops
from convcost.numbers.exact import divide, holds
from convcost.readers.spec.arguments import (
    axis_of,
    flag,
    groups_of,
    listed_sizes,
    spatial_axes,
    spatial_rank,
    whole,
)
from convcost.readers.spec.library.builtin import Use, builtin
from convcost.readers.spec.values import Value, number, show


def _per_channel(op: Op, x: Tensor, weights: int = 0) -> Use:
    return Use(op, (x,), ((x.shape[1],),) * weights)


def _plain(op: Op, weights: int = 0) -> None:
    builtin(lambda x: _per_channel(op, x, weights), op.kind)


for _kind in ("relu", "relu6", "gelu", "silu", "mish", "hardswish", "hardsigmoid", "sigmoid", "tanh", "abs"):
    _plain(ops.Activation(_kind))
_plain(ops.Activation("prelu"), weights=1)
_plain(ops.Scale("scale"), weights=1)
_plain(ops.Identity("identity"))
_plain(ops.Norm("layernorm", (1,)), weights=2)


_BATCHNORM = ops.Norm("batchnorm")


@builtin
def batchnorm(x: Tensor) -> Use:
    if len(x.shape) > 2:
        spatial_rank(x)
    return _per_channel(_BATCHNORM, x, 2)


@builtin
def softmax(x: Tensor, axis: Value = 1) -> Use:
    return Use(ops.Norm("softmax", (axis_of(x, axis),)), (x,))


def _reduction(name: str, kind: str) -> None:
    def reduce(x: Tensor, axis: Value, *more: Value) -> Use:
        axes = sorted({axis_of(x, each) for each in listed_sizes(name, axis, *more)})
        return Use(ops.Reduce(kind, tuple(axes)), (x,))

    builtin(reduce, name)


_reduction("mean", "mean")
_reduction("max", "amax")


@builtin
def groupnorm(x: Tensor, groups: Value) -> Use:
    op = ops.Norm("groupnorm", tuple(range(1, len(x.shape))), groups_of(groups, x, x.shape[1]))
    return _per_channel(op, x, 2)


@builtin
def instancenorm(x: Tensor, affine: Value = False) -> Use:
    return _per_channel(ops.Norm("instancenorm", spatial_axes(x)), x, 2 if flag(affine, "affine") else 0)


@builtin
def lrn(x: Tensor, size: Value = 5) -> Use:
    spatial_rank(x)
    return Use(ops.LocalResponseNorm("lrn", whole(size, "size")), (x,))


@builtin
def leaky_relu(x: Tensor, slope: Value = None) -> Use:
    slope = divide(1, 100) if slope is None else number(slope)
    return Use(ops.Activation("leaky_relu", {"negative_slope": slope}), (x,))


@builtin
def dropout(x: Tensor, p: Value = None) -> Use:
    p = divide(1, 2) if p is None else number(p)
    if not (holds(p >= 0) and holds(p <= 1)):
        raise ConvcostError(f"`p` must lie between 0 and 1, but is {show(p)}.")
    return Use(ops.Dropout("dropout", {"p": p}), (x,))
