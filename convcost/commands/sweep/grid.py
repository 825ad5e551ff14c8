"""The designs to try: every combination of the values of some variables."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import cached_property
from math import lcm, prod
from numbers import Integral, Real
from typing import Any

import numpy

from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.numbers.columns import DesignColumn, integer_array
from convcost.numbers.exact import Number, exported
from convcost.numbers.units import read_amount
from convcost.readers.request import split_commas
from convcost.readers.spec.values import is_number, show


class Axis:
    """A variable and its values: exact numbers, or text for the reader to make sense of."""

    def __init__(self, name: str, values: list[Any]) -> None:
        self.name = name
        self.values = values
        self.is_numeric = all(map(is_number, values))

    @cached_property
    def _over(self) -> int:
        return lcm(*{value.denominator for value in self.values})

    @cached_property
    def tops(self) -> numpy.ndarray:
        return integer_array([value.numerator * (self._over // value.denominator) for value in self.values])

    @cached_property
    def exported(self) -> numpy.ndarray:
        return numpy.fromiter(
            ({"true": True, "false": False}.get(v, v) if isinstance(v, str) else exported(v) for v in self.values),
            object,
        )

    def column(self, positions: numpy.ndarray, bit: int) -> DesignColumn:
        return DesignColumn.of(self.tops[positions], self._over, 1 << bit)


class Grid:
    def __init__(self, vary: Mapping[str, Any], most: int) -> None:
        if not isinstance(vary, Mapping) or not 1 <= len(vary) <= 16:
            raise ConvcostError("Vary 1 to 16 variables, as in --vary width=0.5:2:0.25 or --vary size=96,128,160.")
        spans = {name: _spans(name, given) for name, given in vary.items()}
        self.shape = tuple(sum(count for _, _, count in each) for each in spans.values())
        self.size = prod(self.shape)
        if self.size > most:  # before any value is made
            sizes = " x ".join(map(formatting.short, self.shape))
            raise ConvcostError(f"{sizes} designs pass the limit of {most:,}. Use larger steps or narrower ranges.")
        self.axes = [Axis(name, list(dict.fromkeys(_values(each)))) for name, each in spans.items()]
        self.shape = tuple(len(axis.values) for axis in self.axes)
        self.size = prod(self.shape)

    def positions(self, designs: Any) -> tuple[Any, ...]:
        """For each axis, which of its values the numbered designs take."""
        return numpy.unravel_index(designs, self.shape)

    def variables(self, design: int) -> dict[str, Any]:
        return {axis.name: axis.values[position] for axis, position in zip(self.axes, self.positions(design))}


Span = tuple[Any, Number, int]  # first value, step, count


def _values(spans: list[Span]) -> Iterable[Any]:
    for first, step, count in spans:
        for number in range(count):
            value = first + number * step if number else first
            yield value.numerator if isinstance(value, Fraction) and value.denominator == 1 else value


def _number(text: str) -> Number | None:
    amount = read_amount(text.strip().removeprefix("-"), {"": 1})
    return -amount if amount is not None and text.strip().startswith("-") else amount


def _spans(name: str, given: Any) -> list[Span]:
    if isinstance(given, range):
        spans = [(given.start, given.step, max(0, -((given.start - given.stop) // given.step)))]
    elif isinstance(given, str):
        spans = [_span(name, piece.strip()) for piece in split_commas(given) if piece.strip()]
    else:
        spans = [(_from_python(value), 0, 1) for value in (given if isinstance(given, Iterable) else [given])]
    if not any(count for _, _, count in spans):
        raise ConvcostError(f"There are no values for {name}.")
    return spans


def _from_python(value: Any) -> Any:
    if isinstance(value, bool | str):
        return show(value)
    if isinstance(value, Fraction):
        return value
    # Twelve digits, so that 0.7500000000000001 from arange is the 0.75 that was meant.
    text = f"{value:.12g}" if isinstance(value, Real) and not isinstance(value, Integral) else str(value)
    number = _number(text)
    return text if number is None else number


def _span(name: str, text: str) -> Span:
    if ":" not in text or text.partition(":")[2].isidentifier():  # 1x128:int64 is one input
        number = _number(text)
        return text if number is None else number, 0, 1
    parts: list[Number] = [_number(part) for part in text.split(":")]
    if len(parts) > 3 or None in parts or (len(parts) == 2 and "." in text):
        raise ConvcostError(f"Cannot read the range {name}={text}. Write start:stop:step, as in 0.25:2:0.05.")
    start, stop, step = (*parts, 1)[:3]
    if step == 0 or (stop - start) * step < 0:
        raise ConvcostError(f"The range {name}={text} never reaches its end. Write start:stop:step.")
    return start, step, (stop - start) // step + 1
