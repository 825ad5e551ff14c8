"""The look of every chart."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from convcost.numbers.formatting import printable

# From Okabe and Ito's palette, which colour-blind readers can tell apart. Series also differ in shape or hatching.
BLUE, ORANGE, VERMILION = "#0072b2", "#e69f00", "#d55e00"
INK, FAINT, GRID = "#22262b", "#8a9099", "#e3e6ea"
_CSS_NAMES = {BLUE: "blue", INK: "ink", GRID: "line"}
WIDTH = 4.6  # inches: still legible in one column of a paper, or on a phone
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


def new_chart(height: float = 3.1) -> tuple[Figure, Axes]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, figure.add_subplot()


def label(text: str, most: int = 24) -> str:
    text = printable(text)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def as_file(figure: Figure, format: str) -> str | bytes:
    data = io.BytesIO()
    figure.savefig(data, format=format, dpi=250, metadata=_NO_DATES[format])
    return data.getvalue().decode() if format == "svg" else data.getvalue()


def inline(figure: Figure, prefix: str) -> str:
    """SVG for a page: its text stays text, its colours follow the theme, and its ids are its own."""
    text = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", dpi=150, transparent=True, metadata=metadata)

    def themed(tag: re.Match[str]) -> str:
        scoped = re.sub(r'( id="|url\(#|href="#)', rf"\1{prefix}-", re.sub(r' xmlns(:\w+)?="[^"]*"', "", tag[0]))
        return re.sub("|".join(_CSS_NAMES), lambda colour: f"var(--{_CSS_NAMES[colour[0]]})", scoped)

    svg = text.getvalue()
    return re.sub(r"<[^>]*>", themed, svg[svg.index("<svg") :])
