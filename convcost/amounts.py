"""Amounts as people write them: 300M, 3e8, 300_000_000, 2MiB, 5ms."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from convcost.dims import Number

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
