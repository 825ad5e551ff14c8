"""`attention`: a block of the language's own, so that its projections are layers like any other."""

from dataclasses import replace
from functools import cache
from math import prod
from typing import Any

from convcost.errors import ConvcostError
from convcost.graph import Tensor, ops
from convcost.numbers.exact import Shape, ceil_div, holds, surely
from convcost.readers.spec.arguments import check_divides, flag, sizes, spatial_axes, spatial_rank, whole
from convcost.readers.spec.document import Entries, read_document
from convcost.readers.spec.library.builtin import LIBRARY, BlockUse, Builtin, Use, builtin
from convcost.readers.spec.scope import Home
from convcost.readers.spec.source import Source
from convcost.readers.spec.steps import BlockDefinition, parse_block
from convcost.readers.spec.values import Value, describe, show

_BLOCKS = """
attention(heads, width, bias, out_bias, causal):
  - query: conv(width, 1, bias=bias)
  - key: input -> conv(width, 1, bias=bias)
  - value: input -> conv(width, 1, bias=bias)
  - attend(query, key, value, heads, causal)
  - out: conv(input.channels, 1, bias=out_bias)
cross_attention(heads, width, bias, out_bias, causal, context):
  - query: conv(width, 1, bias=bias)
  - key: context -> conv(width, 1, bias=bias)
  - value: context -> conv(width, 1, bias=bias)
  - attend(query, key, value, heads, causal)
  - out: conv(input.channels, 1, bias=out_bias)
window_attention(heads, width, bias, out_bias, window, shift, relative, spare, is_padded, is_shifted):
  - pad(0, spare) if is_padded
  - rolled: roll(-shift) if is_shifted
  - query: conv(width, 1, bias=bias)
  - key: rolled -> conv(width, 1, bias=bias)
  - value: rolled -> conv(width, 1, bias=bias)
  - attend(query, key, value, heads, false, window, shift, relative)
  - out: conv(input.channels, 1, bias=out_bias)
  - unrolled: roll(shift) if is_shifted
  - trim(input.size) if is_padded
"""


@builtin
def attention(
    x: Tensor,
    heads: Value,
    context: Value = None,
    window: Value = None,
    shift: Value = 0,
    relative: Value = False,
    causal: Value = False,
    head_size: Value = None,
    bias: Value = True,
    out_bias: Value = None,
) -> BlockUse:
    rank, heads = spatial_rank(x), whole(heads, "heads")
    if head_size is None:
        check_divides(heads, "heads", x.shape[1], "channels")
    shared = {
        "heads": heads,
        "width": x.shape[1] if head_size is None else heads * whole(head_size, "head_size"),
        "bias": flag(bias, "bias"),
        "out_bias": flag(bias if out_bias is None else out_bias, "out_bias"),
    }
    shift, relative, causal = sizes(shift, "shift", rank, 0), flag(relative, "relative"), flag(causal, "causal")
    if causal and (rank > 1 or window is not None or context is not None):
        raise ConvcostError("causal=true is for a sequence, with one spatial axis, and no `window` or `context`.")
    if window is not None:
        if context is not None:
            raise ConvcostError("attention takes a `window` or a `context`, not both.")
        windows = _windows(x, sizes(window, "window", rank), shift)
        return BlockUse(_blocks()["window_attention"], shared | windows | {"relative": relative})
    if relative or not all(holds(size == 0) for size in shift):
        raise ConvcostError("`shift` and `relative` need a `window`. For all positions, write window=input.size.")
    if context is None:
        return BlockUse(_blocks()["attention"], shared | {"causal": causal})
    if not isinstance(context, Tensor) or not 3 <= len(context.shape) <= 5:
        raise ConvcostError(f"`context` is a label of channels by positions, such as 768x77, not {describe(context)}.")
    return BlockUse(_blocks()["cross_attention"], shared | {"causal": causal, "context": context})


def _windows(x: Tensor, window: Shape, shift: Shape) -> dict[str, Value]:
    """As in Swin: the map is padded to whole windows, and an axis that is one window is not shifted."""
    if not all(holds(by < size) for by, size in zip(shift, window)):
        raise ConvcostError(f"`shift` must be smaller than the window, {show(window)}.")
    spare = tuple(ceil_div(size, tile) * tile - size for size, tile in zip(x.shape[2:], window))
    shift = tuple(0 if surely(tile >= size) else by for size, tile, by in zip(x.shape[2:], window, shift))
    return {"window": window, "shift": shift, "spare": spare, "is_padded": _any(spare), "is_shifted": _any(shift)}


def _any(amounts: Shape) -> bool:
    return not all(surely(amount == 0) for amount in amounts)


def _attend(
    x: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: Value,
    causal: bool,
    window: Shape = (),
    shift: Shape = (),
    relative: bool = False,
) -> Use:
    op = ops.MapAttention(
        "attention", is_causal=causal, head_count=heads, tile=window, shift=shift if _any(shift) else ()
    )
    offsets = prod(2 * size - 1 for size in window)
    return Use(op, (query, key, value), ((offsets, heads),) if relative else ())


def _roll(x: Tensor, shift: Shape) -> Use:
    return Use(ops.Roll("roll", spatial_axes(x), tuple(-by for by in shift), x.shape[2:]), (x,))


def _trim(x: Tensor, size: Value) -> Use:
    rank = spatial_rank(x)
    return Use(ops.Slice("slice", spatial_axes(x), (0,) * rank, sizes(size, "size", rank)), (x,))


@cache
def _blocks() -> dict[str, BlockDefinition]:
    """They have a home of their own, so a spec's own `conv` block does not reach into them."""
    tree = read_document(Source("attention", _BLOCKS))
    assert isinstance(tree, Entries)
    hidden: dict[str, Any] = {"attend": _attend, "roll": _roll, "trim": _trim}
    home = Home({**LIBRARY, **{name: Builtin(name, make) for name, make in hidden.items()}})
    blocks = (replace(parse_block(*pair), home=home) for pair in tree.pairs)
    return {block.name: block for block in blocks}
