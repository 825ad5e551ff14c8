"""The diagram of one model or of several, as a figure file."""

from collections.abc import Sequence
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch, PathPatch
from matplotlib.path import Path

from convcost.commands.count import Report
from convcost.render.page import View
from convcost.render.pictures.layout import FONT_SIZE, LINE_HEIGHT, Drawing, drawings
from convcost.render.pictures.style import BLUE, FAINT, Chart, label

_GAP = 30
_NARROWEST = 230
_MOST_INCHES = 60


def graphs(reports: Sequence[Report], view: View) -> Chart:
    """Side by side. One unit of the layout is one point."""
    each = drawings(reports, view, with_close_up=False)
    widths = [max(drawing.width, _NARROWEST) + _GAP for drawing in each]
    width, height = sum(widths), max(drawing.height for drawing in each) + (4 if view.asked.caption else 3) * _GAP
    scale = min(1, 72 * _MOST_INCHES / max(width, height))
    chart = Chart((scale * width / 72, scale * height / 72))
    axes = chart.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    top = height - max(drawing.height for drawing in each) - 1.8 * _GAP
    for number, drawing in enumerate(each):
        middle = sum(widths[:number]) + widths[number] / 2
        axes.text(middle, top - 12, label(drawing.title, 30), ha="center", weight="bold", size=scale * (FONT_SIZE + 1))
        _draw(axes, drawing, middle - drawing.width / 2, top, scale)
    key = f"The darkest box has {each[0].key}. {' '.join(dict.fromkeys(drawing.remark for drawing in each))}"
    axes.text(width / 2, height - 8, fill(key, int(width / 6)), ha="center", va="bottom", size=scale * (FONT_SIZE - 2))
    return chart


def _draw(axes: Axes, drawing: Drawing, left: float, top: float, scale: float) -> None:
    for arrow in drawing.arrows:
        *curve, tip = [(left + x, top + y) for x, y in arrow]
        path = Path(curve, [Path.MOVETO, *[Path.CURVE4] * (len(curve) - 1)])
        axes.add_artist(PathPatch(path, fill=False, color=FAINT, linewidth=scale))
        axes.add_artist(
            FancyArrowPatch(
                curve[-1], tip, arrowstyle="-|>", mutation_scale=11 * scale, shrinkA=0, shrinkB=0, color=FAINT
            )
        )
    for box in drawing.boxes:
        x, y = left + box.x, top + box.y
        outline = FancyBboxPatch((x, y), box.width, box.height, "round,pad=0,rounding_size=6", linewidth=scale)
        outline.set(facecolor=to_rgba(BLUE, box.shade), edgecolor=FAINT)
        axes.add_artist(outline)
        for number, line in enumerate(box.lines):
            weight = "normal" if number else "bold"
            axes.text(
                x + box.width / 2,
                y + LINE_HEIGHT * (number + 1),
                line,
                ha="center",
                weight=weight,
                size=scale * (FONT_SIZE - 1.5),
            )
