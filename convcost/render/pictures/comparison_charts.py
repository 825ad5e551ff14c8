"""The charts of a comparison."""

from typing import Any

from matplotlib.axes import Axes

from convcost.analysis.metrics import BY_KEY
from convcost.commands.compare import Comparison, MatchedRow
from convcost.numbers import formatting
from convcost.render.page import View
from convcost.render.pages import notation
from convcost.render.pages.totals import change_cell, chosen_columns
from convcost.render.pictures.axes import SERIES, Bars, add_legend, draw_bars, latency_conditions
from convcost.render.pictures.style import (
    SMALL,
    WIDTH,
    Chart,
    NoChart,
    labels,
    new_chart,
)

_MOST_BARS = 16
_MOST_IN_A_FIGURE = 24  # bars of blocks, beside the totals


def overview(comparison: Comparison, view: View) -> Chart:
    """For a slide: the totals, and beside them the blocks, where there are few."""
    rows = _costly_rows(comparison)
    if len(rows) < 2 or len(rows) * len(comparison.models) > _MOST_IN_A_FIGURE:
        return totals(comparison, view)
    height = max(_totals_height(comparison, view), _blocks_height(comparison, rows))
    chart = Chart((2 * WIDTH, height), layout="constrained")
    halves = chart.add_gridspec(1, 2)
    _draw_totals(chart, halves[0], comparison, view)
    _draw_blocks(chart, chart.add_subplot(halves[1]), comparison, rows, view)
    return chart


def totals(comparison: Comparison, view: View) -> Chart:
    chart = Chart((WIDTH, _totals_height(comparison, view)), layout="constrained")
    _draw_totals(chart, chart.add_gridspec()[0], comparison, view)
    return chart


def blocks(comparison: Comparison, view: View) -> Chart:
    rows = _costly_rows(comparison)
    if not rows:
        raise NoChart("There is no chart by block, since these models have too few blocks in common to line them up.")
    if len(comparison.models) > len(SERIES):
        raise NoChart(f"There is no chart by block, since it can tell only {len(SERIES)} models apart.")
    chart, axes = new_chart(_blocks_height(comparison, rows))
    _draw_blocks(chart, axes, comparison, rows, view)
    return chart


def _costly_rows(comparison: Comparison) -> list[MatchedRow]:
    return [row for row in comparison.rows if any(block and block.macs for block in row.blocks)]


def _keys(comparison: Comparison, view: View) -> list[str]:
    usual = ["params", view.asked.unit, "receptive_field", "peak_memory_bytes", "latency_ms"]
    usual += ["train_memory_bytes", "arena_bytes", "flash_bytes"]
    keys = [key for key in chosen_columns(comparison, view) or usual if comparison.all_have(key)]
    return [key for key in keys if any(report.figures[key].value for report in comparison.models)] or ["params"]


def _totals_height(comparison: Comparison, view: View) -> float:
    keys = _keys(comparison, view)
    return (0.85 if "latency_ms" in keys else 0.35) + len(keys) * (0.42 + 0.22 * len(comparison.models))


def _blocks_height(comparison: Comparison, rows: list[MatchedRow]) -> float:
    models = len(comparison.models)
    return 0.7 + 0.15 * models + 0.2 * min(len(rows), _MOST_BARS) * (models + 0.3)


def _without_a_scale(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)


def _draw_totals(chart: Chart, place: Any, comparison: Comparison, view: View) -> None:
    reports, keys = comparison.models, _keys(comparison, view)
    for key, row in zip(keys, place.subgridspec(len(keys), 1)):
        axes = chart.add_subplot(row)
        draw_bars(chart, axes, comparison.names, {"": _totals_of(comparison, key)})
        _without_a_scale(axes, BY_KEY[key].label)
    inputs = dict.fromkeys(formatting.shape(port.tensor.shape) for report in reports for port in report.graph.inputs)
    conditions = latency_conditions(reports[0]) if "latency_ms" in keys else ""
    axes.set_xlabel(f"input {formatting.listed(inputs, 2)}{conditions}", size=SMALL, loc="right")


def _with_change(text: str, before: Any, after: Any, *words: str) -> str:
    change = change_cell(before, after, *words).text
    return f"{text}, {change}" if change else text


def _totals_of(comparison: Comparison, key: str) -> Bars:
    reports = comparison.models
    if key == "receptive_field":  # a field that is global everywhere is as wide as the input
        fields = [report.field for report in reports]
        sizes = [max((field.input_size if field.meets_every_position else field.size) or (0,)) for field in fields]
        texts = [notation.field_cell(field).text.replace("+", ", also global") for field in fields]
        tips = [f"{name}: {notation.field_sentence(field)}" for name, field in zip(comparison.names, fields)]
        return Bars(list(map(float, sizes)), texts, tips)
    values = [report.figures[key].value for report in reports]
    words = ("fewer", "more") if key in ("params", "macs", "flops") else ("less", "more")
    texts = [notation.marked(report, key) for report in reports]
    texts[1:] = [
        _with_change(text, values[0], value, *words) if value else text for text, value in zip(texts[1:], values[1:])
    ]
    tips = [
        f"{name}: {notation.worded(r, key, BY_KEY[key].unit.exact)}" if value else name
        for name, r, value in zip(comparison.names, reports, values)
    ]
    return Bars([float(value or 0) for value in values], texts, tips)


def _draw_blocks(chart: Chart, axes: Axes, comparison: Comparison, rows: list[MatchedRow], view: View) -> None:
    table = [[view.asked.in_unit(block.macs) if block else None for block in row.blocks] for row in rows]
    spreads = [max(each or 0 for each in values) - min(each or 0 for each in values) for values in table]
    kept = sorted(sorted(range(len(rows)), key=lambda n: -spreads[n])[:_MOST_BARS])
    series = {}
    for number, (name, title) in enumerate(zip(comparison.names, labels(comparison.names, 26))):
        pairs = [(table[n][0], table[n][number]) for n in kept]
        texts = ["none" if own is None else formatting.short(own) for _, own in pairs]
        if number:
            texts = [_with_change(text, *pair) if None not in pair else text for text, pair in zip(texts, pairs)]
        tips = [
            f"{rows[n].name} of {name}: {formatting.exact(own or 0)} {view.asked.work}"
            for n, (_, own) in zip(kept, pairs)
        ]
        series[f"{number + 1}. {title}"] = Bars([float(own or 0) for _, own in pairs], texts, tips)
    draw_bars(chart, axes, [rows[n].name for n in kept], series)
    which = f": the {len(kept)} that differ most" if len(kept) < len(rows) else ""
    _without_a_scale(axes, f"{view.asked.work} by block{which}")
    add_legend(chart, axes)
