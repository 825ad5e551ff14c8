"""The page of `count`."""

from convcost.analysis.blocks import SCREENFUL, Block, at_depth, most_expensive, outline
from convcost.analysis.layers import intensity_of
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.numbers.exact import exported, surely
from convcost.render.page import (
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
from convcost.render.pages.layers import layer_table, share_cell, top_table

_MOST_OUTPUTS = 12
_ACTIVATIONS = " values out of layers that multiply"
_EVERY_LEVEL = 10**6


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
    parts += [Note(view.asked.caption)] if view.asked.caption and not view.brief else []
    if view.asked.top:
        rows = [(block, []) for _, block in most_expensive(report.layers, view.asked.top, view.depth)]
        parts.append(top_table(report, view.asked.top, view))
    else:
        parts.append(layer_table(report, rows, view))
    if report.forecast and not report.training:
        parts.append(_time_table(report, [block for block, _ in rows], view))
    parts.append(Facts(totals(report, view)))
    if report.training:
        from convcost.render.pages import training

        parts += training.section(report, report.training, view)
    if report.deployment:
        from convcost.render.pages import micro

        parts += micro.section(report, report.deployment)
    if len(graph.outputs) > 1:
        parts.append(_output_table(report))
    parts += [Note(text, "warn") for text in notation.caveats(report)]
    parts += [
        Note(insight.text.replace("of the MACs", f"of the {view.asked.work}"))
        for insight in report.insights
        if not report.training
    ]
    parts += off_centre_notes(report) if view.explain else []
    fields = (
        []
        if report.training
        else [block.field for block, parents in rows for block in (*parents, block)] + [report.field]
    )
    legend = notation.field_legend([*fields, *report.output_fields])
    folded = "Open folded rows with --depth N." if view.nested and any(block.children for block, _ in rows) else ""
    parts.append(Note(" ".join(filter(None, [view.convention, legend, folded])), "dim"))
    return parts


def off_centre_notes(report: Report) -> list[Note]:
    places = [f"{name} (by {formatting.plain(offset)} px)" for name, offset in report.off_centre_merges()]
    return (
        [Note(f"Merged branches are off-centre from each other at {formatting.listed(places, 3)}.")] if places else []
    )


def totals(report: Report, view: View) -> list[tuple[str, str]]:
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
        (view.asked.work, notation.worded(report, view.asked.unit, notation.amount)),
        ("Receptive field", notation.field_sentence(report.field) + coverage),
        ("Activations", notation.worded(report, "activations", notation.amount) + _ACTIVATIONS),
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


def _time_table(report: Report, blocks: list[Block], view: View) -> Table:
    rows = []
    for block in blocks:
        if block.milliseconds:
            shares = share_cell(block.milliseconds, report.latency_ms), share_cell(block.macs, report.macs)
            intensity = f"{intensity_of(block.layers):,.1f}" if block.macs else ""
            rows.append(Row([block.name, formatting.duration(block.milliseconds), *shares, intensity, block.bound]))
    rows.append(Row(["total", formatting.duration(report.latency_ms), "", "", "", ""], is_total=True))
    is_per_image = report.forecast and report.forecast.is_per_image
    titles = ("time/image" if is_per_image else "time", "% time", f"% {view.asked.work}", "MACs/byte")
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
    titles = ["layer", "op", "output_shape", "params", view.asked.unit, "activations"]
    titles += ["receptive_field", "stride", "global", "exact"]
    if report.forecast:
        titles += ["latency_ms", "intensity", "bound", "latency_is"]
    if report.training:
        titles += ["saved_bytes", "backward_macs"]
    if not report.complete:
        titles.append("complete")
    rows = []
    blocks = at_depth(report.layers, view.depth or _EVERY_LEVEL)
    if view.asked.top:
        blocks = [block for _, block in most_expensive(report.layers, view.asked.top, view.depth)]
    for block in blocks:
        figures = [block.params, view.asked.in_unit(block.macs), sum(layer.activations for layer in block.layers)]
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
    return Sheet(titles, rows).only(1, view.asked.columns)
