"""The graph as a Mermaid flowchart, with shapes and costs."""

import re
from collections.abc import Iterator
from typing import Any

from convcost.analysis.blocks import Block
from convcost.commands.count import Report
from convcost.numbers import formatting
from convcost.numbers.exact import is_plain, surely
from convcost.render.diagram import diagram_of, kernels_in
from convcost.render.page import View
from convcost.render.pages import notation

_EXPENSIVE_SHARE = 0.1


def _label(*lines: str) -> str:
    """Mermaid reads #n; as a character, and nothing else is safe inside its quotes."""
    escaped = (
        re.sub(r"[^\w .,+=/-]|(?<![^\W_])_|_(?![^\W_])|^[-+]", lambda m: f"#{ord(m[0])};", formatting.printable(line))
        for line in lines
    )
    return '"' + "<br>".join(filter(None, escaped)) + '"'


def render(result: Any, view: View) -> str:
    reports = [result] if isinstance(result, Report) else result.models
    lines = ["flowchart TD", f"  %% {view.convention}", "  classDef expensive stroke:#d55e00,stroke-width:3px"]
    for number, report in enumerate(reports):
        costs = (
            f"{formatting.short(report.params)} params, {notation.worded(report, view.asked.unit)} {view.asked.work}"
        )
        lines += [f"  subgraph m{number}[{_label(f'{report.model} - {costs}')}]", "    direction TB"]
        lines += [*(f"    {line}" for line in _graph(report, f"m{number}n", view)), "  end"]
    return "\n".join(lines) + "\n"


def _costs(block: Block, view: View) -> str:
    figures = (block.params, "params"), (view.asked.in_unit(block.macs), view.asked.work)
    return ", ".join(f"{formatting.short(value)} {unit}" for value, unit in figures if not surely(value == 0))


def _graph(report: Report, prefix: str, view: View) -> Iterator[str]:
    diagram = diagram_of(report, view.depth)
    for number, texts in enumerate(diagram.inputs):
        yield f"{prefix}{number}([{_label(*texts)}])"
    for number, block in enumerate(diagram.blocks, len(diagram.inputs)):
        is_expensive = is_plain(report.macs) and block.macs > _EXPENSIVE_SHARE * report.macs
        label = _label(
            block.name, kernels_in(block), notation.shape(block.last.output_shape, report.graph), _costs(block, view)
        )
        yield f"{prefix}{number}[{label}]" + (":::expensive" if is_expensive else "")
    for source, target in diagram.edges:
        yield f"{prefix}{source} --> {prefix}{target}"
    if diagram.remark:
        yield f"{prefix}remark>{_label(diagram.remark)}]"
