"""The charts of one model. Each serves both the HTML report and a figure file."""

from collections.abc import Sequence
from itertools import groupby
from math import prod

import numpy
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import LogLocator, NullFormatter

from convcost.analysis.blocks import at_depth, in_runs, main_blocks
from convcost.analysis.metrics import BY_KEY
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.render.page import View
from convcost.render.pages import notation
from convcost.render.pictures.axes import Bars, add_legend, draw_bars, ticks
from convcost.render.pictures.style import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    SMALL,
    VERMILION,
    Chart,
    NoChart,
    label,
    labels,
    new_chart,
)

_MOST_BARS = 24
_MOST_TIPS = 400
_MOST_BUFFERS = 2000
_AXIS_NAMES = ("depth", "height", "width")


def costs(report: Report, view: View) -> Chart:
    blocks = at_depth(report.layers, view.depth) if view.depth else main_blocks(report.blocks)
    blocks = in_runs([each for each in blocks if each.params or each.macs] or blocks, 100 if view.depth else _MOST_BARS)
    chart, axes = new_chart(1.3 + 0.36 * len(blocks))
    series = {}
    work = [view.asked.in_unit(block.macs) for block in blocks]
    for key, values in (("params", [block.params for block in blocks]), (view.asked.unit, work)):
        shares, noun = [100 * value / (report.figures[key].value or 1) for value in values], BY_KEY[key].label
        tips = [f"{b.name}: {formatting.exact(v)} {noun}, {share:.1f}%" for b, v, share in zip(blocks, values, shares)]
        series[f"{noun} ({notation.worded(report, key)})"] = Bars(shares, list(map(formatting.short, values)), tips)
    draw_bars(chart, axes, [block.name for block in blocks], series)
    axes.xaxis.set_major_formatter(ticks(lambda value: f"{value:g}%" if value <= 100 else ""))
    axes.set_xlabel("share of the total")
    add_legend(chart, axes)
    return chart


def _along(
    chart: Chart, axes: Axes, report: Report, names: Sequence[str], tips: Sequence[str], heights: Sequence[float]
) -> None:
    """For an axis of layers in running order, from 1 on: it names the main blocks, and each layer has a tip."""
    owners = {layer.name: block.name for block in main_blocks(report.blocks) for layer in block.layers}
    runs = [(owner, len(list(run))) for owner, run in groupby(owners.get(name, name) for name in names)]
    ends = numpy.cumsum([length for _, length in runs])
    named: list[tuple[float, str]] = []
    for (owner, length), end in sorted(zip(runs, ends), key=lambda pair: -pair[0][1]):
        middle = end - (length - 1) / 2
        if all(abs(middle - other) > len(names) / 14 for other, _ in named):
            named.append((middle, owner))
    named.sort()
    titles = labels([owner for _, owner in named], 16)
    axes.set_xticks(
        [middle for middle, _ in named], titles, rotation=35, ha="right", rotation_mode="anchor", size=SMALL
    )
    axes.set_xlim(0.5, len(names) + 0.5)
    axes.grid(axis="y")
    strips = numpy.array_split(range(len(names)), min(len(names), _MOST_TIPS))
    corners = [[(s[0] + 0.5, 0), (s[0] + 0.5, 1), (s[-1] + 1.5, 1), (s[-1] + 1.5, 0)] for s in strips]
    hover = PolyCollection(
        corners, transform=axes.get_xaxis_transform(), facecolor=INK, alpha=0.001, visible=False, zorder=9
    )
    chart.explain(
        axes.add_collection(hover, autolim=False), [tips[max(each, key=heights.__getitem__)] for each in strips]
    )


def field_growth(report: Report, view: View) -> Chart:
    """Branches have narrower fields than the trunk beside them, so a line is the widest so far."""
    layers = [layer for layer in report.layers if layer.has_run]
    first = next((layer.field for layer in layers if layer.field.size), None)
    if first is None:
        raise NoChart("This model has no receptive field to draw.")
    whole = first.input_size
    sizes = [
        each.size if each.size and each.input_size == whole else (1,) * len(whole)
        for each in (layer.field for layer in layers)
    ]
    sizes = [whole if layer.field.meets_every_position else size for layer, size in zip(layers, sizes)]
    lines = numpy.maximum.accumulate(numpy.array([(*size, *whole[len(size) :]) for size in sizes], float)).T
    chart, axes = new_chart(3.5)
    is_square = len(set(whole)) == 1 and (lines == lines[0]).all()
    names = (
        [""]
        if is_square
        else [f" in {name}" for name in (_AXIS_NAMES[-len(whole) :] if len(whole) < 4 else range(len(whole)))]
    )
    for line, size, name, colour in zip(lines, whole, names, (BLUE, VERMILION, GREEN)):
        axes.stairs(
            line,
            numpy.arange(len(line) + 1) + 0.5,
            baseline=None,
            color=colour,
            linewidth=1.6,
            label=f"widest so far{name}",
        )
        axes.axhline(
            size, color=FAINT if is_square else colour, linestyle="--", linewidth=1.1, label=f"input{name} ({size:,})"
        )
    if start := next((n for n, layer in enumerate(layers, 1) if layer.field.global_through), None):
        text = f"global through {layers[start - 1].field.global_through}"
        axes.axvspan(start - 0.5, len(layers) + 0.5, color=ORANGE, alpha=0.2, linewidth=0, label=text)
    if start := next((n for n, layer in enumerate(layers, 1) if layer.field.lost), None):
        axes.axvspan(start - 0.5, len(layers) + 0.5, color=FAINT, alpha=0.25, linewidth=0, label="not followed")
    axes.set_ylim(0, 1.08 * max(*whole, lines.max()))
    axes.set_ylabel("input pixels")
    tips = [f"{layer.name}: {notation.field_sentence(layer.field)}" for layer in layers]
    _along(chart, axes, report, [layer.name for layer in layers], tips, [prod(size) for size in sizes])
    add_legend(chart, axes)
    return chart


def _byte_unit(most: float) -> tuple[int, str]:
    return next(
        ((size, name) for size, name in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")) if most >= size), (1, "B")
    )


def _mark_the_peak(axes: Axes, heights: numpy.ndarray, size: int, layer: str | None) -> None:
    text = f"peak: {formatting.byte_size(size)} at {label(layer or '', 30)}"
    axes.plot(heights.argmax() + 1, heights.max(), "v", color=VERMILION, label=text, clip_on=False)


def live_memory(report: Report, view: View) -> Chart:
    layers = [layer for layer in report.layers if layer.has_run]
    if not layers:
        raise NoChart("This model has no layer to draw.")
    chart, axes = new_chart(3.4)
    live = [float(layer.live_bytes) for layer in layers]
    unit, name = _byte_unit(max(live))
    heights = numpy.array(live) / unit
    axes.stairs(heights, numpy.arange(len(live) + 1) + 0.5, fill=True, color=BLUE, alpha=0.75)
    _mark_the_peak(axes, heights, report.peak_memory_bytes, report.peak_layer)
    axes.set_ylabel(f"live activations ({name})")
    tips = [f"{layer.name}: {notation.memory(layer.live_bytes)}" for layer in layers]
    _along(chart, axes, report, [layer.name for layer in layers], tips, live)
    add_legend(chart, axes)
    return chart


def training_memory(report: Report, view: View) -> Chart:
    if (training := report.training) is None:
        raise NoChart("A chart of training needs --train.")
    chart, axes = new_chart(3.9)
    nodes, totals = training.step.graph.nodes, training.bytes_at_each_moment
    unit, name = _byte_unit(training.peak_bytes)
    heights, edges = numpy.array(totals, float) / unit, numpy.arange(len(nodes) + 1) + 0.5
    lasting = training.lasting_bytes / unit
    axes.stairs(heights, edges, baseline=lasting, fill=True, color=BLUE, alpha=0.75, label="activations and gradients")
    axes.axhspan(0, lasting, color=FAINT, alpha=0.6, linewidth=0, label="weights, optimizer state and input")
    turn = next(n for n, node in enumerate(nodes) if node.op.kind != "forward") + 0.5
    axes.axvline(turn, color=INK, linewidth=0.8, linestyle=":")
    for place, phase in ((turn / 2, "forward"), ((turn + len(nodes)) / 2, "backward")):
        axes.text(place, 1, phase, transform=axes.get_xaxis_transform(), ha="center", va="bottom", size=SMALL)
    _mark_the_peak(axes, heights, training.peak_bytes, (training.peak_moment or ("", ""))[1])
    axes.set(ylabel=f"all tensors ({name})", ylim=(0, 1.06 * heights.max()))
    tips = [f"{node.name}, {node.op.kind}: {notation.memory(size)}" for node, size in zip(nodes, totals)]
    _along(chart, axes, report, [node.name for node in nodes], tips, totals)
    add_legend(chart, axes)
    return chart


def arena(report: Report, view: View) -> Chart:
    """Each tensor is a box: as wide as it lives, and as tall as it is large."""
    if (deployment := report.deployment) is None or not deployment.program.instructions:
        raise NoChart("A chart of the arena needs --device tflite-micro, and a layer to run.")
    chart, axes = new_chart(3.6)
    names, plan = [each.layer for each in deployment.program.instructions], deployment.plan
    unit, name = _byte_unit(plan.bytes)
    placed = sorted(plan.placed, key=lambda pair: -pair[0].size)[:_MOST_BUFFERS]
    spans = [
        (max(first, 1) - 0.5, last + 0.5, start / unit, (start + size) / unit) for (size, first, last), start in placed
    ]
    corners = [[(left, low), (left, high), (right, high), (right, low)] for left, right, low, high in spans]
    axes.add_collection(
        PolyCollection(corners, facecolor=BLUE, alpha=0.7, edgecolor="white", linewidth=0.6, label="tensors")
    )
    ends = [0] * len(names)
    for (size, first, last), start in placed:
        ends[max(first, 1) - 1 : last] = [max(end, start + size) for end in ends[max(first, 1) - 1 : last]]
    for key, title, style in (("planned_bytes", "planned", ":"), ("arena_bytes", "whole arena", "--")):
        size, text = report.figures[key].value / unit, f"{title}: {notation.worded(report, key)}"
        axes.axhline(size, color=VERMILION, linestyle=style, linewidth=1.2, label=text)
    axes.set(ylabel=f"place in the arena ({name})", ylim=(0, 1.08 * report.figures["arena_bytes"].value / unit))
    _along(
        chart, axes, report, names, [f"{each}: up to {notation.memory(end)}" for each, end in zip(names, ends)], ends
    )
    add_legend(chart, axes)
    return chart


def roofline(report: Report, view: View) -> Chart:
    timed = [(layer, layer.time) for layer in report.layers if layer.macs and layer.time and layer.time.milliseconds]
    if not timed or report.forecast is None:
        raise NoChart("A roofline needs --device, with a profile, and a layer that multiplies.")
    chart, axes = new_chart()
    points: dict[tuple[float, float, str], list[str]] = {}  # with the layers that sit there
    for layer, time in timed:
        points.setdefault((layer.intensity, 1000 * layer.macs / time.milliseconds, time.bound), []).append(layer.name)
    for bound, colour, marker in (("compute", BLUE, "o"), ("memory", ORANGE, "s"), ("launch", VERMILION, "^")):
        if chosen := sorted(point for point in points if point[2] == bound):
            x, y, _ = zip(*chosen)
            dots = axes.scatter(x, y, 26, colour, marker=marker, alpha=0.85, linewidths=0, label=f"{bound}-bound")
            chart.explain(
                dots, [f"{formatting.listed(points[each], 2)}: {each[0]:,.1f} MACs a byte" for each in chosen]
            )
    if roof := report.forecast.profile.roof:
        peak, bandwidth = roof
        intensities = [peak / bandwidth, *(point[0] for point in points)]
        along = [min(intensities) / 2, peak / bandwidth, max(intensities) * 2]
        axes.plot(along, [along[0] * bandwidth, peak, peak], color=INK, linewidth=1.2, label="roof")
    axes.set(xscale="log", yscale="log", xlabel="arithmetic intensity (MACs per byte)", ylabel="MACs per second")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(ticks(lambda value: formatting.short(round(value)) if value >= 1 else f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.grid()
    add_legend(chart, axes)
    return chart
