"""The page of `sweep`."""

from collections.abc import Iterator
from typing import Any

import numpy

from convcost import phrases
from convcost.readers.spec.values import show
from convcost.render import words
from convcost.render.page import CONVENTION, Column, Command, Heading, Note, Page, Row, Sheet, Table, View
from convcost.search.sweep import Sweep

SCREENFUL = 20
_MOST_REASONS = 3


def settings(sweep: Sweep, design: int) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in sweep.grid.variables(design).items())


def page(sweep: Sweep, view: View, most: int | None = None) -> Page:
    limits = ", ".join(limit.describe() for limit in sweep.limits)
    detail = f"{len(sweep.fitting):,} of {sweep.grid.size:,} designs {f'fit {limits}' if limits else 'are valid'}"
    parts: Page = [Heading(sweep.model, detail)]
    if sweep.passed:
        shown = sweep.kept[: SCREENFUL if view.nested else most]
        parts.append(design_table(sweep, shown))
        if hidden := len(sweep.kept) - len(shown):
            advice = ", or pick one with --maximize" * (sweep.objective is None)
            parts.append(Note(f"And {hidden:,} more. Get them all with -o designs.csv{advice}."))
    parts += remarks(sweep)
    if report := sweep.example:
        parts += [Note(text, "warn") for text in words.caveats(report)]
        legend = words.field_legend([report.field._replace(input_size=())])
        parts.append(Note(f"{CONVENTION} Memory is in {report.dtype}. {legend}".strip(), "dim"))
    return parts


def remarks(sweep: Sweep) -> list[Note | Command]:
    parts: list[Note | Command] = []
    if sweep.pareto and sweep.passed:
        goals = " and ".join(f"{'more' if goal.wants_more else 'less'} {goal.label}" for goal in sweep.pareto)
        parts.append(Note(f"Nothing beats these {len(sweep.kept):,} on {goals}.".replace("less MACs", "fewer MACs")))
    if sweep.objective and sweep.best is not None:
        superlative = "largest" if sweep.objective.wants_more else "smallest"
        parts.append(
            Note(f"The best fit, by {superlative} {sweep.objective.label}: {settings(sweep, sweep.best)}.", "good")
        )
        parts.append(Command(sweep.command(sweep.best)))
    if sweep.nearest_miss is not None and sweep.example:
        actual = [(limit, limit.metric.of(sweep.example)) for limit in sweep.limits]
        pairs = [
            (limit.metric.label, *limit.metric.pair(value, limit.value))
            for limit, value in actual
            if not limit.is_met_by(value)
        ]
        misses = " and ".join("{} {} against {}".format(*pair) for pair in pairs)
        parts.append(
            Note(f"Nothing fits. The nearest miss is {settings(sweep, sweep.nearest_miss)}, with {misses}.", "bad")
        )
        parts.append(Command(sweep.command(sweep.nearest_miss)))
    if sweep.example and sweep.example.forecast:
        parts.append(Note(f"Latency is {sweep.example.forecast.conditions()}.", "dim"))
    return [*_rejections(sweep), *parts]


def _rejections(sweep: Sweep) -> Iterator[Note]:
    rejections = sorted(sweep.figures.rejections.values(), key=lambda each: -each.designs)
    for reason, example, count in rejections[:_MOST_REASONS]:
        subject = "One design is invalid," if count == 1 else f"{count:,} designs are invalid, such as"
        yield Note(f"{subject} {settings(sweep, example)}: {reason}", "warn")
    if others := rejections[_MOST_REASONS:]:
        yield Note(
            f"{sum(each.designs for each in others):,} more are invalid. --format json gives every reason.", "warn"
        )


def _field(totals: dict[str, Any]) -> str:
    sizes = totals["receptive_field"]
    if sizes is None:
        return "" if totals["receptive_field_exact"] else "?"
    return "≤" * (not totals["receptive_field_exact"]) + phrases.shape(sizes[:1] if len(set(sizes)) == 1 else sizes)


def design_table(sweep: Sweep, designs: numpy.ndarray) -> Table:
    has_time = "latency_ms" in sweep.figures.arrays
    rows = []
    for design, record in zip(designs, sweep.records(designs)):
        totals = record["totals"]
        cells = [phrases.plain(value) if type(value) is float else show(value) for value in record["vars"].values()]
        cells += [phrases.short(totals["params"]), "≥" * (not record["complete"]) + phrases.short(totals["macs"])]
        cells += [
            _field(totals) + "+" * totals["receptive_field_global"],
            phrases.byte_size(totals["peak_memory_bytes"]),
        ]
        cells += (
            ["≥" * words.time_is_bound(sweep.example) + phrases.duration(totals["latency_ms"])]
            if has_time and sweep.example
            else []
        )
        rows.append(Row(cells, tone="strong" * bool(design == sweep.best)))
    titles = [
        *(axis.name for axis in sweep.grid.axes),
        "params",
        "MACs",
        "field",
        "peak memory",
        *["latency"] * has_time,
    ]
    return Table(list(map(Column, titles)), rows)


def sheet(sweep: Sweep, view: View) -> Sheet:
    is_complete = not len(sweep.kept) or sweep.figures.arrays["complete"][sweep.kept].all()

    def columns(designs: numpy.ndarray) -> list[tuple[str, list[Any]]]:
        totals = sweep.total_columns(designs)
        totals["receptive_field"] = ["x".join(map(str, sizes or ())) for sizes in totals["receptive_field"]]
        if not is_complete:
            totals["complete"] = sweep.figures.arrays["complete"][designs].tolist()
        return [*sweep.variable_columns(designs).items(), *totals.items()]

    # In batches, so that a million rows are never Python objects all at once.
    batches = numpy.array_split(sweep.kept, len(sweep.kept) // 10_000 + 1)
    rows = (row for batch in batches for row in zip(*(values for _, values in columns(batch))))
    return Sheet([title for title, _ in columns(sweep.kept[:0])], rows)
