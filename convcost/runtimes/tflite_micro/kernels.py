"""What TFLite Micro's reference kernels ask of the arena, beside their operands.

The sizes were read from `print_allocations()` on a 64-bit host. A 32-bit device has smaller pointers, and keeps less.
"""

from math import prod

from convcost.graph.program import Instruction, Program
from convcost.numbers.exact import Number

_INTERPRETER = 720  # the allocator, the planner, and the records of one input and one output
_EACH_FURTHER_PORT = 104
_TENSOR = 24
_OPERATOR = 64
_CHANNEL = 8  # a multiplier and a shift
_INT16_TABLES = 2 * 513 * 2  # of a softmax

# Each kernel's own record and its settings.
_BY_RECORD = {
    16: """LOGISTIC TANH EXPAND_DIMS SQUEEZE TRANSPOSE SHAPE PACK UNPACK SLICE SPLIT SPLIT_V CAST GATHER GATHER_ND FILL
        RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND
        MAXIMUM MINIMUM ARG_MAX ARG_MIN NEG FLOOR CEIL ROUND EXP LOG SIN COS SQRT SQUARE FLOOR_DIV FLOOR_MOD ZEROS_LIKE
        LOGICAL_AND LOGICAL_OR LOGICAL_NOT SELECT_V2 BROADCAST_TO BROADCAST_ARGS REVERSE_V2 CALL_ONCE READ_VARIABLE
        ASSIGN_VARIABLE EMBEDDING_LOOKUP L2_POOL_2D""",
    40: """RESHAPE RELU RELU6 LEAKY_RELU PRELU HARD_SWISH ABS RSQRT DEQUANTIZE L2_NORMALIZATION MIRROR_PAD CUMSUM
        LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL""",
    64: "MUL DIV PAD PADV2 QUANTIZE LOG_SOFTMAX VAR_HANDLE",
    80: """ADD SUB SQUARED_DIFFERENCE AVERAGE_POOL_2D MAX_POOL_2D MEAN SUM REDUCE_MAX REDUCE_MIN SVDF BATCH_MATMUL""",
    96: "SOFTMAX CONCATENATION STRIDED_SLICE",
    112: "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED",
    256: "ELU",
    768: "UNIDIRECTIONAL_SEQUENCE_LSTM",
}
RECORDS = {operator: size for size, operators in _BY_RECORD.items() for operator in operators.split()}
CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")


def unknown_operators(program: Program) -> list[str]:
    """Custom ones, loops, and those that TFLite Micro lacks."""
    return sorted({instruction.operator for instruction in program.instructions} - RECORDS.keys())


def obstacle_in(program: Program) -> str:
    if program.has_stale_shapes:
        return "some of its stored shapes are placeholders, so convert it with a fixed batch"
    for instruction in program.instructions:
        dtypes = [tensor.dtype for tensor in instruction.inputs]
        if "float16" in dtypes or "bfloat16" in dtypes:
            return "it has 16-bit floats"
        if instruction.operator in (*CONVOLUTIONS, "FULLY_CONNECTED") and {"float32", "int8"} <= set(dtypes):
            return "it is hybrid, with int8 weights and float activations"
    return ""


def persistent_bytes(program: Program) -> Number:
    operators = [*(instruction.operator for instruction in program.instructions), *program.setup]
    total = _INTERPRETER + _EACH_FURTHER_PORT * max(0, len(program.inputs) + len(program.outputs) - 2)
    total += _TENSOR * program.tensors + sum([_OPERATOR + RECORDS.get(operator, 0) for operator in operators])
    return total + sum([aligned(tensor.bytes) for tensor in program.state]) + sum(map(_tables_of, program.instructions))


def _tables_of(instruction: Instruction) -> Number:
    if instruction.operator in CONVOLUTIONS:  # even in float32
        return _CHANNEL * instruction.channels
    if instruction.operator == "FULLY_CONNECTED" and instruction.has_channel_scales:
        return _CHANNEL * instruction.channels
    return _INT16_TABLES if instruction.operator == "SOFTMAX" and instruction.inputs[0].dtype == "int16" else 0


def aligned(size: Number) -> Number:
    return (size + 15) // 16 * 16


def scratch_of(instruction: Instruction) -> list[Number]:
    """The sizes of the buffers that it has only while it runs."""
    if not (instruction.inputs and instruction.outputs):
        return []
    inputs, result = instruction.inputs, instruction.outputs[0]
    sums = [] if result.is_real_or_complex else [4 * result.elements]
    match instruction.operator:
        case "MEAN" | "SUM":
            return [*sums, 4 * len(inputs[0].shape), 4 * inputs[-1].elements]
        case "REDUCE_MAX" | "REDUCE_MIN":
            return [4 * len(inputs[0].shape), 4 * inputs[-1].elements]
        case "TRANSPOSE_CONV":
            return [2 * size for size in sums] if result.dtype == "int16" else sums
        case "SVDF":
            return [4 * inputs[0].shape[0] * inputs[1].shape[0], *sums]
        case "UNIDIRECTIONAL_SEQUENCE_LSTM":
            return [inputs[-1].bytes if inputs[-1].shape[1:] else 4 * prod(result.shape[::2])] * 4
    return [each.elements for each in inputs[1:2] if each.dtype == "int4"]  # its weights, unpacked
