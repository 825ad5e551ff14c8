"""One number for each design of a sweep, held exactly in a NumPy array."""

import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from math import gcd, lcm
from typing import Any

import numpy

from convcost.numbers import formatting
from convcost.numbers.exact import Lifted, Number

_FITS_INT64 = 2**62


class Split(Exception):
    """The designs disagree on something that decides structure. Those with equal `keys` can go on together."""

    def __init__(self, keys: numpy.ndarray, sources: int) -> None:
        self.keys = keys
        self.sources = sources


class _Truths:
    __slots__ = ("mask", "sources")

    def __init__(self, mask: numpy.ndarray, sources: int) -> None:
        self.mask = mask
        self.sources = sources

    def __bool__(self) -> bool:
        true = numpy.count_nonzero(self.mask)
        if 0 < true < len(self.mask):
            raise Split(self.mask, self.sources)
        return bool(true)


def integer_array(values: Sequence[int]) -> numpy.ndarray:
    """Python's own integers where 64 bits would overflow."""
    return numpy.array(values, numpy.int64 if max(map(abs, values)) < _FITS_INT64 else object)


def _column(value: Number) -> "DesignColumn":
    if isinstance(value, DesignColumn):
        return value
    return DesignColumn(value.numerator, value.denominator, value.numerator, value.numerator, 0)


def _exactly(
    function: Callable[[Any, Any], Any], a: "DesignColumn", b: "DesignColumn", low: int, high: int, over: int
) -> "DesignColumn":
    """`function` of the numerators, whose result lies from `low` to `high`."""
    left, right = a.tops, b.tops
    if max(-low, high, -a.low, a.high, -b.low, b.high) < _FITS_INT64:
        return DesignColumn(function(left, right), over, low, high, a.sources | b.sources)
    tops = function(*(side.astype(object) if isinstance(side, numpy.ndarray) else side for side in (left, right)))
    if not isinstance(tops, numpy.ndarray):
        return DesignColumn(tops, over, tops, tops, 0)
    return DesignColumn.of(tops, over, a.sources | b.sources)


def _scaled(a: "DesignColumn", factor: int) -> "DesignColumn":
    """The same values, over a denominator `factor` times as large."""
    if factor == 1:
        return a
    return _exactly(operator.mul, a, _column(factor), a.low * factor, a.high * factor, a.over * factor)


def _aligned(first: Number, second: Number) -> "tuple[DesignColumn, DesignColumn]":
    a, b = _column(first), _column(second)
    if a.over == b.over:
        return a, b
    common = lcm(a.over, b.over)
    return _scaled(a, common // a.over), _scaled(b, common // b.over)


def _add(first: Number, second: Number) -> Number:
    if type(second) is int and second == 0:
        return first
    a, b = _aligned(first, second)
    return _exactly(operator.add, a, b, a.low + b.low, a.high + b.high, a.over)


def _subtract(first: Number, second: Number) -> Number:
    a, b = _aligned(first, second)
    return _exactly(operator.sub, a, b, a.low - b.high, a.high - b.low, a.over)


def _multiply(first: Number, second: Number) -> Number:
    if type(second) is int and second in (0, 1):
        return first if second else 0
    a, b = _column(first), _column(second)
    corners = a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high
    return _exactly(operator.mul, a, b, min(corners), max(corners), a.over * b.over)


def _floor_divide(first: Number, second: Number) -> Number:
    a, b = _aligned(first, second)
    if b.low == b.high == 1:
        return DesignColumn(a.tops, 1, a.low, a.high, a.sources) if isinstance(first, DesignColumn) else a.tops
    if b.low <= 0:
        largest = max(-a.low, a.high)
        return _exactly(operator.floordiv, a, b, -largest, largest, 1)
    corners = a.low // b.low, a.low // b.high, a.high // b.low, a.high // b.high
    return _exactly(operator.floordiv, a, b, min(corners), max(corners), 1)


def _remainder(first: Number, second: Number) -> Number:
    return first - _floor_divide(first, second) * second


def _divide(first: Number, second: Number) -> Number:
    if isinstance(second, DesignColumn):
        quotient = _floor_divide(first, second)
        if quotient * second == first:
            return quotient
        return first / Fraction(second.concrete())
    quotient = _multiply(first, 1 / Fraction(second)) if second != 1 else first
    common = gcd(quotient.over, int(numpy.gcd.reduce(quotient.tops))) if quotient.over > 1 else 1
    if common == 1:
        return quotient
    return DesignColumn.of(quotient.tops // common, quotient.over // common, quotient.sources)


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[["DesignColumn", Number], Any]:
    def compare(self: "DesignColumn", other: Number) -> Any:
        if not isinstance(other, int | Fraction | DesignColumn):
            return NotImplemented
        a, b = _aligned(self, other)
        if a.high < b.low or a.low > b.high or a is b:
            return function(a.low, b.low)
        tops = (
            side.astype(object) if b.high >= _FITS_INT64 and isinstance(side, numpy.ndarray) else side
            for side in (a.tops, b.tops)
        )
        return _Truths(function(*tops), a.sources | b.sources)

    return compare


def _swapped(function: Callable[[Number, Number], Number]) -> Callable[[Number, Number], Number]:
    return lambda self, other: function(other, self)


class DesignColumn(Lifted):
    """The values `tops / over`. `low` and `high` bound `tops`; `sources` has a bit for each variable behind it."""

    __slots__ = ("high", "low", "over", "sources", "tops")

    def __init__(self, tops: Any, over: int, low: int, high: int, sources: int) -> None:
        self.tops = tops
        self.over = over
        self.low = low
        self.high = high
        self.sources = sources

    @classmethod
    def of(cls, tops: numpy.ndarray, over: int, sources: int) -> "DesignColumn":
        low, high = int(tops.min()), int(tops.max())
        return cls(tops.astype(numpy.int64 if max(-low, high) < _FITS_INT64 else object), over, low, high, sources)

    __add__ = __radd__ = _add
    __mul__ = __rmul__ = _multiply
    __sub__, __rsub__ = _subtract, _swapped(_subtract)
    __floordiv__, __rfloordiv__ = _floor_divide, _swapped(_floor_divide)
    __truediv__, __rtruediv__ = _divide, _swapped(_divide)
    __mod__, __rmod__ = _remainder, _swapped(_remainder)
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __hash__ = object.__hash__

    def __neg__(self) -> "DesignColumn":
        return DesignColumn(-self.tops, self.over, -self.high, -self.low, self.sources)

    def __pow__(self, exponent: int) -> Number:
        return reduce(operator.mul, [self] * exponent, 1)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __str__(self) -> str:
        """An error that all the designs share is worded for the first."""
        return formatting.plain(self._first())

    def _first(self) -> int | Fraction:
        first = Fraction(int(self.tops[0]), self.over)
        return first.numerator if first.denominator == 1 else first

    def concrete(self) -> int | Fraction:
        if (self.tops != self.tops[0]).any():
            raise Split(self.tops, self.sources)
        return self._first()

    def as_whole(self) -> Number | None:
        if self.over == 1:
            return self
        whole = self // 1
        return whole if whole == self else None

    def largest(self, values: Sequence[Number]) -> Number:
        def larger(first: Number, second: Number) -> Number:
            a, b = _aligned(first, second)
            if a.low >= b.high or b.low >= a.high:
                return first if a.low >= b.high else second
            return _exactly(numpy.maximum, a, b, max(a.low, b.low), max(a.high, b.high), a.over)

        return reduce(larger, values)

    def approximate(self) -> "Estimates":
        return Estimates(self.tops.astype(float) / self.over)

    def exported(self) -> numpy.ndarray:
        return self.tops if self.over == 1 else self.tops / self.over


def _floats(value: Any) -> Any:
    return value.values if isinstance(value, Estimates) else value


def _on_floats(function: Callable[[Any, Any], Any]) -> Callable[["Estimates", Any], "Estimates"]:
    return lambda self, other: Estimates(function(self.values, _floats(other)))


class Estimates(Lifted):
    """Floats, for times."""

    __slots__ = ("values",)

    def __init__(self, values: numpy.ndarray) -> None:
        self.values = values

    __add__ = __radd__ = _on_floats(operator.add)
    __mul__ = __rmul__ = _on_floats(operator.mul)
    __sub__, __rsub__ = _on_floats(operator.sub), _on_floats(_swapped(operator.sub))
    __truediv__, __rtruediv__ = _on_floats(operator.truediv), _on_floats(_swapped(operator.truediv))

    def __lt__(self, other: float) -> "_Truths":
        return _Truths(self.values < other, 0)

    def largest(self, values: Sequence[Number]) -> "Estimates":
        return Estimates(numpy.max(numpy.broadcast_arrays(*map(_floats, values)), 0))

    def exported(self) -> numpy.ndarray:
        return self.values
