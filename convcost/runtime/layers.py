"""A torch module for each op that a spec can hold. Only its settings come from us: torch works out the rest."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from convcost import ops
from convcost.graph import Node
from convcost.ops.spatial import Padding

_ACTIVATIONS: dict[str, Callable[..., nn.Module]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "silu": nn.SiLU,
    "hardswish": nn.Hardswish,
    "hardsigmoid": nn.Hardsigmoid,
    "mish": nn.Mish,
}
_PLAIN = {"gelu": nn.GELU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "identity": nn.Identity}
LINEAR_MODES = {1: "linear", 2: "bilinear", 3: "trilinear"}


class Function(nn.Module):
    """A step with no weights."""

    def __init__(self, function: Callable[..., torch.Tensor], **settings: Any) -> None:
        super().__init__()
        self.function = partial(function, **settings)

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.function(*tensors)

    def extra_repr(self) -> str:
        settings = [f"{name}={value}" for name, value in self.function.keywords.items()]
        return ", ".join([self.function.func.__name__.strip("_"), *settings])


class Scale(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * _lined_up(self.weight[None], x.dim())


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


def _lined_up(x: torch.Tensor, rank: int) -> torch.Tensor:
    return x if x.dim() == rank else x[(..., *[None] * (rank - x.dim()))]


def _merge(*tensors: torch.Tensor, by: str) -> torch.Tensor:
    rank = max(map(torch.Tensor.dim, tensors))
    return reduce(getattr(operator, by), [_lined_up(tensor, rank) for tensor in tensors])


def _concat(*tensors: torch.Tensor) -> torch.Tensor:
    return torch.cat(tensors, 1)


def _reshape(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return x.reshape(x.shape[0], *shape)


def _shuffle(x: torch.Tensor, groups: int) -> torch.Tensor:
    return x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)


def _crop(x: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    for axis, length in enumerate(size, 2):
        x = x.narrow(axis, (x.shape[axis] - length) // 2, length)
    return x


def pixel_shuffle(x: torch.Tensor, factor: int) -> torch.Tensor:
    """torch's own takes only two spatial axes."""
    batch, _, *sizes = x.shape
    rank = len(sizes)
    order = [axis for i in range(rank) for axis in (2 + rank + i, 2 + i)]
    blocks = x.reshape(batch, -1, *[factor] * rank, *sizes).permute(0, 1, *order)
    return blocks.reshape(batch, -1, *(size * factor for size in sizes))


def pixel_unshuffle(x: torch.Tensor, factor: int) -> torch.Tensor:
    batch, channels, *sizes = x.shape
    blocks = x.reshape(batch, channels, *(part for size in sizes for part in (size // factor, factor)))
    blocks = blocks.permute(0, 1, *range(3, blocks.dim(), 2), *range(2, blocks.dim(), 2))
    return blocks.reshape(batch, -1, *(size // factor for size in sizes))


def flat_padding(padding: Padding) -> tuple[int, ...]:
    """In the order that F.pad takes: last axis first."""
    return tuple(size for sides in reversed(padding) for size in sides)


def _by_rank(name: str, node: Node) -> Any:
    return getattr(nn, f"{name}{max(1, len(node.inputs[0].shape) - 2)}d")


def _evenly_padded(padding: Padding) -> tuple[tuple[int, ...], Padding | None]:
    """The padding that torch's layers take, and the odd pixels at the end that they cannot."""
    odd = tuple((0, after - before) for before, after in padding)
    return tuple(before for before, _ in padding), odd if any(after for _, after in odd) else None


def _convolution(node: Node, op: ops.Conv) -> nn.Module:
    padding, odd = _evenly_padded(op.padding)
    settings = {"dilation": op.dilation, "groups": op.groups, "bias": len(node.inputs) > 2}
    if op.transposed:
        settings["output_padding"] = op.output_padding
    kind = _by_rank("ConvTranspose" if op.transposed else "Conv", node)
    layer = kind(*op.channels(node), op.kernel, op.stride, padding, **settings)
    if odd and op.transposed:
        return nn.Sequential(layer, Function(F.pad, pad=tuple(-size for size in flat_padding(odd))))
    return nn.Sequential(Function(F.pad, pad=flat_padding(odd)), layer) if odd else layer


def _pool(node: Node, op: ops.Pool) -> nn.Module:
    padding, odd = _evenly_padded(op.padding)
    is_max = op.kind == "maxpool"
    kind = _by_rank("MaxPool" if is_max else "AvgPool", node)
    # torch's 3-D average pool wants an input as large as its kernel before padding.
    if odd or (not is_max and len(op.kernel) == 3 and any(padding) and not op.ceil_mode):
        pad = Function(F.pad, pad=flat_padding(op.padding), value=-torch.inf if is_max else 0.0)
        return nn.Sequential(pad, kind(op.kernel, op.stride))
    return kind(op.kernel, op.stride, padding, ceil_mode=op.ceil_mode)


def _norm(node: Node, op: ops.Norm) -> nn.Module:
    channels = node.inputs[0].shape[1]
    makers: dict[str, Callable[[], nn.Module]] = {
        "batchnorm": lambda: _by_rank("BatchNorm", node)(channels),
        "instancenorm": lambda: _by_rank("InstanceNorm", node)(channels, affine=len(node.inputs) > 1),
        "layernorm": lambda: ChannelNorm(channels),
        "groupnorm": lambda: nn.GroupNorm(op.setting, channels),
        "lrn": lambda: nn.LocalResponseNorm(op.setting),
        "softmax": lambda: nn.Softmax(1),
    }
    return makers[op.kind]()


def _pointwise(node: Node, op: ops.Pointwise, in_place: bool) -> nn.Module:
    if op.kind in _ACTIVATIONS:
        return _ACTIVATIONS[op.kind](inplace=in_place)
    makers: dict[str, Callable[[], nn.Module]] = {
        **_PLAIN,
        "abs": lambda: Function(torch.abs),
        "leaky_relu": lambda: nn.LeakyReLU(float(op.setting)),
        "dropout": lambda: nn.Dropout(float(op.setting)),
        "prelu": lambda: nn.PReLU(node.inputs[0].shape[1]),
        "scale": lambda: Scale(node.inputs[0].shape[1]),
    }
    return makers[op.kind]() if op.kind in makers else Function(_merge, by=op.kind)


def _resize(node: Node, op: ops.Resize) -> nn.Module:
    size = node.outputs[0].shape[2:]
    if op.mode == "area":
        return _by_rank("AdaptiveAvgPool", node)(size)
    mode = LINEAR_MODES[len(size)] if op.mode == "linear" else op.mode
    scales = tuple(map(float, op.scales))
    # In floats, 0.29 * 100 falls short of 29.
    if scales and all(int(old * scale) == new for old, scale, new in zip(node.inputs[0].shape[2:], scales, size)):
        return nn.Upsample(scale_factor=scales, mode=mode)
    return nn.Upsample(size=size, mode=mode)


def make_layer(node: Node, in_place: bool = False) -> nn.Module:
    shape = node.outputs[0].shape
    match op := node.op:
        case ops.Conv():
            return _convolution(node, op)
        case ops.MatMul():
            return nn.Linear(node.inputs[0].shape[1], shape[1], bias=len(node.inputs) > 2)
        case ops.Pool():
            return _pool(node, op)
        case ops.Reduce():
            return _by_rank("AdaptiveMaxPool" if op.kind == "global_maxpool" else "AdaptiveAvgPool", node)(1)
        case ops.Resize():
            return _resize(node, op)
        case ops.Norm():
            return _norm(node, op)
        case ops.Pointwise():
            return _pointwise(node, op, in_place)
        case ops.Concat():
            return Function(_concat)
        case ops.Reshape():
            return nn.Flatten() if op.kind == "flatten" else Function(_reshape, shape=shape[1:])
        case ops.Slice(kind="crop"):
            return Function(_crop, size=shape[2:])
        case ops.Slice():
            return Function(torch.narrow, dim=1, start=op.starts[0], length=shape[1])
        case ops.Shuffle():
            return Function(_shuffle, groups=op.groups)
        case ops.Pad():
            return Function(F.pad, pad=flat_padding(op.padding))
        case ops.PixelShuffle():
            return Function(pixel_shuffle if op.kind == "pixel_shuffle" else pixel_unshuffle, factor=op.factor)
    raise NotImplementedError(f"no torch layer for {op.kind}")
