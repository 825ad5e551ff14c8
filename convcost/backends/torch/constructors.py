"""Which module each op is, and its arguments. It needs no torch: `layers` calls these, and `source` writes them."""

from math import inf
from typing import Any, NamedTuple

from convcost.graph import Node, ops
from convcost.graph.ops.spatial import Padding


class Constructor(NamedTuple):
    name: str  # as `nn.Conv2d`, or a class of `parts`
    ordered: dict[str, Any]  # its first arguments
    optional: dict[str, tuple[Any, Any]]  # the value of each, and its default


_IN_PLACE = {
    "relu": "ReLU",
    "relu6": "ReLU6",
    "silu": "SiLU",
    "hardswish": "Hardswish",
    "hardsigmoid": "Hardsigmoid",
    "mish": "Mish",
}
_WITH_SETTINGS = {
    "gelu": "GELU",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "identity": "Identity",
    "leaky_relu": "LeakyReLU",
    "dropout": "Dropout",
}
_EPSILON = 1e-5


def _make(name: str, ordered: dict[str, Any] | None = None, /, **optional: tuple[Any, Any]) -> list[Constructor]:
    return [Constructor(name, ordered or {}, optional)]


def constructors_for(node: Node, in_place: bool = False) -> list[Constructor]:
    """To be run one after the other. None at all for an op that is a function."""
    has_own_weights = all(tensor.is_constant for tensor in node.inputs[1:])
    shape = node.data.shape
    match op := node.op:
        case ops.Conv() if has_own_weights and not node.operand("offsets"):
            return _convolution(node, op)
        case ops.MatMul(kind="linear", right=("out", "in")) if has_own_weights:
            features = {"in_features": shape[-1], "out_features": node.output.shape[-1]}
            return _make("nn.Linear", features, bias=(node.operand("bias") is not None, True))
        case ops.Pool():
            return _pool(node, op)
        case ops.Reduce(kind="global_maxpool" | "global_avgpool"):
            return _adaptive_pool(node, len(op.axes), 1)
        case ops.Resize():
            return _adaptive_pool(node, len(op.axes), _short(op.sizes)) if op.mode == "area" else _upsample(node, op)
        case ops.Norm() if has_own_weights:
            return _norm(node, op)
        case ops.LocalResponseNorm():
            settings = {"alpha": (op.alpha, 1e-4), "beta": (op.beta, 0.75), "k": (op.bias, 1.0)}
            return _make("nn.LocalResponseNorm", {"size": op.size}, **settings)
        case ops.Pointwise():
            return _pointwise(node, op, in_place)
        case ops.Pad(mode="constant") if not op.fill and 0 < len(op.padding) == len(shape) - 2 <= 3:
            return _pad(op.padding)
        case ops.Reshape() if shape[1:] and op.sizes == (shape[0], node.data.elements // shape[0]):
            return _make("nn.Flatten")
        case ops.MapEmbedding():
            return _make("ChannelEmbedding", dict(zip(("entries", "channels"), node.inputs[1].shape)))
        case ops.MapAttention(tile=()):
            return _make("Attend", {"heads": op.head_count}, causal=(op.is_causal, False))
        case ops.MapAttention():
            sizes = {"heads": op.head_count, "size": shape[2:], "window": tuple(op.tile)}
            relative = node.operand("weight") is not None
            return _make("AttendInWindows", sizes, shift=(op.shift, ()), relative=(relative, False))
    return []


def flat_padding(padding: Padding) -> tuple[int, ...]:
    """In the order that F.pad takes: last axis first."""
    return tuple(size for sides in reversed(padding) for size in sides)


def interpolation_mode(op: ops.Resize) -> str:
    if op.mode == "linear":
        return ("linear", "bilinear", "trilinear")[len(op.axes) - 1]
    return "bicubic" if op.mode == "cubic" else op.mode


def exact_scales(node: Node, op: ops.Resize) -> tuple[float, ...]:
    """Its factors, if torch gets the same sizes from them. In floats, 0.29 * 100 falls short of 29."""
    scales = tuple(map(float, op.scales))
    agree = all(int(old * scale) == new for old, scale, new in zip(node.data.shape[2:], scales, op.sizes))
    return scales if agree else ()


def _short(sizes: tuple[Any, ...]) -> Any:
    """One number, where all axes have the same."""
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


def _by_rank(name: str, rank: int) -> str:
    return f"nn.{name}{max(1, rank)}d"


def _pad(padding: Padding, fill: float = 0.0) -> list[Constructor]:
    sizes = {"padding": _short(flat_padding(padding))}
    if fill:
        return _make(_by_rank("ConstantPad", len(padding)), {**sizes, "value": fill})
    return _make(_by_rank("ZeroPad", len(padding)), sizes)


def _evenly_padded(padding: Padding) -> tuple[Any, Padding | None]:
    """The padding that torch's layers take, and the odd pixels at the end that they cannot."""
    odd = tuple((0, after - before) for before, after in padding)
    return _short(tuple(before for before, _ in padding)), odd if any(after for _, after in odd) else None


def _convolution(node: Node, op: ops.Conv) -> list[Constructor]:
    padding, odd = _evenly_padded(op.padding)
    layer = _make(
        _by_rank("ConvTranspose" if op.transposed else "Conv", len(op.kernel)),
        {"in_channels": op.channels_in(node), "out_channels": op.channels, "kernel_size": _short(op.kernel)},
        stride=(_short(op.stride), 1),
        padding=(padding, 0),
        **({"output_padding": (_short(op.output_padding or (0,)), 0)} if op.transposed else {}),
        dilation=(_short(op.dilation), 1),
        groups=(op.groups, 1),
        bias=(node.operand("bias") is not None, True),
    )
    if odd and op.transposed:
        return layer + _pad(tuple((-before, -after) for before, after in odd))
    return _pad(odd) + layer if odd else layer


def _pool(node: Node, op: ops.Pool) -> list[Constructor]:
    padding, odd = _evenly_padded(op.padding)
    is_max, rank = op.kind == "maxpool", len(op.kernel)
    settings: dict[str, Any] = {"dilation": (_short(op.dilation), 1), "return_indices": (len(node.outputs) > 1, False)}
    if not is_max:
        settings = {"count_include_pad": (op.counts_padding, True)}
        settings |= {"divisor_override": (op.divisor, None)} if op.divisor else {}
    name = _by_rank("MaxPool" if is_max else "AvgPool", rank)
    window = {"kernel_size": _short(op.kernel), "stride": _short(op.stride)}
    # torch's 3-D average pool wants an input as large as its kernel before padding.
    is_too_small = not is_max and rank == 3 and any(size < k for size, k in zip(node.data.shape[-3:], op.kernel))
    if odd or (is_too_small and not op.ceil_mode):
        return _pad(op.padding, -inf if is_max else 0.0) + _make(name, window, **settings)
    return _make(name, window, padding=(padding, 0), ceil_mode=(op.ceil_mode, False), **settings)


def _adaptive_pool(node: Node, rank: int, size: Any) -> list[Constructor]:
    if "max" in node.op.kind:
        indices = len(node.outputs) > 1, False
        return _make(_by_rank("AdaptiveMaxPool", rank), {"output_size": size}, return_indices=indices)
    return _make(_by_rank("AdaptiveAvgPool", rank), {"output_size": size})


def _upsample(node: Node, op: ops.Resize) -> list[Constructor]:
    scales = exact_scales(node, op)
    return _make(
        "nn.Upsample",
        size=(None if scales else _short(op.sizes), None),
        scale_factor=(_short(scales) if scales else None, None),
        mode=(interpolation_mode(op), "nearest"),
        align_corners=(op.align_corners or None, None),
    )


def _norm(node: Node, op: ops.Norm) -> list[Constructor]:
    shape = node.data.shape
    rank, is_affine, eps = len(shape) - 2, node.operand("weight") is not None, (op.epsilon, _EPSILON)
    match op.kind:
        case "softmax" | "log_softmax":
            return _make("nn.Softmax" if op.kind == "softmax" else "nn.LogSoftmax", {"dim": op.axes[0]})
        case "batchnorm" | "instancenorm":
            is_batch = op.kind == "batchnorm"
            return _make(
                _by_rank("BatchNorm" if is_batch else "InstanceNorm", rank),
                {"channels": shape[1]},
                eps=eps,
                affine=(is_affine, is_batch),
                track_running_stats=(not op.axes, is_batch),
            )
        case "groupnorm":
            return _make("nn.GroupNorm", {"groups": op.groups, "channels": shape[1]}, eps=eps, affine=(is_affine, True))
        case "rmsnorm":
            sizes = {"channels": shape[op.axes[0] :]}
            return _make("nn.RMSNorm", sizes, eps=(op.epsilon, None), elementwise_affine=(is_affine, True))
        case "layernorm":
            return _make(
                "ChannelNorm" if op.axes == (1,) and rank else "nn.LayerNorm",
                {"channels": shape[1] if op.axes == (1,) else tuple(shape[axis] for axis in op.axes)},
                eps=eps,
                elementwise_affine=(is_affine, True),
                bias=(node.operand("bias") is not None, True),
            )
    raise NotImplementedError(f"there is no torch layer for {op.kind}")


def _pointwise(node: Node, op: ops.Pointwise, in_place: bool) -> list[Constructor]:
    if isinstance(op, ops.Learned):
        return _make("Learned", {"shape": node.data.shape})
    if op.kind == "prelu":
        return _make("nn.PReLU", {"channels": node.inputs[-1].elements})
    if op.kind == "scale" and isinstance(op, ops.Scale):
        return _make("ChannelScale", {"channels": node.data.shape[1], "spatial_axes": len(node.data.shape) - 2})
    if op.kind in _IN_PLACE:
        return _make(f"nn.{_IN_PLACE[op.kind]}", inplace=(in_place, False))
    if op.kind in _WITH_SETTINGS:
        settings = {name: each if isinstance(each, str) else float(each) for name, each in (op.settings or {}).items()}
        return _make(f"nn.{_WITH_SETTINGS[op.kind]}", **{name: (each, None) for name, each in settings.items()})
    return []
