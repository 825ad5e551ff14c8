"""A layer's arithmetic, as a textbook writes it."""

from collections.abc import Iterator
from math import prod

from convcost.analysis.blocks import Block
from convcost.analysis.layers import Layer
from convcost.numbers import formatting
from convcost.numbers.exact import surely


def arithmetic(block: Block) -> Iterator[str]:
    costly = [layer for layer in block.layers if layer.new_parameters or not surely(layer.macs == 0)]
    for layer in costly:
        which = "" if layer is block.main and not block.children else f"{layer.name.rpartition('.')[2]} "
        if products := layer.node.op.products(layer.node):
            terms = [f"{formatting.shape(p.positions)} {p.noun} x {formatting.shape(p.each)}" for p in products]
            yield f"{which}MACs: {' + '.join(terms)} = {formatting.exact(layer.macs)}"
        if layer.new_parameters:
            yield f"{which}params: {_weights(layer)} = {formatting.exact(layer.params)}"


def _weights(layer: Layer) -> str:
    shapes = [weight.shape for weight in layer.new_parameters]
    kernel = layer.node.op.window
    if kernel and len(shapes[0]) == len(kernel) + 2 and surely(prod(shapes[0][2:]) == prod(kernel)):
        shapes[0] = (*shapes[0][2:], shapes[0][1], shapes[0][0])  # as textbooks order it: kernel, in, out
    return " + ".join(map(formatting.shape, shapes))
