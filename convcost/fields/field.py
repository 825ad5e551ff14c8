"""The receptive field of one tensor, and what ops do to it."""

from collections.abc import Callable, Collection, Sequence
from math import prod
from operator import index
from typing import NamedTuple

from convcost.dims import Number, Shape, Undecided, surely
from convcost.fields import digits as layout
from convcost.fields.digits import Digit
from convcost.fields.span import MOST_PHASES, Span, Unfollowable
from convcost.fields.windows import Resizing, Sliding, Window


class Embedded(NamedTuple):
    """Flattened positions with other elements around them, such as a class token."""

    start: int
    length: int
    digits: tuple[tuple[int, int], ...]  # steps and extents, from before


class Track(NamedTuple):
    """One spatial axis of one input, as it runs through a tensor."""

    source: tuple[int, int]  # which input, and which of its spatial axes
    span: Span
    digits: tuple[Digit, ...]  # empty once a single position has been picked
    # Set when the positions are not simply the digits of their axis: an `Embedded`, or a mark for an unknown order.
    disorder: object = None

    def touches(self, axes: Collection[int]) -> bool:
        return any(digit.axis in axes for digit in self.digits)

    def settled(self, shape: Shape) -> "Track":
        """The track as the plain index of one axis. Channels folded in below it repeat each position."""
        if len(self.digits) != 1 or self.disorder is not None:
            raise Unfollowable
        axis, step, extent = self.digits[0]
        if type(step) is int and step == 1 and extent is shape[axis]:
            return self
        if not surely(step * extent == shape[axis]):
            raise Unfollowable
        span = self.span if step == 1 else self.span.through(Resizing("nearest", index(step), 1))
        return Track(self.source, span, (Digit(axis, 1, shape[axis]),))


class Field(NamedTuple):
    tracks: tuple[Track, ...] = ()  # the paths that stay local
    global_through: str = ""  # the first op that saw the whole input, if any did
    exact: bool = True
    lost: bool = False
    # A concat of unlike branches: its axis and each part's length and field, for a later slice to pick from.
    parts: "tuple[int, tuple[tuple[Number, Field], ...]] | None" = None
    uneven: bool = False  # channels still differ in field, but which is which is no longer known
    grain: Number = 1  # after a shuffle: it takes this many neighbouring channels to hold every branch

    @classmethod
    def of_input(cls, number: int, shape: Shape, spatial_axes: Sequence[int]) -> "Field":
        places = [(Digit(axis, 1, shape[axis]),) for axis in spatial_axes]
        return cls(tuple(Track((number, i), Span(), digits) for i, digits in enumerate(places)))

    def touches(self, axes: Collection[int]) -> bool:
        return any(track.touches(axes) for track in self.tracks)

    def with_tracks(self, tracks: Sequence[Track], exact: bool = True) -> "Field":
        uneven = self.uneven or self.parts is not None
        return Field(tuple(tracks), self.global_through, self.exact and exact, self.lost, None, uneven)

    def evened(self) -> "Field":
        """After an op that gives every channel a share of every other."""
        return self._replace(parts=None, uneven=False) if self.uneven or self.parts else self

    def of_some_channels(self) -> "Field":
        """The field of all channels bounds that of a few."""
        return self._replace(exact=False, parts=None, uneven=True) if self.uneven or self.parts else self

    @property
    def phases(self) -> int:
        return sum([len(track.span.phases) for track in self.tracks])

    def coarsened(self) -> "Field":
        """A bound that is cheap to carry on."""
        return self.with_tracks([track._replace(span=track.span.envelope()) for track in self.tracks], exact=False)

    def given_up(self) -> "Field":
        return Field((), self.global_through, exact=False, lost=True) if self.tracks else self

    def everywhere(self, cause: str) -> "Field":
        return Field(global_through=self.global_through or cause) if self.tracks or self.lost else self

    def normalized(self, axes: Collection[int], cause: str) -> "Field":
        if not self.touches(axes):
            return self.evened() if axes else self
        return self._replace(global_through=self.global_through or cause)

    def mixed(self, axes: Collection[int], cause: str) -> "Field":
        """Every output reads the whole of `axes`."""
        if not self.touches(axes):
            return self.evened()
        tracks = []
        for track in self.tracks:
            kept = tuple(digit for digit in track.digits if digit.axis not in axes)
            if len(kept) < len(track.digits):
                if not kept or kept != track.digits[: len(kept)] or track.disorder is not None:
                    return self.everywhere(cause)
                # Only the low digits are read: patches, side by side.
                patch = prod(digit.extent for digit in track.digits[len(kept) :])
                track = Track(track.source, track.span.through(Sliding(patch, patch)), kept)
            tracks.append(track)
        return self.with_tracks(tracks).evened()

    def slid(self, windows: dict[int, Window], old: Shape, new: Shape, exact: bool = True) -> "Field":
        """Apply a window to each of some axes. `old` and `new` are the shapes before and after."""
        tracks = []
        taken = set()
        previous: tuple[Span, Window, Span] | None = None
        for track in self.tracks:
            if track.touches(windows):
                source, span, ((axis, _, _),), _ = track.settled(old)
                if axis in taken:
                    raise Unfollowable
                taken.add(axis)
                window = windows[axis]
                if previous is None or previous[0] is not span or not _same_window(previous[1], window):
                    start = span
                    if len(span.phases) > 1 and (
                        span.period_after(window) > MOST_PHASES or span.work_through(window) > 8 * MOST_PHASES
                    ):
                        start, exact = span.envelope(), False
                    previous = span, window, start.through(window)
                track = Track(source, previous[2], (Digit(axis, 1, new[axis]),))
            tracks.append(track)
        return self.with_tracks(tracks, exact) if taken else self

    def moved(self, destination: Callable[[int], int]) -> "Field":
        return self.with_tracks(
            [
                track._replace(digits=tuple([Digit(destination(d.axis), d.step, d.extent) for d in track.digits]))
                for track in self.tracks
            ]
        )

    def reshaped(self, old: Shape, new: Shape) -> "Field":
        return self.with_tracks([t._replace(digits=layout.reshaped(t.digits, old, new)) for t in self.tracks])

    def broadcast(self, old: Shape, new: Shape, shift: int) -> "Field":
        """Stretch sizes of 1 from `old` to `new`, whose axes are `shift` further on."""
        if not self.tracks or old is new:
            return self
        stretched = [a for a, size in enumerate(old) if surely(size == 1) and not surely(new[a + shift] == 1)]
        if self.touches(stretched):
            return self.everywhere("a broadcast")
        return self.moved(lambda axis: axis + shift) if shift else self

    def disordered(self, axis: int, length: Number, mark: object) -> "Field":
        """The positions on `axis` keep their fields, but their order is unknown."""
        return self._relocated(axis, lambda track: Track(track.source, track.span, (Digit(axis, 1, length),), mark))

    def shifted_flat(self, axis: int, shift: int, old: int, new: int) -> "Field":
        """Pad or slice an axis of flattened positions, from `old` elements to `new`."""

        def shifted(track: Track) -> Track | None:
            within = track.disorder or Embedded(0, old, tuple(digit[1:] for digit in track.digits))
            if not isinstance(within, Embedded) or (track.disorder and track.digits != ((axis, 1, old),)):
                raise Unfollowable
            within = within._replace(start=within.start + shift)
            if within.start >= new or within.start + within.length <= 0:
                return None  # only the token is left
            if (within.start, within.length) == (0, new):
                return Track(track.source, track.span, tuple(Digit(axis, *digit) for digit in within.digits))
            return Track(track.source, track.span, (Digit(axis, 1, new),), within)

        return self._relocated(axis, shifted)

    def _relocated(self, axis: int, relocate: Callable[[Track], Track | None]) -> "Field":
        if any(digit.axis != axis for track in self.tracks if track.touches((axis,)) for digit in track.digits):
            raise Unfollowable
        tracks = [relocate(track) if track.touches((axis,)) else track for track in self.tracks]
        return self.with_tracks([track for track in tracks if track])

    def picked(self, axis: int) -> "Field":
        """One index of `axis`, which then goes."""
        tracks = []
        for track in self.tracks:
            if track.touches((axis,)):
                if track.disorder is not None:  # it may be the class token, which has no local field
                    return self.everywhere("") if self.global_through else self.given_up()
                if any(digit.axis != axis for digit in track.digits):
                    raise Unfollowable
                track = track._replace(digits=())
            tracks.append(track)
        return self.with_tracks(tracks).moved(lambda other: other - (other > axis))


def _same_window(first: Window, second: Window) -> bool:
    try:
        return type(first) is type(second) and first == second
    except Undecided:
        return False


NO_FIELD = Field()
