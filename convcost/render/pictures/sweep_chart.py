"""The chart of a sweep."""

from collections.abc import Callable
from typing import Any

import numpy
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from convcost.analysis.metrics import BY_LIMIT
from convcost.commands.sweep.goals import Goal
from convcost.commands.sweep.run import Sweep
from convcost.numbers.units import TIME
from convcost.readers.spec.values import show
from convcost.render.page import View
from convcost.render.pages.sweep import settings
from convcost.render.pictures.axes import add_legend, latency_conditions, ticks
from convcost.render.pictures.style import (
    FAINT,
    INK,
    ORANGE,
    SKY,
    SMALL,
    VERMILION,
    Chart,
    label,
    new_chart,
)

_MOST_VECTOR_POINTS = 1500
_MOST_POINTS = 30_000
_MOST_LABELS = 14


def designs(sweep: Sweep, view: View) -> Chart:
    chart, axes = new_chart(4.2)
    goals = [Goal(view.asked.unit, False, False) if goal[:2] == ("macs", False) else goal for goal in sweep.tradeoff]
    third = _third_goal(sweep)
    is_crowded = len(sweep.valid) > _MOST_VECTOR_POINTS

    def values(goal: Goal, numbers: numpy.ndarray) -> numpy.ndarray:
        return goal.values(sweep.grid, sweep.figures, numbers).astype(float)

    def draw(numbers: numpy.ndarray, title: str, **style: Any) -> Any:
        """With a tip for each design, unless there are too many to point at."""
        numbers = numbers[:: len(numbers) // _MOST_POINTS + 1]
        is_vector = len(numbers) <= _MOST_VECTOR_POINTS and (not is_crowded or "edgecolors" in style)
        if third and "marker" in style and style["marker"] != "x":
            limits = values(third, sweep.fitting)
            style |= {"c": values(third, numbers), "color": None, "vmin": limits.min(), "vmax": limits.max()}
        x, y = (values(goal, numbers) for goal in goals)
        dots = axes.scatter(x, y, 28 if is_vector else 3, label=title, rasterized=not is_vector, **style)
        if is_vector:
            costs = [
                [_in_words(goal, value) for value in values(goal, numbers)] for goal in goals if not goal.is_variable
            ]
            tips = [f"{settings(sweep, design)}: {', '.join(own)}" for design, *own in zip(numbers, *costs)]
            chart.explain(dots, tips, [f"design-{design}" for design in numbers])
        return dots

    if len(missed := numpy.setdiff1d(sweep.valid, sweep.fitting)):
        draw(missed, "past a limit", color=FAINT, marker="x", linewidths=0.8)
    if (
        len(sweep.valid)
        and not goals[0].is_variable
        and 0 < 30 * min(cost := values(goals[0], sweep.valid)) < max(cost)
    ):
        axes.set_xscale("log")  # or the designs that fit would crowd into one edge
    if len(sweep.fitting):
        if len(beaten := numpy.setdiff1d(sweep.fitting, sweep.front)):
            draw(beaten, "fits" if sweep.limits else "other designs", color=SKY, marker="o", linewidths=0)
        front = sweep.front[numpy.lexsort([values(goal, sweep.front) for goal in goals[::-1]])]
        if len(sweep.pareto) < 3:
            axes.plot(*(values(goal, front) for goal in goals), color=ORANGE, zorder=0.9)
        dots = draw(front, "Pareto front", color=ORANGE, marker="D", edgecolors=INK, linewidths=0.5)
        if third:
            chart.colorbar(dots, label=label(third.label), aspect=30)
        _name_points(axes, sweep, front, goals, [values(goal, front) for goal in goals])
    if sweep.best is not None:
        axes.plot(
            *(values(goal, numpy.array([sweep.best])) for goal in goals),
            "*",
            color=VERMILION,
            markersize=13,
            label="best",
            zorder=0.95,
        )
    for goal, axis, draw_limit in zip(goals, (axes.xaxis, axes.yaxis), (axes.axvline, axes.axhline)):
        _describe_axis(sweep, goal, axis, draw_limit)
    limits = ", ".join(limit.describe() for limit in sweep.limits)
    conditions = latency_conditions(sweep.example) if sweep.example else ""
    axes.set_title(
        label(sweep.model, 40) + (f"\n{label(limits, 50)}" if limits else "") + conditions, loc="left", size=SMALL
    )
    axes.grid()
    add_legend(chart, axes)
    return chart


def _third_goal(sweep: Sweep) -> Goal | None:
    """What colour shows: a further goal, or else a variable that is on neither axis."""
    others = [
        *sweep.pareto[2:],
        *(Goal(axis.name, True, True) for axis in sweep.grid.axes if axis.is_numeric and axis.values[1:]),
    ]
    drawn = [goal[:2] for goal in sweep.tradeoff]
    return next((goal for goal in others if goal[:2] not in drawn), None) if len(sweep.fitting) else None


def _in_words(goal: Goal, value: float) -> str:
    metric = BY_LIMIT[goal.name]
    return f"{metric.label} {metric.unit.short(value if metric.unit is TIME else round(value))}"


def _name_points(
    axes: Axes, sweep: Sweep, front: numpy.ndarray, goals: list[Goal], places: list[numpy.ndarray]
) -> None:
    """By the variables that the axes do not show, for as many as have room."""
    hidden = [
        axis.name for axis in sweep.grid.axes if axis.name not in {goal.name for goal in goals if goal.is_variable}
    ]
    axes.margins(0.1)
    axes.autoscale_view()
    spots = (axes.transScale + axes.transLimits).transform(numpy.stack(places, 1))
    taken: dict[str, tuple[float, float, float]] = {}  # by text: its ends and its height, as shares of the axes
    for number in range(0, len(front), len(front) // 200 + 1) if hidden else ():
        variables = sweep.grid.variables(front[number])
        text = label(", ".join(f"{name}={show(variables[name])}" for name in hidden), 28)
        (x, y), width = spots[number], 0.028 * len(text)
        side = "right" if x + width > 1 else "left"
        left = x - width if side == "right" else x
        has_room = all(
            abs(y - height) > 0.06 or left > end or left + width < start for start, end, height in taken.values()
        )
        if has_room and text not in taken and len(taken) < _MOST_LABELS:
            taken[text] = left, left + width, y
            leader = {"arrowstyle": "-", "color": FAINT, "relpos": (side == "right", 0.5), "shrinkA": 0, "patchA": None}
            spot = places[0][number], places[1][number]
            note = axes.annotate(
                text, spot, (0, -13), textcoords="offset points", ha=side, va="center", size=SMALL, arrowprops=leader
            )
            note.set_in_layout(False)


def _describe_axis(sweep: Sweep, goal: Goal, axis: Any, draw_limit: Callable[..., Any]) -> None:
    axis.set_label_text(label(goal.label))
    if goal.is_variable:
        return
    metric = BY_LIMIT[goal.name]
    axis.set_major_formatter(ticks(lambda value: metric.unit.short(value if metric.unit is TIME else round(value))))
    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(4))
    for limit in sweep.limits:
        if limit.metric is metric:
            draw_limit(
                float(limit.value), color=VERMILION, linestyle="--", linewidth=1.2, label=f"{metric.label} limit"
            )
