"""Rules for the TFLite operators that slide a window or hold products. Layouts are those of TFLite's schema."""

import struct
from math import prod

from tflite.Padding import Padding as PaddingMode

from convcost.graph import ops
from convcost.graph.ops.spatial import Padding, dilated, same_padding
from convcost.numbers.exact import Shape
from convcost.readers.tflite.call import PREVIOUS, OperatorCall, Said


def _window(call: OperatorCall, kernel: Shape, sizes: Shape) -> tuple[Shape, Padding, Shape]:
    """Stride, padding and dilation."""
    axes = "DHW"[-len(kernel) :]
    stride = tuple(call.option(f"Stride{axis}", 1) for axis in axes)
    dilation = tuple(call.option(f"Dilation{axis}Factor", 1) for axis in axes)
    if min(*stride, *dilation, *kernel) < 1:
        raise ValueError("a kernel, stride or dilation is below 1")
    if call.option("Padding") == PaddingMode.VALID:
        return stride, ((0, 0),) * len(kernel), dilation
    return stride, tuple(map(same_padding, sizes, kernel, stride, dilation)), dilation


def convolution(call: OperatorCall) -> Said:
    weight, channels_in = call.shape(1), call.shape()[-1]
    match call.operator.name:
        case "DEPTHWISE_CONV_2D":
            kernel, channels, groups = weight[1:3], weight[3], channels_in
        case "CONV_3D":
            kernel, channels, groups = weight[:3], weight[4], channels_in // weight[3]
        case _:
            kernel, channels, groups = weight[1:3], weight[0], channels_in // weight[3]
    if channels_in % groups or channels % groups:
        raise ValueError(f"its weights do not fit {channels_in} channels")
    op = ops.Conv("conv", kernel, *_window(call, kernel, call.shape()[1:-1]), True, channels, groups)
    return Said(op, call.with_weights(0, 1, 2))


def transposed_convolution(call: OperatorCall) -> Said:
    weight, sizes = call.shape(1), call.shape(2)[1:-1]
    kernel, channels = (weight[:3], weight[3]) if len(weight) == 5 else (weight[1:3], weight[0])
    stride, _, dilation = _window(call, kernel, sizes)
    overhangs = [dilated(k, d) - s for k, d, s in zip(kernel, dilation, stride)]
    cut = [0 if call.option("Padding") == PaddingMode.VALID else max(overhang, 0) for overhang in overhangs]
    padding, extra = tuple((each // 2, each - each // 2) for each in cut), tuple(max(-each, 0) for each in overhangs)
    op = ops.Conv("conv_transpose", kernel, stride, padding, dilation, True, channels, 1, True, extra)
    if call.stored[0] and call.stored[0].values:  # the size that it asks for may be one of several that fit
        wanted = zip(call.stored[0].values[1:-1], op.output_sizes(sizes), padding)
        op.padding = tuple((before, after + own - size) for size, own, (before, after) in wanted)
    return Said(op, call.with_weights(2, 1, 3))


def mediapipes_transposed_convolution(call: OperatorCall) -> Said:
    """Its options are a C struct: the padding (1 for same, 2 for valid), then the strides across and down."""
    mode, across, down = struct.unpack_from("<3i", call.operator.options)
    channels, *kernel, _ = call.shape(1)
    stride = down, across
    if min(*stride, *kernel) < 1:
        raise ValueError("a kernel or stride is below 1")
    # It cuts off what a plain convolution would add to an input of this size, which the builtin one does not.
    cut = [max(k - (n - 1) % s - 1, 0) if mode == 1 else 0 for n, k, s in zip(call.shape()[1:-1], kernel, stride)]
    padding = tuple((each // 2, each - each // 2) for each in cut)
    op = ops.Conv("conv_transpose", tuple(kernel), stride, padding, (1, 1), True, channels, 1, True, (0, 0))
    return Said(op, call.with_weights(0, 1, 2))


def pool(call: OperatorCall) -> Said:
    kernel, sizes = (call.option("FilterHeight"), call.option("FilterWidth")), call.shape()[1:-1]
    stride, padding, dilation = _window(call, kernel, sizes)
    kind = "maxpool" if call.operator.name == "MAX_POOL_2D" else "avgpool"
    if kernel == sizes and not any(map(any, padding)):  # the file does not say that it was global pooling
        return Said(ops.Reduce(f"global_{kind}", (1, 2)), call.data())
    return Said(ops.Pool(kind, kernel, stride, padding, dilation, True, counts_padding=False), call.data())


def dense(call: OperatorCall) -> list[Said]:
    """It takes any data as rows as long as its weight's."""
    data, *weights = call.with_weights(0, 1, 2)
    features = call.shape(1)[-1]
    shape = call.shape() if call.option("KeepNumDims") else (prod(call.shape()) // features, features)
    if shape == call.shape():
        return [Said(ops.MatMul.linear(len(shape)), [data, *weights])]
    return [Said(ops.Reshape("flatten", shape), [data]), Said(ops.MatMul.linear(2), [PREVIOUS, *weights])]


def matmul(call: OperatorCall) -> Said:
    operands = call.with_weights(0, 1)
    is_dense = len(call.shape(1)) == 2 and operands[1] is not None and operands[1].is_constant
    op = ops.MatMul.broadcasting(call.rank, len(call.shape(1)), "linear" if is_dense else "matmul")
    if call.option("AdjX"):
        op.left = (*op.left[:-2], *op.left[-2:][::-1])
    if call.option("AdjY"):
        op.right = (*op.right[:-2], *op.right[-2:][::-1])
    return Said(op, operands)


def recurrent(call: OperatorCall) -> Said:
    """An LSTM, an RNN or an SVDF. Each step meets each stored matrix once; the other operands are biases and state."""
    operands = [each for each in call.with_weights(*range(len(call.tensors))) if each]
    matrices = tuple(each.shape for each in operands[1:] if each.parameters and len(each.shape) == 2)
    return Said(ops.Recurrent(call.operator.name.rpartition("_")[2].lower(), matrices, {}), list(operands))  # type: ignore[arg-type]
