"""The charts. Each serves both the HTML report and a figure file."""

from collections.abc import Callable, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from convcost.analysis.blocks import at_depth, in_runs, main_blocks
from convcost.analysis.metrics import BY_KEY, BY_LIMIT
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.numbers.formatting import printable
from convcost.render.pages import notation
from convcost.render.pictures.style import BLUE, FAINT, INK, ORANGE, VERMILION, WIDTH, label, new_chart

if TYPE_CHECKING:
    from convcost.commands.compare import Comparison
    from convcost.commands.sweep.goals import Goal
    from convcost.commands.sweep.run import Sweep

_MOST_BARS = 24
_MOST_VECTOR_POINTS = 1500
_MOST_POINTS = 30_000
_SERIES = [(BLUE, ""), (ORANGE, "////"), (FAINT, ""), (VERMILION, "...."), (INK, "")]


def _ticks(write: Callable[[Any], str]) -> FuncFormatter:
    return FuncFormatter(lambda value, _: write(float(value)))


def _bars(axes: Axes, names: Sequence[str], series: dict[str, tuple[list[float], list[str]]]) -> None:
    """A group of labelled horizontal bars for each name."""
    thickness = 0.8 / len(series)
    for number, (title, (lengths, texts)) in enumerate(series.items()):
        colour, hatch = _SERIES[number % len(_SERIES)]
        places = numpy.arange(len(names)) + (number + 0.5) * thickness - 0.4
        bars = axes.barh(
            places, lengths, thickness, color=colour, hatch=hatch, edgecolor="#ffffff70", linewidth=0, label=title
        )
        axes.bar_label(bars, texts, padding=3, fontsize=8.5)
    axes.set_yticks(range(len(names)), list(map(label, names)))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlim(0, 1.3 * max(max(lengths, default=0) for lengths, _ in series.values()) or 1)
    axes.tick_params(left=False)


def _conditions(report: Report) -> str:
    """A figure travels alone, so it says what its times hold for."""
    conditions = report.forecast and report.forecast.conditions(is_one_of_several=True)
    return "\n" + fill(printable(f"Latency is {conditions}"), 70) if conditions else ""


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, fontsize=9)


def costs(report: Report, depth: int | None, titled: bool = False) -> Figure:
    blocks = at_depth(report.layers, depth) if depth else main_blocks(report.blocks)
    blocks = in_runs([block for block in blocks if block.params or block.macs] or blocks, 100 if depth else _MOST_BARS)
    figure, axes = new_chart((1.5 if titled else 1.2) + 0.33 * len(blocks))
    series = {}
    for key, values in (("params", [block.params for block in blocks]), ("macs", [block.macs for block in blocks])):
        shares = [100 * value / (report.figures[key].value or 1) for value in values]
        series[f"{BY_KEY[key].label} ({notation.worded(report, key)})"] = shares, list(map(formatting.short, values))
    _bars(axes, [block.name for block in blocks], series)
    axes.xaxis.set_major_formatter(_ticks(lambda value: f"{value:g}%" if value <= 100 else ""))
    axes.set_xlabel("share of the total")
    if titled:
        inputs = formatting.listed(formatting.shape(port.tensor.shape) for port in report.graph.inputs)
        axes.set_title(f"{label(report.model, 32)} at {label(inputs)}", loc="left")
    _legend(figure, axes)
    return figure


def _by_layer(axes: Axes) -> None:
    axes.set_xlabel("layer, in running order")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.grid(axis="y")
    axes.margins(x=0.01)


def field_growth(report: Report) -> Figure | None:
    local = [(number, layer.field) for number, layer in enumerate(report.layers, 1) if layer.field.size]
    if not local:
        return None
    figure, axes = new_chart()
    # Branches have narrower fields than the trunk beside them, so the line is the widest so far.
    widest = numpy.maximum.accumulate([float(max(field.size or ())) for _, field in local])
    axes.plot(
        [0, *(number for number, _ in local)],
        [1, *widest],
        color=BLUE,
        drawstyle="steps-post",
        label="widest field so far",
    )
    size = max(local[-1][1].input_size)
    axes.axhline(size, color=VERMILION, linestyle="--", linewidth=1.2, label=f"input size ({size:,})")
    if first := next((number for number, layer in enumerate(report.layers, 1) if layer.field.global_through), None):
        cause = report.layers[first - 1].field.global_through
        axes.axvspan(first, len(report.layers), color=ORANGE, alpha=0.15, linewidth=0, label=f"global through {cause}")
    axes.set_ylim(0, 1.08 * max(size, widest[-1]))
    axes.set_ylabel("input pixels")
    _by_layer(axes)
    _legend(figure, axes)
    return figure


def live_memory(report: Report) -> Figure | None:
    live = [float(layer.live_bytes) for layer in report.layers if layer.has_run]
    if not live:
        return None
    figure, axes = new_chart()
    unit, name = next(
        (u, n) for u, n in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")) if max(live) >= u or u == 1
    )
    heights = numpy.array(live) / unit
    axes.stairs(heights, numpy.arange(len(live) + 1) + 0.5, fill=True, color=BLUE, alpha=0.75)
    peak = f"peak: {formatting.byte_size(report.peak_memory_bytes)} at {label(report.peak_layer or '', 32)}"
    axes.plot(heights.argmax() + 1, heights.max(), "v", color=VERMILION, label=peak)
    axes.set_ylabel(f"live activations ({name})")
    _by_layer(axes)
    _legend(figure, axes)
    return figure


def roofline(report: Report) -> Figure | None:
    timed = [(layer, layer.time) for layer in report.layers if layer.macs and layer.time and layer.time.milliseconds]
    if not timed or report.forecast is None:
        return None
    figure, axes = new_chart()
    points = [(layer.intensity, 1000 * layer.macs / time.milliseconds, time.bound) for layer, time in timed]
    for bound, colour, marker in (("compute", BLUE, "o"), ("memory", ORANGE, "s"), ("launch", VERMILION, "^")):
        if chosen := [point[:2] for point in points if point[2] == bound]:
            x, y = zip(*sorted(set(chosen)))
            axes.scatter(x, y, s=22, color=colour, marker=marker, alpha=0.85, linewidths=0, label=f"{bound}-bound")
    if roof := report.forecast.profile.roof:
        peak, bandwidth = roof
        intensities = [peak / bandwidth, *(point[0] for point in points)]
        along = [min(intensities) / 2, peak / bandwidth, max(intensities) * 2]
        axes.plot(along, [along[0] * bandwidth, peak, peak], color=INK, linewidth=1.2, label="roof")
    axes.set(xscale="log", yscale="log", xlabel="arithmetic intensity (MACs per byte)", ylabel="MACs per second")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(_ticks(lambda value: formatting.short(round(value)) if value >= 1 else f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.grid()
    _legend(figure, axes)
    return figure


def totals(comparison: "Comparison") -> Figure:
    reports = comparison.models
    metrics = [
        BY_KEY[key] for key in ("params", "macs", "peak_memory_bytes", "latency_ms") if key in reports[0].figures
    ]
    figure = Figure(
        (WIDTH, (0.7 if reports[0].forecast else 0.25) + len(metrics) * (0.45 + 0.24 * len(reports))),
        layout="constrained",
    )
    for axes, metric in zip(figure.subplots(len(metrics)), metrics):
        values = [report.figures[metric.key].value for report in reports]
        texts = [notation.marked(report, metric.key) for report in reports]
        _bars(axes, comparison.names, {"": (list(map(float, values)), texts)})
        axes.set_title(metric.label, loc="left", fontweight="bold")
        axes.set_xticks([])
        axes.spines["bottom"].set_visible(False)
    inputs = dict.fromkeys(formatting.shape(port.tensor.shape) for report in reports for port in report.graph.inputs)
    figure.supxlabel(f"input {formatting.listed(inputs, 3)}{_conditions(reports[0])}", fontsize=8)
    return figure


def matched_blocks(comparison: "Comparison") -> Figure | None:
    rows = [row for row in comparison.rows if any(block and block.macs for block in row.blocks)]
    if not rows or len(rows) > _MOST_BARS or len(comparison.models) > len(_SERIES):
        return None
    figure, axes = new_chart(1.1 + 0.17 * len(rows) * len(comparison.models))
    series = {}
    for number, name in enumerate(comparison.names):
        macs = [block.macs if (block := row.blocks[number]) else 0 for row in rows]
        series[f"{number + 1}. {label(name, 18)}"] = list(map(float, macs)), list(map(formatting.short, macs))
    _bars(axes, [row.name for row in rows], series)
    axes.xaxis.set_major_formatter(_ticks(lambda value: formatting.short(round(value))))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    _legend(figure, axes)
    return figure


def designs(sweep: "Sweep") -> Figure:
    figure, axes = new_chart(3.8)
    goals = sweep.tradeoff

    def place(numbers: numpy.ndarray) -> list[numpy.ndarray]:
        numbers = numbers[:: len(numbers) // _MOST_POINTS + 1]
        return [goal.values(sweep.grid, sweep.figures, numbers).astype(float) for goal in goals]

    is_crowded = len(sweep.valid) > _MOST_VECTOR_POINTS
    dots = {"s": 3 if is_crowded else 16, "rasterized": is_crowded}
    if len(missed := numpy.setdiff1d(sweep.valid, sweep.fitting)):
        axes.scatter(*place(missed), color=FAINT, marker="x", linewidths=0.7, label="past a limit", **dots)  # type: ignore[arg-type]
    if len(sweep.fitting):
        axes.scatter(*place(sweep.fitting), color="#3d93c9", linewidths=0, label="fits", **dots)  # type: ignore[arg-type]
        x, y = place(sweep.front)
        order = numpy.lexsort([y, x])
        line = "-" if len(sweep.pareto) < 3 else ""
        axes.plot(x[order], y[order], color=ORANGE, linestyle=line, marker="D", markersize=4, label="Pareto front")
    if sweep.best is not None:
        x, y = place(numpy.array([sweep.best]))
        axes.plot(x, y, "*", color=INK, markersize=11, label="best")
    if len(sweep.valid) and not goals[0].is_variable and 0 < 30 * min(cost := place(sweep.valid)[0]) < max(cost):
        axes.set_xscale("log")  # or the designs that fit would crowd into one edge
    for goal, axis, draw in zip(goals, (axes.xaxis, axes.yaxis), (axes.axvline, axes.axhline)):
        _describe_axis(sweep, goal, axis, draw)
    limits = ", ".join(limit.describe() for limit in sweep.limits)
    axes.set_title(label(sweep.model, 40) + (f"\n{label(limits, 56)}" if limits else ""), loc="left")
    if sweep.example and sweep.example.forecast:
        figure.suptitle(_conditions(sweep.example).strip(), fontsize=8)
    axes.grid()
    _legend(figure, axes)
    return figure


def _describe_axis(sweep: "Sweep", goal: "Goal", axis: Any, draw_limit: Callable[..., Any]) -> None:
    axis.set_label_text(label(goal.label))
    if goal.is_variable:
        return
    metric = BY_LIMIT[goal.name]
    axis.set_major_formatter(
        _ticks(lambda value: metric.unit.short(value if metric.limit == "latency" else round(value)))
    )
    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(4))
    for limit in sweep.limits:
        if limit.metric is metric:
            draw_limit(
                float(limit.value), color=VERMILION, linestyle="--", linewidth=1.2, label=f"{metric.label} limit"
            )
