"""Charts and the HTML report, which need the `report` extra."""

from collections.abc import Callable
from textwrap import fill
from typing import Any

from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.render.page import View
from convcost.render.pictures.style import Chart, as_file, drawing, label


def charts_of(command: str) -> dict[str, Callable[[Any, View], Chart]]:
    """By the name that --chart takes."""
    if command == "sweep":
        from convcost.render.pictures.sweep_chart import designs

        return {"designs": designs}
    if command == "compare":
        from convcost.render.pictures import comparison_charts

        return {
            "overview": comparison_charts.overview,
            "totals": comparison_charts.totals,
            "blocks": comparison_charts.blocks,
        }
    from convcost.render.pictures import model_charts

    return {
        "costs": model_charts.costs,
        "field": model_charts.field_growth,
        "memory": model_charts.live_memory,
        "roofline": model_charts.roofline,
        "training": model_charts.training_memory,
        "arena": model_charts.arena,
    }


def render(result: Any, format: str, view: View) -> str | bytes:
    reports = [result] if result.command == "count" else getattr(result, "models", [])
    if any(report.symbols for report in reports):
        raise ConvcostError("A picture needs numbers. Leave out --symbolic, or choose a text format.")
    with drawing():
        if format == "html":
            from convcost.render.pictures.html import render_html

            return render_html(result, view)
        chart = _chosen(result, reports, view)
        title = fill(formatting.printable(view.asked.caption), 50)
        if not title and result.command == "count" and view.asked.chart != "diagram":
            inputs = formatting.listed(formatting.shape(port.tensor.shape) for port in result.graph.inputs)
            title = f"{label(result.model, 30)} at {label(inputs, 20)}"
        if title:
            chart.suptitle(title, size="medium")
            chart.set_figheight(chart.get_figheight() + 0.25 * len(title.splitlines()))
        return as_file(chart, format)


def _chosen(result: Any, reports: list[Any], view: View) -> Chart:
    if view.asked.chart == "diagram" and reports:
        from convcost.render.pictures.graph_figure import graphs

        return graphs(reports, view)
    charts = charts_of(result.command)
    name = view.asked.chart or next(iter(charts))
    if name not in charts:
        raise ConvcostError(
            f"{result.command} has no chart '{name}'. It has {formatting.listed([*charts, 'diagram'])}."
        )
    return charts[name](result, view)
