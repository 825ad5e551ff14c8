"""Prices for the terms of work, from measured times."""

from collections.abc import Mapping, Sequence

import numpy
from scipy.optimize import nnls

from convcost.runtimes.eager.work import TRAFFIC
from convcost.runtimes.profiles import Accuracy

_CLOSE_ENOUGH = 0.03  # past this relative error, a sample counts linearly, so that a few odd ones cannot steer the fit
_ROUNDS = 6

Key = tuple[str, str]


def fit_prices(
    works: Sequence[Mapping[Key, float]],
    milliseconds: Sequence[float],
    importance: Sequence[float],
    known: Sequence[float] | float = 0.0,
    shrinking: float = 1e-3,
) -> dict[str, dict[str, float]]:
    """Nanoseconds by kind and term: non-negative least squares on relative error.

    `known` is the part of each time that needs no price. `shrinking` pulls prices that few samples bear on to 0.
    """
    rest = 1 - numpy.array(known) / numpy.array(milliseconds)
    keys = sorted({key for work in works for key, amount in work.items() if amount})
    shares = numpy.array([[work.get(key, 0) for key in keys] for work in works], float)
    shares /= numpy.array(milliseconds)[:, None] * 1e6
    scale = numpy.linalg.norm(shares, axis=0)
    shares /= scale
    # Where a kind's own price and the shared one explain the data alike, the shared one gets it.
    pulls = numpy.diag([0 if kind == TRAFFIC else shrinking for kind, _ in keys])
    base = numpy.array(importance) / numpy.mean(importance)
    weights = base
    for _ in range(_ROUNDS):
        system = numpy.vstack([shares * weights[:, None], pulls])
        solution, _ = nnls(system, numpy.concatenate([weights * rest, numpy.zeros(len(keys))]), maxiter=100 * len(keys))
        weights = base / numpy.sqrt(numpy.maximum(abs(shares @ solution - rest) / _CLOSE_ENOUGH, 1))
    prices: dict[str, dict[str, float]] = {kind: {} for kind, _ in keys}
    for (kind, term), price in zip(keys, solution / scale):
        if price > 0:
            prices[kind][term] = float(f"{price:.4g}")
    return prices


def accuracy(predicted: Sequence[float], measured: Sequence[float], on: str) -> Accuracy:
    errors = abs(numpy.array(predicted) / numpy.array(measured) - 1)
    return Accuracy(round(float(numpy.median(errors)), 3), round(float(numpy.mean(errors <= 0.1)), 2), on)
