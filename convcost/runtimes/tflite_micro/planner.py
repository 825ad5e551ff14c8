"""Lays a program's buffers out as TFLite Micro does: largest first, each at the lowest offset that is free.

It works on all the designs of a sweep at once. Their buffers live alike, and differ only in size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from convcost.errors import ConvcostError
from convcost.graph import Tensor
from convcost.graph.program import Program
from convcost.numbers.columns import DesignColumn
from convcost.numbers.exact import Number, exported, is_plain
from convcost.runtimes.tflite_micro.kernels import aligned, scratch_of

_NOWHERE = 2**61  # the offset of a buffer that has not been placed
_MOST_BYTES = 2**40
_MOST_OVERLAPS = 2 * 10**7


class Buffer(NamedTuple):
    size: Number
    first: int  # the instruction that makes it, counted from 1; 0 for an input
    last: int


class Plan(NamedTuple):
    bytes: Number
    peak_layer: str | None  # where the most is alive
    placed: Sequence[tuple[Buffer, int]] = ()  # each with its offset, for one design


def plan(program: Program) -> Plan:
    buffers = _buffers_of(program)
    if not buffers:
        return Plan(0, None)
    if any(buffer.size > _MOST_BYTES for buffer in buffers):
        raise ConvcostError("A tensor passes the limit of 1 TiB for tflite-micro.")
    sizes = numpy.stack(numpy.broadcast_arrays(*(numpy.atleast_1d(exported(each.size)) for each in buffers)), 1)
    ends = _ends(sizes.astype(numpy.int64), _neighbours_of(buffers))
    if not is_plain(*(buffer.size for buffer in buffers)):
        return Plan(DesignColumn.of(ends.max(1), 1, 0), None)
    placed = [(buffer, end - buffer.size) for buffer, end in zip(buffers, ends[0].tolist())]
    return Plan(int(ends.max()), _peak_layer(program, buffers), placed)


def _buffers_of(program: Program) -> list[Buffer]:
    """In the order that the interpreter lists them: its tensors, then its scratch."""
    first: dict[Tensor, int] = dict.fromkeys(program.inputs, 0)
    last = dict(first)
    scratch = []
    for step, instruction in enumerate(program.instructions, 1):
        for tensor in instruction.outputs if instruction.operator != "VAR_HANDLE" else ():  # a handle takes no room
            first.setdefault(tensor, step)
        last.update(dict.fromkeys((*instruction.inputs, *instruction.outputs), step))
        scratch += [Buffer(aligned(size), step, step) for size in scratch_of(instruction)]
    last.update(dict.fromkeys(program.outputs, len(program.instructions)))
    listed = sorted(first, key=lambda tensor: program.places.get(tensor, 0))
    return [Buffer(aligned(tensor.bytes), first[tensor], last[tensor]) for tensor in listed] + scratch


def _neighbours_of(buffers: list[Buffer]) -> numpy.ndarray:
    """For each, those that are alive at the same time. Rows are filled up with a buffer past the last."""
    neighbours: list[list[int]] = [[] for _ in buffers]
    alive: list[int] = []
    for number in sorted(range(len(buffers)), key=lambda number: buffers[number].first):
        alive = [other for other in alive if buffers[other].last >= buffers[number].first]
        for other in alive:
            neighbours[other].append(number)
        neighbours[number] += alive
        alive.append(number)
        if len(alive) * len(buffers) > _MOST_OVERLAPS:
            raise ConvcostError("Too many tensors are alive at once to plan an arena.")
    width = max(map(len, neighbours)) + 1
    if width * len(buffers) > _MOST_OVERLAPS:
        raise ConvcostError("Too many tensors are alive at once to plan an arena.")
    return numpy.array([each + [len(buffers)] * (width - len(each)) for each in neighbours], numpy.int32)


def _ends(sizes: numpy.ndarray, neighbours: numpy.ndarray) -> numpy.ndarray:
    """Where each buffer ends. `sizes` has a row for each design."""
    designs, count = sizes.shape
    rows = numpy.arange(designs)
    starts = numpy.full((designs, count + 1), _NOWHERE)
    ends = numpy.zeros((designs, count + 1), numpy.int64)
    widths = (neighbours < count).sum(1) + 1
    for number in numpy.argsort(sizes, 1, kind="stable")[:, ::-1].T:  # of equal sizes, the last comes first
        size, others = sizes[rows, number], neighbours[number, : widths[number].max()]
        others = numpy.take_along_axis(others, numpy.argsort(starts[rows[:, None], others], 1), 1)
        free_from = numpy.zeros(others.shape, numpy.int64)
        numpy.maximum.accumulate(ends[rows[:, None], others[:, :-1]], 1, out=free_from[:, 1:])
        gap = (starts[rows[:, None], others] - free_from >= size[:, None]).argmax(1)
        starts[rows, number] = free_from[rows, gap]
        ends[rows, number] = free_from[rows, gap] + size
    return ends


def _peak_layer(program: Program, buffers: list[Buffer]) -> str | None:
    changes = [0] * (len(program.instructions) + 2)
    for size, first, last in buffers:
        changes[first] += size
        changes[last + 1] -= size
    alive = numpy.cumsum(changes)[1:-1]
    return program.instructions[alive.argmax()].layer if len(alive) else None
