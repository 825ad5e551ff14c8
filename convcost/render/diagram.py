"""A model's blocks and the data that flows between them, for drawing."""

from itertools import accumulate
from typing import NamedTuple

from convcost.analysis.blocks import Block, at_depth, in_runs, leaf_blocks, main_blocks
from convcost.commands.count import Report
from convcost.graph import Tensor
from convcost.numbers import formatting
from convcost.render.pages.layers import op_summary

_MOST_BOXES = 48
_MOST_INPUTS = 4
_MOST_SKIPPED = 400  # boxes that all arrows together may pass by; more cannot be followed, and take long to place


class Diagram(NamedTuple):
    inputs: list[tuple[str, str]]  # the name and the shape of each
    blocks: list[Block]
    edges: list[tuple[int, int]]  # the inputs are numbered first, then the blocks
    hidden_edges: int

    @property
    def remark(self) -> str:
        count = formatting.counted(self.hidden_edges, "longest skip connection")
        return f"The {count} would be too many to follow, and are not drawn." if self.hidden_edges else ""


def diagram_of(report: Report, depth: int | None) -> Diagram:
    """Its layers if they are few, or else its main blocks. A mix would make a large block look small."""
    blocks = at_depth(report.layers, depth) if depth else leaf_blocks(report.blocks)
    if not depth and len(blocks) > _MOST_BOXES:
        blocks = in_runs(main_blocks(report.blocks), _MOST_BOXES)
    blocks = [block for block in blocks if any(layer.has_run for layer in block.layers)]
    return _connect([(port.name, [port.tensor]) for port in report.graph.inputs], blocks)


def kernels_in(block: Block) -> str:
    """As `conv 3x3`, or for a group `9 conv: 1x1, 3x3`."""
    summary = op_summary(block)
    kernels = dict.fromkeys(
        formatting.shape(op.window) for layer in block.layers if (op := layer.node.op).window and op.multiplies
    )
    if not kernels or summary.endswith(tuple(kernels)):
        return summary
    sizes = ", ".join([*list(kernels)[:3], *(["..."] if len(kernels) > 3 else [])])
    return f"{summary}: {sizes}" if summary[0].isdigit() else f"{summary} {sizes}"


def close_up(diagram: Diagram) -> tuple[str, Diagram] | None:
    """The most expensive folded block that has branches inside, opened."""
    waiting = sorted(diagram.blocks, key=lambda block: block.macs)[-_MOST_BOXES:]
    while waiting:
        block = waiting.pop()
        leaves = list(block.leaves())
        if len(leaves) > _MOST_BOXES // 2:
            waiting += sorted(block.children, key=lambda child: child.macs)[-1:]
            continue
        made = {tensor for layer in block.layers for tensor in layer.node.outputs}
        read = list(
            dict.fromkeys(t for layer in block.layers for t in layer.node.inputs if not t.is_constant and t not in made)
        )
        inputs = (
            [("input", [tensor]) for tensor in read] if len(read) <= _MOST_INPUTS else [(f"{len(read)} inputs", read)]
        )
        inside = _connect(inputs, leaves)
        if len(leaves) > 1 and (len(read) > 1 or len({target for _, target in inside.edges}) < len(inside.edges)):
            return block.name, inside
    return None


def _connect(inputs: list[tuple[str, list[Tensor]]], blocks: list[Block]) -> Diagram:
    maker = {tensor: number for number, (_, tensors) in enumerate(inputs) for tensor in tensors}
    numbered = [(number, layer.node) for number, block in enumerate(blocks, len(inputs)) for layer in block.layers]
    maker |= {tensor: number for number, node in numbered for tensor in node.outputs}
    every = dict.fromkeys(
        (maker[tensor], number) for number, node in numbered for tensor in node.inputs if tensor in maker
    )
    edges = [edge for edge in every if edge[0] != edge[1]]
    kept = _readable(edges)
    shapes = [(name, "" if tensors[1:] else formatting.shape(tensors[0].shape)) for name, tensors in inputs]
    return Diagram(shapes, blocks, kept, len(edges) - len(kept))


def _readable(edges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Those up to some length. Each box keeps an arrow in and an arrow out."""
    ranks: dict[int, int] = {}
    for source, target in sorted(edges, key=lambda edge: edge[1]):
        ranks[target] = max(ranks.get(target, 0), ranks.get(source, 0) + 1)
    passed = {edge: abs(ranks[edge[1]] - ranks.get(edge[0], 0) - 1) for edge in edges}
    totals = accumulate(lengths := sorted(passed.values()))
    too_long = next((length for length, total in zip(lengths, totals) if total > _MOST_SKIPPED), None)
    if too_long is None:
        return edges
    shortest_out = {edge[0]: edge for edge in sorted(edges, key=passed.__getitem__, reverse=True)}
    return [edge for edge in edges if passed[edge] < too_long or shortest_out[edge[0]] == edge]
