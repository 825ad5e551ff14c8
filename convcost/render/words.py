"""The phrases that several pages share."""

from convcost import phrases
from convcost.analysis.receptive_field import ReceptiveField
from convcost.dims import Number, Shape, is_plain, surely
from convcost.graph import Graph, Port
from convcost.render.page import Cell
from convcost.report import Report


def shape(sizes: Shape, graph: Graph) -> str:
    """Without the batch, where that comes first."""
    has_batch = len(sizes) > 1 and surely(sizes[0] == graph.batch)
    return phrases.shape(sizes[has_batch:]) if sizes else ""


def ports(ports: tuple[Port, ...], graph: Graph) -> str:
    return phrases.listed((shape(port.tensor.shape, graph) or "scalar" for port in ports), 4)


def batch(graph: Graph) -> str:
    return f"batch {phrases.exact(graph.batch)}"


def _per_axis(values: Shape) -> str:
    is_square = all(surely(value == values[0]) for value in values)
    rounded = [
        value if not is_plain(value) or value == int(value) else float(f"{float(value):.3g}") for value in values
    ]
    return phrases.shape(rounded[:1] if is_square else rounded)


def field_cell(field: ReceptiveField) -> Cell:
    """212, with a mark if it is a bound, exceeds the input or has global paths beside it."""
    if field.size is None:
        return Cell("?" if field.lost else "global" if field.global_through else "", "dim")
    marks = "*" * field.exceeds_input + "+" * bool(field.global_through)
    return Cell("≤" * (not field.exact) + _per_axis(field.size) + marks)


def stride(field: ReceptiveField) -> str:
    return _per_axis(field.stride) if field.stride else ""


def field_legend(fields: list[ReceptiveField]) -> str:
    local = [field for field in fields if field.size is not None]
    marks = {
        "* exceeds the input": any(field.exceeds_input for field in local),
        "+ also global": any(field.global_through for field in local),
        "≤ a bound": any(not field.exact for field in local),
        "? unknown": any(field.lost for field in fields),
    }
    shown = ", ".join(mark for mark, is_used in marks.items() if is_used)
    return f"Field: {shown}." if shown else ""


def field_sentence(field: ReceptiveField) -> str:
    through = f"global through {field.global_through}" if field.global_through else ""
    if field.size is None:
        return "unknown: the axes could not be followed" if field.lost else through or "none: no spatial axes"
    local = f"{'at most ' * (not field.exact)}{phrases.shape(field.size)} at stride {stride(field)}"
    return f"{local}, {through}" if through else local


def amount(value: Number) -> str:
    """Exact digits, with the short form where it helps."""
    return (
        f"{phrases.exact(value)} ({phrases.short(value)})"
        if is_plain(value) and value >= 10**4
        else phrases.exact(value)
    )


def memory(value: Number) -> str:
    exact = f"{phrases.exact(value)} bytes"
    return f"{phrases.byte_size(value)} ({exact})" if is_plain(value) and value >= 1024 else exact


def short(value: Number) -> str:
    return "" if surely(value == 0) else phrases.short(value)


def at_least(report: Report) -> str:
    return "" if report.complete else "at least "


def time_is_bound(report: Report) -> bool:
    return not report.complete or bool(report.forecast and report.forecast.is_lower_bound)


def caveats(report: Report) -> list[str]:
    notes = []
    if not report.complete:
        notes.append(
            f"Not counted, for want of a rule: {phrases.listed(report.uncounted)}. The MACs are a lower bound."
        )
    if report.graph.data_dependent:
        notes.append("The cost depends on the data. These figures are for one input, seeded unless you gave it.")
    return notes


def field_values(field: ReceptiveField) -> list[object]:
    """Size, stride, global and exact, for a spreadsheet."""
    sizes = [phrases.shape(values) if values else "" for values in (field.size, field.stride)]
    return [*sizes, bool(field.global_through), field.exact]
