"""The ops that a spec can call. Each function's signature is the op's signature in the language."""

from convcost.readers.spec.library import attention, layout, merges, pointwise, weights, windows
from convcost.readers.spec.library.builtin import INCLUDE, LIBRARY, BlockUse, Builtin, Use

__all__ = [
    "INCLUDE",
    "LIBRARY",
    "BlockUse",
    "Builtin",
    "Use",
    "attention",
    "layout",
    "merges",
    "pointwise",
    "weights",
    "windows",
]
