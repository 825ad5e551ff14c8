"""Amounts as people write them: 300M, 3e8, 300_000_000, 2MiB, 5ms."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from convcost.numbers import formatting
from convcost.numbers.exact import LARGEST_VALUE, Number, exported

COUNT_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "b": 10**9, "t": 10**12}
BYTE_UNITS = {"": 1, "b": 1}
BYTE_UNITS |= {f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)}
BYTE_UNITS |= {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)}
TIME_UNITS = {"ms": 1, "s": 1000, **dict.fromkeys(("us", "µs", "μs"), Fraction(1, 1000))}  # in milliseconds
# One comma, as in 1,500M, may be a decimal comma, so thousands need two.
_AMOUNT = r"\s*((?:\d{1,3}(?:,\d{3}){2,}|\d+(?:_\d+)*)(?:\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?\s*([^\W\d]*|%)\s*"


def read_amount(given: Any, units: Mapping[str, Number]) -> Number | None:
    """Exactly, or None if it cannot be read. Units are in any letter case."""
    match = re.fullmatch(_AMOUNT, str(given)) if len(str(given)) < 100 else None
    if not match or match[3].lower() not in units:
        return None
    amount = Fraction(re.sub("[,_]", "", match[1]) + (match[2] or "")) * units[match[3].lower()]
    return amount.numerator if amount.denominator == 1 else amount


GLOBAL = LARGEST_VALUE  # as a field's size: it meets any minimum


class Unit(NamedTuple):
    spellings: Mapping[str, Number]
    example: str
    short: Callable[[Any], str]
    suffix: str = ""  # after exact digits
    export: Callable[[Any], Any] = exported  # for JSON

    def exact(self, value: Number) -> str:
        return formatting.exact(value) + self.suffix

    def pair(self, first: Number, second: Number) -> tuple[str, str]:
        """Both in short, unless they would then look the same."""
        write = self.exact if self.short(first) == self.short(second) and first != second else self.short
        return write(first), write(second)


def _pixels(value: Number) -> str:
    return "global" if value == GLOBAL else formatting.exact(value)


COUNT = Unit(COUNT_UNITS, "300M or 1.5G", formatting.short)
BYTES = Unit(BYTE_UNITS, "2MiB or 500KB", formatting.byte_size, " B")
TIME = Unit({**TIME_UNITS, "": 1}, "5ms", lambda value: formatting.duration(float(value)), " ms")
PIXELS = Unit({"": 1, "px": 1}, "200", _pixels, export=lambda value: "global" if value == GLOBAL else exported(value))
HOURS = Unit({}, "", formatting.hours, " hours")
SIZES = Unit({}, "", formatting.shape, export=lambda sizes: sizes and list(map(exported, sizes)))
FLAG = Unit({}, "", str)
