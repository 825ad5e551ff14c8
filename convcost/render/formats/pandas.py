"""Exact figures as a DataFrame."""

from typing import Any

import pandas

from convcost.commands.result import Result
from convcost.render.page import View


def data_frame(result: Result, pages: Any, view: View) -> pandas.DataFrame:
    """From the command's sheet. One that has none gives the plain values and totals of each model in its JSON."""
    if make_sheet := getattr(pages, "sheet_of_totals", None) or getattr(pages, "sheet", None):
        titles, rows = make_sheet(result, view)
        return pandas.DataFrame(list(rows), columns=list(titles))
    data = result.to_dict()
    records = [each | each.get("totals", {}) for each in data.get("models", [data])]
    return pandas.DataFrame([{k: v for k, v in each.items() if not isinstance(v, dict | list)} for each in records])
