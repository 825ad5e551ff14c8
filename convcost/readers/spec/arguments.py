"""Checks on the values that a spec passes to an op."""

from operator import index

from convcost.errors import ConvcostError, suggestion
from convcost.graph import Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import Number, Shape, as_whole, holds
from convcost.readers.spec.values import Value, describe, is_number, show

MOST_AXES = 8  # beside the batch
AXIS_NAMES = {0: (), 1: ("length",), 2: ("height", "width"), 3: ("depth", "height", "width")}


def whole(value: Value, name: str, least: int | None = 1) -> Number:
    if type(value) is int and (least is None or value >= least):
        return value
    if not is_number(value):
        raise ConvcostError(f"`{name}` must be a number, but is {describe(value)}.")
    result = as_whole(value)
    if result is None:
        raise ConvcostError(f"`{name}` must be a whole number, but is {show(value)}. Use round(), ceil() or //.")
    if least is not None and not holds(result >= least):
        raise ConvcostError(f"`{name}` must be at least {least}, but is {show(result)}.")
    return result


def spread(value: Value, name: str, rank: int) -> Shape:
    if not isinstance(value, list | tuple):
        return (value,) * rank
    if len(value) != rank:
        axes = formatting.counted(rank, "spatial axis", "spatial axes")
        raise ConvcostError(f"`{name}` is {describe(value)}, but the input has {axes}.")
    return tuple(value)


def sizes(value: Value, name: str, rank: int, least: int | None = 1) -> Shape:
    if not isinstance(value, list | tuple):
        return (whole(value, name, least),) * rank
    return tuple([whole(size, name, least) for size in spread(value, name, rank)])


def flag(value: Value, name: str) -> bool:
    if not (isinstance(value, bool) or (is_number(value) and (value == 0 or value == 1))):
        raise ConvcostError(f"`{name}` must be true or false, but is {describe(value)}.")
    return value if isinstance(value, bool) else bool(value == 1)


def word(value: Value, name: str, choices: tuple[str, ...]) -> str:
    text = show(value)
    if text not in choices:
        advice = suggestion(text, choices, f"It takes {' or '.join(choices)}.")
        raise ConvcostError(f"`{name}` cannot be {describe(value)}.{advice}")
    return text


def spatial_rank(x: Tensor) -> int:
    if len(x.shape) == 2:
        raise ConvcostError(f"This needs spatial axes, but its input is flat ({show(x.shape[1])}). Use reshape first.")
    if len(x.shape) > 5:
        raise ConvcostError(f"This takes up to 3 spatial axes, but its input is {show(x)}. Use reshape first.")
    return len(x.shape) - 2


def spatial_axes(x: Tensor) -> tuple[int, ...]:
    return tuple(range(2, 2 + spatial_rank(x)))


def axis_of(x: Tensor, value: Value) -> int:
    """As PyTorch counts: the batch is 0."""
    axis, rank = index(whole(value, "axis", None)), len(x.shape)
    if not (0 < axis < rank or 0 < -axis < rank):
        raise ConvcostError(
            f"{show(x).capitalize()} has no axis {axis} to work on. The batch is 0, the channels are 1, "
            f"and the last is {rank - 1} or -1."
        )
    return axis % rank


def listed_sizes(op: str, *values: Value) -> list[Value]:
    """One number for each axis, from numbers, lists and per-axis sizes."""
    listed = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    if not 1 <= len(listed) <= MOST_AXES:
        raise ConvcostError(f"{op} takes 1 to {MOST_AXES} numbers, but got {len(listed)}.")
    return listed


def groups_of(groups: Value, x: Tensor, channels: Number) -> Number:
    if type(groups) is int and groups == 1:
        return 1
    groups = x.shape[1] if isinstance(groups, str) and word(groups, "groups", ("depthwise",)) else groups
    groups = whole(groups, "groups")
    check_divides(groups, "groups", x.shape[1], "input channels")
    check_divides(groups, "groups", channels, "output channels")
    return groups


def check_divides(divisor: Number, divisor_name: str, amount: Number, amount_name: str) -> None:
    if not holds(amount % divisor == 0):
        fitting = [str(n) for n in range(1, min(amount, 64) + 1) if not amount % n] if type(amount) is int else []
        advice = f" These do: {formatting.listed(fitting, 8)}." if fitting else ""
        raise ConvcostError(f"{divisor_name}={show(divisor)} does not divide the {show(amount)} {amount_name}.{advice}")
