"""Shuffles and rolls that are written as views, and padding that is written apart from its window."""

from dataclasses import replace
from typing import Any

from convcost.graph import Node, Tensor, ops
from convcost.numbers.exact import is_plain, surely
from convcost.passes.canonical.rewriting import NoMatch, Rewriter, require


def shuffle(rewriter: Rewriter, last: Node) -> None:
    """A reshape, a permute and a reshape."""
    permute = rewriter.maker(last.data, ops.Permute)
    split = rewriter.maker(permute.data, ops.Reshape)
    shape, sizes = split.data.shape, split.output.shape
    require(len(shape) > 2 and len(sizes) > 3)
    candidates = (
        ops.Shuffle("shuffle", sizes[1]),
        ops.PixelShuffle("pixel_shuffle", sizes[2]),
        ops.PixelUnshuffle("pixel_unshuffle", sizes[3]),
    )
    for op in candidates:
        if op.factor and op.as_views(shape) == (sizes, permute.op.order) and op.shape(split.data) == last.output.shape:
            rewriter.fuse([split, permute], last, op, [split.data])
            return
    raise NoMatch


def roll(rewriter: Rewriter, concat: Any) -> None:
    """The end of a tensor, joined to its start."""
    require(len(concat.inputs) == 2)
    end, start = (rewriter.maker(tensor, ops.Slice) for tensor in concat.inputs)
    axis, whole = concat.op.axis, rewriter.source(end.data)
    require(whole is rewriter.source(start.data) and end.op.axes == start.op.axes == (axis,))
    length, cut = whole.shape[axis], start.op.lengths[0]
    require(is_plain(length, cut, *end.op.starts, *end.op.lengths, *start.op.starts))
    require((end.op.starts, end.op.lengths, start.op.starts) == ((cut,), (length - cut,), (0,)))
    require(set(end.op.steps + start.op.steps) <= {1})
    rewriter.fuse([end, start], concat, ops.Roll.by((-cut,), (axis,), whole.shape), [whole])


def padding_of_a_window(rewriter: Rewriter, pad: Node) -> None:
    """A constant pad that only windows read is their own padding, which takes no memory."""
    require(_is_padding(rewriter, pad))
    rewriter.change(pad, view_of=pad.data)


def _is_padding(rewriter: Rewriter, pad: Any) -> bool:
    if pad.op.mode != "constant":
        return False
    readers = list(rewriter.readers(pad.output))
    for reader in readers:
        if reader is None or rewriter.source(reader.data) is not rewriter.source(pad.output):
            return False
        if isinstance(reader.op, ops.Pad):
            if not _is_padding(rewriter, reader):
                return False
        elif not isinstance(reader.op, ops.Windowed) or getattr(reader.op, "transposed", False):
            return False
    return bool(readers)


def crop_after_transposed_convolution(rewriter: Rewriter, pad: Any) -> None:
    """torch's layer pads both sides alike, so an uneven padding is written as a negative pad after it."""
    conv: Any = rewriter.direct_maker(pad.data)
    require(conv and isinstance(conv.op, ops.Conv) and conv.op.transposed and not conv.op.channels_last)
    rank = len(conv.op.kernel)
    crops = (((0, 0),) * rank + pad.op.padding)[-rank:]
    require(
        all(surely(size <= 0) for sides in crops for size in sides) and min(pad.op.padded_axes(pad), default=0) >= 2
    )
    require(rewriter.has_one_reader(conv.output))
    padding = tuple((own[0] - crop[0], own[1] - crop[1]) for own, crop in zip(conv.op.padding, crops))
    cropped = Tensor(pad.output.shape, pad.output.dtype)
    rewriter.change(conv, op=replace(conv.op, padding=padding), outputs=(cropped,))
    rewriter.change(pad, op=ops.Identity(pad.op.kind), operands=(cropped,))
