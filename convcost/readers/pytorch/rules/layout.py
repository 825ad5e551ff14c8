"""Rules for views, and for operators that move elements."""

import torch

from convcost.graph import ops
from convcost.readers.pytorch.rules.call import OperatorCall, Translation, spread
from convcost.readers.pytorch.values import dtype_name

_PADDING_MODES = {"constant": "constant", "reflection": "reflect", "replication": "replicate"}


def same_values(call: OperatorCall) -> Translation:
    return call.as_op(None)


def copy(call: OperatorCall) -> Translation:
    if call.outputs[0].dtype is not call.tensors[0].dtype:
        return call.as_op(ops.Cast("cast", to=dtype_name(call.outputs[0].dtype)))
    if call.name == "to_copy":  # a move between devices is no layer
        return call.as_op(None)
    # `contiguous` changes only the layout in memory, which the graph does not have.
    is_clone = call.name == "clone" and call.arguments["memory_format"] in (None, torch.preserve_format)
    return call.as_op(ops.Copy("copy") if is_clone else ops.Reshape("copy", call.shape))


def reshape(call: OperatorCall) -> Translation:
    if call.outputs[0].numel() != call.tensors[0].numel():  # reinterpreted as another type
        return call.as_op(ops.Rearrange("view", (call.rank if len(call.shape) > call.rank else call.rank - 1,)))
    return call.as_op(ops.Reshape("flatten" if call.name == "flatten" else "reshape", call.shape))


def expand(call: OperatorCall) -> Translation:
    return call.as_op(ops.Expand("expand", sizes=call.shape))


def permute(call: OperatorCall) -> Translation:
    order = [axis % call.rank for axis in call.arguments.get("dims", range(call.rank))]
    if call.name != "permute" and call.rank > 1:
        first, second = call.arguments.get("dim0", 0), call.arguments.get("dim1", 1)
        order[first], order[second] = order[second], order[first]
    return call.as_op(ops.Permute("permute", tuple(order)))


def slice_(call: OperatorCall) -> Translation:
    if call.outputs[0].shape == call.tensors[0].shape:
        return call.as_op(None)
    axis = call.axis()
    start = slice(call.arguments["start"], None).indices(call.tensors[0].shape[axis])[0]
    return call.as_op(ops.Slice("slice", (axis,), (start,), (call.shape[axis],), (call.arguments["step"],)))


def split(call: OperatorCall) -> list[Translation]:
    pieces, start, axis = [], 0, call.axis()
    for piece in call.outputs:
        pieces.append(Translation(ops.Slice("slice", (axis,), (start,), (piece.shape[axis],)), call.tensors, [piece]))
        start += piece.shape[axis]
    return pieces


def select(call: OperatorCall) -> list[Translation]:
    pieces = enumerate(call.outputs, call.arguments.get("index", 0))
    return [Translation(ops.Select("select", call.axis(), index), call.tensors, [piece]) for index, piece in pieces]


def roll(call: OperatorCall) -> Translation:
    axes = tuple(axis % call.rank for axis in call.arguments["dims"])
    return call.as_op(ops.Roll.by(call.arguments["shifts"], axes, call.shape) if axes else ops.Opaque("roll"))


def pad(call: OperatorCall) -> Translation:
    sizes = call.arguments.get("pad") or call.arguments.get("padding") or ()
    mode = call.arguments.get("mode") or _PADDING_MODES[call.name.partition("_")[0]]
    return call.as_op(
        ops.Pad("pad", tuple(zip(sizes[::2], sizes[1::2]))[::-1], mode, call.arguments.get("value") or 0.0)
    )


def concat(call: OperatorCall) -> Translation:
    rank = len(call.shape)
    parts = [tensor for tensor in call.tensors if tensor.dim() == rank and tensor is not call.arguments.get("out")]
    return Translation(ops.Concat("concat", (call.arguments["dim"] or 0) % rank), parts, call.outputs)


def stack(call: OperatorCall) -> Translation:
    return call.as_op(ops.Stack("stack", call.arguments["dim"] % len(call.shape)))


def shuffle(call: OperatorCall) -> Translation:
    if "groups" in call.arguments:
        return call.as_op(ops.Shuffle("shuffle", call.arguments["groups"]))
    if call.rank != 4:
        return call.as_op(ops.Opaque(call.name))
    if "upscale_factor" in call.arguments:
        return call.as_op(ops.PixelShuffle(call.name, call.arguments["upscale_factor"]))
    return call.as_op(ops.PixelUnshuffle(call.name, call.arguments["downscale_factor"]))


def embedding(call: OperatorCall) -> Translation:
    weights = call.packed_weights() if call.operator.namespace == "quantized" else [call.arguments["weight"]]
    return Translation(ops.Embedding("embedding"), [call.arguments["indices"], *weights], call.outputs)


def rearrange(call: OperatorCall) -> Translation:
    settings = None
    if "dim" in call.arguments or "dims" in call.arguments:
        axes = [axis % max(call.rank, 1) for axis in spread(call.arguments.get("dim", call.arguments.get("dims")), 1)]
    elif call.name == "repeat":
        settings = repeats = tuple(call.arguments["repeats"])
        axes = [axis for axis, times in enumerate(repeats, call.rank - len(repeats)) if times != 1]
    else:
        axes = [axis for axis, index in enumerate(call.arguments["indices"]) if index is not None]
        if axes[-1] - axes[0] >= len(axes) or any(index.dtype is torch.bool for index in call.tensors[1:]):
            return call.as_op(ops.Opaque("index"))  # torch then moves or merges the indexed axes
    return call.as_op(ops.Rearrange(call.name, tuple(axes), settings))
