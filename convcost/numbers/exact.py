"""Arithmetic that works alike on exact numbers, symbols and whole grids of designs.

Formulas use Python's operators and the helpers here. A plain number is an `int` or a `Fraction`, never a
float. The other two kinds subclass `Lifted` and live in `symbolic` and `columns`, which load only when used.
"""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

Number: TypeAlias = Any  # int | Fraction | Lifted
Shape: TypeAlias = tuple[Number, ...]

LARGEST_VALUE = 2**63 - 1


class Undecided(Exception):
    """A question about a symbol has no answer without its value."""


class Lifted:
    """A number that stands for many. Asking for its truth or its value may raise."""

    __slots__ = ()
    is_symbolic = False

    @property
    def is_too_long(self) -> bool:
        """To be worth carrying on, as a maximum of maxima of maxima is."""
        return False

    def concrete(self) -> int | Fraction:
        raise NotImplementedError

    def as_whole(self) -> "Number | None":
        raise NotImplementedError

    def largest(self, values: Sequence[Number]) -> Number:
        raise NotImplementedError

    def approximate(self) -> "Lifted":
        raise NotImplementedError

    def exported(self) -> object:
        raise NotImplementedError

    def __index__(self) -> int:
        return int(self.concrete())


def is_plain(*values: Number) -> bool:
    for value in values:  # noqa: SIM110 (a generator is three times slower, and this runs for every layer)
        if isinstance(value, Lifted):
            return False
    return True


def concrete(value: Number) -> Number:
    """The one plain number that `value` stands for."""
    return value.concrete() if isinstance(value, Lifted) else value


def as_whole(value: Number) -> Number | None:
    """`value` as a whole number, or None if it is not one."""
    if isinstance(value, Lifted):
        return value.as_whole()
    return value.numerator if value.denominator == 1 else None


def holds(condition: Any) -> bool:
    """A check on the design: what cannot be decided for a symbol is taken to hold."""
    try:
        return bool(condition)
    except Undecided:
        return True


def surely(condition: Any) -> bool:
    try:
        return bool(condition)
    except Undecided:
        return False


def largest(values: Iterable[Number]) -> Number:
    values = list(values)
    for value in values:
        if isinstance(value, Lifted):
            return value.largest(values)
    return max(values)


def smallest(values: Iterable[Number]) -> Number:
    return -largest([-value for value in values])


def divide(top: Number, bottom: Number) -> Number:
    if isinstance(top, Lifted) or isinstance(bottom, Lifted):
        return top / bottom
    quotient, rest = divmod(top, bottom)
    return Fraction(top, bottom) if rest else quotient


def ceil_div(top: Number, bottom: Number) -> Number:
    return -(-top // bottom)


def approximate(value: Number) -> Number:
    """In floating point, for times."""
    return value.approximate() if isinstance(value, Lifted) else float(value)


def exported(value: Number) -> Any:
    """`value` for JSON: an exact integer, a decimal, or a formula in SymPy's syntax."""
    if isinstance(value, Lifted):
        return value.exported()
    if isinstance(value, Fraction):
        return value.numerator if value.denominator == 1 else float(value)
    return value
