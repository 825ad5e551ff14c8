"""Exact figures for a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

from convcost.numbers.formatting import printable
from convcost.render.page import Sheet

_ROWS_AT_ONCE = 2000


def render(sheet: Sheet) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_value, sheet.titles))
    rows = iter(sheet.rows)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):  # by column, since a sweep has a million rows of plain numbers
        writer.writerows(zip(*map(_column, zip(*batch))))
    return text.getvalue()


def _column(values: Sequence[Any]) -> Iterable[Any]:
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return values
    return map(cache(_value) if len(kinds) == 1 else _value, values)


def _value(value: Any) -> Any:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run these as formulas. The apostrophe is its own mark for text.
    return "'" + text if text.lstrip()[:1] in ("=", "+", "-", "@") else text
