"""What TensorFlow's converter would make of a network, written in Keras with its channels last."""

from math import prod

from convcost.graph import Graph, Node, Tensor, ops
from convcost.graph.ops.spatial import same_padding
from convcost.graph.program import Instruction, Program
from convcost.numbers.exact import Number, surely
from convcost.passes.folding import folded_norms

_OPERATORS = {
    **{kind: kind.upper() for kind in "add sub mul div relu relu6 leaky_relu prelu elu tanh abs exp softmax".split()},
    **{kind: kind.upper() for kind in "log_softmax pad neg sqrt rsqrt sum mean quantize dequantize cast".split()},
    "sigmoid": "LOGISTIC",
    "hardswish": "HARD_SWISH",
    "concat": "CONCATENATION",
    "stack": "PACK",
    "maxpool": "MAX_POOL_2D",
    "avgpool": "AVERAGE_POOL_2D",
    "adaptive_avgpool": "AVERAGE_POOL_2D",
    "global_avgpool": "MEAN",
    **dict.fromkeys(("global_maxpool", "amax"), "REDUCE_MAX"),
    "embedding": "GATHER",
    "linear": "FULLY_CONNECTED",
    "matmul": "BATCH_MATMUL",
    "conv_transpose": "TRANSPOSE_CONV",
    "pixel_shuffle": "DEPTH_TO_SPACE",
    "pixel_unshuffle": "SPACE_TO_DEPTH",
    "permute": "TRANSPOSE",
    "scale": "MUL",
    **dict.fromkeys(("flatten", "reshape"), "RESHAPE"),
    **dict.fromkeys(("slice", "crop", "select"), "STRIDED_SLICE"),
}
# These have no operator of their own, and become several.
_WRITTEN_OUT = {
    "batchnorm": ("MUL", "ADD"),
    "hardsigmoid": ("ADD", "MUL"),
    "shuffle": ("RESHAPE", "TRANSPOSE", "RESHAPE"),
}
_TAKE_AN_ACTIVATION = "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED ADD SUB MUL".split()
_SETTINGS = {"PAD": 1, "MEAN": 1, "SUM": 1, "REDUCE_MAX": 1, "RESHAPE": 1, "TRANSPOSE": 1, "STRIDED_SLICE": 3}
_SETTINGS |= {"TRANSPOSE_CONV": 1, "RESIZE_BILINEAR": 1, "RESIZE_NEAREST_NEIGHBOR": 1}
_CHANGES_OF_LAYOUT = ((0, 3, 1, 2), (0, 2, 3, 1), (0, 2, 1))

# In a file, beside the weights: the mean of what the converter wrote, names included.
_FILE_BYTES = 600
_TENSOR_BYTES = 180
_OPERATOR_BYTES = 100
_SCALE_BYTES = 12  # a scale and a zero point


def converted(graph: Graph) -> Program:
    converter = _Converter(graph)
    for node in graph.nodes:
        if not isinstance(node.op, ops.Absorbed):
            converter.convert(node)
    inputs = tuple(port.tensor for port in graph.inputs)
    outputs = tuple(converter.stored(port.tensor) for port in graph.outputs)
    tensors = {tensor for each in converter.instructions for tensor in (*each.inputs, *each.outputs)}
    return Program(tuple(converter.instructions), inputs, outputs, len({*tensors, *inputs}))


def file_bytes(program: Program) -> Number:
    constants = {tensor for each in program.instructions for tensor in each.inputs if tensor.is_constant}
    scales = sum([2 * each.channels for each in program.instructions if each.has_channel_scales])  # weight and bias
    records = _FILE_BYTES + _TENSOR_BYTES * program.tensors + _OPERATOR_BYTES * len(program.instructions)
    return records + _SCALE_BYTES * scales + sum([tensor.bytes for tensor in constants])


class _Converter:
    def __init__(self, graph: Graph) -> None:
        self.instructions: list[Instruction] = []
        self._folded = folded_norms(graph)
        self._readers = graph.count_readers()
        self._same_as: dict[Tensor, Tensor] = {}
        self._takes_an_activation: set[Tensor] = set()
        self._with_height: set[Tensor] = set()  # 1-D feature maps that are held as 2-D ones
        self._settings: dict[str, tuple[Tensor, ...]] = {}

    def stored(self, tensor: Tensor) -> Tensor:
        if tensor.is_constant:
            return tensor.parameters[0] if len(tensor.parameters) == 1 else tensor
        return self._same_as.get(tensor, tensor)

    def convert(self, node: Node) -> None:
        op = node.op
        if isinstance(op, ops.Learned):  # it stays in flash
            self._same_as[node.output] = node.data
            return
        is_fused = (
            op.kind in ("relu", "relu6") and node.data in self._takes_an_activation and self._readers[node.data] == 1
        )
        if is_fused or node in self._folded or self._vanishes(node):
            self._same_as[node.output] = self.stored(node.data)
            if node in self._folded and node.data in self._takes_an_activation:
                self._takes_an_activation.add(node.output)
            return
        inputs = [self.stored(tensor) for tensor in node.inputs]
        inputs[0] = self._laid_out_for(node, inputs[0])
        if isinstance(op, ops.Windowed) and op.kind != "conv_transpose":
            inputs[0] = self._padded(node, op, inputs[0])
        if op.kind == "silu":
            self._add(node, "MUL", [inputs[0], self._add(node, "LOGISTIC", inputs, node.output.like())], node.output)
            return
        *before, operator = _WRITTEN_OUT.get(op.kind) or (_operator_of(node),)
        for each in before:  # a norm's scale goes to the first, and its bias to the second
            inputs = [self._add(node, each, inputs[:2], node.output.like()), *inputs[2:3]]
        self._add(node, operator, inputs, node.output)
        if operator in _TAKE_AN_ACTIVATION:
            self._takes_an_activation.add(node.output)

    def _vanishes(self, node: Node) -> bool:
        op = node.op
        if isinstance(op, ops.Permute):
            return op.order in _CHANGES_OF_LAYOUT
        is_after_a_global_pool = op.kind in ("flatten", "reshape") and surely(prod(node.data.shape[2:]) == 1)
        return op.changes_nothing(node) or op.kind == "copy" or (is_after_a_global_pool and len(node.output.shape) == 2)

    def _laid_out_for(self, node: Node, data: Tensor) -> Tensor:
        """There are only 2-D windows, so a 1-D feature map is reshaped on the way to its first, and after its last."""
        if len(node.data.shape) != 3:
            return data
        is_on_rows = isinstance(node.op, ops.Reduce | ops.MatMul | ops.Pad) or node.op.kind == "leaky_relu"
        has_height = data in self._with_height
        wants_height = len(node.op.window) == 1 or (has_height and not is_on_rows)
        if wants_height:
            self._with_height.add(node.output)
        if wants_height == has_height:
            return data
        reshaped = self._same_as[node.data] = self._add(node, "RESHAPE", [data], data.like())
        if wants_height:
            self._with_height.add(reshaped)
        return reshaped

    def _padded(self, node: Node, op: ops.Windowed, data: Tensor) -> Tensor:
        """A kernel pads only as `same` does. Any other padding, such as PyTorch's at stride 2, is a copy."""
        axes = op.spatial_axes(node)
        same = tuple(map(same_padding, node.data.shape[axes.start : axes.stop], op.kernel, op.stride, op.dilation))
        if not any(map(any, op.padding)) or op.padding == same:
            return data
        extra = dict(zip(axes, map(sum, op.padding)))
        shape = tuple([size + extra.get(axis, 0) for axis, size in enumerate(node.data.shape)])
        if len(shape) > 3:
            return self._add(node, "PAD", [data], data.like(shape))
        padded = self._add(node, "PAD", [self._add(node, "RESHAPE", [data], data.like())], data.like(shape))
        return self._add(node, "RESHAPE", [padded], padded.like())

    def _add(self, node: Node, operator: str, inputs: list[Tensor], output: Tensor) -> Tensor:
        channels, is_quantized = 0, not output.is_real_or_complex
        if node.op.multiplies and output is node.output and inputs[1:] and inputs[1].is_constant:
            channels = node.op.channels if isinstance(node.op, ops.Conv) else output.shape[-1]
            has_bias = node.operand("bias") or isinstance(node.op, ops.Conv) or node in self._folded.values()
            inputs = [
                *inputs[:2],
                *([Tensor.constant((channels,), "int32" if is_quantized else "float32")] if has_bias else []),
            ]
        # Equal settings, such as the axes of a mean, are stored once.
        settings = self._settings.setdefault(
            operator, tuple(Tensor.constant((2,), "int32") for _ in range(_SETTINGS.get(operator, 0)))
        )
        has_scales = is_quantized and not surely(channels == 0)
        self.instructions.append(
            Instruction(node.name, operator, (*inputs, *settings), (output,), channels, has_scales)
        )
        return output


def _operator_of(node: Node) -> str:
    """One that is not known keeps its own name."""
    match op := node.op:
        case ops.Conv(kind="conv") if len(op.kernel) < 3:
            return "DEPTHWISE_CONV_2D" if op.is_depthwise(node) else "CONV_2D"
        case ops.Windowed() if len(op.kernel) > 2:
            return f"3-D {op.kind}"
        case ops.Resize(kind="upsample"):
            return "RESIZE_NEAREST_NEIGHBOR" if "nearest" in op.mode else "RESIZE_BILINEAR"
    return _OPERATORS.get(op.kind, op.kind)
