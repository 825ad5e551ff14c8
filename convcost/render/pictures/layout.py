"""Places a diagram's boxes and arrows with Graphviz. We draw them, so no user's text reaches Graphviz."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pygraphviz

from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.render.diagram import Diagram, close_up, diagram_of, kernels_in
from convcost.render.page import View
from convcost.render.pages import notation
from convcost.render.pictures.style import label, labels

FONT_SIZE = 12
LINE_HEIGHT = 14
DARKEST = 0.55  # the opacity of the most expensive box, on which text can still be read
_PER_CHARACTER = 7.2
_POINTS_PER_INCH = 72
_MOST_BOXES = 400
_PAGE = 640, 860  # what A4 and Letter have room for, in CSS pixels

Point = tuple[float, float]


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    tip: str
    lines: list[str]
    shade: float


class Drawing(NamedTuple):
    title: str
    width: float
    height: float
    boxes: list[Box]
    arrows: list[list[Point]]  # each is a start, the points of its cubic curves, and a tip
    key: str  # what the darkest shade stands for
    remark: str

    def pages(self) -> list[tuple[float, float]]:
        """The top and the bottom of each part to print, cut between rows of boxes."""
        room = _PAGE[1] * max(1, self.width / _PAGE[0])
        cuts = [-2.0]
        for box in sorted(self.boxes, key=lambda box: box.y):
            if box.y + box.height - cuts[-1] > room:
                cuts.append(box.y - 10)
        return list(zip(cuts, [*cuts[1:], self.height + 2]))


def drawings(reports: Sequence[Report], view: View, with_close_up: bool) -> list[Drawing]:
    """The models are shaded on one scale."""
    diagrams = [diagram_of(report, view.depth) for report in reports]
    diagrams = [each if len(each.blocks) <= _MOST_BOXES else diagram_of(r, None) for r, each in zip(reports, diagrams)]
    most = _most_macs(*diagrams)
    result = [_lay_out(report.model, each, report, most, view) for report, each in zip(reports, diagrams)]
    if with_close_up and (found := close_up(diagrams[0])):
        name, inside = found
        result.append(_lay_out(f"Inside {name}", inside, reports[0], _most_macs(inside), view, f"{name}."))
    return result


def _most_macs(*diagrams: Diagram) -> int:
    return max((block.macs for diagram in diagrams for block in diagram.blocks), default=0)


def _lay_out(title: str, diagram: Diagram, report: Report, most_macs: int, view: View, prefix: str = "") -> Drawing:
    def work(macs: int, write: Callable[[int], str] = formatting.short) -> str:
        return f"{write(view.asked.in_unit(macs))} {view.asked.work}"

    contents = [(name, [label(name), *filter(None, [shape])], 0.0) for name, shape in diagram.inputs]
    for block, name in zip(diagram.blocks, labels([block.name.removeprefix(prefix) for block in diagram.blocks], 22)):
        lines = [name, label(kernels_in(block), 26), label(notation.shape(block.last.output_shape, report.graph))]
        lines += [f"{work(block.macs)}, {formatting.share(block.macs, report.macs)}"] if block.macs else []
        tip = f"{block.name}: {formatting.exact(block.params)} parameters, {work(block.macs, formatting.exact)}"
        contents.append((tip, lines, DARKEST * block.macs / (most_macs or 1)))
    sizes = [(14 + _PER_CHARACTER * max(map(len, lines)), 8 + LINE_HEIGHT * len(lines)) for _, lines, _ in contents]

    graph = pygraphviz.AGraph(directed=True, ranksep=0.25, nodesep=0.15)
    for number, (width, height) in enumerate(sizes):
        graph.add_node(number, shape="box", label="", width=width / _POINTS_PER_INCH, height=height / _POINTS_PER_INCH)
    graph.add_edges_from(diagram.edges, arrowsize=0.5)
    graph.layout("dot")
    *_, total_width, total_height = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return round(x, 1), round(total_height - y, 1)

    boxes = []
    for number, (content, (width, height)) in enumerate(zip(contents, sizes)):
        x, y = point(graph.get_node(number).attr["pos"])
        boxes.append(Box(round(x - width / 2, 1), round(y - height / 2, 1), round(width, 1), height, *content))
    splines = (list(map(point, edge.attr["pos"].split())) for edge in graph.edges())
    arrows = [[*curve, tip] for tip, *curve in splines]
    return Drawing(title, total_width, total_height, boxes, arrows, work(most_macs), diagram.remark)
