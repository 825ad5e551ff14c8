"""Receptive fields of every layer, in one forward pass."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

from convcost.analysis.figures import Certainty
from convcost.graph import Graph, Node, Port, Tensor
from convcost.graph.fields.field import EVERY_POSITION, NO_FIELD, Field
from convcost.graph.fields.merge import merged, off_centre
from convcost.graph.fields.span import Unfollowable
from convcost.numbers.exact import Number, Shape, Undecided, exported, is_plain, largest, surely

# Long runs of layers after vast upsampling get a bound, and then no field, so that time and memory stay small.
_MOST_PHASES_IN_ALL = 400_000


class ReceptiveField(NamedTuple):
    size: Shape | None = None  # of the local paths; None if there are none, or if they were lost
    stride: Shape | None = None
    global_through: str = ""
    exact: bool = True
    lost: bool = False  # a model's total may have a size all the same: that of the layers before
    input_size: Shape = ()
    is_upper_bound_too: bool = False  # that size was itself only a bound
    meets_every_position: bool = False  # surely, in a feature map, through attention or recurrence

    @property
    def certainty(self) -> Certainty:
        if self.lost:
            return Certainty.AT_LEAST if self.size and not self.is_upper_bound_too else Certainty.UNKNOWN
        return Certainty.EXACT if self.exact else Certainty.AT_MOST

    @property
    def covers_input(self) -> bool:
        return self.size is not None and all(surely(a >= b) for a, b in zip(self.size, self.input_size))

    def to_dict(self) -> dict[str, Any]:
        return {
            "size": self.size and [exported(size) for size in self.size],
            "stride": self.stride and [exported(stride) for stride in self.stride],
            "global": bool(self.global_through),
            "exact": self.exact,
        }


class _Known(dict[Tensor, Field]):
    def __missing__(self, tensor: Tensor) -> Field:
        return NO_FIELD


class Fields:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        axes = [find_spatial_axes(graph, port) for port in graph.inputs]
        sizes = [tuple(port.tensor.shape[axis] for axis in each) for port, each in zip(graph.inputs, axes)]
        self._known = _Known()
        for number, (port, each) in enumerate(zip(graph.inputs, axes)):
            if each:
                self._known[port.tensor] = Field.of_input(number, port.tensor.shape, each)
        self.layers: list[ReceptiveField] = []
        previous = None
        for node, field in _walk(graph.nodes, self._known):
            self.layers.append(self.layers[-1] if field is previous else _summarize(field, sizes))
            previous = field
            if not field.exact and not field.tracks and any(tensor.hides_keys for tensor in node.inputs):
                self._doubt_the_scores()
        self.outputs = [_summarize(self._known[port.tensor], sizes) for port in graph.outputs]

    def _doubt_the_scores(self) -> None:
        """Before their mask, scores see every position. But they are no feature map."""
        for place in reversed(range(len(self.layers))):
            self.layers[place] = self.layers[place]._replace(meets_every_position=False)
            if self._graph.nodes[place].op.multiplies:
                break

    @cached_property
    def widest_known(self) -> ReceptiveField:
        """With its own flags, but global if attention or recurrence makes any feature map so."""
        known = [field for field in self.layers or self.outputs if not field.lost]
        widest = _widest(known) if known else ReceptiveField()
        everywhere = [field for field in known if field.global_through in EVERY_POSITION]
        if not everywhere:
            return widest
        is_sure = any(field.meets_every_position for field in everywhere)
        if widest.size and not is_sure:  # under a mask, the true field lies between the local one and the whole
            widest = widest._replace(exact=False, lost=True, is_upper_bound_too=not widest.exact)
        return widest._replace(global_through=everywhere[0].global_through, meets_every_position=is_sure)

    def off_centre_merges(self) -> list[tuple[str, Number]]:
        found = []
        cut_from = {node.output: node.data for node in self._graph.nodes if node.op.is_view}
        for node in self._graph.nodes:
            branches = [tensor for tensor in node.inputs if self._known[tensor].tracks]
            # Slices of one tensor, as in patch merging, are offset on purpose.
            if len({_whole_of(tensor, cut_from) for tensor in branches}) < 2 or self._known[node.output].lost:
                continue
            if offset := off_centre([self._known[tensor] for tensor in branches]):
                found.append((node.name, offset))
        return found


def _whole_of(tensor: Tensor, cut_from: dict[Tensor, Tensor]) -> Tensor:
    while tensor in cut_from:
        tensor = cut_from[tensor]
    return tensor


def _walk(nodes: Sequence[Node], known: _Known) -> Iterator[tuple[Node, Field]]:
    """Each node with the field of its results, which it also adds to `known`."""
    phases_left = _MOST_PHASES_IN_ALL + 32 * len(nodes)
    field_of = known.__getitem__
    for node in nodes:
        if len(node.inputs) == 1 and node.op.is_activation:  # a third of all layers, and they move nothing
            after = known[node.outputs[0]] = field_of(node.inputs[0])
            yield node, after
            continue
        before = list(map(field_of, node.inputs))
        if not any([field.tracks or field.lost for field in before]):  # noqa: C419 (quicker for so few)
            after = merged(before, ())
        else:
            try:
                after = node.op.field(node, field_of)
            except (Unfollowable, Undecided):
                after = merged([field.given_up() for field in before], ())
            if after is not before[0] and (phases := after.phases) > 2 * len(after.tracks):
                phases_left -= phases
                if phases_left <= -_MOST_PHASES_IN_ALL:
                    after = after.given_up()
                elif phases_left <= 0:
                    after = after.coarsened()
        if len(before) > 1 and after is not NO_FIELD and any([tensor.hides_keys for tensor in node.inputs]):  # noqa: C419
            after = after.as_bound()
        for tensor in node.outputs:
            known[tensor] = after
        yield node, after


def find_spatial_axes(graph: Graph, port: Port) -> tuple[int, ...]:
    """The axes of an input that its first convolutions slide over, or failing those, its first pool or resize.

    Convolutions of the highest rank decide, since a pool or a 1-D convolution may run along the channels.
    """
    if port.spatial_axes is not None:
        return port.spatial_axes
    convolutions = [node for node in graph.nodes if node.op.multiplies and node.op.window]
    for rank in sorted({len(node.op.window) for node in convolutions}, reverse=True):
        deciding = {node for node in convolutions if len(node.op.window) == rank}
        if axes := _axes_slid_over(graph, port.tensor, deciding, rank):
            return axes
    return _axes_slid_over(graph, port.tensor, {node for node in graph.nodes if node.op.spatial_axes(node)}, 0)


def _axes_slid_over(graph: Graph, tensor: Tensor, deciding: set[Node], rank: int) -> tuple[int, ...]:
    def is_slid_over(axis: int) -> bool | None:
        """None if the axis is lost on the way."""
        known = _Known({tensor: Field.of_input(0, tensor.shape, (axis,))})
        was_lost = False
        for node, _ in _walk(graph.nodes, known):
            if node in deciding and (tracks := known[node.data].tracks):
                # An axis of size 1 that a reshape merged into a longer one is not what the window slides over.
                return any(
                    digit.axis in node.op.spatial_axes(node)
                    and (tensor.shape[axis] > 1 or node.data.shape[digit.axis] == 1)
                    for digit in tracks[0].digits
                )
            was_lost |= node in deciding and known[node.data].lost
        return None if was_lost and tensor.shape[axis] > 1 else False

    answers = [is_slid_over(axis) for axis in range(len(tensor.shape))] if deciding else []
    # Where some of the window's axes are missing, a lost one may be among them. The field is then lost with it.
    takes_lost = answers.count(True) < rank
    return tuple(axis for axis, answer in enumerate(answers) if answer or (answer is None and takes_lost))


def _summarize(field: Field, input_sizes: list[Shape]) -> ReceptiveField:
    tracks, cause, exact, lost, _ = field
    meets_all = exact and cause in EVERY_POSITION
    if not tracks:
        return ReceptiveField(None, None, cause, exact, lost, meets_every_position=meets_all)
    numbers = {track.source[0]: None for track in tracks}
    if len(numbers) == 1:
        sizes, strides = zip(*[(track.span.size, track.span.stride) for track in tracks])
        return ReceptiveField(sizes, strides, cause, exact, lost, input_sizes[tracks[0].source[0]], False, meets_all)
    by_input = (tuple(track for track in tracks if track.source[0] == number) for number in numbers)
    each = [_summarize(field._replace(tracks=own), input_sizes) for own in by_input]
    widest = _widest(each)
    alike = [other.size or () for other in each if len(other.input_size) == len(widest.input_size)]
    return widest._replace(size=tuple(map(largest, zip(*alike))))


def _widest(fields: Sequence[ReceptiveField]) -> ReceptiveField:
    """If several are equally wide, the last one is chosen, because it has gone through the most layers."""
    widest = fields[-1]
    for field in reversed({id(field): field for field in fields}.values()):  # layers in a row often share one
        if field.size is None or field is widest:
            continue
        if widest.size and len(field.size) <= len(widest.size) and all(map(_is_no_wider, field.size, widest.size)):
            continue
        if widest.size is None or surely(prod(field.size) > prod(widest.size)):
            widest = field
        elif not is_plain(*field.size, *widest.size) and not surely(prod(field.size) <= prod(widest.size)):
            widest = widest._replace(size=tuple(map(largest, zip(field.size, widest.size))))
    return widest


def _is_no_wider(size: Number, other: Number) -> bool:
    return size <= other if type(size) is type(other) is int else size is other or surely(size <= other)
