"""The first and last input pixel that each position along one axis depends on."""

from fractions import Fraction
from math import gcd, lcm
from operator import index
from typing import NamedTuple

from convcost.graph.fields.windows import Sliding, Window
from convcost.numbers.exact import LARGEST_VALUE, Number, divide, holds, largest, smallest, surely

# Past this many phases a span keeps only their envelope, which is a bound. It allows a 14-level U-Net.
MOST_PHASES = 2**14

Extent = tuple[Number, Number]


class Unfollowable(Exception):
    """The positions can no longer be followed."""


class Span(NamedTuple):
    """Position `i` sees `phases[i % period]`, moved by `advance` input pixels for each whole period."""

    advance: Number = 1
    phases: tuple[Extent | None, ...] = ((0, 0),)  # None: that phase reads nothing

    @property
    def stride(self) -> Number:
        return self.advance if len(self.phases) == 1 else divide(self.advance, len(self.phases))

    @property
    def size(self) -> Number:
        if len(self.phases) == 1:
            return (self.phases[0][1] - self.phases[0][0]) // 1 + 1  # type: ignore[index]
        return largest([phase[1] - phase[0] for phase in self.phases if phase]) // 1 + 1

    def at(self, position: Number) -> Extent | None:
        if len(self.phases) == 1:
            periods, phase = position, self.phases[0]
        else:
            periods, phase = position // len(self.phases), self.phases[index(position % len(self.phases))]
        if phase is None:
            return None
        shift = periods * self.advance
        return phase[0] + shift, phase[1] + shift

    def period_after(self, window: Window) -> int:
        period = len(self.phases)
        return window.period if period == 1 else window.period * period // gcd(period, index(window.advance))

    def work_through(self, window: Window) -> int:
        """About how many taps `through` would read."""
        if len(self.phases) == 1:
            return window.period
        taps = window.taps(0)
        return self.period_after(window) * min(index(taps[2]) if taps else 1, 2 * len(self.phases))

    def through(self, window: Window) -> "Span":
        if (
            type(window) is Sliding
            and len(self.phases) == 1
            and type(advance := self.advance * window.advance) is int
            and advance <= LARGEST_VALUE
        ):
            return Span(advance, (self._read(window, 0),))  # most layers, without the work for phases
        period = self.period_after(window)
        if period > MOST_PHASES:
            raise Unfollowable
        advance = self.advance * window.advance
        if len(self.phases) > 1:
            advance = self.advance * (period // window.period * window.advance // len(self.phases))
        phases = tuple([self._read(window, position) for position in range(period)])
        # A hostile chain of strides would otherwise grow numbers of thousands of digits.
        too_fine = type(advance) is Fraction and advance.denominator > LARGEST_VALUE
        if not any(phases) or too_fine or not holds(advance <= LARGEST_VALUE):
            raise Unfollowable
        return Span(advance, phases)

    def _read(self, window: Window, position: int) -> Extent | None:
        taps = window.taps(position)
        if taps is None:
            return None
        start, step, count = taps
        period = len(self.phases)
        if period == 1:
            first, last = self.phases[0]  # type: ignore[misc]
            return first + start * self.advance, last + (start + step * (count - 1)) * self.advance
        # A tap one period further on sees the same pixels moved right, so the middle taps add nothing.
        count = index(count)
        outer = range(count) if count <= 2 * period else [*range(period), *range(count - period, count)]
        return _hull([self.at(start + step * tap) for tap in outer])

    def envelope(self) -> "Span":
        """One phase that covers all of them."""
        if len(self.phases) == 1:
            return self
        stride = self.stride
        moved = [(p[0] - i * stride, p[1] - i * stride) for i, p in enumerate(self.phases) if p]
        return Span(stride, (_hull(moved),))

    def aligns_with(self, other: "Span") -> bool:
        same_stride = surely(self.advance * len(other.phases) == other.advance * len(self.phases))
        return same_stride and lcm(len(self.phases), len(other.phases)) <= MOST_PHASES

    def union(self, other: "Span") -> "Span":
        """Exact, for spans that align."""
        if len(self.phases) == len(other.phases) == 1:
            return Span(self.advance, (_hull([*self.phases, *other.phases]),))
        period = lcm(len(self.phases), len(other.phases))
        phases = tuple([_hull([self.at(position), other.at(position)]) for position in range(period)])
        return Span(self.advance * (period // len(self.phases)), phases)

    def union_bound(self, other: "Span", length: Number) -> "Span":
        """Covers both over `length` positions, as their different strides drift apart."""
        mine, theirs = self.envelope(), other.envelope()
        drift = (theirs.advance - mine.advance) * (length - 1)
        first, last = theirs.phases[0]  # type: ignore[misc]
        return Span(mine.advance, (_hull([mine.phases[0], (first, last), (first + drift, last + drift)]),))


def _hull(extents: "list[Extent | None] | list[Extent]") -> Extent | None:
    read = [extent for extent in extents if extent]
    if not read:
        return None
    firsts, lasts = zip(*read)
    if type(sum(firsts) + sum(lasts)) is int:
        return min(firsts), max(lasts)
    hull = smallest(firsts), largest(lasts)
    if any(getattr(end, "is_too_long", False) for end in hull):
        raise Unfollowable
    return hull
