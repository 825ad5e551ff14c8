"""Which op each ONNX operator is."""

from collections.abc import Callable
from fractions import Fraction
from math import prod

from numpy import float32

from convcost.errors import ConvcostError
from convcost.graph import ops
from convcost.numbers import formatting
from convcost.numbers.exact import Shape
from convcost.readers.onnx import products
from convcost.readers.onnx.node import NodeTranslation, OnnxNode, Unknowable
from convcost.readers.onnx.values import OnnxValue

_KINDS = {"LeakyRelu": "leaky_relu", "Swish": "silu", "QuantizeLinear": "quantize", "DequantizeLinear": "dequantize"}
_KINDS |= {"DynamicQuantizeLinear": "quantize", "Sum": "add"}
_KINDS |= {"LogSoftmax": "log_softmax"}
_SETTINGS = {("leaky_relu", "alpha"): "negative_slope"}  # by PyTorch's names


def kind_of(op_type: str) -> str:
    return _KINDS.get(op_type) or op_type.lower().replace("normalization", "norm")


def _output(call: OnnxNode, number: int = 0) -> Shape:
    shape = call.inferred[number].shape
    if shape is None:
        raise Unknowable
    return shape


def _unary(call: OnnxNode) -> NodeTranslation:
    kind = kind_of(call.op_type)
    if kind in ("identity", "dropout"):
        return NodeTranslation((ops.Dropout if kind == "dropout" else ops.Identity)(kind), call.data())
    settings = {_SETTINGS.get((kind, name), name): value for name, value in call.attributes.items()}
    if kind == "hardsigmoid":
        settings = {"alpha": 0.2, "beta": 0.5} | settings
    if kind == "clip":
        limits = {"min": call.get("min", call.number(1)), "max": call.get("max", call.number(2))}
        settings = {name: value for name, value in limits.items() if value is not None}
        kind, settings = ("relu6", {}) if settings == {"min": 0, "max": 6} else ("clamp", settings)
    return NodeTranslation(
        ops.pointwise(kind, settings), call.with_weights() if kind in ("prelu", "gelu") else call.data()
    )


def _retyped(call: OnnxNode) -> NodeTranslation:
    if call.op_type.startswith("Cast"):
        return NodeTranslation(ops.Cast("cast", to=call.inferred[0].dtype), call.data(), is_inferred=True)
    return NodeTranslation(ops.Pointwise(kind_of(call.op_type)), call.data(), is_inferred=True)


def _elementwise(call: OnnxNode) -> NodeTranslation:
    kind, inputs = kind_of(call.op_type), call.with_learned()
    if call.op_type == "Add" and call.shape()[-1:] == (1,):  # the bias of a layer with one output is one number
        inputs = [o.tensor(True) if o.is_initializer and o.shape else t for o, t in zip(call.present, inputs)]
    if call.get("broadcast"):  # before opset 7, the second operand stretched to the first
        return NodeTranslation(ops.Scale(kind), inputs)
    if kind not in ("add", "sub", "mul", "div", "pow"):
        return NodeTranslation(ops.Pointwise(kind), inputs, is_inferred=True)
    for place in (1, 0) if kind in ("add", "mul") else (1,):
        number = call.number(place) if len(inputs) == 2 and not inputs[place].parameters else None
        if number is not None and len(inputs[place].shape) <= len(inputs[1 - place].shape):
            settings = {"exponent" if kind == "pow" else "other": number}
            return NodeTranslation(ops.Pointwise(kind, settings), [inputs[1 - place]])
    return NodeTranslation(ops.Pointwise(kind), inputs)


def _expand(call: OnnxNode) -> NodeTranslation:
    return NodeTranslation(ops.Expand("expand", sizes=_output(call)), call.data())


def _norm(call: OnnxNode) -> NodeTranslation:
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
            "lpnorm": (call.axis(-1),),
            "meanvariancenorm": tuple(axis % call.rank for axis in call.get("axes", (0, 2, 3))),
        }.get(kind, every[call.axis(-1) :])
    op = ops.Norm(kind, axes, call.get("num_groups", 1), call.get("epsilon", 1e-5))
    # PyTorch's exporter gives a norm that has no scale and bias constant ones and zeros.
    if kind == "instancenorm" and all(_is_filler(call, operand) for operand in call.present[1:]):
        return NodeTranslation(op, call.data())
    return NodeTranslation(op, call.with_weights(3) + call.data(5)[3:])


def _local_response_norm(call: OnnxNode) -> NodeTranslation:
    settings = (call.get(name, default) for name, default in (("alpha", 1e-4), ("beta", 0.75), ("bias", 1.0)))
    return NodeTranslation(ops.LocalResponseNorm("lrn", call.attributes["size"], *settings), call.data())


def _is_filler(call: OnnxNode, operand: OnnxValue) -> bool:
    """An untrained scale is ones too. But an exported group norm, which has three axes, never has one of its own."""
    may_be_learned = operand.is_initializer and (call.rank != 3 or not call.present[0].is_reshaped)
    return not may_be_learned and operand.array is not None and set(operand.array.flat) in ({0}, {1})


def _reduce(call: OnnxNode) -> NodeTranslation:
    if call.op_type.startswith("Reduce"):
        given = call.setting("axes", 1) or (() if call.get("noop_with_empty_axes") else range(call.rank))
    elif "Cum" in call.op_type:
        given = call.setting("axis", 1) or ()
    else:
        given = [call.axis(-1 if call.op_type == "TopK" else 0)]
    kind = kind_of(call.op_type).removeprefix("reduce")
    axes = tuple(axis % call.rank for axis in given)
    length = _output(call)[axes[0]] if call.op_type == "TopK" else 1
    op = ops.Reduce(kind, axes, len(_output(call)) == call.rank, None if "Cum" in call.op_type else length)
    return NodeTranslation(op, call.data(), is_inferred=True)


def _reshape(call: OnnxNode) -> NodeTranslation:
    if prod(_output(call)) != prod(call.shape()):
        raise ConvcostError(f"the file fixes this shape at {formatting.shape(_output(call))}")
    return NodeTranslation(
        ops.Reshape("flatten" if call.op_type == "Flatten" else "reshape", _output(call)), call.data()
    )


def _transpose(call: OnnxNode) -> NodeTranslation:
    order = tuple(axis % call.rank for axis in call.get("perm", reversed(range(call.rank))))
    return NodeTranslation(ops.Permute("permute", order), call.data())


def _concat(call: OnnxNode) -> NodeTranslation:
    return NodeTranslation(ops.Concat("concat", call.axis(1)), call.with_learned())


def _slice(call: OnnxNode) -> NodeTranslation:
    starts = call.setting("starts", 1) or []
    axes = tuple(axis % call.rank for axis in call.setting("axes", 3) or range(len(starts)))
    steps = tuple(call.setting("steps", 4) or (1,) * len(starts))
    if min(steps, default=1) < 0:
        return NodeTranslation(ops.Rearrange("slice", axes), call.data())
    begins = tuple(slice(start, None).indices(call.shape()[axis])[0] for start, axis in zip(starts, axes))
    return NodeTranslation(
        ops.Slice("slice", axes, begins, tuple(_output(call)[axis] for axis in axes), steps), call.data()
    )


def _split(call: OnnxNode) -> list[NodeTranslation]:
    pieces, start, axis = [], 0, call.axis(0)
    for number in range(len(call.node.output)):
        length = _output(call, number)[axis]
        pieces.append(NodeTranslation(ops.Slice("slice", (axis,), (start,), (length,)), call.data()))
        start += length
    return pieces


def _gather(call: OnnxNode) -> NodeTranslation:
    table, indices = call.present
    if not table.activation:
        weights = table.tensor(is_weight=len(call.shape()) > 1)
        op = ops.Embedding("embedding") if call.axis(0) == 0 else ops.Opaque("gather")
        return NodeTranslation(op, [indices.tensor(), weights], is_inferred=True)
    if not indices.activation and call.shape(1) == ():
        return NodeTranslation(ops.Select("select", call.axis(0), int(call.number(1) or 0)), call.data())
    return NodeTranslation(ops.Rearrange("gather", (call.axis(0),)), call.data(2))


def _tile(call: OnnxNode) -> NodeTranslation:
    axes = tuple(axis for axis, (old, new) in enumerate(zip(call.shape(), _output(call))) if old != new)
    return NodeTranslation(ops.Rearrange("tile", axes), call.data())


def _pad(call: OnnxNode) -> NodeTranslation:
    pads = call.setting("paddings" if "paddings" in call.attributes else "pads", 1) or []
    axes = [axis % call.rank for axis in call.setting("axes", 3) or range(call.rank)]
    by_axis = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :])))
    mode = call.get("mode", "constant")
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    fill = call.number(2) if len(call.operands) > 2 and call.operands[2] else call.get("value", 0.0)
    return NodeTranslation(
        ops.Pad("pad", tuple(by_axis.get(axis, (0, 0)) for axis in range(call.rank)), mode, fill), call.data()
    )


def _pixel_shuffle(call: OnnxNode) -> NodeTranslation:
    if call.op_type == "DepthToSpace":
        return NodeTranslation(
            ops.PixelShuffle("pixel_shuffle", call.attributes["blocksize"]), call.data(), is_inferred=True
        )
    return NodeTranslation(
        ops.PixelUnshuffle("pixel_unshuffle", call.attributes["blocksize"]), call.data(), is_inferred=True
    )


def _resize(call: OnnxNode) -> NodeTranslation:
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
            ("half_pixel", "round_prefer_floor"): "nearest-exact" if is_whole else "",
        }.get((coordinates, rounding), "")
    elif coordinates not in ("half_pixel", "asymmetric", "align_corners") or call.get("antialias"):
        mode = ""
    op = ops.Resize(
        "upsample",
        axes,
        tuple(new[axis] for axis in axes),
        mode,
        coordinates == "align_corners",
        scales,
        coordinates == "asymmetric",
    )
    return NodeTranslation(op if mode else ops.Opaque("upsample"), call.data(), [new])


def _skip_and_norm(call: OnnxNode) -> NodeTranslation:
    """ONNX Runtime's fused residual and layer norm. It is over the last axis, which holds no positions."""
    return NodeTranslation(ops.Pointwise("add_layernorm"), call.with_weights(), [call.shape()] * len(call.node.output))


def _rotate(call: OnnxNode) -> NodeTranslation:
    return NodeTranslation(ops.Pointwise("rotary"), call.data())


def _free(call: OnnxNode) -> NodeTranslation:
    return NodeTranslation(ops.Opaque(kind_of(call.op_type)), call.data(len(call.operands)))


Rule = Callable[[OnnxNode], NodeTranslation | list[NodeTranslation]]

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
    _norm: """BatchNormalization InstanceNormalization GroupNormalization LayerNormalization RMSNormalization
        LpNormalization MeanVarianceNormalization Softmax LogSoftmax Hardmax""",
    _local_response_norm: "LRN",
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
