"""The ONNX nodes for each op that a spec can call."""

from typing import Any

from convcost.backends.onnx.attention import write_attention
from convcost.backends.onnx.resizing import write_resize
from convcost.backends.onnx.writer import Writer
from convcost.errors import ConvcostError
from convcost.graph import Node, ops
from convcost.graph.ops.spatial import Padding

_PLAIN = {name.lower(): name for name in "Relu Gelu Mish HardSwish Sigmoid Tanh Abs".split()}
_PLAIN |= {"global_avgpool": "GlobalAveragePool", "global_maxpool": "GlobalMaxPool"}


def write_layer(writer: Writer, node: Node, has_a_norm: bool) -> str:
    x, shape, add = writer.data, node.output.shape, writer.add
    match op := node.op:
        case _ if op.kind in _PLAIN:
            return add(_PLAIN[op.kind], x)
        case ops.MatMul(kind="matmul"):
            return add("MatMul", *(writer.names[tensor] for tensor in node.inputs))
        case ops.Conv() | ops.MatMul():
            operands = [x, writer.weight()]
            if node.operand("bias") or has_a_norm:
                operands.append(writer.weight("bias", 0) if node.operand("bias") else writer.near(0, shape[1:2]))
            if not isinstance(op, ops.Conv):
                return add("Gemm", *operands, transB=1)
            settings = _window(op) | {"group": op.groups, "dilations": op.dilation}
            if op.transposed:
                return add("ConvTranspose", *operands, output_padding=op.output_padding, **settings)
            return add("Conv", *operands, **settings)
        case ops.Pool(kind="maxpool"):
            return add("MaxPool", x, ceil_mode=op.ceil_mode, **_window(op))
        case ops.Pool():
            return add("AveragePool", x, ceil_mode=op.ceil_mode, count_include_pad=op.counts_padding, **_window(op))
        case ops.Resize():
            return write_resize(writer, node, op)
        case ops.Norm():
            return _norm(writer, node, op)
        case ops.LocalResponseNorm():
            return _local_response_norm(writer, node, op)
        case ops.MapAttention():
            return write_attention(writer, node, op)
        case ops.MapEmbedding():
            last = len(shape) - 1
            return add("Transpose", add("Gather", writer.weight(), x), perm=(0, last, *range(1, last)))
        case ops.Learned():
            sizes = add("Concat", add("Shape", writer.first_input, end=1), writer.constant(shape[1:]), axis=0)
            return add("Expand", writer.weight(), sizes)
        case ops.Reduce():
            return add("ReduceMean" if op.is_mean else "ReduceMax", x, writer.constant(op.axes))
        case ops.Permute():
            return add("Transpose", x, perm=op.order)
        case ops.Roll():
            return _roll(writer, node, op)
        case ops.Pointwise():
            return _pointwise(writer, node, op)
        case ops.Concat():
            return add("Concat", *(writer.names[tensor] for tensor in node.inputs), axis=op.axis)
        case ops.Reshape():
            return add("Flatten", x) if op.kind == "flatten" else writer.reshaped(x, shape)
        case ops.Slice():
            stops = [start + length for start, length in zip(op.starts, op.lengths)]
            return add("Slice", x, *map(writer.constant, (op.starts, stops, op.axes)))
        case ops.Pad():
            pads = writer.constant(_pads(((0, 0), (0, 0), *op.padding)))
            if node.output in writer.convolved:
                return add("Pad", x, pads)
            # Older ONNX Runtimes fold a pad into a pool wrongly, unless it names its axes.
            return add("Pad", x, pads, "", writer.constant(tuple(range(len(shape)))))
        case ops.Shuffle():
            return _shuffle(writer, node, op)
    raise ConvcostError(f"{node.name} ({op.kind}) cannot be written as ONNX.")


def _pads(padding: Padding) -> list[int]:
    return [before for before, _ in padding] + [after for _, after in padding]


def _window(op: ops.Windowed) -> dict[str, Any]:
    return {"kernel_shape": op.kernel, "strides": op.stride, "pads": _pads(op.padding)}


def _for_each_channel(writer: Writer, node: Node, role: str, near: float) -> str:
    """It is stored in torch's shape."""
    weight, axes = writer.weight(role, near), range(1, len(node.data.shape) - 1)
    return writer.add("Unsqueeze", weight, writer.constant(axes)) if axes else weight


def _pointwise(writer: Writer, node: Node, op: ops.Pointwise) -> str:
    x, add = writer.data, writer.add
    match op.kind:
        case "identity" | "dropout":
            return x
        case "relu6":
            return add("Clip", x, writer.constant(0, "float32"), writer.constant(6, "float32"))
        case "silu":
            return add("Mul", x, add("Sigmoid", x))
        case "hardsigmoid":
            return add("HardSigmoid", x, alpha=1 / 6)
        case "leaky_relu":
            return add("LeakyRelu", x, alpha=float((op.settings or {})["negative_slope"]))
        case "mul" if op.settings:
            return add("Mul", x, writer.constant(op.settings["other"], "float32"))
        case "prelu" | "scale":
            return add("PRelu" if op.kind == "prelu" else "Mul", x, _for_each_channel(writer, node, "weight", 0.5))
    rank = len(node.output.shape)
    total, *others = (
        writer.reshaped(writer.names[each], (*each.shape, *(1,) * missing))
        if (missing := rank - len(each.shape))
        else writer.names[each]
        for each in node.inputs
    )
    for other in others:
        total = add(op.kind.capitalize(), total, other)
    return total


def _norm(writer: Writer, node: Node, op: ops.Norm) -> str:
    x, shape, add = writer.data, node.data.shape, writer.add
    if op.kind == "softmax":
        return add("Softmax", x, axis=op.axes[0])
    if op.kind == "groupnorm":
        groups = writer.reshaped(x, (shape[0], op.groups, -1))
        normed = add("InstanceNormalization", groups, *_no_weights(writer, op.groups))
        scaled = add("Mul", writer.reshaped(normed, shape), _for_each_channel(writer, node, "weight", 1))
        return add("Add", scaled, _for_each_channel(writer, node, "bias", 0))
    weights = (
        (writer.weight("weight", 1), writer.weight("bias", 0)) if node.inputs[1:] else _no_weights(writer, shape[1])
    )
    if op.kind == "layernorm":
        last = len(shape) - 1
        normed = add("LayerNormalization", add("Transpose", x, perm=(0, *range(2, last + 1), 1)), *weights)
        return add("Transpose", normed, perm=(0, last, *range(1, last)))
    if op.kind == "instancenorm":
        return add("InstanceNormalization", x, *weights)
    return add("BatchNormalization", x, *weights, *writer.statistics())


def _no_weights(writer: Writer, channels: int) -> tuple[str, str]:
    return writer.constant([1] * channels, "float32"), writer.constant([0] * channels, "float32")


def _local_response_norm(writer: Writer, node: Node, op: ops.LocalResponseNorm) -> str:
    """ONNX Runtime's own takes only an odd size, and two spatial axes."""
    x, shape, add = writer.data, node.data.shape, writer.add
    if op.size % 2 and len(shape) == 4:
        return add("LRN", x, size=op.size)
    squares = writer.reshaped(add("Mul", x, x), (0, 1, shape[1], -1))
    padded = add("Pad", squares, writer.constant((0, 0, op.size // 2, 0, 0, 0, (op.size - 1) // 2, 0)))
    means = writer.reshaped(add("AveragePool", padded, kernel_shape=(op.size, 1)), shape)
    alpha, bias, beta = (writer.constant(each, "float32") for each in (op.alpha, op.bias, op.beta))
    return add("Div", x, add("Pow", add("Add", add("Mul", means, alpha), bias), beta))


def _roll(writer: Writer, node: Node, op: ops.Roll) -> str:
    x = writer.data
    for axis, start, length in zip(op.axes, op.starts, op.lengths):
        if start:
            cuts = ((start,), (length,), (axis,)), ((0,), (start,), (axis,))
            x = writer.add("Concat", *(writer.add("Slice", x, *map(writer.constant, cut)) for cut in cuts), axis=axis)
    return x


def _shuffle(writer: Writer, node: Node, op: ops.Shuffle) -> str:
    split, order = op.as_views(node.data.shape)
    return writer.reshaped(writer.add("Transpose", writer.reshaped(writer.data, split), perm=order), node.output.shape)
