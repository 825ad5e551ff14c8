"""Receptive fields of every layer, in one forward pass."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any, NamedTuple

from convcost import phrases
from convcost.dims import Shape, Undecided, exported, is_plain, largest, surely
from convcost.fields.field import NO_FIELD, Field, Track
from convcost.fields.merge import merged, off_centre
from convcost.fields.span import Unfollowable
from convcost.graph import Graph, Node, Port, Tensor
from convcost.ops import Conv

# Long runs of layers after vast upsampling get a bound, and then no field, so that time and memory stay small.
_MOST_PHASES_IN_ALL = 400_000


class ReceptiveField(NamedTuple):
    size: Shape | None = None  # of the local paths; None if there are none, or if they were lost
    stride: Shape | None = None
    global_through: str = ""
    exact: bool = True
    lost: bool = False
    input_size: Shape = ()

    @property
    def covers_input(self) -> bool:
        return self.size is not None and all(surely(a >= b) for a, b in zip(self.size, self.input_size))

    @property
    def exceeds_input(self) -> bool:
        return self.size is not None and any(surely(a > b) for a, b in zip(self.size, self.input_size))

    def to_dict(self) -> dict[str, Any]:
        return {
            "size": self.size and [exported(size) for size in self.size],
            "stride": self.stride and [exported(stride) for stride in self.stride],
            "global": bool(self.global_through),
            "exact": self.exact,
        }


class Fields(NamedTuple):
    layers: list[ReceptiveField]
    outputs: list[ReceptiveField]
    total: ReceptiveField
    warnings: list[str]


def receptive_fields(graph: Graph) -> Fields:
    axes = [find_spatial_axes(graph, port) for port in graph.inputs]
    input_sizes = [tuple(port.tensor.shape[axis] for axis in each) for port, each in zip(graph.inputs, axes)]
    known = {
        port.tensor: Field.of_input(number, port.tensor.shape, each)
        for number, (port, each) in enumerate(zip(graph.inputs, axes))
        if each
    }
    layers: list[ReceptiveField] = []
    misaligned = []
    previous = None
    for node, before, after in _walk(graph.nodes, known):
        layers.append(layers[-1] if after is previous else _summarize(after, input_sizes))
        previous = after
        if _merges_branches(node, before) and not after.lost and (offset := off_centre(before)):
            misaligned.append(f"{node.name} (by {phrases.plain(offset)} px)")
    outputs = [_summarize(known.get(port.tensor, NO_FIELD), input_sizes) for port in graph.outputs]
    warning = f"Merged branches are off-centre from each other at {phrases.listed(misaligned, 3)}."
    return Fields(layers, outputs, _widest(layers or outputs or [ReceptiveField()]), [warning] if misaligned else [])


def _merges_branches(node: Node, fields: list[Field]) -> bool:
    """Slices of one tensor, as in patch merging, are offset on purpose."""
    return len(fields) > 1 and len({t.storage for t, field in zip(node.inputs, fields) if field.tracks}) > 1


def _walk(nodes: Sequence[Node], known: dict[Tensor, Field]) -> Iterator[tuple[Node, list[Field], Field]]:
    """Each node with the fields that go in and the one that comes out."""
    phases_left = _MOST_PHASES_IN_ALL + 32 * len(nodes)
    for node in nodes:
        before = [known.get(tensor, NO_FIELD) for tensor in node.inputs]
        if not any(field.tracks or field.lost for field in before):
            after = merged(before, ())
        else:
            try:
                after = node.op.field(node, before)
            except (Unfollowable, Undecided):
                after = merged([field.given_up() for field in before], ())
            if after is not before[0] and (phases := after.phases) > 2 * len(after.tracks):
                phases_left -= phases
                after = (
                    after
                    if phases_left > 0
                    else after.coarsened()
                    if phases_left > -_MOST_PHASES_IN_ALL
                    else after.given_up()
                )
        for tensor in node.outputs:
            known[tensor] = after
        yield node, before, after


def find_spatial_axes(graph: Graph, port: Port) -> tuple[int, ...]:
    """The axes of an input that its first convolutions slide over, or failing those, its first pool or resize.

    Convolutions of the highest rank decide, since a pool or a 1-D convolution may run along the channels.
    """
    if port.spatial_axes is not None:
        return port.spatial_axes
    convolutions = [node for node in graph.nodes if isinstance(node.op, Conv)]
    for rank in sorted({len(node.op.spatial_axes(node)) for node in convolutions}, reverse=True):
        deciding = {node.name for node in convolutions if len(node.op.spatial_axes(node)) == rank}
        if axes := _axes_slid_over(graph, port.tensor, deciding):
            return axes
    return _axes_slid_over(graph, port.tensor, {node.name for node in graph.nodes if node.op.spatial_axes(node)})


def _axes_slid_over(graph: Graph, tensor: Tensor, deciding: set[str]) -> tuple[int, ...]:
    def is_slid_over(axis: int) -> bool:
        for node, before, _ in _walk(graph.nodes, {tensor: Field.of_input(0, tensor.shape, (axis,))}):
            if node.name in deciding and before[0].tracks:
                # An axis of size 1 that a reshape merged into a longer one is not what the window slides over.
                return any(
                    digit.axis in node.op.spatial_axes(node)
                    and (tensor.shape[axis] > 1 or node.inputs[0].shape[digit.axis] == 1)
                    for digit in before[0].tracks[0].digits
                )
        return False

    return tuple(filter(is_slid_over, range(len(tensor.shape)))) if deciding else ()


def _summarize(field: Field, input_sizes: list[Shape]) -> ReceptiveField:
    by_input: dict[int, list[Track]] = {}
    for track in field.tracks:
        by_input.setdefault(track.source[0], []).append(track)
    flags = field.global_through, field.exact, field.lost
    each = [
        ReceptiveField(
            tuple([track.span.size for track in tracks]),
            tuple([track.span.stride for track in tracks]),
            *flags,
            input_sizes[number],
        )
        for number, tracks in by_input.items()
    ]
    if len(each) < 2:
        return each[0] if each else ReceptiveField(None, None, *flags)
    widest = _widest(each)
    alike = [other.size or () for other in each if len(other.input_size) == len(widest.input_size)]
    return widest._replace(size=tuple(map(largest, zip(*alike))))


def _widest(fields: Sequence[ReceptiveField]) -> ReceptiveField:
    """Of equals the last, whose flags have seen the most."""
    if lost := next((field for field in fields if field.lost), None):
        return lost
    widest = fields[-1]
    for field in reversed(fields):
        if field.size is None or field is widest:
            continue
        if widest.size is None or surely(prod(field.size) > prod(widest.size)):
            widest = field
        elif not is_plain(*field.size, *widest.size) and not surely(prod(field.size) <= prod(widest.size)):
            widest = widest._replace(size=tuple(map(largest, zip(field.size, widest.size))))
    return widest
