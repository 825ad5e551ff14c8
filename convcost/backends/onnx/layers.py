"""The ONNX nodes for each op that a spec can call."""

from typing import Any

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
        case ops.Conv() | ops.MatMul():
            bias = [writer.near(0, shape[1:2])] if has_a_norm or node.operand("bias") else []
            operands = x, writer.weight(node.inputs[1]), *bias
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
        case ops.Resize(mode="area"):  # with windows of one size, where torch's may differ by a pixel
            strides = [max(1, old // new) for old, new in zip(node.data.shape[2:], op.sizes)]
            kernel = [old - (new - 1) * stride for old, new, stride in zip(node.data.shape[2:], op.sizes, strides)]
            if min(kernel) < 1:
                return add("Resize", x, "", "", writer.constant(shape))
            return add("AveragePool", x, kernel_shape=kernel, strides=strides)
        case ops.Resize():
            way = "asymmetric" if op.mode == "nearest" else "half_pixel"
            settings = {"mode": op.mode, "nearest_mode": "floor", "coordinate_transformation_mode": way}
            return add("Resize", x, "", "", writer.constant(shape), **settings)
        case ops.Norm():
            return _norm(writer, node, op)
        case ops.LocalResponseNorm():
            return add("LRN", x, size=op.size | 1)  # ONNX Runtime takes only odd sizes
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
            return add("Pad", x, writer.constant(_pads(((0, 0), (0, 0), *op.padding))))
        case ops.Shuffle():
            return _shuffle(writer, node, op)
    raise ConvcostError(f"{node.name} ({op.kind}) cannot be written as ONNX.")


def _pads(padding: Padding) -> list[int]:
    return [before for before, _ in padding] + [after for _, after in padding]


def _window(op: ops.Windowed) -> dict[str, Any]:
    return {"kernel_shape": op.kernel, "strides": op.stride, "pads": _pads(op.padding)}


def _for_each_channel(node: Node) -> tuple[int, ...]:
    return node.data.shape[1], *(1 for _ in node.data.shape[2:])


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
        case "prelu" | "scale":
            return add("PRelu" if op.kind == "prelu" else "Mul", x, writer.near(0.5, _for_each_channel(node)))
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
        return add("Softmax", x, axis=1)
    if op.kind == "groupnorm":
        groups = writer.reshaped(x, (shape[0], op.groups, -1))
        normed = add("InstanceNormalization", groups, writer.near(1, (op.groups,)), writer.near(0, (op.groups,)))
        scaled = add("Mul", writer.reshaped(normed, shape), writer.near(1, _for_each_channel(node)))
        return add("Add", scaled, writer.near(0, _for_each_channel(node)))
    weights = writer.near(1, shape[1:2]), writer.near(0, shape[1:2])
    if op.kind == "layernorm":
        last = len(shape) - 1
        normed = add("LayerNormalization", add("Transpose", x, perm=(0, *range(2, last + 1), 1)), *weights)
        return add("Transpose", normed, perm=(0, last, *range(1, last)))
    if op.kind == "instancenorm":
        return add("InstanceNormalization", x, *weights)
    return add("BatchNormalization", x, *weights, writer.near(0, shape[1:2]), writer.near(1, shape[1:2]))


def _shuffle(writer: Writer, node: Node, op: ops.Shuffle) -> str:
    batch, _, *sizes = node.data.shape
    rank = len(sizes)
    if op.kind == "pixel_shuffle":
        split = (batch, -1, *(op.factor,) * rank, *sizes)
        order = [0, 1, *(axis for place in range(2, 2 + rank) for axis in (place + rank, place))]
    elif op.kind == "pixel_unshuffle":
        split = (batch, -1, *(part for size in sizes for part in (size // op.factor, op.factor)))
        order = [0, 1, *range(3, 2 + 2 * rank, 2), *range(2, 2 + 2 * rank, 2)]
    else:
        split, order = (batch, op.factor, -1, *sizes), [0, 2, 1, *range(3, 3 + rank)]
    return writer.reshaped(writer.add("Transpose", writer.reshaped(writer.data, split), perm=order), node.output.shape)
