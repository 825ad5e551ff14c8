"""What several charts draw alike."""

from collections.abc import Callable, Sequence
from textwrap import fill
from typing import Any, NamedTuple

import numpy
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from convcost.commands.count import Report
from convcost.numbers.formatting import printable
from convcost.render.pictures.style import (
    BLUE,
    FAINT,
    GREEN,
    INK,
    ORANGE,
    SKY,
    SMALL,
    VERMILION,
    Chart,
    labels,
)

SERIES = [(BLUE, ""), (ORANGE, "////"), (FAINT, ""), (VERMILION, "...."), (GREEN, ""), (SKY, "xxxx"), (INK, "")]


class Bars(NamedTuple):
    """One series."""

    lengths: list[float]
    texts: list[str]  # at their ends
    tips: list[str]


def ticks(write: Callable[[Any], str]) -> FuncFormatter:
    return FuncFormatter(lambda value, _: write(float(value)))


def draw_bars(chart: Chart, axes: Axes, names: Sequence[str], series: dict[str, Bars]) -> None:
    """A group of labelled horizontal bars for each name."""
    thickness = 0.8 / len(series)
    for number, (title, (lengths, texts, tips)) in enumerate(series.items()):
        colour, hatch = SERIES[number % len(SERIES)]
        places = numpy.arange(len(names)) + (number + 0.5) * thickness - 0.4
        bars = axes.barh(
            places, lengths, thickness, color=colour, hatch=hatch, edgecolor="#ffffff70", linewidth=0, label=title
        )
        for bar, place, length, text, tip in zip(bars, places, lengths, texts, tips):
            chart.explain(bar, [tip])
            axes.annotate(
                text, (length, place), (3, 0), textcoords="offset points", va="center", size=SMALL
            ).set_in_layout(False)
    axes.set_yticks(range(len(names)), labels(names, 20))
    axes.set_ylim(len(names) - 0.5, -0.5)
    # The room that is left for bars is about 38 characters wide.
    ends = [length / max(0.3, 1 - (len(text) + 2) / 38) for each in series.values() for length, text in zip(*each[:2])]
    axes.set_xlim(0, max(ends, default=0) or 1)
    axes.tick_params(left=False)


def latency_conditions(report: Report) -> str:
    """A figure travels alone, so it says what its times hold for."""
    conditions = report.forecast and report.forecast.conditions(is_one_of_several=True)
    return "\n" + fill(printable(f"Latency is {conditions}"), 62) if conditions else ""


def add_legend(chart: Chart, axes: Axes) -> None:
    handles, titles = axes.get_legend_handles_labels()
    if handles:
        columns = 2 if max(map(len, titles)) <= 26 else 1
        chart.legend(handles, titles, loc="outside lower center", ncols=columns, fontsize=SMALL)
