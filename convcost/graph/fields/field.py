"""The receptive field of one tensor, and what ops do to its positions. `channels` has what they do to its channels."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from convcost.graph.fields import digits as layout
from convcost.graph.fields.digits import Digit
from convcost.graph.fields.span import MOST_PHASES, Span, Unfollowable
from convcost.graph.fields.track import Embedded, Track
from convcost.graph.fields.windows import Window
from convcost.numbers.exact import Number, Shape, Undecided, surely

# Through these, each position of a feature map reads every other. Pooling or a norm only shares one summary.
EVERY_POSITION = ("attention", "recurrence")


class Channels(NamedTuple):
    """How the channels' fields differ, as they do after a concat of a 3x3 branch and a 7x7 one."""

    axis: int = 0
    parts: "tuple[tuple[Number, Field], ...]" = ()  # each branch's length and field; empty once they cannot be told
    grain: Number = 0  # after a shuffle: any this many neighbouring channels hold every branch


UNTOLD = Channels()  # they differ, and which is which is no longer known


class Field(NamedTuple):
    tracks: tuple[Track, ...] = ()  # the paths that stay local
    global_through: str = ""  # what saw the whole input, if anything did
    exact: bool = True  # otherwise the spans are an upper bound
    lost: bool = False
    channels: Channels | None = None  # None: every channel has this same field

    @classmethod
    def of_input(cls, number: int, shape: Shape, spatial_axes: Sequence[int]) -> "Field":
        places = [(Digit(axis, 1, shape[axis]),) for axis in spatial_axes]
        return cls(tuple(Track((number, i), Span(), digits) for i, digits in enumerate(places)))

    @property
    def phases(self) -> int:
        return sum([len(track.span.phases) for track in self.tracks])

    @property
    def is_on_plain_axes(self) -> bool:
        """Each track is simply the index of one axis, as in any plain feature map."""
        for track in self.tracks:
            if (
                len(track.digits) != 1
                or track.irregular_order
                or type(step := track.digits[0].step) is not int
                or step != 1
            ):
                return False
        return True

    def touches(self, axes: Collection[int]) -> bool:
        return any([track.touches(axes) for track in self.tracks])  # noqa: C419 (quicker for two or three)

    def with_tracks(self, tracks: Sequence[Track], exact: bool = True) -> "Field":
        """The parts are not kept up to date, so they can no longer be told apart."""
        channels = UNTOLD if self.channels and self.channels.parts else self.channels
        return Field(tuple(tracks), self.global_through, self.exact and exact, self.lost, channels)

    def with_channels_mixed(self) -> "Field":
        """After an op such as a plain convolution, where each channel reads all of them."""
        return self._replace(channels=None) if self.channels else self

    def as_bound(self) -> "Field":
        return self._replace(exact=False, channels=self.channels and UNTOLD)

    def coarsened(self) -> "Field":
        """A bound that is cheap to carry on."""
        return self.with_tracks([track._replace(span=track.span.envelope()) for track in self.tracks], exact=False)

    def given_up(self) -> "Field":
        return Field((), self.global_through, exact=False, lost=True) if self.tracks else self

    def everywhere(self, cause: str) -> "Field":
        """No path stays local."""
        if not (self.tracks or self.lost):
            return self
        is_masked = self.global_through in EVERY_POSITION and not self.exact and cause not in EVERY_POSITION
        return Field(global_through=widest_cause([self.global_through, cause]), exact=not is_masked)

    def also_global(self, cause: str) -> "Field":
        """The local paths stay, as through a norm over all positions."""
        channels = self.channels
        if channels and channels.parts:
            channels = channels._replace(parts=tuple((n, part.also_global(cause)) for n, part in channels.parts))
        return self._replace(global_through=widest_cause([self.global_through, cause]), channels=channels)

    def read_along(self, axes: Collection[int], cause: str) -> "Field":
        """Every output reads the whole of `axes`."""
        if not self.touches(axes):
            return self.with_channels_mixed()
        tracks = []
        for track in self.tracks:
            is_read_whole = track.digits and all(digit.axis in axes for digit in track.digits)
            if is_read_whole or (patches := track.in_patches(axes)) is None:
                return self.everywhere(cause)
            tracks.append(patches)
        return self.with_tracks(tracks).with_channels_mixed()

    def slid(self, windows: dict[int, Window], old: Shape, new: Shape, exact: bool = True) -> "Field":
        """Apply a window to each of some axes. `old` and `new` are the shapes before and after."""
        tracks = []
        taken = set()
        previous: tuple[Span, Window, Span] | None = None  # height and width most often go alike
        for track in self.tracks:
            if track.touches(windows):
                source, span, ((axis, _, _),), _ = track.as_whole_axis(old)
                if axis in taken:
                    raise Unfollowable
                taken.add(axis)
                window = windows[axis]
                if previous is None or previous[0] is not span or not _same_window(previous[1], window):
                    start = span
                    if len(span.phases) > 1 and _is_too_much_work(span, window):
                        start, exact = span.envelope(), False
                    previous = span, window, start.through(window)
                track = Track(source, previous[2], (Digit(axis, 1, new[axis]),))
            tracks.append(track)
        return self.with_tracks(tracks, exact) if taken else self

    def moved(self, destination: Callable[[int], int]) -> "Field":
        """Each axis goes to another."""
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

    def reordered(self, axis: int, length: Number, cause: object) -> "Field":
        """The positions on `axis` keep their fields, but their order is unknown."""
        return self._relocated(axis, lambda track: Track(track.source, track.span, (Digit(axis, 1, length),), cause))

    def shifted_flat(self, axis: int, shift: int, old: int, new: int) -> "Field":
        """Pad or slice an axis of flattened positions, from `old` elements to `new`."""

        def shifted(track: Track) -> Track | None:
            within = track.irregular_order or Embedded(0, old, tuple(digit[1:] for digit in track.digits))
            if not isinstance(within, Embedded) or (track.irregular_order and track.digits != ((axis, 1, old),)):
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
                if track.irregular_order is not None:  # it may be the class token, which has no local field
                    return self.everywhere("") if self.global_through else self.given_up()
                if any(digit.axis != axis for digit in track.digits):
                    raise Unfollowable
                track = track._replace(digits=())
            tracks.append(track)
        return self.with_tracks(tracks).moved(lambda other: other - 1 if other > axis else other)


def widest_cause(causes: Sequence[str]) -> str:
    """The first, unless a later one reaches every position."""
    for cause in causes:
        if cause in EVERY_POSITION:
            return cause
    return next(filter(None, causes), "")


def _is_too_much_work(span: Span, window: Window) -> bool:
    return span.period_after(window) > MOST_PHASES or span.work_through(window) > 8 * MOST_PHASES


def _same_window(first: Window, second: Window) -> bool:
    try:
        return type(first) is type(second) and first == second
    except Undecided:
        return False


NO_FIELD = Field()
