"""One self-contained page for a model, a comparison or a sweep."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure

from convcost.analysis.blocks import Block, at_depth, in_runs
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.render.page import CONVENTION, Command, Heading, Note, Page, Table, View
from convcost.render.pages import compare, count, notation, training
from convcost.render.pictures import charts
from convcost.render.pictures.layout import drawings
from convcost.render.pictures.style import inline

if TYPE_CHECKING:
    from convcost.commands.sweep.run import Sweep

_MOST_TREE_ROWS = 3000
_MOST_SIBLINGS = 300
_MOST_DESIGNS = 200


class Branch(NamedTuple):
    name: str
    cells: list[str]
    children: "list[Branch]"


def render_html(result: Any, view: View) -> str:
    if isinstance(result, Report):
        page, figures, extra = _model(result, view)
    elif hasattr(result, "models"):
        page = compare.page(result, view)
        figures = {"Totals": charts.totals(result), "MACs by block": charts.matched_blocks(result)}
        pairs = zip(result.models, result.names)
        extra = {"diagrams": [each for r, name in pairs for each in drawings(r, view.depth, name, with_close_up=False)]}
    else:
        page, figures, extra = _sweep(result, view)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: formatting.printable(value) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        heading=next(part for part in page if isinstance(part, Heading)),
        notes=[part for part in page if isinstance(part, Command) or (isinstance(part, Note) and part.tone != "dim")],
        footnotes=[part.text for part in page if isinstance(part, Note) and part.tone == "dim"] or [CONVENTION],
        tables=[part for part in page if isinstance(part, Table)],
        charts=[(title, Markup(inline(f, f"c{n}"))) for n, (title, f) in enumerate(figures.items()) if f is not None],
        **extra,
    )


Parts = tuple[Page, dict[str, Figure | None], dict[str, Any]]


def _model(report: Report, view: View) -> Parts:
    page: Page = [part for part in count.page(report, view) if not isinstance(part, Table)]
    page += [Note(warning, "warn") for warning in report.warnings]
    figures = {
        "Parameters against MACs": charts.costs(report, view.depth),
        "Receptive field": charts.field_growth(report),
        "Live memory at inference": charts.live_memory(report),
        "Roofline": charts.roofline(report),
    }
    peak = f"{formatting.exact(report.peak_memory_bytes)} bytes at {report.peak_layer}, for inference"
    tiles = [
        ("Parameters", formatting.short(report.params), formatting.exact(report.params)),
        ("MACs", notation.worded(report, "macs"), formatting.exact(report.macs)),
        ("Receptive field", notation.field_cell(report.field).text or "none", notation.field_sentence(report.field)),
        ("Weights", formatting.byte_size(report.weight_bytes), f"in {notation.weights_dtype(report)}"),
        ("Peak memory", notation.worded(report, "peak_memory_bytes"), peak),
    ]
    if forecast := report.forecast:
        where = f"for inference on {forecast.profile.name}"
        figure, _, rest = notation.throughput(report).partition(" images")
        if figure:
            tiles.append(("Throughput", figure, f"images{rest}, {where}"))
        else:
            each = "for each image, " if forecast.is_per_image else ""
            tiles.append(("Latency", notation.worded(report, "latency_ms"), each + where))
        page.append(Note(f"Latency is {forecast.conditions()}."))
    if report.training:
        conditions = training.conditions(report, report.training)
        tiles.append(("Training memory", notation.worded(report, "train_memory_bytes"), conditions))
        page += [Note(f"Training. {label}: {text}") for label, text in training.facts(report, report.training)]
    if report.deployment:
        tiles.append(("RAM", notation.worded(report, "arena_bytes"), "TFLite Micro's arena"))
        tiles.append(("Flash", notation.worded(report, "flash_bytes"), "without the runtime's own code"))
    diagrams = drawings(report, view.depth, "Graph", with_close_up=True)
    tree = _branches(report.blocks, report, "", opens=len(report.layers) <= _MOST_TREE_ROWS)
    return page, figures, {"tiles": tiles, "diagrams": diagrams, "tree": tree}


def _branches(blocks: Sequence[Block], report: Report, parent: str, opens: bool) -> list[Branch]:
    branches = []
    for block in in_runs(list(blocks), _MOST_SIBLINGS):
        children = block.children or (at_depth(block.layers, 10**6) if len(block.layers) > 1 else [])
        cells = [count.op_summary(block), notation.shape(block.last.output_shape, report.graph)]
        cells += [notation.short(block.params), notation.short(block.macs), notation.field_cell(block.last.field).text]
        inner = _branches(children, report, block.name + ".", opens) if opens else []
        branches.append(Branch(block.name.removeprefix(parent), cells, inner))
    return branches


def _sweep(sweep: "Sweep", view: View) -> Parts:
    from convcost.render.pages import sweep as pages

    return pages.page(sweep, view, _MOST_DESIGNS), {"Designs": charts.designs(sweep)}, {}
