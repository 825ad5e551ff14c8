"""The ops. Each owns its multiply-adds and its field, and its output shape where a spec can spell it."""

from convcost.ops.elementwise import Norm, Pointwise, Reduce
from convcost.ops.layout import Concat, Pad, Permute, PixelShuffle, Rearrange, Reshape, Select, Shuffle, Slice, Stack
from convcost.ops.opaque import Declared, Opaque, Uncounted
from convcost.ops.products import Attention, GroupedMatMul, MatMul, Recurrent
from convcost.ops.spatial import Conv, Pool, Resize

__all__ = [
    "Attention",
    "Concat",
    "Conv",
    "Declared",
    "GroupedMatMul",
    "MatMul",
    "Norm",
    "Opaque",
    "Pad",
    "Permute",
    "PixelShuffle",
    "Pointwise",
    "Pool",
    "Rearrange",
    "Recurrent",
    "Reduce",
    "Reshape",
    "Resize",
    "Select",
    "Shuffle",
    "Slice",
    "Stack",
    "Uncounted",
]
