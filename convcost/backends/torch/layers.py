"""A torch module for each op. Only its settings come from us: torch works out the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from convcost.backends.torch import functions
from convcost.graph import Node, ops
from convcost.graph.ops.spatial import Padding

_IN_PLACE: dict[str, Callable[..., nn.Module]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "silu": nn.SiLU,
    "hardswish": nn.Hardswish,
    "hardsigmoid": nn.Hardsigmoid,
    "mish": nn.Mish,
}
_WITH_SETTINGS: dict[str, Callable[..., nn.Module]] = {
    "gelu": nn.GELU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "identity": nn.Identity,
    "leaky_relu": nn.LeakyReLU,
    "dropout": nn.Dropout,
}
# What torch's modules call the operands that they hold.
_STATE_NAMES = {"weight": "weight", "bias": "bias", "running_mean": "mean", "running_var": "variance"}


class Function(nn.Module):
    """A step that holds no weights."""

    def __init__(self, function: Callable[..., Any], **settings: Any) -> None:
        super().__init__()
        self.function = partial(function, **settings)

    def forward(self, *tensors: torch.Tensor | None) -> Any:
        return self.function(*tensors)

    def extra_repr(self) -> str:
        settings = [f"{name}={value}" for name, value in self.function.keywords.items()]
        return ", ".join([self.function.func.__name__.strip("_"), *settings])


class ChannelScale(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * functions.lined_up(self.weight[None], x.dim())


class ChannelNorm(nn.LayerNorm):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        last = input.dim() - 1  # not -1, which torch.onnx would write into a file that no runtime opens
        return super().forward(input.movedim(1, last)).movedim(last, 1)


def held_operands(layer: nn.Module) -> dict[str, tuple[nn.Module, str]]:
    """By role: the module that holds the operand, and the name that it has there."""
    held: dict[str, tuple[nn.Module, str]] = {}
    for module in layer.modules():
        state = {**dict(module.named_parameters(recurse=False)), **dict(module.named_buffers(recurse=False))}
        held |= {role: (module, name) for name, role in _STATE_NAMES.items() if name in state}
    return held


def make_layer(node: Node, in_place: bool = False) -> nn.Module:
    """Raises NotImplementedError for an op whose insides the graph does not hold."""
    has_own_weights = all(tensor.is_constant for tensor in node.inputs[1:])
    match op := node.op:
        case ops.Conv() if has_own_weights and not node.operand("offsets"):
            return _convolution(node, op)
        case ops.MatMul(kind="linear", right=("out", "in")) if has_own_weights:
            return nn.Linear(node.data.shape[-1], node.output.shape[-1], bias=node.operand("bias") is not None)
        case ops.Pool():
            return _pool(node, op)
        case ops.Reduce(kind="global_maxpool" | "global_avgpool"):
            return _by_rank("AdaptiveMaxPool" if "max" in op.kind else "AdaptiveAvgPool", len(op.axes))(
                1, **_indices(node)
            )
        case ops.Resize():
            return _resize(node, op)
        case ops.Norm() if has_own_weights:
            return _norm(node, op)
        case ops.LocalResponseNorm():
            return nn.LocalResponseNorm(op.size, op.alpha, op.beta, op.bias)
        case ops.Pointwise(kind="prelu"):
            return nn.PReLU(node.inputs[-1].elements)
        case ops.Scale(kind="scale"):
            return ChannelScale(node.data.shape[1])
        case ops.Pointwise() if op.kind in _IN_PLACE:
            return _IN_PLACE[op.kind](inplace=in_place)
        case ops.Pointwise() if op.kind in _WITH_SETTINGS:
            settings = {
                name: each if isinstance(each, str) else float(each) for name, each in (op.settings or {}).items()
            }
            return _WITH_SETTINGS[op.kind](**settings)
        case ops.Reshape() if (
            op.sizes == (node.data.shape[0], node.data.elements // node.data.shape[0]) and node.data.shape[1:]
        ):
            return nn.Flatten()
    function, settings = functions.function_for(node)
    return Function(function, **settings)


def _by_rank(name: str, rank: int) -> Any:
    return getattr(nn, f"{name}{max(1, rank)}d")


def _indices(node: Node) -> dict[str, bool]:
    return {"return_indices": True} if len(node.outputs) > 1 else {}


def _evenly_padded(padding: Padding) -> tuple[tuple[int, ...], Padding | None]:
    """The padding that torch's layers take, and the odd pixels at the end that they cannot."""
    odd = tuple((0, after - before) for before, after in padding)
    return tuple(before for before, _ in padding), odd if any(after for _, after in odd) else None


def _convolution(node: Node, op: ops.Conv) -> nn.Module:
    padding, odd = _evenly_padded(op.padding)
    settings = {"dilation": op.dilation, "groups": op.groups, "bias": node.operand("bias") is not None}
    if op.transposed:
        settings["output_padding"] = op.output_padding
    kind = _by_rank("ConvTranspose" if op.transposed else "Conv", len(op.kernel))
    layer = kind(op.channels_in(node), op.channels, op.kernel, op.stride, padding, **settings)
    if odd and op.transposed:
        return nn.Sequential(layer, Function(F.pad, pad=tuple(-size for size in functions.flat_padding(odd))))
    return nn.Sequential(Function(F.pad, pad=functions.flat_padding(odd)), layer) if odd else layer


def _pool(node: Node, op: ops.Pool) -> nn.Module:
    padding, odd = _evenly_padded(op.padding)
    is_max, rank = op.kind == "maxpool", len(op.kernel)
    settings: dict[str, Any] = {"dilation": op.dilation, **_indices(node)}
    if not is_max:
        settings = {"count_include_pad": op.counts_padding} | ({"divisor_override": op.divisor} if op.divisor else {})
    kind = _by_rank("MaxPool" if is_max else "AvgPool", rank)
    # torch's 3-D average pool wants an input as large as its kernel before padding.
    is_too_small = not is_max and rank == 3 and any(size < k for size, k in zip(node.data.shape[-3:], op.kernel))
    if odd or (is_too_small and not op.ceil_mode):
        pad = Function(F.pad, pad=functions.flat_padding(op.padding), value=-torch.inf if is_max else 0.0)
        return nn.Sequential(pad, kind(op.kernel, op.stride, **settings))
    return kind(op.kernel, op.stride, padding, ceil_mode=op.ceil_mode, **settings)


def _norm(node: Node, op: ops.Norm) -> nn.Module:
    shape = node.data.shape
    rank, is_affine = len(shape) - 2, node.operand("weight") is not None
    epsilon: Any = op.epsilon
    match op.kind:
        case "softmax" | "log_softmax":
            return (nn.Softmax if op.kind == "softmax" else nn.LogSoftmax)(*op.axes)
        case "batchnorm":
            return _by_rank("BatchNorm", rank)(shape[1], epsilon, affine=is_affine, track_running_stats=not op.axes)
        case "instancenorm":
            return _by_rank("InstanceNorm", rank)(shape[1], epsilon, affine=is_affine, track_running_stats=not op.axes)
        case "groupnorm":
            return nn.GroupNorm(op.groups, shape[1], epsilon, is_affine)
        case "rmsnorm":
            return nn.RMSNorm(list(shape[op.axes[0] :]), epsilon, is_affine)
        case "layernorm":
            kind = ChannelNorm if op.axes == (1,) else nn.LayerNorm
            return kind([shape[axis] for axis in op.axes], epsilon, is_affine, node.operand("bias") is not None)
    raise NotImplementedError(f"there is no torch layer for {op.kind}")


def _resize(node: Node, op: ops.Resize) -> nn.Module:
    if op.mode == "area":
        return _by_rank("AdaptiveMaxPool" if "max" in op.kind else "AdaptiveAvgPool", len(op.axes))(
            op.sizes, **_indices(node)
        )
    settings = {"mode": functions.interpolation_mode(op), "align_corners": op.align_corners or None}
    scales = tuple(map(float, op.scales))
    # In floats, 0.29 * 100 falls short of 29.
    if scales and all(int(old * scale) == new for old, scale, new in zip(node.data.shape[2:], scales, op.sizes)):
        return nn.Upsample(scale_factor=scales, **settings)  # type: ignore[arg-type]
    return nn.Upsample(size=op.sizes, **settings)  # type: ignore[arg-type]
