"""The page of `sweep`."""

from collections.abc import Iterator
from typing import Any

import numpy

from convcost.analysis.figures import Certainty
from convcost.analysis.metrics import BY_KEY, BY_LIMIT
from convcost.commands.sweep.goals import Goal
from convcost.commands.sweep.run import Sweep
from convcost.numbers import formatting
from convcost.numbers.units import COUNT, TIME
from convcost.readers.spec.values import show
from convcost.render.page import Cell, Column, Command, Heading, Note, Page, Row, Sheet, Table, View
from convcost.render.pages import notation

SCREENFUL = 20
_MOST_REASONS = 3


def settings(sweep: Sweep, design: int) -> str:
    return ", ".join(f"{name}={show(value)}" for name, value in sweep.grid.variables(design).items())


def page(sweep: Sweep, view: View, most: int | None = None) -> Page:
    limits = ", ".join(limit.describe() for limit in sweep.limits)
    detail = f"{len(sweep.fitting):,} of {sweep.grid.size:,} designs {f'fit {limits}' if limits else 'are valid'}"
    parts: Page = [Heading(sweep.model, detail)]
    parts += [Note(view.asked.caption)] if view.asked.caption and not view.brief else []
    if sweep.passed:
        shown = sweep.kept[: SCREENFUL if view.nested else most]
        parts.append(design_table(sweep, shown, view))
        if hidden := len(sweep.kept) - len(shown):
            advice = "" if sweep.objective else ", or pick one with --maximize"
            parts.append(Note(f"And {hidden:,} more. Get them all with -o designs.csv{advice}."))
    parts += remarks(sweep)
    if report := sweep.example:
        parts += [Note(text, "warn") for text in notation.caveats(report)]
        if report.training:
            from convcost.render.pages import training

            parts.append(training.footnote(report, report.training))
        if report.deployment:
            from convcost.render.pages import micro

            parts.append(micro.footnote(report.deployment))
        legends = [] if report.training else [notation.memory_note(report), notation.field_legend([report.field])]
        parts.append(Note(" ".join([view.convention, *legends]).strip(), "dim"))
    return parts


def remarks(sweep: Sweep) -> list[Note | Command]:
    parts: list[Note | Command] = []
    if sweep.pareto and sweep.passed:
        goals = [f"{'more' if goal.wants_more else _less_of(goal)} {goal.label}" for goal in sweep.pareto]
        parts.append(Note(f"Nothing beats these {len(sweep.kept):,} on {formatting.in_a_sentence(goals)}."))
    if sweep.objective and sweep.best is not None:
        superlative = "largest" if sweep.objective.wants_more else "smallest"
        parts.append(
            Note(f"The best fit, by {superlative} {sweep.objective.label}: {settings(sweep, sweep.best)}.", "good")
        )
        parts.append(Command(sweep.count_command(sweep.best)))
    if sweep.nearest_miss is not None and sweep.example:
        actual = [(limit, limit.actual_in(sweep.example)) for limit in sweep.limits]
        pairs = [
            (limit.metric.label, *limit.metric.unit.pair(value, limit.value))
            for limit, value in actual
            if not limit.is_met_by(value)
        ]
        misses = " and ".join("{} {} against {}".format(*pair) for pair in pairs)
        parts.append(
            Note(f"Nothing fits. The nearest miss is {settings(sweep, sweep.nearest_miss)}, with {misses}.", "bad")
        )
        parts.append(Command(sweep.count_command(sweep.nearest_miss)))
    if sweep.example and sweep.example.forecast and not sweep.example.training:
        batch = "each design's own batch" if "batch" in sweep.grid.variables(0) else None
        parts.append(Note(f"Latency is {sweep.example.forecast.conditions(batch, is_one_of_several=True)}.", "dim"))
    return [*_rejections(sweep), *parts]


def _less_of(goal: Goal) -> str:
    return "fewer" if not goal.is_variable and BY_LIMIT[goal.name].unit is COUNT else "less"


def _rejections(sweep: Sweep) -> Iterator[Note]:
    rejections = sorted(sweep.figures.rejections.values(), key=lambda each: -each.designs)
    for reason, example, count in rejections[:_MOST_REASONS]:
        subject = "One design is invalid," if count == 1 else f"{count:,} designs are invalid, such as"
        yield Note(f"{subject} {settings(sweep, example)}: {reason}", "warn")
    if others := rejections[_MOST_REASONS:]:
        yield Note(
            f"{sum(each.designs for each in others):,} more are invalid. --format json gives every reason.", "warn"
        )


def design_table(sweep: Sweep, designs: numpy.ndarray, view: View) -> Table:
    """With a column for the usual figures, and for any other that is limited."""
    keys = ["params", "macs", "receptive_field", "peak_memory_bytes", "latency_ms"]
    if sweep.example and sweep.example.training:
        keys = ["params", "macs", "train_memory_bytes", "max_batch", "step_ms", "run_hours"]
    if sweep.example and sweep.example.deployment:
        keys = ["params", "macs", "receptive_field", "arena_bytes", "flash_bytes"]
    keys[1] = view.asked.unit
    keys += [limit.metric.key for limit in sweep.limits]
    keys += [BY_LIMIT[goal.name].key for goal in (sweep.objective, *sweep.pareto) if goal and not goal.is_variable]
    keys = [key for key in dict.fromkeys(keys) if key in sweep.figures.certainties[0]]

    def cell(record: dict[str, Any], key: str) -> Cell:
        value = record["totals"][key]
        if key == "receptive_field":
            return Cell(notation.field_of_record(record), value=max(value or (0,)))
        if value is None:
            return Cell("?")
        return Cell(notation.MARKS[record["certainty"][key]] + BY_KEY[key].unit.short(value), value=value)

    rows = []
    for design, record in zip(designs, sweep.records(designs)):
        cells = [formatting.plain(value) if type(value) is float else show(value) for value in record["vars"].values()]
        tone = "strong" if design == sweep.best else ""
        rows.append(Row([*cells, *(cell(record, key) for key in keys)], tone=tone, anchor=f"design-{design}"))
    short_titles = {"params": "params", "receptive_field": "field"}
    if "train_memory_bytes" in keys:
        short_titles |= {"peak_memory_bytes": "inference memory", "latency_ms": "inference time"}
    titles = [*(axis.name for axis in sweep.grid.axes), *(short_titles.get(key, BY_KEY[key].label) for key in keys)]
    return Table(list(map(Column, titles)), rows)


def sheet(sweep: Sweep, view: View) -> Sheet:
    is_complete = not len(sweep.kept) or sweep.figures.arrays["complete"][sweep.kept].all()
    doubtful = {
        key: None
        for certainty in sweep.figures.certainties
        for key in certainty
        if certainty[key] in (Certainty.UNKNOWN, Certainty.AT_LEAST) and BY_KEY[key].unit is TIME
    }

    def columns(designs: numpy.ndarray) -> list[tuple[str, list[Any]]]:
        totals = sweep.total_columns(designs)
        totals["receptive_field"] = ["x".join(map(str, sizes or ())) for sizes in totals["receptive_field"]]
        if not is_complete:
            totals["complete"] = sweep.figures.arrays["complete"][designs].tolist()
        totals |= {f"{key}_certainty": sweep.figures.certainty_column(key, designs).tolist() for key in doubtful}
        return [*sweep.variable_columns(designs).items(), *totals.items()]

    # In batches, so that a million rows are never Python objects all at once.
    batches = numpy.array_split(sweep.kept, len(sweep.kept) // 10_000 + 1)
    rows = (row for batch in batches for row in zip(*(values for _, values in columns(batch))))
    return Sheet([title for title, _ in columns(sweep.kept[:0])], rows)
