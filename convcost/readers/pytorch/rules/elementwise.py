"""Rules for norms, reductions, pointwise operators and fresh constants."""

import re

from convcost import ops
from convcost.readers.pytorch.rules.registry import (
    Call,
    Step,
    last_axes,
    rule_for,
    spread,
)


@rule_for(r"(_?native_|quantized::)?(batch|layer|group|instance|rms)_norm(\dd)?(_relu|_legit|_legit_no_training)?")
def _norm(call: Call) -> Step:
    kind = re.findall(r"batch|layer|group|instance|rms", call.name)[0]
    axes = tuple(range(1 if kind == "group" else 2, call.rank))
    if kind in ("layer", "rms"):
        axes = last_axes(call, len(call.arguments["normalized_shape"]))
    elif not call.arguments.get("training", call.arguments.get("use_input_stats", kind != "batch")):
        axes = ()  # running statistics
    return Step(ops.Norm(f"{kind}norm", axes), call.tensors, call.outputs[:1])


@rule_for(r"(_|_safe_|quantized::)?(log_)?softmax")
def _softmax(call: Call) -> Step:
    return call.step(ops.Norm("softmax", (call.axis(),)))


@rule_for(
    r"mean|sum|nansum|prod|a?max|a?min|aminmax|arg(max|min)|(var|std)(_mean)?|any|all|logsumexp|norm|linalg_vector_norm"
    r"|(nan)?median|mode|kthvalue|count_nonzero|topk|sort|cum(sum|prod|max|min)|logcumsumexp"
)
def _reduce(call: Call) -> Step:
    if len(call.tensors) > 1 and call.name in ("max", "min"):
        return call.step(ops.Pointwise(call.name))
    given = call.arguments.get("dim")
    axes = range(call.rank) if given in (None, []) else spread(given, 1)
    return call.step(ops.Reduce(call.name, tuple(axis % max(call.rank, 1) for axis in axes)))


@rule_for(r"copy")
def _write(call: Call) -> Step:
    return Step(ops.Pointwise("copy"), call.tensors[1:], call.outputs)


@rule_for(
    r"(new_)?(empty|zeros|ones|full)(_like|_strided|_permuted)?|rand(n|int|perm)?(_like)?|arange|linspace|logspace|eye"
    r"|scalar_tensor|tri[lu]_indices|\w+_window|fft_r?fftfreq|_efficientzerotensor|_empty_affine_quantized|zero"
)
def _fresh_constant(call: Call) -> Step:
    return Step(None, [], call.outputs)


@rule_for(
    r"expand|hard(tanh|swish|sigmoid|shrink)|relu6?|(leaky_|r|p)relu|_prelu_kernel|[gcs]?elu|silu|mish|soft(plus|shrink)"
    r"|log_sigmoid(_forward)?|threshold|masked_fill|fill|tri[lu]|floor_divide|rsub|isin|bucketize|complex|polar|uniform"
    r"|normal|bernoulli|native_dropout|rrelu_with_noise|__[ri]?(and|or|xor|[lr]shift)__|(fake_)?quantize_per_\w+"
    r"|dequantize|int_repr|_fused_moving_avg_obs_fq_helper|fused_moving_avg_obs_fake_quant"
    r"|quantized::((add|mul)(_scalar)?(_relu)?|hardswish|sigmoid|[c]?elu|relu6|leaky_relu|prelu|dropout|threshold|clamp)"
)
def pointwise(call: Call) -> Step:
    kind = call.name
    if kind == "hardtanh" and (call.arguments["min_val"], call.arguments["max_val"]) == (0, 6):
        kind = "relu6"
    weights = call.packed_weights() if call.operator.namespace == "quantized" and kind == "prelu" else []
    return Step(ops.Pointwise(kind.removesuffix("_per_tensor")), [*call.tensors, *weights], call.outputs)
