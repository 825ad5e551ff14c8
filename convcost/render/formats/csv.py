"""Exact figures for a spreadsheet."""

import csv
import io
from typing import Any

from convcost.numbers.formatting import printable
from convcost.render.page import Sheet


def render(sheet: Sheet) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_value, sheet.titles))
    writer.writerows([value if type(value) is int else _value(value) for value in row] for row in sheet.rows)
    return text.getvalue()


def _value(value: Any) -> Any:
    if isinstance(value, bool):
        return "true" if value else "false"
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet would run these as formulas. The apostrophe is its own mark for text.
    return "'" + text if text.lstrip()[:1] in ("=", "+", "-", "@") else text
