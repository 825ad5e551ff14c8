"""A model's blocks and the data that flows between them, for drawing."""

from typing import NamedTuple

from convcost.analysis.blocks import Block, at_depth, leaf_blocks, outline
from convcost.commands.count import Report
from convcost.graph import Port, Tensor

_MOST_BOXES = 48


class Diagram(NamedTuple):
    inputs: tuple[Port, ...]
    blocks: list[Block]
    edges: list[tuple[int, int]]  # the inputs are numbered first, then the blocks


def diagram_of(report: Report, depth: int | None) -> Diagram:
    blocks = at_depth(report.layers, depth) if depth else leaf_blocks(report.blocks)
    if not depth and len(blocks) > _MOST_BOXES:
        blocks = [block for block, _ in outline(report.blocks)]
    blocks = [block for block in blocks if any(layer.has_run for layer in block.layers)]
    return _connect(report.graph.inputs, blocks)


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
        read = [t for layer in block.layers for t in layer.node.inputs if not t.is_constant and t not in made]
        inside = _connect(tuple(Port("input", tensor) for tensor in dict.fromkeys(read))[:4], leaves)
        if len(leaves) > 1 and len({target for _, target in inside.edges}) < len(inside.edges):
            return block.name, inside
    return None


def _connect(inputs: tuple[Port, ...], blocks: list[Block]) -> Diagram:
    maker: dict[Tensor, int] = {port.tensor: number for number, port in enumerate(inputs)}
    numbered = [(number, layer.node) for number, block in enumerate(blocks, len(inputs)) for layer in block.layers]
    maker |= {tensor: number for number, node in numbered for tensor in node.outputs}
    edges = ((maker[tensor], number) for number, node in numbered for tensor in node.inputs if tensor in maker)
    return Diagram(inputs, blocks, [edge for edge in dict.fromkeys(edges) if edge[0] != edge[1]])
