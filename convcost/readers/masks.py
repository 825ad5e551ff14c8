"""Tells from its values whether a tensor is a mask that narrows attention."""

from typing import Any

_FAR_BELOW = -50  # added to a score, this leaves nothing of it after a softmax
MASKING_OPS = frozenset({"add", "mul", "where", "masked_fill", "matmul", "attention"})


def may_be_a_mask(shape: tuple[int, ...]) -> bool:
    return len(shape) > 1 and shape[-1] > 1 and shape[-2] > 1


def hides_keys(values: Any, is_flag: bool) -> bool:
    """Whether every row hides some keys. `values` is a tensor of torch or an array of NumPy.

    A causal mask does not, since its last row sees all. Nor does Swin's, which cuts only the windows at the border.
    """
    marked = values == 0 if is_flag else values < _FAR_BELOW
    return bool((marked.any(-1) & ~marked.all(-1)).all())
