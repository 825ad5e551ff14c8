"""Tables with a row for each model: the exact one for a screen, and the rounded one for a paper."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from convcost.analysis.metrics import BY_KEY
from convcost.commands.compare import Comparison
from convcost.commands.count import Report
from convcost.errors import ConvcostError
from convcost.numbers import formatting, units
from convcost.numbers.exact import Number, divide, is_plain, surely
from convcost.render.page import Cell, Column, Row, Table, View, names_column
from convcost.render.pages import notation

_SHAPES: dict[str, Callable[[Report], Cell | str]] = {
    "input": lambda r: notation.ports(r.graph.inputs, r.graph),
    "output": lambda r: notation.ports(r.graph.outputs[:1], r.graph) + (", ..." if r.graph.outputs[1:] else ""),
    "receptive_field": lambda r: notation.field_cell(r.field),
    "stride": lambda r: notation.stride(r.field),
}
_TITLES = {"receptive_field": "field"}
_PAPER_TITLES = {"params": "Params", "trainable_params": "Trainable params", "receptive_field": "Receptive field"}
# The suffix and the size of each scale that a column may have.
_SCALES: list[tuple[units.Unit, dict[str, Number]]] = [
    (units.COUNT, {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "P": 10**15, "E": 10**18}),
    (units.BYTES, {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}),
    (units.TIME, {"µs": Fraction(1, 1000), "ms": 1, "s": 1000}),
]
_MOST_DECIMALS = 4


def totals_table(comparison: Comparison, view: View, has_ratios: bool = False) -> Table:
    reports = comparison.models
    keys = ["params", view.asked.unit, "receptive_field"]
    keys += ["peak_memory_bytes"] if all(is_plain(report.peak_memory_bytes) for report in reports) else []
    keys = [*(key for key in ("input", "output") if _differs(reports, key)), *keys]
    keys += ["latency_ms"] if all(report.forecast for report in reports) else []
    keys += [key for key in ("arena_bytes", "flash_bytes") if comparison.all_have(key)]
    columns, cells = [names_column("model", 20)], []
    for key in chosen_columns(comparison, view) or keys:
        columns.append(Column(_title(key)))
        write = formatting.exact if key in BY_KEY and BY_KEY[key].unit is units.COUNT else None
        cells.append([_SHAPES[key](r) if key in _SHAPES else notation.marked(r, key, write) for r in reports])
        if has_ratios and key not in _SHAPES:
            first, *others = (report.figures[key].value for report in reports)
            words = ("fewer", "more") if write else ("less", "more")
            columns.append(Column("", "left", is_remark=True))
            cells.append(["", *(change_cell(first, value, *words) if value is not None else "" for value in others)])
    return Table(columns, [Row(row) for row in zip(comparison.names, *cells)])


def paper_table(comparison: Comparison, view: View) -> Table:
    """Each column has one scale, which its title gives."""
    reports = comparison.models
    asked = [
        key for key in ("latency_ms", "train_memory_bytes", "arena_bytes", "flash_bytes") if comparison.all_have(key)
    ]
    usual = ["params", view.asked.unit, *(key for key in asked if reports[0].figures[key].value is not None)]
    columns, cells = [Column("Model", "left")], []
    for key in chosen_columns(comparison, view) or [*usual, *(["input"] if _differs(reports, "input") else [])]:
        title = _PAPER_TITLES.get(key) or _title(key)[0].upper() + _title(key)[1:]
        if key in _SHAPES:
            cells.append([_SHAPES[key](report) for report in reports])
        else:
            suffix, write = _scale_for(key, [report.figures[key].value for report in reports])
            title += f" ({suffix})" if suffix else ""
            cells.append([notation.marked(report, key, write) for report in reports])
        columns.append(Column(title))
    return Table(columns, [Row(row) for row in zip(comparison.names, *cells)], is_whole=True)


def chosen_columns(comparison: Comparison, view: View) -> list[str]:
    keys = view.asked.columns_in_unit
    for key in (key for key in keys if key not in _SHAPES and not comparison.all_have(key)):
        if key == "op":
            raise ConvcostError("A whole model has no column 'op'.")
        option = "--train" if BY_KEY[key].is_of_training else "--device"
        needs = {"latency_ms": "--device", "step_ms": "--train and --device", "max_batch": "--train and --device"}
        needs |= dict.fromkeys(("arena_bytes", "planned_bytes", "flash_bytes"), "--device tflite-micro")
        needs |= {"run_flops": "--samples", "run_hours": "--samples and --device"}
        raise ConvcostError(f"The column of {BY_KEY[key].label} needs {needs.get(key, option)}.")
    return keys


def _title(key: str) -> str:
    return _TITLES.get(key) or (BY_KEY[key].label if key in BY_KEY else key)


def _differs(reports: Sequence[Report], key: str) -> bool:
    return len({_SHAPES[key](report) for report in reports}) > 1


def _scale_for(key: str, values: list[Number | None]) -> tuple[str, Callable[[Number], str] | None]:
    """The largest scale that the largest value fills. Papers give even billions of parameters in millions."""
    known = [value for value in values if value]
    scales = next((scales for unit, scales in _SCALES if unit is BY_KEY[key].unit), None)
    if not (scales and known and is_plain(*known)) or key == "max_batch":
        return "", formatting.exact if key == "max_batch" else None
    largest = min(max(known), 10**8) if "params" in key and max(known) < 10**10 else max(known)
    suffix = max((name for name, size in scales.items() if size <= largest), key=scales.__getitem__, default="µs")
    scaled = sorted(Fraction(value) / scales[suffix] for value in known)

    def tells_them_apart(decimals: int) -> bool:
        rounded = [round(value, decimals) for value in scaled]
        pairs = zip(scaled, scaled[1:], rounded, rounded[1:])
        return rounded[0] * 10**decimals >= 2 and all(x != y or b < a * 1.05 for a, b, x, y in pairs)

    decimals = 0 if suffix in ("", "B") else next(filter(tells_them_apart, range(1, _MOST_DECIMALS)), _MOST_DECIMALS)
    return suffix, lambda value: f"{float(Fraction(value) / scales[suffix]):,.{decimals}f}"


def change_cell(before: Number | None, after: Number | None, less: str = "fewer", more: str = "more") -> Cell:
    if before is None or after is None:
        if before is after:
            return Cell("")
        return Cell("added" if before is None else "removed", "dim")
    if not is_plain(before, after):
        if surely(before == 0) or not is_plain(ratio := divide(after, before)):
            return Cell("")
        before, after = 1, ratio
    tone = "good" if after < before else "bad"
    return Cell(formatting.change(before, after, less, more), "dim" if before == after else tone)
