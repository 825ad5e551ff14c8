"""One self-contained page for a model, a comparison or a sweep. It reads without its script, which adds to it."""

from base64 import b64encode
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.render.formats.html import html_of, table_html
from convcost.render.page import Facts, Heading, Note, Page, Part, Table, View
from convcost.render.pages import compare, count, notation, training
from convcost.render.pages.explorer import MOST_ROWS, deepest_that_fits, explorer_table
from convcost.render.pages.layers import top_table
from convcost.render.pictures import charts_of, layout
from convcost.render.pictures.style import NoChart, inline

_FOLDER = Path(__file__).parent
_TOP = 5
_MOST_TIES = 12


class Section(NamedTuple):
    title: str
    kind: str  # text; or a table that a narrow screen stacks (table) or thins (list), or that can be sorted (explorer)
    html: Markup


def render_html(result: Any, view: View) -> str:
    view = view._replace(is_interactive=True)
    page, contents = {"count": _model, "compare": _comparison, "sweep": _sweep}[result.command](result, view)
    page += [Note(warning, "warn") for warning in result.warnings]
    script = (_FOLDER / "report.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: formatting.printable(value) if type(value) is str else value,
    )
    return environment.get_template("report.html").render(
        heading=page[0],
        notes=[Markup(html_of(part)) for part in page[1:] if _is_a_note(part) and not _is_a_footnote(part)],
        footnotes=[part.text for part in page if isinstance(part, Note) and _is_a_footnote(part)] or [view.convention],
        script=Markup(script),
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        layout=layout,
        **contents,
    )


def _is_a_note(part: Part) -> bool:
    return not isinstance(part, Table | Facts | Heading)


def _is_a_footnote(part: Part) -> bool:
    return isinstance(part, Note) and part.tone == "dim"


def _charts(result: Any, view: View, titles: dict[str, str]) -> list[tuple[str, Markup | None, str]]:
    """Each with its title, and its picture or the reason that there is none."""
    charts: list[tuple[str, Markup | None, str]] = []
    for name, title in titles.items():
        try:
            charts.append((title, Markup(inline(charts_of(result.command)[name](result, view), name)), ""))
        except NoChart as reason:
            charts.append((title, None, str(reason)))
    return charts


def _section(title: str, part: Table | Facts, is_sortable: bool = False) -> Section:
    if isinstance(part, Facts):
        return Section(title, "text", Markup(html_of(part)))
    return Section(title, "explorer" if is_sortable else "table", Markup(table_html(part.for_print(), is_sortable)))


def _title_of(table: Table, view: View) -> str:
    first = table.columns[0].title
    known = {"layer": "Time by block", "output": "Outputs", "model": "Totals", "training": "Training"}
    known |= {"what would help": "What would help", "field": "Receptive field by block"}
    known |= {name: f"{name[0].upper()}{name[1:]} by block" for name in (view.asked.work, "parameters")}
    return known.get(first, f"Layers of {first}")


def _model(report: Report, view: View) -> tuple[Page, dict[str, Any]]:
    page = count.page(report, view._replace(explain=False, asked=view.asked._replace(top=None, columns=())))
    page += count.off_centre_notes(report) if view.explain else []
    page.remove(next(part for part in page if isinstance(part, Table)))  # the explorer has every layer
    leading, sections = [], []
    if report.macs:
        top = top_table(report, view.asked.top or _TOP, view._replace(explain=False))
        most = max(view.asked.top or 0, _MOST_TIES)
        ties = f", and {len(top.rows) - most:,} more that tie" if len(top.rows) > most else ""
        leading.append(
            _section(f"The most expensive layers{ties}", top._replace(rows=top.rows[:most]))._replace(kind="list")
        )
    title = "In all"
    for part in page[1:]:
        if isinstance(part, Heading):
            title = f"{part.text}: {part.detail}"
        elif isinstance(part, Table | Facts):
            sections.append(_section(title if isinstance(part, Facts) else _title_of(part, view), part))
    depth = deepest_that_fits(report, view)
    layers = explorer_table(report, depth, view)
    sections.append(_section("Layers", layers, is_sortable=True))
    if len(report.layers) > MOST_ROWS:
        page.append(Note(f"The table folds its {len(report.layers):,} layers. A CSV has them all.", "dim"))
    titles = {
        "costs": f"Parameters against {view.asked.work}",
        "field": "Receptive field",
        "memory": "Live memory at inference",
    }
    titles |= {"roofline": "Roofline"} if report.forecast else {}
    titles |= {"training": "Memory through a training step"} if report.training else {}
    titles |= {"arena": "The arena"} if report.deployment else {}
    whole, *close_up = layout.drawings([report], view, with_close_up=True)
    diagrams = [whole._replace(title="Graph"), *close_up]
    contents = {"leading": leading, "charts": _charts(report, view, titles), "diagrams": diagrams, "sections": sections}
    return page, contents | {"tiles": _tiles(report, view)}


def _tiles(report: Report, view: View) -> list[tuple[str, str, str]]:
    work = view.asked.unit
    tiles = [
        ("Parameters", formatting.short(report.params), formatting.exact(report.params)),
        (view.asked.work, notation.worded(report, work), notation.worded(report, work, formatting.exact)),
        ("Receptive field", notation.field_cell(report.field).text or "none", notation.field_sentence(report.field)),
        ("Weights", formatting.byte_size(report.weight_bytes), f"in {notation.weights_dtype(report)}"),
        ("Peak memory", notation.worded(report, "peak_memory_bytes"), "for inference"),
    ]
    if forecast := report.forecast:
        where = f"for inference on {forecast.profile.name}"
        figure, _, rest = notation.throughput(report).partition(" images")
        if figure:
            tiles.append(("Throughput", figure, f"images{rest}, {where}"))
        else:
            each = "for each image, " if forecast.is_per_image else ""
            tiles.append(("Latency", notation.worded(report, "latency_ms"), each + where))
    if report.training:
        conditions = training.conditions(report, report.training)
        tiles.append(("Training memory", notation.worded(report, "train_memory_bytes"), conditions))
    if report.deployment:
        tiles.append(("RAM", notation.worded(report, "arena_bytes"), "TFLite Micro's arena"))
        tiles.append(("Flash", notation.worded(report, "flash_bytes"), "without the runtime's own code"))
    return tiles


def _comparison(comparison: Any, view: View) -> tuple[Page, dict[str, Any]]:
    page = compare.page(comparison, view)
    totals, *sections = [_section(_title_of(part, view), part) for part in page if isinstance(part, Table)]
    diagrams = layout.drawings(comparison.models, view, with_close_up=False)
    return page, {
        "leading": [totals],
        "charts": _charts(comparison, view, {"totals": "Totals", "blocks": "Where they differ"}),
        "sections": sections,
        "last_diagrams": [each._replace(title=f"Graph of {name}") for each, name in zip(diagrams, comparison.names)],
    }


def _sweep(sweep: Any, view: View) -> tuple[Page, dict[str, Any]]:
    from convcost.render.pages import sweep as pages

    page = pages.page(sweep, view, MOST_ROWS)
    sections = [_section("Designs", part, is_sortable=True) for part in page if isinstance(part, Table)]
    return page, {"charts": _charts(sweep, view, {"designs": "The trade-off"}), "sections": sections}
