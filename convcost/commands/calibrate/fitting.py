"""Fits a device profile to the times of generated networks."""

from collections.abc import Callable, Sequence
from itertools import count
from statistics import median
from typing import NamedTuple

from convcost.commands.calibrate.result import Calibration
from convcost.errors import ConvcostError
from convcost.graph import Node
from convcost.runtimes.eager.work import Work, elements_moved
from convcost.runtimes.fit import accuracy, fit_prices
from convcost.runtimes.profiles import BYTES_PER_ELEMENT, Peak, Profile

_HELD_OUT_EVERY = 5
_SPELL = 8  # networks on each side: a few seconds
_FEWEST_NETWORKS = 10
_LONG_ENOUGH_MS = 0.02  # for a layer's rate to be more than the clock's noise


class Part(NamedTuple):
    """A layer or a kernel that was timed."""

    work: Work
    milliseconds: float
    node: Node | None = None


Sample = list[Part]  # of one network


def collect(
    time_network: Callable[[int], Sample],
    seconds: float,
    progress: Callable[[float, float], None] | None,
    clock: Callable[[], float],
) -> list[Sample]:
    """As many as there is time for. `time_network` takes a seed."""
    samples: list[Sample] = []
    start, longest = clock(), 0.0
    for seed in count():
        began = clock()
        if began - start + longest > seconds:
            break
        samples.append(time_network(seed))
        longest = max(longest, clock() - began)
        if progress:
            progress(clock() - start, seconds)
    if len(samples) < _FEWEST_NETWORKS:
        raise ConvcostError(
            f"Only {len(samples)} networks ran in {seconds:g} s, and a fit needs {_FEWEST_NETWORKS}. "
            "Allow more --seconds, or use a smaller --batch."
        )
    return samples


def fit_profile(profile: Profile, samples: Sequence[Sample]) -> Calibration:
    held_out = range(_HELD_OUT_EVERY - 1, len(samples), _HELD_OUT_EVERY)
    fitted = [number for number in range(len(samples)) if number not in held_out]
    totals = [sum(part.milliseconds for part in sample) for sample in samples]
    parts = [(number, part) for number in fitted for part in samples[number]]

    def fit(slowdowns: Sequence[float]) -> Profile:
        times = [max(part.milliseconds, 1e-4) / slowdowns[n] for n, part in parts]
        # A layer matters by its share of its network's time; the root keeps the short ones in the fit.
        importance = [(part.milliseconds / totals[n]) ** 0.5 for n, part in parts]
        return profile._replace(nanoseconds=fit_prices([part.work for _, part in parts], times, importance))

    def predict(prices: Profile, number: int) -> float:
        amounts = [each for part in samples[number] for each in part.work.items()]
        return sum(amount * prices.prices_of(kind).get(term, 0) for (kind, term), amount in amounts) / 1e6

    first = fit([1.0] * len(samples))
    slowdowns = _slowdowns({n: totals[n] / predict(first, n) for n in fitted}, len(samples))
    final = fit(slowdowns)
    networks = f"{len(held_out)} generated networks that were left out of the fit"
    error = accuracy([predict(final, n) for n in held_out], [totals[n] / slowdowns[n] for n in held_out], networks)
    peak = _peak([part for _, part in parts], BYTES_PER_ELEMENT[profile.precision])
    return Calibration(final._replace(error=error, peak=peak), len(fitted), len(parts))


def _peak(parts: Sequence[Part], bytes_per_element: int) -> Peak | None:
    """The best rates that any layer reached."""
    timed = [(node, time / 1000) for _, time, node in parts if node and time > _LONG_ENOUGH_MS]
    macs = max((node.macs / seconds for node, seconds in timed), default=0)
    elements = max((elements_moved(node, 1) / seconds for node, seconds in timed), default=0)
    return Peak(float(f"{macs:.3g}"), float(f"{elements * bytes_per_element:.3g}")) if macs else None


def _slowdowns(ratios: dict[int, float], samples: int) -> list[float]:
    """How much slower than at its quiet times the machine was for each sample, from its neighbours in time.

    `ratios` are measured over predicted times. A shared machine has slow spells of many seconds.
    """
    around = [median(ratio for n, ratio in ratios.items() if abs(n - number) <= _SPELL) for number in range(samples)]
    quiet = sorted(around)[samples // 5]
    return [ratio / quiet for ratio in around]
