"""Which input positions an op reads for each output position, along one axis.

A window repeats: `period` outputs further on, it reads the same taps `advance` inputs further on.
"""

from fractions import Fraction
from math import ceil, floor, gcd
from typing import NamedTuple, Protocol

from convcost.numbers.exact import Number

Taps = tuple[Number, Number, Number]  # first position, step, count


class Window(Protocol):
    @property
    def period(self) -> int: ...

    @property
    def advance(self) -> Number: ...

    def taps(self, position: int) -> Taps | None: ...


class Sliding(NamedTuple):
    """A convolution or a pool. With one tap, also a pad, a crop or a strided slice."""

    kernel: Number = 1
    advance: Number = 1
    before: Number = 0
    dilation: Number = 1
    period: int = 1

    def taps(self, position: int) -> Taps:
        return position * self.advance - self.before, self.dilation, self.kernel


class Transposed(NamedTuple):
    """Input `i` writes to the outputs `i * period - before + tap * dilation`."""

    kernel: int
    period: int
    before: int = 0
    dilation: int = 1
    advance: int = 1

    def taps(self, position: int) -> Taps | None:
        target = position + self.before
        common = gcd(self.period, self.dilation)
        if target % common:
            return None
        tap_step, input_step = self.period // common, self.dilation // common
        first_tap = target // common * pow(input_step, -1, tap_step) % tap_step
        if first_tap >= self.kernel:
            return None
        count = (self.kernel - 1 - first_tap) // tap_step + 1
        last_input = (target - first_tap * self.dilation) // self.period
        return last_input - (count - 1) * input_step, input_step, count


class Resizing(NamedTuple):
    """Interpolation or adaptive pooling that turns every `advance` inputs into `period` outputs."""

    mode: str
    period: int
    advance: int
    from_origin: bool = False

    def taps(self, position: int) -> Taps:
        if self.mode == "nearest":
            return position * self.advance // self.period, 1, 1
        ratio = Fraction(self.advance, self.period)
        if self.mode == "area":
            first = floor(position * ratio)
            return first, 1, ceil((position + 1) * ratio) - first
        middle = (position + Fraction(1, 2)) * ratio
        if self.mode == "nearest-exact":
            return floor(middle), 1, 1
        source = position * ratio if self.from_origin else middle - Fraction(1, 2)
        if source.denominator == 1:  # the neighbours get weight zero
            return source.numerator, 1, 1
        return (floor(source) - 1, 1, 4) if self.mode == "cubic" else (floor(source), 1, 2)


class Tiling(NamedTuple):
    """Attention in windows that do not overlap: each position reads all of its own window."""

    period: int

    @property
    def advance(self) -> int:
        return self.period

    def taps(self, position: int) -> Taps:
        return position // self.period * self.period, 1, self.period
