"""Formulas in place of numbers, for --symbolic."""

import operator
import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from math import gcd
from typing import Any, TypeVar

import sympy
from sympy.printing.str import StrPrinter

from convcost.errors import ConvcostError
from convcost.numbers.exact import Lifted, Number, Undecided

T = TypeVar("T")
_MOST_TERMS = 3000
_MOST_IN_A_FIELD = 400  # parts of a formula
_FEW = 8
_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


class _UsedAsSize(Exception):
    """A symbol turned out to be a whole number, which makes for simpler formulas."""


class _Unknown:
    """The answer to a comparison that depends on a symbol's value."""

    def __init__(self, expression: sympy.Expr) -> None:
        self.expression = expression

    def __bool__(self) -> bool:
        raise _undecided(self.expression)

    def __str__(self) -> str:
        return " or ".join(sorted(symbol.name for symbol in self.expression.free_symbols))


def _undecided(expression: sympy.Expr) -> Undecided:
    """Most are caught at once, so its symbols are named only when it is printed."""
    return Undecided(_Unknown(expression))


def read_with_symbols(read: Callable[[dict[str, Number]], T], names: Sequence[str]) -> T:
    whole: set[str] = set()
    while True:
        kinds = {name: {"integer": True} if name in whole else {} for name in names}
        try:
            return read({name: Symbolic(sympy.Symbol(name, positive=True, **kinds[name])) for name in names})
        except _UsedAsSize as used:
            whole.add(used.args[0])


def _expression(value: Number) -> sympy.Expr:
    return value.expression if isinstance(value, Symbolic) else sympy.Rational(value.numerator, value.denominator)


def _number(expression: sympy.Expr) -> Number:
    if expression.is_Rational:
        return int(expression) if expression.is_Integer else Fraction(expression.p, expression.q)
    return Symbolic(expression)


def _terms(expression: sympy.Expr) -> tuple[sympy.Expr, ...]:
    return sympy.Add.make_args(expression)


@lru_cache(maxsize=2**14)
def _length(expression: sympy.Expr) -> int:
    return 1 + sum(map(_length, expression.args))


@lru_cache(maxsize=2**14)
def _product(left: sympy.Expr, right: sympy.Expr) -> sympy.Expr:
    """Multiplied out, but not inside floors: sums of such terms then compare and cancel at a glance."""
    if len(_terms(left)) * len(_terms(right)) > _MOST_TERMS:
        raise ConvcostError("The formula has grown too long to read. Leave fewer variables symbolic.")
    return sympy.Add(*[a * b for a in _terms(left) for b in _terms(right)])


@lru_cache(maxsize=2**14)
def _floor(expression: sympy.Expr) -> sympy.Expr:
    """In one canonical form, with floors of floors merged: five halvings read as one division by 32."""
    constant, rest = expression.as_coeff_Add()
    whole = [term for term in _terms(rest) if term.is_integer]
    fractional = rest - sympy.Add(*whole)
    factor, inner = fractional.as_coeff_Mul()
    if isinstance(inner, sympy.floor) and factor.p == 1 and (constant / factor).is_Integer:
        return sympy.Add(*whole) + _floor(_product(factor, inner.args[0]) + constant)
    carried = sympy.floor(constant)
    below = sympy.floor(fractional + constant - carried, evaluate=False) if fractional else 0
    return sympy.Add(*whole, carried, below)


@lru_cache(maxsize=2**14)
def _lowest(expression: sympy.Expr) -> Any:
    """A lower bound. SymPy's own reasoning is too slow to ask at every layer."""
    lowest = _lowest_by_signs(expression)
    if lowest is not -sympy.oo:
        return lowest
    # A floor that is taken away is at most what it rounds: k - floor(k/2) - 1 is at least k/2 - 1, and whole, so 0.
    terms = [term.as_coeff_Mul() for term in _terms(expression)]
    relaxed = [_product(c, each.args[0]) if c < 0 and isinstance(each, sympy.floor) else c * each for c, each in terms]
    lowest = _lowest_by_signs(sympy.Add(*relaxed))
    is_whole = all(c.is_Integer and (isinstance(each, sympy.floor) or each.is_integer) for c, each in terms)
    if not (is_whole and lowest.is_finite):
        return lowest
    step = gcd(*(int(c) for c, _ in terms))
    return step * sympy.ceiling(lowest / step)


def _lowest_by_signs(expression: sympy.Expr) -> Any:
    constant, rest = expression.as_coeff_Add()
    for term in _terms(rest) if rest else ():
        coefficient, factors = term.as_coeff_Mul()
        least = _least_product(factors)
        if coefficient < 0 or least is None:
            return -sympy.oo
        constant += coefficient * least
    return constant


@lru_cache(maxsize=2**14)
def _least_product(factors: sympy.Expr) -> Any:
    least = sympy.S.One
    for factor in sympy.Mul.make_args(factors):
        base, power = factor.as_base_exp()
        if isinstance(base, sympy.Max):
            bound = max(map(_lowest, base.args))
        elif isinstance(base, sympy.floor):
            bound = sympy.floor(_lowest(base.args[0]))
        elif base.is_Symbol:
            bound = 1 if base.is_integer else 0
        else:
            bound = 0 if base.is_nonnegative else -1
        if bound < 0:
            return None
        least *= bound**power if power.is_Integer and power > 0 else 0
    return least


@lru_cache(maxsize=2**14)
def _signs(difference: sympy.Expr) -> frozenset[int]:
    """The signs that it may have."""
    for side, expression in ((1, difference), (-1, -difference)):
        lowest = _lowest(expression)
        if lowest >= 0:
            plainly_positive = not expression.has(sympy.floor, sympy.Max, sympy.Mod) and expression.is_positive
            return frozenset({side} if lowest > 0 or plainly_positive else {side, 0})
    return frozenset({-1, 0, 1})


def _without_chords(candidates: list[sympy.Expr]) -> list[sympy.Expr]:
    """Leaves out those that can never be the largest, since some mix of two others is as large in every term.

    The moments of a training step trade activations for gradients, so few of them beat each other outright.
    """
    points = {
        each: {factors: Fraction(number.p, number.q) for factors, number in each.as_coefficients_dict().items()}
        for each in candidates
    }
    if any(_least_product(factors) is None for point in points.values() for factors in point if factors != 1):
        return candidates
    kept: list[sympy.Expr] = []
    for candidate in candidates:
        new = points[candidate]
        if kept and _is_under_a_chord(new, points[kept[-1]], points[kept[-1]]):
            continue
        while kept and _is_under_a_chord(points[kept[-1]], points[kept[-2]] if kept[1:] else new, new):
            kept.pop()
        kept.append(candidate)
    return kept


def _is_under_a_chord(point: dict[Any, Fraction], first: dict[Any, Fraction], last: dict[Any, Fraction]) -> bool:
    """Whether, for some share from 0 to 1, `first + share * (last - first)` is at least `point` in every term."""
    least, most = Fraction(0), Fraction(1)
    for term in {*point, *first, *last}:
        needed, rise = point.get(term, 0) - first.get(term, 0), last.get(term, 0) - first.get(term, 0)
        if rise > 0:
            least = max(least, Fraction(needed, rise))
        elif rise < 0:
            most = min(most, Fraction(needed, rise))
        elif needed > 0:
            return False
    return least <= most


def _comparison(true_for: set[int]) -> Callable[["Symbolic", Number], Any]:
    def compare(self: "Symbolic", other: Number) -> Any:
        if not isinstance(other, int | Fraction | Symbolic):
            return NotImplemented
        difference = self.expression - _expression(other)
        signs = {int(sympy.sign(difference))} if difference.is_Rational else _signs(difference)
        if signs <= true_for:
            return True
        return _Unknown(difference) if signs & true_for else False

    return compare


def _quotient(top: sympy.Expr, bottom: sympy.Expr) -> sympy.Expr:
    if len(_terms(bottom)) == 1:
        return _product(top, 1 / bottom)
    return sympy.factor_terms(top) / sympy.factor_terms(bottom)


def _floor_quotient(top: sympy.Expr, bottom: sympy.Expr) -> sympy.Expr:
    return _floor(_quotient(top, bottom))


def _remainder(top: sympy.Expr, bottom: sympy.Expr) -> sympy.Expr:
    return top - _product(bottom, _floor_quotient(top, bottom))


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    if exponent.is_Integer and exponent > 1:
        return _product(base, _power(base, exponent - 1))
    return base**exponent


def _arithmetic(function: Callable[[sympy.Expr, sympy.Expr], sympy.Expr]) -> tuple[Any, Any]:
    return (
        lambda self, other: _number(function(self.expression, _expression(other))),
        lambda self, other: _number(function(_expression(other), self.expression)),
    )


class Symbolic(Lifted):
    __slots__ = ("expression",)
    is_symbolic = True

    def __init__(self, expression: sympy.Expr) -> None:
        self.expression = expression

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(_product)
    __truediv__, __rtruediv__ = _arithmetic(_quotient)
    __floordiv__, __rfloordiv__ = _arithmetic(_floor_quotient)
    __mod__, __rmod__ = _arithmetic(_remainder)
    __pow__, __rpow__ = _arithmetic(_power)
    __eq__ = _comparison({0})
    __ne__ = _comparison({-1, 1})
    __lt__ = _comparison({-1})
    __le__ = _comparison({-1, 0})
    __gt__ = _comparison({1})
    __ge__ = _comparison({0, 1})

    def __neg__(self) -> "Symbolic":
        return Symbolic(-self.expression)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self.expression)

    @property
    def is_too_long(self) -> bool:
        return _length(self.expression) > _MOST_IN_A_FIELD

    def concrete(self) -> int:
        raise _undecided(self.expression)

    def as_whole(self) -> "Symbolic":
        if self.expression.is_Symbol and not self.expression.is_integer:
            raise _UsedAsSize(self.expression.name)
        return self

    def largest(self, values: Sequence[Number]) -> Number:
        kept: list[sympy.Expr] = []
        candidates = list(dict.fromkeys(map(_expression, values)))
        for candidate in _without_chords(candidates) if len(candidates) > _FEW else candidates:
            if not any(_lowest(other - candidate) >= 0 for other in kept):
                kept = [other for other in kept if _lowest(candidate - other) < 0] + [candidate]
        if len(kept) == 1:
            return _number(kept[0])
        # What they all share stands outside, or a maximum of maxima would double in length at every merge.
        shared = sympy.Add(*set.intersection(*(set(_terms(each)) for each in kept)))
        rests = [each - shared for each in kept]
        if sum(map(_length, rests)) > 20 * _MOST_TERMS:
            raise _undecided(self.expression)
        return _number(shared + sympy.Max(*rests, evaluate=False))

    def exported(self) -> str:
        return _text(self.expression, _Plain)

    def __str__(self) -> str:
        text = _text(self.expression, _Readable)
        text = re.sub(r"\*\*(\d+)", lambda power: power[1].translate(_SUPERSCRIPTS), text).replace("**", "^")
        return re.sub(r"(?<![\w/])(\d+)\*(?=[^\W\d](?![A-Za-z0-9_]))", r"\1", text).replace("*", "·")


@lru_cache(maxsize=2**12)
def _text(expression: sympy.Expr, printer: type[StrPrinter]) -> str:
    return printer().doprint(expression)


class _Plain(StrPrinter):
    """Writes floor((n + 31)/32) as the ceiling that it is."""

    ceiling, floor = "ceiling({})", "floor({})"

    def _print_floor(self, expression: sympy.floor) -> str:
        constant, rest = expression.args[0].as_coeff_Add()
        factor, inner = rest.as_coeff_Mul()
        if inner.is_integer and factor.q > 1 and constant == 1 - sympy.Rational(1, factor.q):
            return self.ceiling.format(self._print(rest))
        return self.floor.format(self._print(sympy.together(expression.args[0])))


class _Readable(_Plain):
    ceiling, floor = "⌈{}⌉", "⌊{}⌋"

    def _print_Max(self, expression: sympy.Max) -> str:
        return f"max({', '.join(sorted(map(self._print, expression.args), key=len))})"
