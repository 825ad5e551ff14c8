"""Dilation that is written as space-to-batch, a plain convolution, and batch-to-space.

The first moves every d-th position to an image of its own. Read as the dilated convolution that they equal, the three
have the same products and tensors of the same sizes, and the field can follow them.
"""

from dataclasses import replace

from convcost.graph import ops
from convcost.numbers.exact import Shape
from convcost.readers.tflite.call import OperatorCall, Said
from convcost.readers.tflite.file import StoredOperator, Subgraph
from convcost.readers.tflite.rules import Rule

_BETWEEN = {"CONV_2D", "DEPTHWISE_CONV_2D", "EXPAND_DIMS", "SQUEEZE", "RESHAPE"}


def dilated_chains(graph: Subgraph) -> dict[int, list[int]]:
    """For each operator of such a chain, by its id: the dilation."""
    readers: dict[int, list[StoredOperator]] = {}
    for operator in graph.operators:
        for tensor in operator.inputs:
            readers.setdefault(tensor, []).append(operator)
    found: dict[int, list[int]] = {}
    for first in (operator for operator in graph.operators if operator.name == "SPACE_TO_BATCH_ND"):
        chain = [first]
        while (
            len(chain) < 5
            and chain[-1].name in (first.name, *_BETWEEN)
            and len(readers.get(chain[-1].outputs[0], ())) == 1
        ):
            chain += readers[chain[-1].outputs[0]]
        if chain[-1].name != "BATCH_TO_SPACE_ND":
            continue
        block, same_block = (graph.tensors[each.inputs[1]].values for each in (first, chain[-1]))
        has_sizes = all(graph.tensors[each.inputs[2]].values for each in (first, chain[-1]))
        names = [each.name for each in chain[1:-1]]
        if (
            block
            and block == same_block
            and has_sizes
            and (len(block) == 1 or len(names) == 1)
            and "CONV" in "".join(names)
        ):
            found |= dict.fromkeys(map(id, chain), block)
    return found


def as_dilated(call: OperatorCall, block: list[int], rule: Rule) -> Said:
    name, shape = call.operator.name, call.shape()
    if name == "SPACE_TO_BATCH_ND":
        sizes = call.values(2)
        untouched = ((0, 0),) * (call.rank - 1 - len(block))
        return Said(ops.Pad("pad", (*zip(sizes[::2], sizes[1::2]), *untouched)), call.data())
    if name == "BATCH_TO_SPACE_ND":
        crops, axes = call.values(2), tuple(range(1, len(block) + 1))
        lengths = tuple(shape[axis] - before - after for axis, before, after in zip(axes, crops[::2], crops[1::2]))
        return Said(ops.Slice("crop", axes, tuple(crops[::2]), lengths), call.data())
    if "CONV" not in name:  # around a 1-D convolution, which runs as a 2-D one of height 1
        flat = (shape[0], 1, *shape[1:]) if call.rank == 3 else (shape[0], shape[1] * shape[2], shape[3])
        return Said(ops.Reshape("reshape", flat), call.data())
    said = rule(call)
    assert isinstance(said, Said) and isinstance(said.op, ops.Conv)
    dilation: Shape = tuple(own * more for own, more in zip(said.op.dilation, (1, *block)[-2:]))
    return said._replace(op=replace(said.op, dilation=dilation))
