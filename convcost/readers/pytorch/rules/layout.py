"""Rules for views, and for operators that move elements."""

import torch

from convcost import ops
from convcost.readers.pytorch.rules.registry import Call, Step, rule_for, spread


@rule_for(r"(native_)?channel_shuffle")
def _shuffle(call: Call) -> Step:
    return call.step(ops.Shuffle("shuffle", call.arguments["groups"]))


@rule_for(
    r"view|_unsafe_view|(_mkldnn_)?reshape|_reshape_alias|flatten|unflatten|(un)?squeeze|view_as_real|view_as_complex"
)
def _reshape(call: Call) -> Step:
    if call.outputs[0].numel() != call.tensors[0].numel():  # reinterpreted as another type
        return call.step(ops.Rearrange("view", (call.rank - 1 + (call.outputs[0].dim() > call.rank),)))
    return call.step(ops.Reshape("flatten" if call.name == "flatten" else "reshape"))


@rule_for(r"permute|transpose|t")
def _permute(call: Call) -> Step:
    order = [axis % call.rank for axis in call.arguments.get("dims", range(call.rank))]
    if call.name != "permute" and call.rank > 1:
        first, second = call.arguments.get("dim0", 0), call.arguments.get("dim1", 1)
        order[first], order[second] = order[second], order[first]
    return call.step(ops.Permute("permute", tuple(order)))


@rule_for(r"slice")
def _slice(call: Call) -> Step:
    axis, step = call.axis(), call.arguments["step"]
    if call.outputs[0].shape == call.tensors[0].shape:
        return call.step(None)
    start = slice(call.arguments["start"], None).indices(call.tensors[0].shape[axis])[0]
    return call.step(ops.Slice("slice", (axis,), (start,), (step,)))


@rule_for(r"(unsafe_)?(split|split_with_sizes|chunk)")
def _split(call: Call) -> list[Step]:
    steps, start = [], 0
    for piece in call.outputs:
        steps.append(Step(ops.Slice("slice", (call.axis(),), (start,)), call.tensors, [piece]))
        start += piece.shape[call.axis()]
    return steps


@rule_for(r"select|unbind")
def _select(call: Call) -> list[Step]:
    return [Step(ops.Select("select", call.axis()), call.tensors, [piece]) for piece in call.outputs]


@rule_for(r"roll")
def _roll(call: Call) -> Step:
    axes = tuple(axis % call.rank for axis in call.arguments["dims"])
    lengths = [call.tensors[0].shape[axis] for axis in axes]
    # Rolling by all but one is rolling back by one: take the short way round, as borders are ignored.
    starts = tuple((n // 2 - shift) % max(n, 1) - n // 2 for shift, n in zip(call.arguments["shifts"], lengths))
    return call.step(ops.Slice("roll", axes, starts) if axes else ops.Opaque("roll"))


@rule_for(r"pad|(constant_pad_n|reflection_pad\d|replication_pad\d)d")
def _pad(call: Call) -> Step:
    sizes = call.arguments.get("pad") or call.arguments.get("padding") or ()
    return call.step(ops.Pad("pad", tuple(zip(sizes[::2], sizes[1::2]))[::-1]))


@rule_for(r"cat|quantized::cat(_relu)?")
def _concat(call: Call) -> Step:
    rank = call.outputs[0].dim()
    parts = [tensor for tensor in call.tensors if tensor.dim() == rank and tensor is not call.arguments.get("out")]
    return Step(ops.Concat("concat", (call.arguments["dim"] or 0) % rank), parts, call.outputs)


@rule_for(r"stack")
def _stack(call: Call) -> Step:
    return call.step(ops.Stack("stack", call.arguments["dim"] % call.outputs[0].dim()))


@rule_for(r"embedding|quantized::embedding_(byte|4bit)")
def _embedding(call: Call) -> Step:
    indices = call.arguments["indices"]
    weights = call.packed_weights() if call.operator.namespace == "quantized" else [call.arguments["weight"]]
    return Step(ops.Rearrange("embedding", (indices.dim(),)), [indices, *weights], call.outputs)


@rule_for(r"index|_unsafe_index|index_select|gather|flip|repeat|glu")
def _rearrange(call: Call) -> Step:
    if "dim" in call.arguments or "dims" in call.arguments:
        axes = [axis % max(call.rank, 1) for axis in spread(call.arguments.get("dim", call.arguments.get("dims")), 1)]
    elif call.name == "repeat":
        repeats = call.arguments["repeats"]
        axes = [axis for axis, times in enumerate(repeats, call.rank - len(repeats)) if times != 1]
    else:
        indices = call.arguments["indices"]
        axes = [axis for axis, index in enumerate(indices) if index is not None]
        if axes[-1] - axes[0] >= len(axes) or any(index.dtype is torch.bool for index in call.tensors[1:]):
            return call.step(ops.Opaque("index"))  # torch then moves or merges the indexed axes
    return call.step(ops.Rearrange(call.name, tuple(axes)))


@rule_for(r"alias|detach|lift_fresh(_copy)?|resolve_(conj|neg)|_conj|_neg_view|requires_grad|record_stream")
def same_values(call: Call) -> Step:
    return call.step(None)


@rule_for(r"clone|_to_copy|to_mkldnn|_to_dense|mkldnn_reorder_conv\dd_weight")
def _copy(call: Call) -> Step:
    if call.outputs[0].dtype is not call.tensors[0].dtype:
        return call.step(ops.Pointwise("cast"))
    return call.step(None if call.name == "to_copy" else ops.Reshape("copy"))  # a move between devices is no layer
