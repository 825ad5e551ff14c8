"""Which op each TFLite operator is."""

from collections.abc import Callable
from math import prod

from convcost.graph import ops
from convcost.numbers import formatting
from convcost.readers.tflite import products
from convcost.readers.tflite.call import PREVIOUS, NotStored, OperatorCall, Said

_KINDS = {"LOGISTIC": "sigmoid", "HARD_SWISH": "hardswish", "RELU_N1_TO_1": "hardtanh", "ADD_N": "add"}
_KINDS |= {
    "REDUCE_MAX": "amax",
    "REDUCE_MIN": "amin",
    "L2_NORMALIZATION": "lpnorm",
    "SELECT": "where",
    "SELECT_V2": "where",
}
# By their number in the schema.
FUSED_ACTIVATIONS = {1: "relu", 2: "hardtanh", 3: "relu6", 4: "tanh"}


def kind_of(operator: str) -> str:
    return _KINDS.get(operator) or operator.lower().removeprefix("reduce_")


def _unary(call: OperatorCall) -> Said:
    name = call.operator.name
    return Said(ops.pointwise(kind_of(name)), call.with_weights(0, 1) if name == "PRELU" else call.data())


def _retyped(call: OperatorCall) -> Said:
    return Said(ops.Cast(kind_of(call.operator.name), to=call.results[0].dtype), call.data())


def _elementwise(call: OperatorCall) -> Said:
    kind, operands = kind_of(call.operator.name), call.with_learned()
    number = call.stored[-1] and call.stored[-1].values
    if kind in ("add", "sub", "mul", "div", "pow") and number and len(number) == 1 and len(call.shape(-1)) <= call.rank:
        return Said(ops.Pointwise(kind, {"exponent" if kind == "pow" else "other": number[0]}), operands[:1])
    return Said(ops.Pointwise(kind), operands)


def _norm(call: OperatorCall) -> Said:
    return Said(ops.Norm(kind_of(call.operator.name), (call.rank - 1,)), call.data())


def _reduce(call: OperatorCall) -> Said:
    axes = tuple(sorted({axis % call.rank for axis in call.values(1)}))
    kind = kind_of(call.operator.name)
    if call.rank > 2 and axes == tuple(range(1, call.rank - 1)) and kind in ("mean", "amax"):
        kind = "global_avgpool" if kind == "mean" else "global_maxpool"
    return Said(ops.Reduce(kind, axes, len(call.results[0].shape) == call.rank), call.data())


def _reshape(call: OperatorCall) -> Said:
    result, elements = call.results[0], prod(call.shape())
    sizes = list(result.shape)
    if prod(sizes) != elements:  # the input is not the stored one
        if call.operator.name != "RESHAPE":
            own = iter([size for size, old in zip(call.shape(), call.stored[0].shape) if (size, old) != (1, 1)])  # type: ignore[union-attr]
            sizes = [next(own, 1) if size != 1 or axis in result.open_axes else 1 for axis, size in enumerate(sizes)]
        elif len(result.open_axes) <= 1:
            axis = (*result.open_axes, 0)[0]
            sizes[axis] = elements * sizes[axis] // prod(sizes)
    return Said(ops.Reshape("reshape", tuple(sizes)), call.data())


def _transpose(call: OperatorCall) -> Said:
    return Said(ops.Permute("permute", tuple(axis % call.rank for axis in call.values(1))), call.data())


def _concat(call: OperatorCall) -> Said:
    return Said(ops.Concat("concat", call.option("Axis") % call.rank), call.with_learned())


def _stack(call: OperatorCall) -> Said:
    return Said(ops.Stack("stack", call.option("Axis") % (call.rank + 1)), call.with_learned())


def _pad(call: OperatorCall) -> Said:
    sizes = call.values(1)
    mode = "reflect" if call.operator.name == "MIRROR_PAD" else "constant"
    return Said(
        ops.Pad("pad", tuple(zip(sizes[::2], sizes[1::2])), mode, None if call.tensors[2:] else 0.0), call.data()
    )


def _slice(call: OperatorCall) -> Said:
    shape, starts = call.shape(), tuple(call.values(1))
    lengths = tuple(
        size - start if length < 0 else length for size, start, length in zip(shape, starts, call.values(2))
    )
    return Said(ops.Slice("slice", tuple(range(len(starts))), starts, lengths), call.data())


def _strided_slice(call: OperatorCall) -> list[Said]:
    if call.option("EllipsisMask") or call.option("NewAxisMask") or call.option("Offset") or min(call.values(3)) < 1:
        raise NotStored
    cuts, dropped = [], []
    for axis, (size, start, stop, step) in enumerate(zip(call.shape(), *map(call.values, (1, 2, 3)))):
        start = None if call.option("BeginMask") >> axis & 1 else start
        stop = None if call.option("EndMask") >> axis & 1 else stop
        if call.option("ShrinkAxisMask") >> axis & 1:
            dropped.append(Said(ops.Select("select", axis, start or 0), [PREVIOUS]))
        elif len(kept := range(size)[start:stop:step]) != size:
            cuts.append((axis, kept.start, len(kept), step))
    sliced = ops.Slice("slice", *map(tuple, zip(*cuts))) if cuts else ops.Identity("slice")  # type: ignore[arg-type]
    return [Said(sliced, call.data()), *reversed(dropped)]


def _split(call: OperatorCall) -> list[Said]:
    """One op for each result."""
    place, axis = (1, call.values(0)[0]) if call.operator.name == "SPLIT" else (0, call.values(2)[0])
    axis %= len(call.shape(place))
    pieces, start = [], 0
    for result in call.results:
        pieces.append(Said(ops.Slice("slice", (axis,), (start,), (result.shape[axis],)), call.data(place)))
        start += result.shape[axis]
    return pieces


def _unstack(call: OperatorCall) -> list[Said]:
    axis = call.option("Axis") % call.rank
    return [Said(ops.Select("select", axis, index), call.data()) for index in range(len(call.results))]


def _resize(call: OperatorCall) -> Said:
    is_centred, sizes = call.option("HalfPixelCenters"), tuple(call.values(1))
    mode = "linear" if "BILINEAR" in call.operator.name else "nearest-exact" if is_centred else "nearest"
    op = ops.Resize("upsample", (1, 2), sizes, mode, bool(call.option("AlignCorners")), from_origin=not is_centred)
    return Said(op, call.data())


def _pixel_shuffle(call: OperatorCall) -> list[Said]:
    """Our op has its channels first."""
    block = call.option("BlockSize")
    if call.operator.name == "DEPTH_TO_SPACE":
        op = ops.PixelShuffle("pixel_shuffle", block)
        fits = block > 0 and call.shape()[3] % block**2 == 0
    else:
        op = ops.PixelUnshuffle("pixel_unshuffle", block)
        fits = block > 0 and all(size % block == 0 for size in call.shape()[1:3])
    if not fits:
        raise ValueError(f"blocks of {block} do not fit {formatting.shape(call.shape())}")
    return [
        Said(ops.Permute("permute", (0, 3, 1, 2)), call.data()),
        Said(op, [PREVIOUS]),
        Said(ops.Permute("permute", (0, 2, 3, 1)), [PREVIOUS]),
    ]


def _gather(call: OperatorCall) -> Said:
    table, indices = (1, 0) if call.operator.name == "EMBEDDING_LOOKUP" else (0, 1)
    if call.tensors[table].is_constant and not call.option("Axis"):  # type: ignore[union-attr]
        return Said(ops.Embedding("embedding"), [call.operand(indices), call.operand(table, is_weight=True)])
    return Said(
        ops.Rearrange("gather", (call.option("Axis") % call.rank,)), [call.operand(table), call.operand(indices)]
    )


def _repeat(call: OperatorCall) -> Said:
    if call.operator.name == "BROADCAST_TO":
        return Said(ops.Expand("expand", sizes=tuple(call.values(1))), call.data())
    return Said(
        ops.Rearrange("tile", tuple(axis for axis, times in enumerate(call.values(1)) if times != 1)), call.data()
    )


def free(call: OperatorCall) -> Said:
    return Said(ops.Opaque(kind_of(call.operator.name)), [call.operand(place) for place in range(len(call.tensors))])


Rule = Callable[[OperatorCall], Said | list[Said]]

_WITH_PRODUCTS: dict[Rule, str] = {
    products.convolution: "CONV_2D DEPTHWISE_CONV_2D CONV_3D",
    products.transposed_convolution: "TRANSPOSE_CONV CONV_3D_TRANSPOSE",
    products.dense: "FULLY_CONNECTED",
    products.matmul: "BATCH_MATMUL",
    products.recurrent: """LSTM RNN SVDF UNIDIRECTIONAL_SEQUENCE_LSTM UNIDIRECTIONAL_SEQUENCE_RNN
        BIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_RNN""",
}
_WITHOUT_PRODUCTS: dict[Rule, str] = {
    products.pool: "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    _unary: """RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 LEAKY_RELU PRELU ELU GELU HARD_SWISH LOGISTIC TANH ABS NEG EXP LOG
        SQRT RSQRT SQUARE SIN COS FLOOR CEIL ROUND SIGN LOGICAL_NOT FAKE_QUANT LOCAL_RESPONSE_NORMALIZATION REAL IMAG
        COMPLEX_ABS""",
    _retyped: "CAST QUANTIZE DEQUANTIZE",
    _elementwise: """ADD ADD_N SUB MUL DIV POW MAXIMUM MINIMUM SQUARED_DIFFERENCE FLOOR_DIV FLOOR_MOD ATAN2 SELECT
        SELECT_V2 LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL LOGICAL_AND LOGICAL_OR BITWISE_XOR
        RIGHT_SHIFT""",
    _norm: "SOFTMAX LOG_SOFTMAX L2_NORMALIZATION",
    _reduce: "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL ARG_MAX ARG_MIN",
    _reshape: "RESHAPE SQUEEZE EXPAND_DIMS",
    _transpose: "TRANSPOSE",
    _concat: "CONCATENATION",
    _stack: "PACK",
    _unstack: "UNPACK",
    _pad: "PAD PADV2 MIRROR_PAD",
    _slice: "SLICE",
    _strided_slice: "STRIDED_SLICE",
    _split: "SPLIT SPLIT_V",
    _resize: "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR",
    _pixel_shuffle: "DEPTH_TO_SPACE SPACE_TO_DEPTH",
    _gather: "GATHER EMBEDDING_LOOKUP",
    _repeat: "TILE BROADCAST_TO",
    free: """SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND TOPK_V2 SHAPE RANK FILL ZEROS_LIKE RANGE
        ONE_HOT GATHER_ND SCATTER_ND WHERE UNIQUE REVERSE_V2 REVERSE_SEQUENCE CUMSUM SEGMENT_SUM UNSORTED_SEGMENT_SUM
        UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD SPARSE_TO_DENSE DENSIFY MATRIX_DIAG
        MATRIX_SET_DIAG NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 BROADCAST_ARGS BITCAST BUCKETIZE DILATE
        DYNAMIC_UPDATE_SLICE RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT
        HASHTABLE_LOOKUP HASHTABLE_SIZE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE CALL_ONCE""",
}
RULES = {name: rule for rule, names in (_WITH_PRODUCTS | _WITHOUT_PRODUCTS).items() for name in names.split()}
CUSTOM_RULES: dict[str, Rule] = {"Convolution2DTransposeBias": products.mediapipes_transposed_convolution}
FREE = frozenset(name for names in _WITHOUT_PRODUCTS.values() for name in names.split())
