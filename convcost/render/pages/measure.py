"""The page of `measure`."""

from convcost.commands.measure.result import Measurement, Timing
from convcost.numbers import formatting
from convcost.render.page import Column, Heading, Note, Page, Row, Table, View, names_column
from convcost.render.pages import notation

_MOST_BLOCKS = 20


def page(measurement: Measurement, view: View) -> Page:
    timings = measurement.models
    threads = f", {formatting.counted(measurement.threads, 'thread')}" if measurement.device == "cpu" else ""
    batches = formatting.listed(dict.fromkeys(notation.batch(timing.report.graph) for timing in timings))
    dtypes = " and ".join(dict.fromkeys(timing.report.dtype for timing in timings))
    detail = f"{measurement.runtime}{threads}, {dtypes}, {batches}"
    titles = map(Column, ("median", "middle half", "runs", "MACs", "MACs/s"))
    parts: Page = [
        Heading(measurement.hardware, detail),
        Table([names_column("inference"), *titles], list(map(_row, timings))),
    ]
    if timings[0].steps:
        parts.append(_step_table(timings))
    parts += [Note(_against(timings[0], timing)) for timing in timings[1:]]
    parts += [
        Note(f"{timing.report.model}: {text}", "warn") for timing in timings for text in notation.caveats(timing.report)
    ]
    return parts + [table for table in map(_block_table, timings) if len(table.rows) > 1]


def _row(timing: Timing) -> Row:
    low, high = timing.quartiles_ms
    spread = f"±{50 * (high - low) / timing.latency_ms:.1f}%"
    rates = formatting.short(timing.report.macs), formatting.short(round(timing.macs_per_second))
    return Row([timing.report.model, formatting.duration(timing.latency_ms), spread, str(len(timing.runs)), *rates])


def _step_table(timings: list[Timing]) -> Table:
    rows = []
    for timing in timings:
        steps, report = timing.steps, timing.report
        assert steps is not None
        cells = [
            formatting.duration(steps.step_ms),
            str(len(steps.runs)),
            f"{1000 * report.graph.batch / steps.step_ms:,.1f}",
        ]
        peaks = [notation.marked(report, "train_memory_bytes"), formatting.byte_size(steps.peak_bytes or 0)]
        rows.append(Row([report.model, *cells, *peaks]))
    titles = map(Column, ("step", "runs", "images/s", "counted peak", "real peak"))
    table = Table([names_column("training"), *titles], rows)
    return table if steps and steps.peak_bytes else table.without("real peak")


def _against(first: Timing, timing: Timing) -> str:
    macs = formatting.change(first.report.macs, timing.report.macs)
    speed = formatting.change(first.latency_ms, timing.latency_ms, "faster", "slower")
    macs, speed = "the same" if macs == "same" else macs, "as fast" if speed == "same" else speed
    return f"Against {first.report.model}, {timing.report.model} has {macs} MACs and runs {speed}."


def _block_table(timing: Timing) -> Table:
    blocks = [(block, time) for block, time in timing.blocks() if time]
    slowest = sorted((time for _, time in blocks), reverse=True)[:_MOST_BLOCKS]
    shown = [(block, time) for block, time in blocks if time >= slowest[-1]][:_MOST_BLOCKS]
    rows = []
    for block, time in shown:
        macs = [formatting.share(block.macs, timing.report.macs), formatting.short(round(1000 * block.macs / time))]
        rows.append(
            Row(
                [
                    block.name,
                    formatting.duration(time),
                    formatting.share(time, timing.latency_ms),
                    *(macs if block.macs else ["", ""]),
                ]
            )
        )
    rest = timing.latency_ms - sum(time for _, time in shown)
    if rest > timing.latency_ms / 200:
        rows.append(
            Row(["elsewhere", formatting.duration(rest), formatting.share(rest, timing.latency_ms), "", ""], tone="dim")
        )
    return Table([names_column(timing.report.model), *map(Column, ("time", "% time", "% MACs", "MACs/s"))], rows)
