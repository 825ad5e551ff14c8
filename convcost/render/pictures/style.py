"""The look of every chart."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any

import matplotlib.style
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from convcost.errors import ConvcostError
from convcost.numbers.formatting import printable
from convcost.render.names import cut, shortened

# From Okabe and Ito's palette, which colour-blind readers can tell apart. Series also differ in shape or hatching.
BLUE, ORANGE, VERMILION, GREEN, SKY = "#0072b2", "#e69f00", "#d55e00", "#009e73", "#56b4e9"
INK, FAINT, GRID = "#22262b", "#8a9099", "#e3e6ea"
_CSS_NAMES = {BLUE: "blue", INK: "ink", GRID: "line"}
WIDTH = 4.6  # inches: still legible in one column of a paper, or on a phone
SMALL = 9.5  # points
_SETTINGS = {
    "font.size": 10,
    "text.parse_math": False,  # a $ in a name is a dollar
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 10,
    "xtick.color": INK,
    "ytick.color": INK,
    "grid.color": GRID,
    "legend.frameon": False,
    "svg.hashsalt": "convcost",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
_NO_DATES = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


@contextmanager
def drawing() -> Iterator[None]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # such as a name in a script that the font lacks
        yield


class NoChart(ConvcostError):
    """Its message says why not."""


class Chart(Figure):
    """A figure whose marks can say what they are, once it is in the HTML report."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.explained: list[tuple[Any, Sequence[str], Sequence[str]]] = []

    def explain(self, artist: Any, tips: Sequence[str], rows: Sequence[str] = ()) -> None:
        """There is a tip for each mark of `artist`, and perhaps the id of its row in a table."""
        self.explained.append((artist, tips, rows or [""] * len(tips)))


def new_chart(height: float = 3.1) -> tuple[Chart, Axes]:
    chart = Chart((WIDTH, height), layout="constrained")
    return chart, chart.add_subplot()


def label(text: str, most: int = 24) -> str:
    return cut(printable(text), most, "…")


def labels(names: Sequence[str], most: int) -> list[str]:
    short = shortened(map(printable, names), most, "…")
    return [short[printable(name)] for name in names]


def as_file(figure: Figure, format: str) -> str | bytes:
    data = io.BytesIO()
    figure.savefig(data, format=format, dpi=250, metadata=_NO_DATES[format])
    return data.getvalue().decode() if format == "svg" else data.getvalue()


def inline(figure: Chart, prefix: str) -> str:
    """SVG for a page: its text stays text, its colours follow the theme, and its ids are its own."""
    text = io.StringIO()
    marks: list[str] = []
    for artist, tips, rows in figure.explained:  # matplotlib writes a link round each mark that has a url
        urls = [f"mark:{number}" for number in range(len(marks), len(marks) + len(tips))]
        artist.set(visible=True, **({"urls": urls} if hasattr(artist, "set_urls") else {"url": urls[0]}))
        marks += [
            f'<g class="mark" data-row="{row}"><title>{escape(printable(tip))}</title>' for tip, row in zip(tips, rows)
        ]
    with rc_context({"svg.fonttype": "none"}):
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", dpi=150, transparent=True, metadata=metadata)

    def themed(tag: re.Match[str]) -> str:
        scoped = re.sub(r'( id="|url\(#|href="#)', rf"\1{prefix}-", re.sub(r' xmlns(:\w+)?="[^"]*"', "", tag[0]))
        return re.sub("|".join(_CSS_NAMES), lambda colour: f"var(--{_CSS_NAMES[colour[0]]})", scoped)

    svg = text.getvalue()
    svg = re.sub(r"<[^>]*>", themed, svg[svg.index("<svg") :]).replace("</a>", "</g>")
    svg = re.sub(r"<style.*?</style>", "", svg, flags=re.S)  # which would reach the whole page
    return re.sub(r'<a [^>]*"mark:(\d+)"[^>]*>', lambda link: marks[int(link[1])], svg)
