"""Fields where branches meet."""

from collections.abc import Sequence
from fractions import Fraction
from math import prod

from convcost.graph.fields.field import NO_FIELD, UNTOLD, Field, widest_cause
from convcost.graph.fields.span import Span, Unfollowable
from convcost.graph.fields.track import Embedded, Track
from convcost.numbers.exact import Number, Shape, is_plain


def merged(fields: Sequence[Field], shape: Shape) -> Field:
    """What a position sees when it reads the same position of each field."""
    fields = [field for field in fields if field is not NO_FIELD]
    if all(field is fields[0] for field in fields):
        return fields[0] if fields else NO_FIELD
    cause = widest_cause([field.global_through for field in fields])
    if any(field.lost for field in fields):
        return Field((), cause, exact=False, lost=True)
    placed = {track.source for field in fields for track in field.tracks if track.digits}
    tracks: dict[tuple[int, int], Track] = {}
    exact = True
    for field in fields:
        if any(not track.digits and track.source in placed for track in field.tracks):
            cause = cause or "a broadcast"  # one picked position reaches all the others
            continue
        exact &= field.exact
        for track in field.tracks:
            if track.source in tracks:
                track, aligned = _united(tracks[track.source], track, shape)
                exact &= aligned
            tracks[track.source] = track
    channels = UNTOLD if any(field.channels for field in fields) else None
    return Field(tuple(tracks[source] for source in sorted(tracks)), cause, exact, channels=channels)


def _united(first: Track, second: Track, shape: Shape) -> tuple[Track, bool]:
    if not _same_place(first, second):
        first, second = first.as_whole_axis(shape), second.as_whole_axis(shape)
        if not _same_place(first, second):
            raise Unfollowable
    if first.span is second.span and first.digits:
        return first, True
    if not first.digits or (first.irregular_order and not isinstance(first.irregular_order, Embedded)):
        raise Unfollowable
    if first.span.aligns_with(second.span):
        return first._replace(span=first.span.union(second.span)), True
    length = prod(digit.extent for digit in first.digits)
    return first._replace(span=first.span.union_bound(second.span, length)), False


def _same_place(first: Track, second: Track) -> bool:
    if first.irregular_order != second.irregular_order or len(first.digits) != len(second.digits):
        return False
    # The op has checked that sizes agree, so those that are not plain numbers need no second look.
    return all(a == b if is_plain(*a, *b) else a.axis == b.axis for a, b in zip(first.digits, second.digits))


def off_centre(fields: Sequence[Field]) -> Number:
    """How many input pixels apart the centres of merging branches lie, where that is not by design."""
    first_seen: dict[tuple[int, int], Span] = {}
    worst = 0
    for field in fields:
        for track in field.tracks:
            other = first_seen.setdefault(track.source, track.span)
            if other is not track.span and track.irregular_order is None:
                worst = max(worst, _offset(other, track.span, may_be_causal=len(field.tracks) == 1))
    return worst


def _offset(first: Span, second: Span, may_be_causal: bool) -> Number:
    if not is_plain(first.advance, second.advance, *(first.phases[0] or ()), *(second.phases[0] or ())):
        return 0
    if not first.aligns_with(second):
        return 0
    (a_first, a_last), (b_first, b_last) = first.envelope().phases[0], second.envelope().phases[0]  # type: ignore[misc]
    doubled = abs(a_first + a_last - b_first - b_last)
    if not doubled or (may_be_causal and a_last == b_last):
        return 0
    # Upsampling after a padded stride is off by half a coarse cell, less half a fine one, in every feature pyramid.
    usual = max(first.advance, second.advance) - first.stride
    return 0 if usual and (doubled == usual or doubled <= first.stride) else Fraction(doubled, 2)
