"""Rules for the ONNX operators that slide a window or hold products. Defaults are from the operator specification."""

from numpy import broadcast_shapes
from onnx import TensorProto

from convcost import ops, phrases
from convcost.dims import Shape
from convcost.errors import ConvcostError
from convcost.graph import Tensor
from convcost.ops.spatial import Padding, dilated, same_padding
from convcost.readers.onnx.call import Call, Step


def _split(call: Call) -> tuple[int, Shape]:
    """The data's channels and spatial sizes."""
    shape = call.shape()
    return (shape[-1], shape[1:-1]) if call.channels_last else (shape[1], shape[2:])


def _joined(call: Call, channels: int, sizes: Shape) -> Shape:
    if min(sizes) < 1:
        raise ConvcostError("the kernel is larger than its input")
    return (call.shape()[0], *sizes, channels) if call.channels_last else (call.shape()[0], channels, *sizes)


def _window(call: Call, kernel: Shape) -> tuple[Shape, Padding, Shape]:
    """Stride, padding and dilation."""
    rank, sizes = len(kernel), _split(call)[1]
    if len(sizes) != rank:
        raise ConvcostError(f"the kernel has {rank} axes, but the input has {len(sizes)} spatial ones")
    stride, dilation = (tuple(call.get(name) or (1,) * rank) for name in ("strides", "dilations"))
    mode = call.get("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        padding = tuple(map(same_padding, sizes, kernel, stride, dilation))
        return stride, padding if mode == "SAME_UPPER" else tuple(sides[::-1] for sides in padding), dilation
    pads = (mode != "VALID" and call.get("pads")) or (0,) * 2 * rank
    return stride, tuple(zip(pads[:rank], pads[rank:])), dilation


def convolution(call: Call) -> Step:
    weight, groups = call.shape(1), call.get("group", 1)
    if call.standard.channels_last:
        weight = (weight[0], weight[-1], *weight[1:-1])
    is_deformable = call.op_type == "DeformConv"
    kind = "deform_conv" if is_deformable else "conv"
    op = ops.Conv(kind, weight[2:], *_window(call, weight[2:]), call.channels_last, groups, deformable=is_deformable)
    channels, sizes = _split(call)
    if channels != weight[1] * groups:
        raise ConvcostError(f"the weights take {weight[1] * groups} channels, but the input has {channels}")
    return Step(op, call.with_weights(), [_joined(call, weight[0], op.output_sizes(sizes))])


def transposed_convolution(call: Call) -> Step:
    weight, groups = call.shape(1), call.get("group", 1)
    kernel, (channels, sizes) = weight[2:], _split(call)
    if channels != weight[0]:
        raise ConvcostError(f"the weights take {weight[0]} channels, but the input has {channels}")
    stride, padding, dilation = _window(call, kernel)
    extra = tuple(call.get("output_padding") or (0,) * len(kernel))
    wanted = call.get("output_shape")
    if not wanted and call.get("auto_pad", "").startswith("SAME"):
        wanted = [size * step for size, step in zip(sizes, stride)]
    if wanted:
        axes = zip(sizes, stride, kernel, dilation, extra, wanted[-len(kernel) :])
        totals = [(size - 1) * s + dilated(k, d) + more - goal for size, s, k, d, more, goal in axes]
        befores = [total // 2 if call.get("auto_pad") == "SAME_UPPER" else total - total // 2 for total in totals]
        padding = tuple((max(before, 0), total - max(before, 0)) for before, total in zip(befores, totals))
    op = ops.Conv("conv_transpose", kernel, stride, padding, dilation, False, groups, True, extra)
    return Step(op, call.with_weights(), [_joined(call, weight[1] * groups, op.output_sizes(sizes))])


def pool(call: Call) -> Step:
    kernel = tuple(call.attributes["kernel_shape"])
    rounds_up = bool(call.get("ceil_mode")) and not call.get("auto_pad", "").startswith("SAME")
    kind = "maxpool" if call.op_type == "MaxPool" else "avgpool"
    op = ops.Pool(kind, kernel, *_window(call, kernel), call.channels_last, rounds_up)
    channels, sizes = _split(call)
    # Before opset 22, ONNX's inference keeps a last window that starts in the padding. Runtimes drop it, as we do.
    return Step(op, call.data(), [_joined(call, channels, op.output_sizes(sizes))] * len(call.node.output))


def global_pool(call: Call) -> Step:
    channels, sizes = _split(call)
    first = 1 if call.channels_last else 2
    op = ops.Reduce(
        "global_maxpool" if "Max" in call.op_type else "global_avgpool", tuple(range(first, first + len(sizes)))
    )
    return Step(op, call.data(), [_joined(call, channels, (1,) * len(sizes))])


def _contract(call: Call, op: ops.MatMul, inputs: list[Tensor]) -> Step:
    sizes: dict[object, int] = {}
    for labels, tensor in zip((op.left, op.right), inputs):
        for label, size in zip(labels, tensor.shape):
            known = sizes.setdefault(label, size)
            if label == "in" and size != known:
                shapes = " by ".join(phrases.shape(tensor.shape) for tensor in inputs[:2])
                raise ConvcostError(f"cannot multiply {shapes}")
            sizes[label] = broadcast_shapes((known,), (size,))[0]
    return Step(op, inputs, [tuple(sizes[label] for label in op.result)])


def matmul(call: Call) -> Step:
    inputs = call.with_weights()
    is_dense = call.op_type == "Gemm" or (inputs[1].is_constant and len(call.shape(1)) == 2)
    op = ops.MatMul.broadcasting(call.rank, len(call.shape(1)), "linear" if is_dense else "matmul")
    if call.get("transBatchA") or call.get("transBatchB"):
        return Step(ops.Uncounted(call.node.op_type), inputs)
    left, right = (
        (*each[:-2], *each[-2:][::-1]) if call.get(flag) else each
        for each, flag in ((op.left, "transA"), (op.right, "transB"))
    )
    return _contract(call, ops.MatMul(op.kind, left, right, op.result), inputs)


def packed_matmul(call: Call) -> Step:
    """MatMulNBits: several weights to a byte."""
    shape, packed = (call.attributes["N"], call.attributes["K"]), call.present[1]
    for source in packed.stored_in:
        source.shape, source.element_type = shape, TensorProto.INT4 if call.get("bits", 4) == 4 else source.element_type
    return _contract(call, ops.MatMul.linear(call.rank), call.with_weights())


def einsum(call: Call) -> Step:
    equation = call.attributes["equation"]
    op = ops.MatMul.from_equation(equation, [len(call.shape(number)) for number in range(len(call.operands))])
    if op:
        return _contract(call, op, call.with_weights())
    terms, arrow, result = equation.partition("->")
    keeps_all = arrow and set(filter(str.isalpha, terms)) <= set(result)
    is_free = len(call.operands) == 1 or keeps_all
    return Step((ops.Opaque if is_free else ops.Uncounted)("Einsum"), call.with_learned())


def recurrent(call: Call) -> Step:
    hidden, gates = call.attributes["hidden_size"], {"RNN": 1, "GRU": 3, "LSTM": 4}[call.op_type]
    directions = 2 if call.get("direction") == "bidirectional" else 1
    first, second, features = call.shape()
    matrices = ((gates * hidden, features), (gates * hidden, hidden)) * directions
    if call.get("layout"):
        sequence, state = (first, second, directions, hidden), (first, directions, hidden)
    else:
        sequence, state = (first, directions, second, hidden), (directions, second, hidden)
    states = [
        operand.tensor(is_weight=number == 7) for number, operand in enumerate(call.operands) if operand and number > 3
    ]
    op = ops.Recurrent(call.op_type.lower(), matrices)
    return Step(op, call.with_weights(4) + states, [sequence, state, state][: len(call.node.output)])


def attention(call: Call) -> Step:
    past = call.shape(4)[2] if len(call.operands) > 4 and call.operands[4] else 0
    heads = call.get("q_num_heads") if call.rank == 3 else None
    return Step(ops.Attention("attention", heads, past), call.data(len(call.operands)))
