"""Rules for the ONNX operators that slide a window or hold products. Defaults are from the operator specification."""

from convcost.errors import ConvcostError
from convcost.graph import ops
from convcost.graph.ops.spatial import Padding, dilated, same_padding
from convcost.numbers.exact import Shape
from convcost.readers.onnx.node import PREVIOUS, NodeTranslation, OnnxNode


def _split(call: OnnxNode) -> tuple[int, Shape]:
    """The data's channels and spatial sizes."""
    shape = call.shape()
    return (shape[-1], shape[1:-1]) if call.channels_last else (shape[1], shape[2:])


def _window(call: OnnxNode, kernel: Shape) -> tuple[Shape, Padding, Shape]:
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


def convolution(call: OnnxNode) -> NodeTranslation | list[NodeTranslation]:
    weight, groups = call.shape(1), call.get("group", 1)
    if call.node.op_type == "NhwcConv":
        weight = (weight[0], weight[-1], *weight[1:-1])
    op = ops.Conv("conv", weight[2:], *_window(call, weight[2:]), call.channels_last, weight[0], groups)
    if (channels := _split(call)[0]) != weight[1] * groups:
        raise ConvcostError(f"the weights take {weight[1] * groups} channels, but the input has {channels}")
    if call.op_type != "DeformConv":
        return [NodeTranslation(op, call.with_weights(3)), *_fused_after(call)]
    op.kind = "deform_conv"
    data, kernel, offsets, bias, mask, *_ = [*call.by_place(are_weights=True), None, None]
    return NodeTranslation(op, [data, kernel, bias, offsets, mask])


def _fused_after(call: OnnxNode) -> list[NodeTranslation]:
    """ONNX Runtime's FusedConv adds a residual, and then applies an activation."""
    steps = []
    if residual := call.given(3) if "Fused" in call.node.op_type else None:
        steps.append(NodeTranslation(ops.Pointwise("add"), [PREVIOUS, residual.tensor()]))
    if name := call.get("activation"):
        steps.append(
            NodeTranslation(
                ops.pointwise({"LeakyRelu": "leaky_relu", "Clip": "clamp"}.get(name, name.lower())), [PREVIOUS]
            )
        )
    return steps


def transposed_convolution(call: OnnxNode) -> NodeTranslation:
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
    op = ops.Conv("conv_transpose", kernel, stride, padding, dilation, False, weight[1] * groups, groups, True, extra)
    return NodeTranslation(op, call.with_weights())


def pool(call: OnnxNode) -> NodeTranslation:
    kernel = tuple(call.attributes["kernel_shape"])
    stride, padding, dilation = _window(call, kernel)
    # Exporters write global pooling so, and the file does not say that it was.
    if kernel == _split(call)[1] and not any(map(any, padding)) and len(call.node.output) == 1:
        return global_pool(call)
    rounds_up = bool(call.get("ceil_mode")) and not call.get("auto_pad", "").startswith("SAME")
    kind = "maxpool" if call.op_type == "MaxPool" else "avgpool"
    op = ops.Pool(
        kind, kernel, stride, padding, dilation, call.channels_last, rounds_up, bool(call.get("count_include_pad"))
    )
    # Before opset 22, ONNX's inference keeps a last window that starts in the padding. Runtimes drop it, as we do.
    return NodeTranslation(op, call.data(), [op.shape(*call.data())] * len(call.node.output))


def global_pool(call: OnnxNode) -> NodeTranslation:
    first = 1 if call.channels_last else 2
    kind = "global_maxpool" if "Max" in call.op_type else "global_avgpool"
    return NodeTranslation(ops.Reduce(kind, tuple(range(first, first + call.rank - 2))), call.data())


def matmul(call: OnnxNode) -> NodeTranslation:
    inputs = call.with_weights()
    is_dense = call.op_type == "Gemm" or (inputs[1].is_constant and len(call.shape(1)) == 2)
    op = ops.MatMul.broadcasting(call.rank, len(call.shape(1)), "linear" if is_dense else "matmul")
    if call.get("transBatchA") or call.get("transBatchB"):
        return NodeTranslation(ops.Uncounted(call.node.op_type), inputs)
    left, right = (
        (*each[:-2], *each[-2:][::-1]) if call.get(flag) else each
        for each, flag in ((op.left, "transA"), (op.right, "transB"))
    )
    return NodeTranslation(
        ops.MatMul(op.kind, left, right, op.result, call.get("alpha", 1), call.get("beta", 1)), inputs
    )


def packed_matmul(call: OnnxNode) -> NodeTranslation:
    """MatMulNBits: several weights to a byte."""
    shape, packed = (call.attributes["N"], call.attributes["K"]), call.present[1]
    for source in packed.stored_in:
        source.shape, source.packed_dtype = shape, {2: "int2", 4: "int4"}.get(call.get("bits", 4), "")
    return NodeTranslation(ops.MatMul.linear(call.rank), call.with_weights())


def einsum(call: OnnxNode) -> NodeTranslation:
    equation = call.attributes["equation"]
    op = ops.MatMul.from_equation(equation, [len(call.shape(number)) for number in range(len(call.operands))])
    if op:
        return NodeTranslation(op, call.with_weights())
    terms, arrow, result = equation.partition("->")
    keeps_all = arrow and set(filter(str.isalpha, terms)) <= set(result)
    is_free = len(call.operands) == 1 or keeps_all
    return NodeTranslation((ops.Opaque if is_free else ops.Uncounted)("Einsum"), call.with_learned())


def recurrent(call: OnnxNode) -> NodeTranslation:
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
    op = ops.Recurrent(call.op_type.lower(), matrices, call.attributes)
    return NodeTranslation(op, call.with_weights(4) + states, [sequence, state, state][: len(call.node.output)])


def attention(call: OnnxNode) -> NodeTranslation:
    past = call.shape(4)[2] if len(call.operands) > 4 and call.operands[4] else 0
    heads = call.get("q_num_heads") if call.rank == 3 else None
    op = ops.Attention("attention", heads, past, bool(call.get("is_causal")), call.get("scale"))
    return NodeTranslation(op, call.by_place(), is_inferred=True)
