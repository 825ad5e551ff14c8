"""Which op each of torch's operators is. Argument names are those of torch's schemas."""

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import torch

from convcost import ops
from convcost.graph import Op, Tensor
from convcost.ops.spatial import same_padding
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.values import dtype_name


class Call(NamedTuple):
    operator: Operator
    arguments: dict[str, Any]
    tensors: list[torch.Tensor]  # all that went in, in order
    outputs: list[torch.Tensor]
    packed_weights: Callable[[], list[Tensor]]

    @property
    def name(self) -> str:
        return self.operator.name.strip("_")

    @property
    def rank(self) -> int:
        return self.tensors[0].dim()

    def axis(self, name: str = "dim") -> int:
        return self.arguments[name] % max(self.rank, 1)

    def sizes(self, name: str, rank: int, default: Sequence[int] = (1,)) -> tuple[int, ...]:
        return _spread(self.arguments.get(name) or default, rank)

    def step(self, op: Op | None) -> "Step":
        return Step(op, self.tensors, self.outputs)


class Step(NamedTuple):
    op: Op | None  # None: the result is the first input again, or a fresh constant if there is none
    inputs: Sequence[torch.Tensor | Tensor | None]
    outputs: Sequence[torch.Tensor | Tensor]


Rule = Callable[[Call], Step | list[Step]]
_RULES: list[tuple[str, Rule]] = []


def _rule(pattern: str) -> Callable[[Rule], Rule]:
    """`pattern` matches whole names, which outside aten start with their namespace."""

    def register(rule: Rule) -> Rule:
        _RULES.append((pattern, rule))
        return rule

    return register


def _spread(values: Any, rank: int) -> tuple[int, ...]:
    values = (values,) if isinstance(values, int) else tuple(values)
    return values * rank if len(values) == 1 else values


def _both_sides(padding: Sequence[int]) -> tuple[tuple[int, int], ...]:
    return tuple((size, size) for size in padding)


def _last_axes(call: Call, count: int) -> tuple[int, ...]:
    return tuple(range(call.rank - count, call.rank))


def _spatial_rank(call: Call) -> int:
    return int(re.findall(r"(\d)d", call.name)[0])


@_rule(r"conv(_transpose)?\dd|_?convolution(_mode)?")
def _convolution(call: Call) -> Step:
    kernel = tuple(call.arguments["weight"].shape[2:])
    stride, dilation = call.sizes("stride", len(kernel)), call.sizes("dilation", len(kernel))
    given = call.arguments["padding"]
    if given == "same":
        padding = tuple(map(same_padding, call.tensors[0].shape[-len(kernel) :], kernel, stride, dilation))
    else:
        padding = _both_sides(_spread(0 if given == "valid" else given, len(kernel)))
    transposed = "transpose" in call.name or bool(call.arguments.get("transposed"))
    kind = "conv_transpose" if transposed else "conv"
    return call.step(ops.Conv(kind, kernel, stride, padding, dilation, False, call.arguments["groups"], transposed))


@_rule(r"torchvision::deform_conv2d")
def _deformable(call: Call) -> Step:
    kernel, groups = tuple(call.arguments["weight"].shape[2:]), call.arguments["groups"]
    stride = call.arguments["stride_h"], call.arguments["stride_w"]
    return call.step(ops.Conv("deform_conv", kernel, stride, ((0, 0),) * 2, (1, 1), groups=groups, deformable=True))


@_rule(r"quantized::conv(_transpose)?\dd(_relu|_add|_add_relu|_dynamic)?")
def _quantized_convolution(call: Call) -> Step | list[Step]:
    packed, rank = call.arguments["packed_weight"], _spatial_rank(call)
    kernel = tuple(packed.unpack()[0].shape[-rank:])  # a 1-D convolution is packed as a 2-D one
    stride, padding, dilation = (tuple(each[-rank:]) for each in (packed.stride(), packed.padding(), packed.dilation()))
    kind = "conv_transpose" if packed.transpose() else "conv"
    op = ops.Conv(kind, kernel, stride, _both_sides(padding), dilation, False, packed.groups(), packed.transpose())
    if len(call.tensors) == 1:
        return Step(op, [call.tensors[0], *call.packed_weights()], call.outputs)
    convolved = _between(call)
    added = Step(ops.Pointwise("add"), [convolved, call.tensors[1]], call.outputs)
    return [Step(op, [call.tensors[0], *call.packed_weights()], [convolved]), added]


def _between(call: Call, shape: Sequence[int] | None = None) -> Tensor:
    """A tensor that passes from one step of an operator to the next."""
    return Tensor(tuple(call.outputs[0].shape if shape is None else shape), dtype_name(call.outputs[0].dtype))


@_rule(r"linear")
def _linear(call: Call) -> Step:
    is_vector = call.tensors[1].dim() == 1
    return call.step(ops.MatMul.broadcasting(call.rank, 1, "linear") if is_vector else ops.MatMul.linear(call.rank))


@_rule(r"quantized::linear(_relu|_leaky_relu|_tanh)?(_dynamic(_fp16)?)?")
def _quantized_linear(call: Call) -> Step:
    weights = call.packed_weights() or [Tensor.constant((call.outputs[0].shape[-1], call.tensors[0].shape[-1]))]
    return Step(ops.MatMul.linear(call.rank), [call.tensors[0], *weights], call.outputs)


@_rule(r"matmul|b?mm|mv|v?dot|_int_mm|_scaled_mm|quantized::matmul")
def _matmul(call: Call) -> Step:
    return Step(ops.MatMul.broadcasting(call.rank, call.tensors[1].dim()), call.tensors[:2], call.outputs[:1])


@_rule(r"addmm|addmv|baddbmm|addbmm|_addmm_activation")
def _matmul_and_add(call: Call) -> Step:
    added, left, right = call.tensors[:3]
    op = ops.MatMul.broadcasting(left.dim(), right.dim())
    if call.name == "addbmm":
        op = ops.MatMul("matmul", op.left, op.right, op.result[1:])
    return Step(op, [left, right, added], call.outputs)


@_rule(r"linalg_vecdot")
def _vector_products(call: Call) -> Step:
    rank = call.outputs[0].dim() + 1
    left, right = (tuple(range(rank - tensor.dim(), rank)) for tensor in call.tensors[:2])
    result = tuple(axis for axis in range(rank) if axis != call.arguments["dim"] % rank)
    return call.step(ops.MatMul("matmul", left, right, result))


@_rule(r"bilinear")
def _bilinear(call: Call) -> list[Step]:
    first, second, weight, *bias = call.tensors
    rows = tuple(range(call.rank - 1))
    partial = _between(call, (*call.outputs[0].shape, second.shape[-1]))
    return [
        Step(ops.MatMul("linear", (*rows, "i"), ("o", "i", "j"), (*rows, "o", "j")), [first, weight], [partial]),
        Step(
            ops.MatMul("matmul", (*rows, "o", "j"), (*rows, "j"), (*rows, "o")), [partial, second, *bias], call.outputs
        ),
    ]


def _contraction(arguments: dict[str, Any]) -> ops.MatMul | None:
    return ops.MatMul.from_equation(arguments["equation"], [tensor.dim() for tensor in arguments["tensors"]])


@_rule(r"einsum")
def _einsum(call: Call) -> Step:
    return call.step(_contraction(call.arguments))


@_rule(r"_?scaled_dot_product_\w*attention(_for_cpu|_math)?")
def _attention(call: Call) -> Step:
    return Step(ops.Attention("attention"), call.tensors, call.outputs[:1])


@_rule(r"(quantized_)?(lstm|gru)|rnn_tanh|rnn_relu")
def _recurrent(call: Call) -> Step:
    packed = call.packed_weights() if "quantized" in call.name else []
    matrices = tuple(tuple(weight.shape) for weight in packed or call.arguments["params"] if len(weight.shape) == 2)
    kind = call.name.removeprefix("quantized_").partition("_")[0]
    return Step(ops.Recurrent(kind, matrices), [*call.tensors, *packed], call.outputs)


@_rule(r"(quantized_|quantized::)?(max|avg)_pool\dd(_with_indices)?")
def _pool(call: Call) -> Step:
    rank = _spatial_rank(call)
    kernel, padding = call.sizes("kernel_size", rank), _both_sides(call.sizes("padding", rank, (0,)))
    kind = "maxpool" if "max" in call.name else "avgpool"
    return call.step(ops.Pool(kind, kernel, call.sizes("stride", rank, kernel), padding, call.sizes("dilation", rank)))


@_rule(r"im2col")
def _unfold(call: Call) -> list[Step]:
    padding = _both_sides(call.sizes("padding", 2, (0,)))
    op = ops.Pool("unfold", call.sizes("kernel_size", 2), call.sizes("stride", 2), padding, call.sizes("dilation", 2))
    patches = _between(call, (*call.outputs[0].shape[:-1], *op.output_sizes(tuple(call.tensors[0].shape[-2:]))))
    return [Step(op, call.tensors, [patches]), Step(ops.Reshape("reshape"), [patches], call.outputs)]


@_rule(r"_?adaptive_(avg|max)_pool\dd")
def _adaptive_pool(call: Call) -> Step:
    axes, kind = _last_axes(call, _spatial_rank(call)), "maxpool" if "max" in call.name else "avgpool"
    if all(call.outputs[0].shape[axis] == 1 for axis in axes):
        return call.step(ops.Reduce(f"global_{kind}", axes))
    return call.step(ops.Resize(f"adaptive_{kind}", axes, "area"))


@_rule(r"_?upsample_[a-z_]+\dd(_aa)?")
def _upsample(call: Call) -> Step:
    axes = _last_axes(call, _spatial_rank(call))
    if call.name.endswith("_aa") and any(call.outputs[0].shape[a] < call.tensors[0].shape[a] for a in axes):
        return call.step(ops.Opaque("upsample"))  # antialiasing widens the window
    mode = next(mode for mode in ("nearest_exact", "nearest", "linear", "cubic") if mode in call.name)
    scales = tuple(Fraction(scale).limit_denominator(1000) for scale in call.arguments.get("scale_factors") or ())
    corners = bool(call.arguments.get("align_corners"))
    return call.step(ops.Resize("upsample", axes, mode.replace("_", "-"), corners, scales))


@_rule(r"pixel_(un)?shuffle")
def _pixel_shuffle(call: Call) -> Step:
    factor = call.arguments.get("upscale_factor") or call.arguments["downscale_factor"]
    return call.step(ops.PixelShuffle(call.name, factor, _last_axes(call, 2)))


@_rule(r"(native_)?channel_shuffle")
def _shuffle(call: Call) -> Step:
    return call.step(ops.Shuffle("shuffle", call.arguments["groups"]))


@_rule(r"(_?native_|quantized::)?(batch|layer|group|instance|rms)_norm(\dd)?(_relu|_legit|_legit_no_training)?")
def _norm(call: Call) -> Step:
    kind = re.findall(r"batch|layer|group|instance|rms", call.name)[0]
    axes = tuple(range(1 if kind == "group" else 2, call.rank))
    if kind in ("layer", "rms"):
        axes = _last_axes(call, len(call.arguments["normalized_shape"]))
    elif not call.arguments.get("training", call.arguments.get("use_input_stats", kind != "batch")):
        axes = ()  # running statistics
    return Step(ops.Norm(f"{kind}norm", axes), call.tensors, call.outputs[:1])


@_rule(r"(_|_safe_|quantized::)?(log_)?softmax")
def _softmax(call: Call) -> Step:
    return call.step(ops.Norm("softmax", (call.axis(),)))


@_rule(
    r"mean|sum|nansum|prod|a?max|a?min|aminmax|arg(max|min)|(var|std)(_mean)?|any|all|logsumexp|norm|linalg_vector_norm"
    r"|(nan)?median|mode|kthvalue|count_nonzero|topk|sort|cum(sum|prod|max|min)|logcumsumexp"
)
def _reduce(call: Call) -> Step:
    if len(call.tensors) > 1 and call.name in ("max", "min"):
        return call.step(ops.Pointwise(call.name))
    given = call.arguments.get("dim")
    axes = range(call.rank) if given in (None, []) else _spread(given, 1)
    return call.step(ops.Reduce(call.name, tuple(axis % max(call.rank, 1) for axis in axes)))


@_rule(r"view|_unsafe_view|reshape|_reshape_alias|flatten|unflatten|(un)?squeeze|view_as_real|view_as_complex")
def _reshape(call: Call) -> Step:
    if call.outputs[0].numel() != call.tensors[0].numel():  # reinterpreted as another type
        return call.step(ops.Rearrange("view", (call.rank - 1 + (call.outputs[0].dim() > call.rank),)))
    return call.step(ops.Reshape("flatten" if call.name == "flatten" else "reshape"))


@_rule(r"permute|transpose|t")
def _permute(call: Call) -> Step:
    order = [axis % call.rank for axis in call.arguments.get("dims", range(call.rank))]
    if call.name != "permute" and call.rank > 1:
        first, second = call.arguments.get("dim0", 0), call.arguments.get("dim1", 1)
        order[first], order[second] = order[second], order[first]
    return call.step(ops.Permute("permute", tuple(order)))


@_rule(r"slice")
def _slice(call: Call) -> Step:
    axis, step = call.axis(), call.arguments["step"]
    if call.outputs[0].shape == call.tensors[0].shape:
        return call.step(None)
    start = slice(call.arguments["start"], None).indices(call.tensors[0].shape[axis])[0]
    return call.step(ops.Slice("slice", (axis,), (start,), (step,)))


@_rule(r"(unsafe_)?(split|split_with_sizes|chunk)")
def _split(call: Call) -> list[Step]:
    steps, start = [], 0
    for piece in call.outputs:
        steps.append(Step(ops.Slice("slice", (call.axis(),), (start,)), call.tensors, [piece]))
        start += piece.shape[call.axis()]
    return steps


@_rule(r"select|unbind")
def _select(call: Call) -> list[Step]:
    return [Step(ops.Select("select", call.axis()), call.tensors, [piece]) for piece in call.outputs]


@_rule(r"roll")
def _roll(call: Call) -> Step:
    axes = tuple(axis % call.rank for axis in call.arguments["dims"])
    lengths = [call.tensors[0].shape[axis] for axis in axes]
    # Rolling by all but one is rolling back by one: take the short way round, as borders are ignored.
    starts = tuple((n // 2 - shift) % max(n, 1) - n // 2 for shift, n in zip(call.arguments["shifts"], lengths))
    return call.step(ops.Slice("roll", axes, starts) if axes else ops.Opaque("roll"))


@_rule(r"pad|(constant_pad_n|reflection_pad\d|replication_pad\d)d")
def _pad(call: Call) -> Step:
    sizes = call.arguments.get("pad") or call.arguments.get("padding") or ()
    return call.step(ops.Pad("pad", tuple(zip(sizes[::2], sizes[1::2]))[::-1]))


@_rule(r"cat|quantized::cat(_relu)?")
def _concat(call: Call) -> Step:
    rank = call.outputs[0].dim()
    parts = [tensor for tensor in call.tensors if tensor.dim() == rank and tensor is not call.arguments.get("out")]
    return Step(ops.Concat("concat", (call.arguments["dim"] or 0) % rank), parts, call.outputs)


@_rule(r"stack")
def _stack(call: Call) -> Step:
    return call.step(ops.Stack("stack", call.arguments["dim"] % call.outputs[0].dim()))


@_rule(r"embedding|quantized::embedding_(byte|4bit)")
def _embedding(call: Call) -> Step:
    indices = call.arguments["indices"]
    weights = call.packed_weights() if call.operator.namespace == "quantized" else [call.arguments["weight"]]
    return Step(ops.Rearrange("embedding", (indices.dim(),)), [indices, *weights], call.outputs)


@_rule(r"index|_unsafe_index|index_select|gather|flip|repeat|glu")
def _rearrange(call: Call) -> Step:
    if "dim" in call.arguments or "dims" in call.arguments:
        axes = [axis % max(call.rank, 1) for axis in _spread(call.arguments.get("dim", call.arguments.get("dims")), 1)]
    elif call.name == "repeat":
        repeats = call.arguments["repeats"]
        axes = [axis for axis, times in enumerate(repeats, call.rank - len(repeats)) if times != 1]
    else:
        indices = call.arguments["indices"]
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        if axes[-1] - axes[0] >= len(axes) or any(index.dtype is torch.bool for index in call.tensors[1:]):
            return call.step(ops.Opaque("index"))  # torch then moves or merges the indexed axes
    return call.step(ops.Rearrange(call.name, tuple(axes)))


@_rule(r"alias|detach|lift_fresh(_copy)?|resolve_(conj|neg)|_conj|_neg_view|requires_grad|record_stream")
def _same_values(call: Call) -> Step:
    return call.step(None)


@_rule(r"clone|_to_copy")
def _copy(call: Call) -> Step:
    if call.outputs[0].dtype is not call.tensors[0].dtype:
        return call.step(ops.Pointwise("cast"))
    return call.step(ops.Reshape("copy") if call.name == "clone" else None)  # a move between devices is no layer


@_rule(r"copy")
def _write(call: Call) -> Step:
    return Step(ops.Pointwise("copy"), call.tensors[1:], call.outputs)


@_rule(
    r"(new_)?(empty|zeros|ones|full)(_like|_strided|_permuted)?|rand(n|int|perm)?(_like)?|arange|linspace|logspace|eye"
    r"|scalar_tensor|tri[lu]_indices|\w+_window|fft_r?fftfreq|_efficientzerotensor|_empty_affine_quantized|zero"
)
def _fresh_constant(call: Call) -> Step:
    return Step(None, [], call.outputs)


@_rule(
    r"expand|hard(tanh|swish|sigmoid|shrink)|relu6?|(leaky_|r|p)relu|_prelu_kernel|[gcs]?elu|silu|mish|soft(plus|shrink)"
    r"|log_sigmoid(_forward)?|threshold|masked_fill|fill|tri[lu]|floor_divide|rsub|isin|bucketize|complex|polar|uniform"
    r"|normal|bernoulli|native_dropout|rrelu_with_noise|__[ri]?(and|or|xor|[lr]shift)__|(fake_)?quantize_per_\w+"
    r"|dequantize|int_repr|_fused_moving_avg_obs_fq_helper|fused_moving_avg_obs_fake_quant"
    r"|quantized::((add|mul)(_scalar)?(_relu)?|hardswish|sigmoid|[c]?elu|relu6|leaky_relu|prelu|dropout|threshold|clamp)"
)
def _pointwise(call: Call) -> Step:
    kind = call.name
    if kind == "hardtanh" and (call.arguments["min_val"], call.arguments["max_val"]) == (0, 6):
        kind = "relu6"
    weights = call.packed_weights() if call.operator.namespace == "quantized" and kind == "prelu" else []
    return Step(ops.Pointwise(kind.removesuffix("_per_tensor")), [*call.tensors, *weights], call.outputs)


@_rule(
    r"index_(put|add|copy|fill|reduce)|_index_put_impl|_unsafe_index_put|scatter(_add|_reduce)?|\w+_scatter|put|take"
    r"|masked_select|nonzero(_static)?|_?unique\w*|repeat_interleave|searchsorted|bincount|histc|multinomial|one_hot"
    r"|as_strided|unfold|diagonal|diag_embed|trace|col2im|max_unpool\dd|fractional_max_pool\dd|grid_sampler(_\dd)?"
    r"|affine_grid_generator|_?embedding_bag\w*|embedding_renorm|_weight_norm\w*|renorm|resize|set|_pack_padded_sequence"
    r"|\w+_loss(\dd)?(_forward)?|binary_cross_entropy\w*|_assert\w+|_local_scalar_dense|equal|allclose|exponential|random"
    r"|rot90|block_diag|histogram|poisson|cauchy|log_normal|geometric|dist|_foreach_\w+|[a-z_]*[a-z]_copy"
    r"|torchvision::(_?(ps_)?roi_(align|pool)|nms)"
)
def _free(call: Call) -> Step:
    return call.step(ops.Opaque(call.name))


def _uncounted(call: Call) -> Step:
    namespace, name = call.operator.namespace, call.operator.name
    return call.step(ops.Uncounted(name if namespace == "aten" else f"{namespace}::{name}"))


@cache
def _rule_of(operator: Operator) -> Rule | None:
    name = operator.name if operator.namespace == "aten" else f"{operator.namespace}::{operator.name}"
    rule = next((rule for pattern, rule in _RULES if re.fullmatch(pattern, name)), None)
    if operator.is_composite and rule in (None, _free):
        return None
    # In-place operators are not always tagged, but their plain twins are.
    twin = getattr(getattr(torch.ops.aten, operator.name, None), operator.func._overloadname, None)
    is_pointwise = operator.is_pointwise or torch.Tag.pointwise in getattr(twin, "tags", ())
    if operator.namespace == "profiler":
        return _same_values
    return rule or (_pointwise if is_pointwise and operator.namespace in ("aten", "prims") else _uncounted)


def find_rule(operator: Operator, arguments: dict[str, Any]) -> Rule | None:
    """None: lower the operator, and record its parts."""
    rule = _rule_of(operator)
    return None if rule is _einsum and _contraction(arguments) is None else rule


_READS_VALUES = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "nms", "bincount"}
_READS_VALUES |= {"_unique2", "unique_dim", "unique_consecutive", "repeat_interleave"}


def reads_values(operator: Operator, tensors: Sequence[torch.Tensor]) -> bool:
    """Whether what runs next, or its size, may depend on the values of `tensors`."""
    return operator.name in _READS_VALUES or (
        operator.name == "index" and any(t.dtype is torch.bool for t in tensors[1:])
    )
