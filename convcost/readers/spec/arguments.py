"""Checks on the values that a spec passes to an op."""

from convcost.errors import ConvcostError, suggestion
from convcost.graph import Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import Number, Shape, as_whole, holds
from convcost.readers.spec.values import Value, describe, is_number, show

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
    return len(x.shape) - 2


def check_divides(divisor: Number, divisor_name: str, amount: Number, amount_name: str) -> None:
    if not holds(amount % divisor == 0):
        fitting = [str(n) for n in range(1, min(amount, 64) + 1) if not amount % n] if type(amount) is int else []
        advice = f" These do: {formatting.listed(fitting, 8)}." if fitting else ""
        raise ConvcostError(f"{divisor_name}={show(divisor)} does not divide the {show(amount)} {amount_name}.{advice}")
