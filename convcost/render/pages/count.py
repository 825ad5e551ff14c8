"""The page of `count`."""

from collections import Counter

from convcost.analysis.blocks import SCREENFUL, Block, at_depth, outline
from convcost.analysis.layers import intensity_of
from convcost.analysis.receptive_field import ReceptiveField
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.numbers.exact import Number, exported, is_plain, surely
from convcost.render.page import (
    CONVENTION,
    Cell,
    Column,
    Facts,
    Heading,
    Note,
    Page,
    Row,
    Sheet,
    Table,
    View,
    names_column,
)
from convcost.render.pages import notation
from convcost.render.pages.explain import arithmetic

_BAR_WIDTH = 8
_MOST_OUTPUTS = 12
_EVERY_LEVEL = 10**6
_SHORT_KINDS = {
    "global_avgpool": "global avg",
    "global_maxpool": "global max",
    "adaptive_avgpool": "avgpool",
    "adaptive_maxpool": "maxpool",
    "conv_transpose": "conv.T",
}


def page(report: Report, view: View) -> Page:
    graph = report.graph
    if view.depth is not None:
        rows: list[tuple[Block, list[Block]]] = [(block, []) for block in at_depth(report.layers, view.depth)]
    elif view.explain:  # arithmetic belongs to single layers
        rows = outline(report.blocks, _EVERY_LEVEL)
    else:
        rows = outline(report.blocks, SCREENFUL // 3 if report.symbols else SCREENFUL)
    shapes = f"{notation.ports(graph.inputs, graph)} -> {notation.ports(graph.outputs, graph)}, {notation.batch(graph)}"
    if report.forecast and report.forecast.is_per_image:
        shapes = shapes.replace(notation.batch(graph), "for each image")
    parts: Page = [Heading(report.model, f"{graph.description}: {shapes}" if graph.description else shapes)]
    parts.append(_layer_table(report, rows, view))
    if report.forecast and not report.training:
        parts.append(_time_table(report, [block for block, _ in rows]))
    parts.append(Facts(totals(report)))
    if report.training:
        from convcost.render.pages import training

        parts += training.section(report, report.training)
    if report.deployment:
        from convcost.render.pages import micro

        parts += micro.section(report, report.deployment)
    if len(graph.outputs) > 1:
        parts.append(_output_table(report))
    parts += [Note(text, "warn") for text in notation.caveats(report)]
    parts += [Note(insight.text) for insight in report.insights if not report.training]
    if view.explain and (merges := report.off_centre_merges()):
        places = formatting.listed((f"{name} (by {formatting.plain(offset)} px)" for name, offset in merges), 3)
        parts.append(Note(f"Merged branches are off-centre from each other at {places}."))
    fields = [] if report.training else [block.last.field for block, _ in rows] + [report.field]
    legend = notation.field_legend([*fields, *report.output_fields])
    folded = "Open folded rows with --depth N." if view.nested and any(block.children for block, _ in rows) else ""
    parts.append(Note(" ".join(filter(None, [CONVENTION, legend, folded])), "dim"))
    return parts


def totals(report: Report) -> list[tuple[str, str]]:
    covering = next((layer for layer in report.layers if layer.field.covers_input and layer.field.exact), None)
    coverage = f"; it first covers the input at {covering.name}" if covering else ""
    if lost := report.lost_at:
        coverage = f"; the axes could not be followed through {lost.name} ({lost.op})"
    where = f" at {report.peak_layer}" if report.peak_layer else ""
    peak = notation.formula_or_pointer(notation.worded(report, "peak_memory_bytes", notation.memory))
    params = notation.amount(report.params)
    if not surely(report.trainable_params == report.params):
        params += f", of which {notation.amount(report.trainable_params)} are trainable"
    lines = [
        ("Parameters", params),
        ("MACs", notation.worded(report, "macs", notation.amount)),
        ("Receptive field", notation.field_sentence(report.field) + coverage),
        ("Activations", notation.worded(report, "activations", notation.amount)),
        ("Weights", f"{notation.memory(report.weight_bytes)} in {notation.weights_dtype(report)}"),
        ("Peak memory", f"{peak}{where}, for inference"),
    ]
    if not report.types.is_uniform:
        lines.append(("Types", str(report.types)))
    if rate := notation.throughput(report):
        lines.append(("Throughput", rate))
    if report.forecast:
        lines.append(("Latency", f"{notation.worded(report, 'latency_ms')}, {report.forecast.conditions()}"))
    return lines


def op_summary(block: Block) -> str:
    major = [layer for layer in block.layers if not layer.node.op.is_minor]
    if heavy := Counter(layer.op for layer in major if layer.node.op.multiplies):
        kind, count = heavy.most_common(1)[0]
        if len(major) > 1:
            kind = _SHORT_KINDS.get(kind, kind)
            return f"{count} {kind}" if count > 1 else kind
    op = block.main.node.op
    kind = _SHORT_KINDS.get(op.kind, op.kind)
    return f"{kind} {formatting.shape(op.window)}" if op.window else kind


def _layer_table(report: Report, rows: list[tuple[Block, list[Block]]], view: View) -> Table:
    has_shares = is_plain(report.params, report.macs)
    most_macs = max((block.macs for block, _ in rows), default=0) if has_shares else 0

    all_saved = report.training.saved_bytes if report.training else 0

    def last_cells(saved: Number, field: ReceptiveField) -> list[Cell | str]:
        """With a training step, what each block keeps takes the place of its field."""
        if not report.training:
            return [notation.field_cell(field), notation.stride(field)]
        size = "" if surely(saved == 0) else formatting.byte_size(saved)
        return [size, _share(saved, all_saved) if is_plain(all_saved) and saved is not all_saved else ""]

    def cells(block: Block, name: str, is_open: bool) -> list[Cell | str]:
        field = block.last.field
        shares: list[Cell | str] = ["", "", ""]
        if has_shares:
            bar = Cell("" if is_open else _bar(block.macs, most_macs), "bar")
            shares = [_share(block.params, report.params), _share(block.macs, report.macs), bar]
        params, macs = [notation.short(block.params), shares[0]], [notation.short(block.macs), *shares[1:]]
        shape = notation.shape(block.last.output_shape, report.graph)
        op = Cell("" if is_open else op_summary(block), "dim")
        return [name, op, shape, *params, *macs, *last_cells(_saved_in(block, report), field)]

    body = []
    shown: set[Block] = set()
    for block, parents in rows:
        path = [*parents, block] if view.nested else [block]
        for indent, each in enumerate(path):
            if each not in shown:
                shown.add(each)
                name = _name_within(each, path[indent - 1]) if indent else each.name
                details = list(arithmetic(block)) if view.explain and each is block else []
                is_open = each is not block
                body.append(Row(cells(each, name, is_open), indent, "strong" if is_open else "", details=details))
    columns = [names_column("layer", 20), Column("op", "left", optional=1), Column("output"), Column("params")]
    columns += [Column("%", optional=2), Column("MACs"), Column("%"), Column("", "left", optional=3)]
    total = ["total", "", "", notation.marked(report, "params"), "", notation.marked(report, "macs"), "", ""]
    body.append(Row([*total, *last_cells(all_saved, report.field)], is_total=True))
    table = Table([*columns, *map(Column, ("saved", "%") if report.training else ("field", "stride"))], body)
    return table if has_shares else table.without("%", "")


def _saved_in(block: Block, report: Report) -> Number:
    return sum([report.training_shares[layer.name].saved_bytes for layer in block.layers]) if report.training else 0


def _name_within(block: Block, parent: Block) -> str:
    name = block.name.removeprefix(parent.name + ".")
    return f"{parent.name.rpartition('.')[2]}.{name}" if name[:1].isdigit() else name


def _share(part: Number, whole: Number) -> Cell:
    return Cell(formatting.share(part, whole) if part else "", "dim")


def _bar(part: Number, whole: Number) -> str:
    halves = (4 * _BAR_WIDTH * part // whole + 1) // 2 if whole else 0
    return "━" * (halves // 2) + "╸" * (halves % 2)


def _time_table(report: Report, blocks: list[Block]) -> Table:
    rows = []
    for block in blocks:
        if block.milliseconds:
            shares = _share(block.milliseconds, report.latency_ms), _share(block.macs, report.macs)
            intensity = f"{intensity_of(block.layers):,.1f}" if block.macs else ""
            rows.append(Row([block.name, formatting.duration(block.milliseconds), *shares, intensity, block.bound]))
    rows.append(Row(["total", formatting.duration(report.latency_ms), "", "", "", ""], is_total=True))
    is_per_image = report.forecast and report.forecast.is_per_image
    titles = ("time/image" if is_per_image else "time", "% time", "% MACs", "MACs/byte")
    return Table([names_column("layer"), *map(Column, titles), Column("bound by", "left")], rows)


def _output_table(report: Report) -> Table:
    outputs = list(zip(report.graph.outputs, report.output_fields))
    rows = [
        Row(
            [
                port.name,
                notation.shape(port.tensor.shape, report.graph),
                notation.field_cell(field),
                notation.stride(field),
            ]
        )
        for port, field in outputs[:_MOST_OUTPUTS]
    ]
    if len(outputs) > _MOST_OUTPUTS:
        rows.append(Row([f"and {len(outputs) - _MOST_OUTPUTS:,} more", "", "", ""], tone="dim"))
    return Table([names_column("output"), Column("shape"), Column("field"), Column("stride")], rows)


def sheet(report: Report, view: View) -> Sheet:
    """Every layer, or every block at --depth, with exact figures. There is no total row, so columns can be summed."""
    titles = ["layer", "op", "output_shape", "params", "macs", "activations"]
    titles += ["receptive_field", "stride", "global", "exact"]
    if report.forecast:
        titles += ["latency_ms", "intensity", "bound", "latency_is"]
    if report.training:
        titles += ["saved_bytes", "backward_macs"]
    if not report.complete:
        titles.append("complete")
    rows = []
    for block in at_depth(report.layers, view.depth or _EVERY_LEVEL):
        figures = [block.params, block.macs, sum(layer.activations for layer in block.layers)]
        values = [block.name, block.main.op, formatting.shape(block.last.output_shape), *map(exported, figures)]
        values += [*notation.field_values(block.last.field)]
        if report.forecast:
            values += [block.milliseconds, intensity_of(block.layers), block.bound, report.forecast.conditions()]
        if report.training:
            shares = [report.training_shares[layer.name] for layer in block.layers]
            values += [exported(sum(amounts)) for amounts in zip(*shares)]
        if not report.complete:
            values.append(not any(layer.op in report.uncounted for layer in block.layers))
        rows.append(values)
    return Sheet(titles, rows)
