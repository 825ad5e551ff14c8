"""Which channels have which field, from a concat of unlike branches until something mixes them.

`concat(a, b) -> slice(0, a.channels)` sees only what `a` sees. Where the branches can no longer be told apart, the
field of all channels is a bound on that of a few.
"""

from collections.abc import Sequence

from convcost.graph.fields.field import UNTOLD, Channels, Field
from convcost.graph.fields.merge import merged
from convcost.numbers.exact import Number, Shape, holds, is_plain, surely

MOST_PARTS = 16  # keeps a dense block's bookkeeping linear


def side_by_side(parts: Sequence[tuple[Number, Field]], axis: int, shape: Shape) -> Field:
    """Each part is a length along `axis`, and its field."""
    whole = merged([field for _, field in parts], shape)
    if not whole.tracks or all(_sees_the_same(field, whole) for _, field in parts):
        return whole
    flat: list[tuple[Number, Field]] = []
    for length, field in parts:
        inner = field.channels
        flat += inner.parts if inner and inner.parts and inner.axis == axis else [(length, field)]
    return whole._replace(channels=UNTOLD if len(flat) > MOST_PARTS else Channels(axis, tuple(flat)))


def _sees_the_same(part: Field, whole: Field) -> bool:
    if part.channels or part.global_through != whole.global_through or len(part.tracks) != len(whole.tracks):
        return False
    # Only plain numbers are compared: a comparison would split a sweep's grid for nothing.
    return all(
        a.span is b.span or (is_plain(*(a.span.phases[0] or ()), *(b.span.phases[0] or ())) and a.span == b.span)
        for a, b in zip(part.tracks, whole.tracks)
    )


def of_some(field: Field) -> Field:
    """The field of some of its channels, with no telling which."""
    return field.as_bound() if field.channels else field


def of_range(field: Field, axis: int, start: Number, shape: Shape) -> Field:
    """The field of as many neighbouring channels as `shape` has, from `start` on."""
    channels, stop = field.channels, start + shape[axis]
    if channels is None or (not surely(channels.grain == 0) and holds(shape[axis] >= channels.grain)):
        return field
    if not channels.parts or channels.axis != axis:
        return of_some(field)
    kept = []
    offset = 0
    for length, part in channels.parts:
        if holds(offset < stop) and holds(offset + length > start):
            if surely(start <= offset) and surely(offset + length <= stop):
                kept.append((length, part))
            else:
                kept.append((min(stop, offset + length) - max(start, offset), of_some(part)))
        offset += length
    return side_by_side(kept, axis, shape)


def shuffled(field: Field, groups: Number, channels: Number) -> Field:
    if field.channels is None:
        return field
    lengths = [length for length, part in field.channels.parts if not (part.channels and not part.channels.grain)]
    is_a_branch_a_group = surely(len(lengths) == groups) and all(surely(n * groups == channels) for n in lengths)
    return field._replace(channels=Channels(grain=groups) if is_a_branch_a_group else UNTOLD)
