"""Which op each ONNX operator is."""

from collections.abc import Callable
from fractions import Fraction
from math import prod

from numpy import broadcast_shapes, float32

from convcost import ops, phrases
from convcost.dims import Shape
from convcost.errors import ConvcostError
from convcost.readers.onnx import products
from convcost.readers.onnx.call import Call, Step, Unknowable
from convcost.readers.onnx.values import Value

_KINDS = {"LeakyRelu": "leaky_relu", "Swish": "silu", "QuantizeLinear": "quantize", "DequantizeLinear": "dequantize"}
_KINDS |= {"DynamicQuantizeLinear": "quantize", "Sum": "add"}


def kind_of(op_type: str) -> str:
    return _KINDS.get(op_type) or op_type.lower().replace("normalization", "norm")


def _output(call: Call, number: int = 0) -> Shape:
    shape = call.inferred[number].shape
    if shape is None:
        raise Unknowable
    return shape


def _unary(call: Call) -> Step:
    kind = kind_of(call.op_type)
    if kind == "clip" and [0, 6] in ([call.get("min"), call.get("max")], [each.array for each in call.present[1:]]):
        kind = "relu6"
    inputs = call.with_weights() if kind in ("prelu", "gelu") else call.data()
    return Step(ops.Pointwise(kind), inputs, [call.shape()], is_view=kind in ("identity", "dropout"))


def _retyped(call: Call) -> Step:
    return Step(ops.Pointwise(kind_of(call.op_type)), call.data())


def _elementwise(call: Call) -> Step:
    inputs = call.with_learned()
    if call.op_type == "Add" and call.shape()[-1:] == (1,):  # the bias of a layer with one output is one number
        inputs = [o.tensor(True) if o.is_initializer and o.shape else t for o, t in zip(call.present, inputs)]
    if call.get("broadcast"):  # before opset 7, the second operand stretched to the first
        return Step(ops.Pointwise(kind_of(call.op_type)), inputs, [call.shape()])
    shapes = [call.shape(number) for number in range(len(call.operands))]
    is_arithmetic = call.op_type in ("Add", "Sub", "Mul", "Div")  # common enough to spare the inference
    return Step(ops.Pointwise(kind_of(call.op_type)), inputs, [broadcast_shapes(*shapes)] if is_arithmetic else None)


def _expand(call: Call) -> Step:
    return Step(ops.Pointwise("expand"), call.data(), is_view=True)


def _norm(call: Call) -> Step:
    every, kind = tuple(range(call.rank)), kind_of(call.op_type)
    if "softmax" in kind or kind == "hardmax":
        # Before opset 13 the input was flattened from the axis on.
        is_old = call.get("opset", call.opset) < 13
        axes = every[call.axis(1) :] if is_old else (call.axis(-1),)
    else:
        axes = {
            "batchnorm": every[2:] if call.get("training_mode") else (),
            "instancenorm": every[2:],
            "groupnorm": every[1:],
            "lrn": (),
            "lpnorm": (call.axis(-1),),
            "meanvariancenorm": tuple(axis % call.rank for axis in call.get("axes", (0, 2, 3))),
        }.get(kind, every[call.axis(-1) :])
    # PyTorch's exporter gives a norm that has no scale and bias constant ones and zeros.
    is_filler = kind == "instancenorm" and all(_is_filler(operand) for operand in call.present[1:])
    return Step(ops.Norm(kind, axes), call.data() if is_filler else call.with_weights(3), [call.shape()])


def _is_filler(operand: Value) -> bool:
    return not operand.is_initializer and operand.array is not None and set(operand.array.flat) in ({0}, {1})


def _reduce(call: Call) -> Step:
    if call.op_type.startswith("Reduce"):
        given = call.setting("axes", 1) or (() if call.get("noop_with_empty_axes") else range(call.rank))
    elif "Cum" in call.op_type:
        given = call.setting("axis", 1) or ()
    else:
        given = [call.axis(-1 if call.op_type == "TopK" else 0)]
    kind = kind_of(call.op_type).removeprefix("reduce")
    return Step(ops.Reduce(kind, tuple(axis % call.rank for axis in given)), call.data())


def _reshape(call: Call) -> Step:
    if prod(_output(call)) != prod(call.shape()):
        raise ConvcostError(f"the file fixes this shape at {phrases.shape(_output(call))}")
    return Step(ops.Reshape("flatten" if call.op_type == "Flatten" else "reshape"), call.data(), is_view=True)


def _transpose(call: Call) -> Step:
    order = tuple(call.get("perm", reversed(range(call.rank))))
    return Step(ops.Permute("permute", order), call.data(), [tuple(call.shape()[axis] for axis in order)], True)


def _concat(call: Call) -> Step:
    return Step(ops.Concat("concat", call.axis(1)), call.with_learned())


def _slice(call: Call) -> Step:
    starts = call.setting("starts", 1) or []
    axes = tuple(axis % call.rank for axis in call.setting("axes", 3) or range(len(starts)))
    steps = tuple(call.setting("steps", 4) or (1,) * len(starts))
    if min(steps, default=1) < 0:
        return Step(ops.Rearrange("slice", axes), call.data())
    begins = tuple(slice(start, None).indices(call.shape()[axis])[0] for start, axis in zip(starts, axes))
    return Step(ops.Slice("slice", axes, begins, steps), call.data(), is_view=True)


def _split(call: Call) -> list[Step]:
    steps, start, axis = [], 0, call.axis(0)
    for number in range(len(call.node.output)):
        steps.append(Step(ops.Slice("slice", (axis,), (start,)), call.data(), [_output(call, number)], True))
        start += _output(call, number)[axis]
    return steps


def _gather(call: Call) -> Step:
    table, indices = call.present
    if not table.activation:
        weights = table.tensor(is_weight=len(call.shape()) > 1)
        op = ops.Rearrange("embedding", (len(call.shape(1)),)) if call.axis(0) == 0 else ops.Opaque("gather")
        return Step(op, [indices.tensor(), weights])
    if not indices.activation and call.shape(1) == ():
        return Step(ops.Select("select", call.axis(0)), call.data(), is_view=True)
    return Step(ops.Rearrange("gather", (call.axis(0),)), call.data(2))


def _tile(call: Call) -> Step:
    axes = tuple(axis for axis, (old, new) in enumerate(zip(call.shape(), _output(call))) if old != new)
    return Step(ops.Rearrange("tile", axes), call.data())


def _pad(call: Call) -> Step:
    pads = call.setting("paddings" if "paddings" in call.attributes else "pads", 1) or []
    axes = [axis % call.rank for axis in call.setting("axes", 3) or range(call.rank)]
    by_axis = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :])))
    op = ops.Pad("pad", tuple(by_axis.get(axis, (0, 0)) for axis in range(call.rank)))
    return Step(op, call.data(), [op.output_sizes(call.shape())])


def _pixel_shuffle(call: Call) -> Step:
    kind = "pixel_shuffle" if call.op_type == "DepthToSpace" else "pixel_unshuffle"
    return Step(ops.PixelShuffle(kind, call.attributes["blocksize"], (2, 3)), call.data())


def _resize(call: Call) -> Step:
    is_old = call.op_type == "Upsample" or call.opset < 11
    old, new = call.shape(), _output(call)
    factors = call.setting("scales", 1 if is_old else 2)
    by_axis = dict(zip((axis % call.rank for axis in call.get("axes", range(call.rank))), factors or ()))
    if factors:  # runtimes multiply in float32, where 10 x 0.7 is 7; ONNX's inference makes it 6
        new = tuple(int(float32(size) * float32(by_axis.get(axis, 1))) for axis, size in enumerate(old))
    axes = tuple(axis for axis in range(call.rank) if old[axis] != new[axis])
    scales = tuple(Fraction(by_axis[axis]).limit_denominator(1000) for axis in axes) if factors else ()
    coordinates = "asymmetric" if is_old else call.get("coordinate_transformation_mode", "half_pixel")
    coordinates = coordinates.removeprefix("pytorch_")
    mode = call.get("mode", "nearest").removeprefix("bi")
    if mode == "nearest":
        rounding = "floor" if is_old else call.get("nearest_mode", "round_prefer_floor")
        is_whole = all(new[axis] % old[axis] == 0 for axis in axes)  # then no position falls on a tie
        mode = {
            ("asymmetric", "floor"): "nearest",
            ("tf_half_pixel_for_nn", "floor"): "nearest-exact",
            ("half_pixel", "round_prefer_ceil"): "nearest-exact",
            ("half_pixel", "round_prefer_floor"): "nearest-exact" * is_whole,
        }.get((coordinates, rounding), "")
    elif coordinates not in ("half_pixel", "asymmetric", "align_corners") or call.get("antialias"):
        mode = ""
    op = ops.Resize("upsample", axes, mode, coordinates == "align_corners", scales, coordinates == "asymmetric")
    return Step(op if mode else ops.Opaque("upsample"), call.data(), [new])


def _skip_and_norm(call: Call) -> Step:
    """ONNX Runtime's fused residual and layer norm. It is over the last axis, which holds no positions."""
    return Step(ops.Pointwise("add_layernorm"), call.with_weights(), [call.shape()] * len(call.node.output))


def _rotate(call: Call) -> Step:
    return Step(ops.Pointwise("rotary"), call.data(), [call.shape()])


def _free(call: Call) -> Step:
    return Step(ops.Opaque(kind_of(call.op_type)), call.data(len(call.operands)))


Rule = Callable[[Call], Step | list[Step]]

_WITH_PRODUCTS: dict[Rule, str] = {
    products.convolution: "Conv DeformConv",
    products.transposed_convolution: "ConvTranspose",
    products.matmul: "MatMul Gemm",
    products.packed_matmul: "MatMulNBits",
    products.einsum: "Einsum",
    products.recurrent: "RNN GRU LSTM",
    products.attention: "Attention",
}
_WITHOUT_PRODUCTS: dict[Rule, str] = {
    products.pool: "MaxPool AveragePool LpPool",
    products.global_pool: "GlobalAveragePool GlobalMaxPool GlobalLpPool",
    _unary: """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Clip Cos Cosh Dropout Elu Erf Exp Expm1
        Floor Gelu HardSigmoid HardSwish Identity LeakyRelu Log Log1p Mish Neg Not PRelu Reciprocal Relu Round Selu
        Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu DequantizeLinear""",
    _retyped: "Cast CastLike BitCast IsInf IsNaN Bernoulli QuantizeLinear DynamicQuantizeLinear",
    _elementwise: """Add Sub Mul Div Pow Mod Sum Mean Max Min And Or Xor Equal Greater GreaterOrEqual Less LessOrEqual
        Where BitShift BitwiseAnd BitwiseOr BitwiseXor""",
    _expand: "Expand",
    _norm: """BatchNormalization InstanceNormalization GroupNormalization LayerNormalization RMSNormalization LRN
        LpNormalization MeanVarianceNormalization Softmax LogSoftmax Hardmax""",
    _reduce: """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
        ReduceSumSquare ArgMax ArgMin TopK CumSum CumProd LogCumSumExp""",
    _reshape: "Reshape Flatten Squeeze Unsqueeze",
    _transpose: "Transpose",
    _concat: "Concat",
    _slice: "Slice",
    _split: "Split",
    _gather: "Gather",
    _tile: "Tile",
    _pad: "Pad",
    _pixel_shuffle: "DepthToSpace SpaceToDepth",
    _resize: "Resize Upsample",
    _rotate: "RotaryEmbedding",
    _skip_and_norm: "SkipLayerNormalization",
    _free: """AffineGrid BlackmanWindow CenterCropPad Col2Im Compress ConcatFromSequence Constant
        ConstantOfShape EyeLike GatherElements GatherND GridSample HammingWindow HannWindow MaxRoiPool MaxUnpool
        MelWeightMatrix Multinomial NegativeLogLikelihoodLoss NonMaxSuppression NonZero OneHot Optional
        OptionalGetElement OptionalHasElement RandomNormal RandomNormalLike RandomUniform RandomUniformLike
        Range ReverseSequence RoiAlign Scatter ScatterElements ScatterND SequenceAt SequenceConstruct
        SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape Size SoftmaxCrossEntropyLoss
        SplitToSequence TensorScatter Unique""",
}
RULES = {name: rule for rule, names in (_WITH_PRODUCTS | _WITHOUT_PRODUCTS).items() for name in names.split()}
FREE = frozenset(name for names in _WITHOUT_PRODUCTS.values() for name in names.split())
