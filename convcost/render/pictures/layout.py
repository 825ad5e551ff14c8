"""Places a diagram's boxes and arrows with Graphviz. The template draws them, so no user's text reaches Graphviz."""

from typing import NamedTuple

import pygraphviz

from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.render.diagram import Diagram, close_up, diagram_of
from convcost.render.pages import notation
from convcost.render.pictures.style import label

_HEIGHT = 50
_PER_CHARACTER = 6.8
_POINTS_PER_INCH = 72
_MOST_BOXES = 400


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    name: str
    lines: list[str]
    share: float  # of the most expensive box's MACs


class Drawing(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[str]  # SVG paths


def drawings(report: Report, depth: int | None, title: str, with_close_up: bool) -> list[tuple[str, Drawing]]:
    whole = diagram_of(report, depth)
    if len(whole.blocks) > _MOST_BOXES:
        whole = diagram_of(report, None)
    result = [(title, _lay_out(whole, report, ""))]
    if with_close_up and (found := close_up(whole)):
        result.append((f"Inside {found[0]}", _lay_out(found[1], report, f"{found[0]}.")))
    return result


def _lay_out(diagram: Diagram, report: Report, prefix: str) -> Drawing:
    most_macs = max((block.macs for block in diagram.blocks), default=0) or 1
    contents = [(port.name, [formatting.shape(port.tensor.shape)], 0.0) for port in diagram.inputs]
    for block in diagram.blocks:
        cost = (
            f"{formatting.short(block.macs)} MACs, {formatting.share(block.macs, report.macs)}"
            if block.macs
            else block.main.op
        )
        contents.append(
            (block.name, [notation.shape(block.last.output_shape, report.graph), cost], block.macs / most_macs)
        )
    texts = [[label(name.removeprefix(prefix), 22), *map(label, lines)] for name, lines, _ in contents]
    widths = [16 + _PER_CHARACTER * max(map(len, lines)) for lines in texts]

    graph = pygraphviz.AGraph(directed=True, ranksep=0.25, nodesep=0.15)
    for number, width in enumerate(widths):
        graph.add_node(number, shape="box", label="", width=width / _POINTS_PER_INCH, height=_HEIGHT / _POINTS_PER_INCH)
    graph.add_edges_from(diagram.edges, arrowsize=0.5)
    graph.layout("dot")
    *_, total_width, total_height = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        x, y = map(float, text.split(",")[-2:])
        return round(x, 1), round(total_height - y, 1)

    boxes = []
    for number, ((name, _, share), lines, width) in enumerate(zip(contents, texts, widths)):
        x, y = point(graph.get_node(number).attr["pos"])
        boxes.append(Box(round(x - width / 2, 1), y - _HEIGHT / 2, round(width, 1), _HEIGHT, name, lines, share))
    arrows = []
    for edge in graph.edges():
        tip, start, *controls = ("{},{}".format(*point(each)) for each in edge.attr["pos"].split())
        arrows.append(f"M{start}C{' '.join(controls)}L{tip}")
    return Drawing(total_width, total_height, boxes, arrows)
