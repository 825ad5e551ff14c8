"""The ops. Each owns its settings, the roles of its operands, its result's shape, its products and its field."""

from convcost.graph.ops.elementwise import (
    ACTIVATIONS,
    Activation,
    Cast,
    Copy,
    Dropout,
    Expand,
    Identity,
    Learned,
    Pointwise,
    Scale,
    Write,
    pointwise,
)
from convcost.graph.ops.joining import Concat, Stack
from convcost.graph.ops.layout import Embedding, MapEmbedding, Pad, Permute, Rearrange, Reshape, Roll, Select, Slice
from convcost.graph.ops.map_attention import MapAttention
from convcost.graph.ops.opaque import Absorbed, Declared, Kernel, Opaque, Uncounted, Unused
from convcost.graph.ops.products import Contraction, Distances, EndOfBilinear, GroupedMatMul, MatMul
from convcost.graph.ops.sequences import Attention, Recurrent
from convcost.graph.ops.shuffles import PixelShuffle, PixelUnshuffle, Shuffle
from convcost.graph.ops.spatial import Conv, Pool, Resize, Unfold, Windowed
from convcost.graph.ops.statistics import LocalResponseNorm, Loss, Norm, Reduce

__all__ = [
    "ACTIVATIONS",
    "Absorbed",
    "Activation",
    "Attention",
    "Cast",
    "Concat",
    "Contraction",
    "Conv",
    "Copy",
    "Declared",
    "Distances",
    "Dropout",
    "Embedding",
    "EndOfBilinear",
    "Expand",
    "GroupedMatMul",
    "Identity",
    "Kernel",
    "Learned",
    "LocalResponseNorm",
    "Loss",
    "MapAttention",
    "MapEmbedding",
    "MatMul",
    "Norm",
    "Opaque",
    "Pad",
    "Permute",
    "PixelShuffle",
    "PixelUnshuffle",
    "Pointwise",
    "Pool",
    "Rearrange",
    "Recurrent",
    "Reduce",
    "Reshape",
    "Resize",
    "Roll",
    "Scale",
    "Select",
    "Shuffle",
    "Slice",
    "Stack",
    "Uncounted",
    "Unfold",
    "Unused",
    "Windowed",
    "Write",
    "pointwise",
]
