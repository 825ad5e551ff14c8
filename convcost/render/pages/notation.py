"""How the pages write shapes, fields and figures."""

from collections.abc import Callable
from typing import Any

from convcost.analysis.figures import Certainty
from convcost.analysis.metrics import BY_KEY
from convcost.analysis.receptive_field import ReceptiveField
from convcost.commands.count import Report
from convcost.graph import Graph, Port
from convcost.numbers import formatting
from convcost.numbers.exact import Number, Shape, is_plain, surely
from convcost.render.page import Cell

_LONGEST_FORMULA = 120
FIELD_LEGEND = "A field with + is also global, by another path."
MARKS = dict.fromkeys(Certainty, "") | {Certainty.AT_LEAST: "≥", Certainty.AT_MOST: "≤", Certainty.UNKNOWN: "~"}
IN_WORDS = dict.fromkeys(Certainty, "") | {
    Certainty.AT_LEAST: "at least ",
    Certainty.AT_MOST: "at most ",
    Certainty.UNKNOWN: "perhaps ",
}


def shape(sizes: Shape, graph: Graph) -> str:
    """Without the batch, where that comes first."""
    if len(sizes) > 1 and surely(sizes[0] == graph.batch):
        sizes = sizes[1:]
    return formatting.shape(sizes) if sizes else ""


def ports(ports: tuple[Port, ...], graph: Graph) -> str:
    return formatting.listed((shape(port.tensor.shape, graph) or "scalar" for port in ports), 4)


def batch(graph: Graph) -> str:
    return f"batch {formatting.exact(graph.batch)}"


def _per_axis(values: Shape) -> str:
    is_square = all(surely(value == values[0]) for value in values)
    rounded = [
        value if not is_plain(value) or value == int(value) else float(f"{float(value):.3g}") for value in values
    ]
    return formatting.shape(rounded[:1] if is_square else rounded)


def field_cell(field: ReceptiveField) -> Cell:
    """212, with ≤ or ≥ if it is a bound, and + if it has global paths beside it."""
    if field.lost and field.certainty is Certainty.UNKNOWN:
        return Cell("unknown", "dim")
    if field.meets_every_position:
        return Cell("global", "dim")
    if field.size is None:
        return Cell(f"{MARKS[field.certainty]}global" if field.global_through else "", "dim")
    return Cell(MARKS[field.certainty] + _per_axis(field.size) + ("+" if field.global_through else ""))


def field_of_record(record: dict[str, Any]) -> str:
    """As `field_cell`, from the `totals` and `certainty` of the JSON."""
    sizes, certainty = record["totals"]["receptive_field"], Certainty(record["certainty"]["receptive_field"])
    is_global = record["totals"]["receptive_field_global"]
    if certainty is Certainty.UNKNOWN:
        return "unknown"
    if sizes is None:
        return "global" if is_global else ""
    size = formatting.shape(sizes[:1] if len(set(sizes)) == 1 else sizes)
    return MARKS[certainty] + size + ("+" if is_global else "")


def stride(field: ReceptiveField) -> str:
    return _per_axis(field.stride) if field.stride else ""


def field_legend(fields: list[ReceptiveField]) -> str:
    has_mark = any(field_cell(field).text.endswith("+") for field in fields if field.global_through)
    return FIELD_LEGEND if has_mark else ""


def field_sentence(field: ReceptiveField) -> str:
    through = f"global through {field.global_through}" if field.global_through else ""
    if field.certainty is Certainty.UNKNOWN:
        return f"{through}, and otherwise unknown" if through else "unknown"
    if field.size is None:
        return through or "none: no spatial axes"
    local = f"{IN_WORDS[field.certainty]}{formatting.shape(field.size)} at stride {stride(field)}"
    return f"{local}, {through}" if through else local


def amount(value: Number) -> str:
    """Exact digits, with the short form where it helps."""
    if is_plain(value) and value >= 10**4:
        return f"{formatting.exact(value)} ({formatting.short(value)})"
    return formatting.exact(value)


def memory(value: Number) -> str:
    exact = f"{formatting.exact(value)} bytes"
    return f"{formatting.byte_size(value)} ({exact})" if is_plain(value) and value >= 1024 else exact


def short(value: Number) -> str:
    return "" if surely(value == 0) else formatting.short(value)


def marked(report: Report, key: str, write: Callable[[Any], str] | None = None) -> str:
    """One of its totals for a table, as in ≥1.81G."""
    figure = report.figures[key]
    if figure.value is None:
        return "?"
    return MARKS[figure.certainty] + (write or BY_KEY[key].unit.short)(figure.value)


def worded(report: Report, key: str, write: Callable[[Any], str] | None = None) -> str:
    """One of its totals for a sentence, as in "at least 1.81G"."""
    figure = report.figures[key]
    return IN_WORDS[figure.certainty] + (write or BY_KEY[key].unit.short)(figure.value)


def throughput(report: Report) -> str:
    """What a profile of large batches knows of a model that was given no batch. Empty for any other."""
    forecast = report.forecast
    if not (forecast and forecast.is_per_image and forecast.batch_that_fits and report.latency_ms):
        return ""
    doubt = "" if report.figures["latency_ms"].certainty == Certainty.ESTIMATE else "perhaps "
    rate = formatting.short(round(1000 / report.latency_ms))
    return f"{doubt}{rate} images a second at batch {forecast.batch_that_fits}"


def dtype(report: Report) -> str:
    if report.dtype == "mixed":
        return "mixed precision"
    return report.dtype if report.types.is_uniform else str(report.types)


def weights_dtype(report: Report) -> str:
    dtypes = " and ".join(report.types.weights) or report.dtype
    has_own_biases = set(report.types.biases) - set(report.types.weights)
    return (
        f"{dtypes}, with {' and '.join(report.types.biases)} biases"
        if has_own_biases and report.types.weights
        else dtypes
    )


def memory_note(*reports: Report) -> str:
    dtypes = " or ".join(dict.fromkeys("mixed precision" if r.dtype == "mixed" else r.dtype for r in reports))
    return f"Peak memory is for inference, in {dtypes}" + (
        "." if reports[0].training else "; add --train for training."
    )


def formula_or_pointer(text: str) -> str:
    return text if len(text) <= _LONGEST_FORMULA else "the largest of several formulas; --format json gives them"


def caveats(report: Report) -> list[str]:
    notes = []
    if not report.complete:
        notes.append(
            f"Not counted, for want of a rule: {formatting.listed(report.uncounted)}. The MACs are a lower bound."
        )
    if report.training and report.complete and report.training.is_a_bound:
        reasons = " and ".join(report.figures["train_memory_bytes"].reasons)
        notes.append(f"The training figures are lower bounds, since {reasons}.")
    if report.training and report.training.has_outputs_outside_the_loss:
        notes.append("The loss is on the first output alone. One on the others too would cost more.")
    if report.graph.took_the_costlier_branch:
        notes.append("The data decides an If. These figures are for its costlier branch.")
    elif report.graph.data_dependent:
        notes.append("The cost depends on the data. These figures are for one input, seeded unless you gave it.")
    return notes


def field_values(field: ReceptiveField) -> list[object]:
    """Size, stride, global and exact, for a spreadsheet."""
    sizes = [formatting.shape(values) if values else "" for values in (field.size, field.stride)]
    return [*sizes, bool(field.global_through), field.exact]
