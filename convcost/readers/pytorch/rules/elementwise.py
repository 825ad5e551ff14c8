"""Rules for norms, reductions, pointwise operators and fresh constants."""

from convcost.graph import ops
from convcost.readers.pytorch.rules.call import OperatorCall, Translation, spread

_KEEP_THEIR_SHAPE = ("sort", "cumsum", "cumprod", "cummax", "cummin", "logcumsumexp")
# Their other tensors are scales and observers, which do not broadcast against the data.
_QUANTIZERS = ("quantize_per", "fake_quantize", "fused_moving", "bucketize")


def norm(call: OperatorCall) -> Translation:
    given = call.arguments
    kind = call.name.partition("_norm")[0].removeprefix("native_")  # batch, layer, group, instance or rms
    if kind in ("layer", "rms"):
        axes = call.last_axes(len(given["normalized_shape"]))
    elif given.get("training", given.get("use_input_stats", kind != "batch")):
        axes = tuple(range(1 if kind == "group" else 2, call.rank)) or (0,)
    else:
        axes = ()  # running statistics
    op = ops.Norm(f"{kind}norm", axes, given.get("num_groups") or given.get("group") or 1, given.get("eps"))
    return call.with_operands(op, "weight", "bias", "running_mean", "running_var")


def softmax(call: OperatorCall) -> Translation:
    return call.as_op(ops.Norm("log_softmax" if "log" in call.name else "softmax", (call.axis(),)))


def reduce(call: OperatorCall) -> Translation:
    if len(call.tensors) > 1 and call.name in ("max", "min"):
        return call.as_op(ops.Pointwise(call.name))
    given = call.arguments.get("dim")
    axes = tuple(
        axis % call.rank for axis in (range(call.rank) if given in (None, []) else spread(given, 1)) if call.rank
    )
    length = None if call.name in _KEEP_THEIR_SHAPE else 1
    if call.name == "topk":
        length = call.arguments["k"]
    settings = {name: value for name, value in (call.settings() or {}).items() if name not in ("dim", "keepdim")}
    op = ops.Reduce(call.name, axes, len(call.shape) == call.rank, length, settings)
    return Translation(op, call.tensors[:1], call.outputs)


def write(call: OperatorCall) -> Translation:
    return Translation(ops.Write("copy", sizes=call.shape), call.tensors[1:], call.outputs)


def fresh_constant(call: OperatorCall) -> Translation:
    return Translation(None, [], call.outputs)


def pointwise(call: OperatorCall) -> Translation:
    kind, settings = call.name, call.settings()
    if kind == "hardtanh" and (call.arguments["min_val"], call.arguments["max_val"]) == (0, 6):
        kind, settings = "relu6", None
    if kind.startswith(_QUANTIZERS):
        return Translation(ops.Scale(kind.removesuffix("_per_tensor"), settings), call.tensors, call.outputs[:1])
    weights = call.packed_weights() if call.operator.namespace == "quantized" and kind == "prelu" else []
    return Translation(ops.pointwise(kind, settings), [*call.tensors, *weights], call.outputs)
