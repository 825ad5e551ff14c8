"""Charts and the HTML report, which need the `report` extra."""

from typing import Any

from convcost.commands.count import Report
from convcost.errors import ConvcostError
from convcost.render.page import View
from convcost.render.pictures import charts
from convcost.render.pictures.style import as_file, drawing


def render(result: Any, format: str, view: View) -> str | bytes:
    reports = [result] if isinstance(result, Report) else getattr(result, "models", [])
    if any(report.symbols for report in reports):
        raise ConvcostError("A picture needs numbers. Leave out --symbolic, or choose a text format.")
    with drawing():
        if format == "html":
            from convcost.render.pictures.html import render_html

            return render_html(result, view)
        if isinstance(result, Report):
            figure = charts.costs(result, view.depth, titled=True)
        else:
            figure = charts.totals(result) if reports else charts.designs(result)
        return as_file(figure, format)
