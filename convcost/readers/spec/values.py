"""The values of the expression language, and exact arithmetic on them."""

import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from math import log2
from typing import Any

from convcost.errors import ConvcostError, suggestion
from convcost.graph import Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import (
    LARGEST_VALUE,
    Lifted,
    Number,
    as_whole,
    concrete,
    divide,
    exported,
    holds,
    largest,
    smallest,
)
from convcost.readers.spec.source import MOST_NESTING

Value = Any  # a number, a bool, a word (str), per-axis sizes (tuple), a ValueList, a Tensor, or an op or block

WORDS = ("same", "valid", "depthwise", "nearest", "bilinear", "trilinear")
MOST_LIST_ITEMS = 100_000
_MOST_DENOMINATOR_BITS = 400
_TOO_LARGE = "This value reaches the limit of 2^63."


class ValueList(list[Value]):
    """A list that knows its whole size, so that lists of lists cannot grow without bound."""

    def __init__(self, items: Iterable[Value]) -> None:
        super().__init__(items)
        inner = [item for item in self if isinstance(item, ValueList)]
        self.size: int = len(self) + sum(item.size for item in inner)
        self.depth: int = 1 + max((item.depth for item in inner), default=0)
        if self.size > MOST_LIST_ITEMS or self.depth > MOST_NESTING:
            raise ConvcostError(f"This list passes the limit of {MOST_LIST_ITEMS:,} items or {MOST_NESTING} levels.")


class Word(str):
    """A name that a variable holds and that nothing defines, such as `small`. It may be a misspelling."""

    others: Iterable[str] = ()  # the names that do mean something


class SizeOf(tuple[Number, ...]):
    """`skip.size`, which remembers whose it is, for `export`."""

    tensor: Tensor


def show(value: Value) -> str:
    """The value as it would be typed."""
    if isinstance(value, bool):
        return str(value).lower()
    if is_number(value):
        return formatting.plain(value)
    if isinstance(value, tuple):
        return formatting.shape(value)
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if isinstance(value, Tensor):
        return f"a {formatting.shape(value.shape[1:])} tensor"
    return value if isinstance(value, str) else value.name


def exported_value(value: Value) -> Any:
    """The value for JSON."""
    if isinstance(value, list | tuple):
        return list(map(exported_value, value))
    if isinstance(value, bool):
        return value
    return exported(value) if is_number(value) else show(value)


def describe(value: Value) -> str:
    text = show(value)
    if isinstance(value, Word) and (advice := suggestion(text, value.others)):
        return f"the word '{text}' ({advice[1].lower()}{advice[2:]})"
    if isinstance(value, str):
        return f"the word '{text}'"
    if _is_named(value):
        return f"the layer '{text}'"
    return text if len(text) < 60 else text[:57] + "..."


def _is_named(value: Value) -> bool:
    """A word, an op or a block."""
    return isinstance(value, str) or (hasattr(value, "name") and not isinstance(value, Tensor))


def is_number(value: Value) -> bool:
    return type(value) is int or isinstance(value, Fraction | Lifted)


def number(value: Value) -> Number:
    if not is_number(value):
        raise ConvcostError(f"Expected a number, but got {describe(value)}.")
    return value


def bounded(value: Number) -> Number:
    if type(value) is Fraction:
        if value.denominator == 1:
            value = value.numerator
        elif value.denominator.bit_length() > _MOST_DENOMINATOR_BITS:
            raise ConvcostError("This value has too many decimal places to hold exactly. Round it.")
    if not (holds(value <= LARGEST_VALUE) and holds(value >= -LARGEST_VALUE)):
        raise ConvcostError(_TOO_LARGE)
    return value


def decimal(text: str) -> Number:
    """`1.1` is eleven tenths, as on paper."""
    if text.isdecimal() and len(text) < 19:
        return int(text)
    if len(text) > 300 or abs(int(text.lower().partition("e")[2] or 0)) > 300:
        raise ConvcostError("This number is too large or too long: values stay below 2^63.")
    return bounded(Fraction(text))


def truth(value: Value) -> bool:
    if isinstance(value, bool):
        return value
    if not is_number(value):
        raise ConvcostError(f"Expected true or false, but got {describe(value)}.")
    return bool(value != 0)


def per_axis(function: Callable[..., Value], *values: Value) -> Value:
    """Apply `function` to numbers, or axis by axis where some are per-axis sizes."""
    lengths = {len(value) for value in values if isinstance(value, tuple)}
    if not lengths:
        return function(*map(number, values))
    if len(lengths) > 1:
        raise ConvcostError(f"These have different numbers of axes: {formatting.listed(map(describe, values))}.")
    count = lengths.pop()
    columns = [value if isinstance(value, tuple) else (number(value),) * count for value in values]
    return tuple(function(*axis) for axis in zip(*columns))


def _nonzero(function: Callable[[Number, Number], Number]) -> Callable[[Number, Number], Number]:
    def checked(top: Number, bottom: Number) -> Number:
        if not holds(bottom != 0):
            raise ConvcostError("This divides by zero.")
        return function(top, bottom)

    return checked


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Lifted) or isinstance(exponent, Lifted):
        lifted = base if isinstance(base, Lifted) else exponent
        if lifted.is_symbolic:
            if not holds(exponent <= 64) or not holds(exponent >= -64):
                raise ConvcostError(_TOO_LARGE)
            return base**exponent
        whole = as_whole(concrete(exponent))
        if isinstance(base, Lifted) and whole is not None and 0 <= whole <= 8:
            return base**whole
        base, exponent = concrete(base), concrete(exponent)
    if base == 0 and exponent < 0:
        raise ConvcostError("This divides by zero.")
    if base < 0 and exponent.denominator != 1:
        raise ConvcostError("A negative number has no fractional power.")
    if abs(base) in (0, 1):
        return int(base) ** (2 - exponent.numerator % 2) if exponent else 1
    if (log2(abs(base.numerator)) - log2(base.denominator)) * exponent > 64:
        raise ConvcostError(_TOO_LARGE)
    if max(log2(abs(base.numerator)), log2(base.denominator)) * abs(exponent) > 2 * _MOST_DENOMINATOR_BITS:
        raise ConvcostError("This value has too many decimal places to hold exactly. Round it.")
    if exponent.denominator == 1:
        return Fraction(base) ** int(exponent)
    # An irrational power cannot be exact, but one such as 8^(1/3) must come out as it does on paper.
    return Fraction(f"{float(base) ** float(exponent):.14e}")


ARITHMETIC: dict[str, Callable[[Number, Number], Number]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _nonzero(divide),
    "//": _nonzero(operator.floordiv),
    "%": _nonzero(operator.mod),
    "^": _power,
    "**": _power,
}
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def calculate(symbol: str, left: Value, right: Value) -> Value:
    function = ARITHMETIC[symbol]
    if (
        type(left) is type(right) is int
        and type(result := function(left, right)) is int
        and abs(result) < LARGEST_VALUE
    ):
        return result
    if type(left) in (int, Fraction) and type(right) in (int, Fraction):
        return bounded(function(left, right))
    return per_axis(lambda a, b: bounded(function(a, b)), left, right)


def compare(symbol: str, left: Value, right: Value) -> bool:
    if type(left) is type(right) is int:
        return COMPARISONS[symbol](left, right)
    if symbol in ("==", "!="):
        return _equal(left, right) == (symbol == "==")
    answers = per_axis(lambda a, b: bool(COMPARISONS[symbol](a, b)), left, right)
    if isinstance(answers, tuple) and len(set(answers)) > 1:
        raise ConvcostError(
            f"{show(left)} {symbol} {show(right)} holds on some axes only. Compare one axis, as in s[0]."
        )
    return all(answers) if isinstance(answers, tuple) else answers


def _equal(left: Value, right: Value) -> bool:
    if _is_named(left) or _is_named(right):  # `act == 'relu'`, where `act` holds the op
        return _is_named(left) and _is_named(right) and show(left) == show(right)
    if isinstance(left, list | tuple) and isinstance(right, list | tuple):
        if len(left) > 64 or len(right) > 64 or any(isinstance(item, list) for item in [*left, *right]):
            raise ConvcostError("Only flat lists of up to 64 items can be compared.")
        return len(left) == len(right) and all(map(_equal, left, right))
    if isinstance(left, tuple) or isinstance(right, tuple):
        return all(per_axis(lambda a, b: bool(a == b), left, right))
    if isinstance(left, Lifted) or isinstance(right, Lifted):
        return is_number(left) and is_number(right) and bool(left == right)
    return bool(left == right)


def item(container: Value, position: Value) -> Value:
    if not isinstance(container, list | tuple):
        raise ConvcostError(f"Only a list takes an index, but this is {describe(container)}.")
    whole = as_whole(concrete(number(position)))
    if whole is None or not -len(container) <= whole < len(container):
        raise ConvcostError(f"There is no item {show(position)} in {describe(container)}: items count from 0.")
    return container[whole]


ATTRIBUTES = ("channels", "height", "width", "size")


def attribute(tensor: Value, name: str) -> Value:
    if not isinstance(tensor, Tensor):
        raise ConvcostError(f"Only a tensor has .{name}, but this is {describe(tensor)}.")
    if name == "channels":
        return tensor.shape[1]
    sizes = tensor.shape[2:]
    if len(sizes) < (2 if name == "height" else 1):
        raise ConvcostError(f"This is {describe(tensor)}, which has no {name}.")
    if name == "size":
        if len(sizes) == 1:
            return sizes[0]
        size = SizeOf(sizes)
        size.tensor = tensor
        return size
    return sizes[-2 if name == "height" else -1]


def _round(value: Number) -> Number:
    return (2 * value + 1) // 2


def _divisible(value: Number, divisor: Number = 8) -> Number:
    if not holds(divisor > 0):
        raise ConvcostError("The divisor must be positive.")
    multiples = divide(value, divisor)
    return bounded(divisor * largest([1, _round(multiples), -(-9 * multiples // 10)]))


# By name: the function, and the fewest and most arguments that it takes.
FUNCTIONS: dict[str, tuple[Callable[..., Number], int, int]] = {
    "min": (lambda *values: smallest(values), 1, 64),
    "max": (lambda *values: largest(values), 1, 64),
    "round": (_round, 1, 1),
    "floor": (lambda value: value // 1, 1, 1),
    "ceil": (lambda value: -(-value // 1), 1, 1),
    "divisible": (_divisible, 1, 2),
}


def apply(name: str, *arguments: Value) -> Value:
    function, _, most = FUNCTIONS[name]
    if most > 2 and len(arguments) == 1 and isinstance(arguments[0], list | tuple):
        arguments = tuple(arguments[0])
        if not 1 <= len(arguments) <= most:
            raise ConvcostError(f"{name} takes a list of 1 to {most} numbers.")
    return per_axis(function, *arguments)
