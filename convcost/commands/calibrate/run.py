"""Fits a device profile to this machine's CPU."""

from collections.abc import Callable, Sequence
from itertools import count, pairwise
from statistics import median
from time import perf_counter
from typing import NamedTuple

import torch

from convcost.backends.torch.network import Network
from convcost.commands.calibrate.result import Calibration
from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.numbers import formatting
from convcost.readers.pytorch.process import repeatable
from convcost.runtimes.eager.forecast import Forecast
from convcost.runtimes.eager.machine import Clock, hardware_name, runtime_name, using_threads
from convcost.runtimes.eager.samples import sample_network
from convcost.runtimes.eager.work import Setting, work_of
from convcost.runtimes.fit import accuracy, fit_prices
from convcost.runtimes.profiles import Profile

_WARM_UPS = 2
_RUNS = 5
_HELD_OUT_EVERY = 5
_SPELL = 8  # networks on each side: a few seconds
_FEWEST_NETWORKS = 10


class Sample(NamedTuple):
    graph: Graph
    milliseconds: list[float]  # by layer


def calibrate_cpu(
    name: str,
    threads: int | None,
    batch: int,
    seconds: float,
    progress: Callable[[float, float], None] | None,
    clock: Clock = perf_counter,
) -> Calibration:
    samples: list[Sample] = []
    start, longest = clock(), 0.0
    with repeatable(), using_threads(threads) as threads, torch.inference_mode():
        for seed in count():
            began = clock()
            if began - start + longest > seconds:
                break
            samples.append(time_layers(sample_network(seed, batch), clock))
            longest = max(longest, clock() - began)
            if progress:
                progress(clock() - start, seconds)
    if len(samples) < _FEWEST_NETWORKS:
        raise ConvcostError(
            f"Only {len(samples)} networks ran in {seconds:g} s, and a fit needs {_FEWEST_NETWORKS}. "
            "Allow more --seconds, or use a smaller --batch."
        )
    runtime = f"{runtime_name()}, {formatting.counted(threads, 'thread')}"
    profile = Profile(name, hardware_name(torch.device("cpu")), "float32", "convcost calibrate", runtime, (batch,) * 3)
    return fit_profile(profile, samples)


def time_layers(graph: Graph, clock: Clock) -> Sample:
    network = Network(graph).eval()
    x = torch.rand(graph.inputs[0].tensor.shape)
    runs = []
    for _ in range(_WARM_UPS + _RUNS):
        stamps = [clock()]
        network.run([x], after_each=lambda stamps=stamps: stamps.append(clock()))  # type: ignore[misc]
        runs.append([1000 * (after - before) for before, after in pairwise(stamps)])
    # Other work on the machine only ever adds time, so a low run is nearer the truth than the middle one.
    return Sample(graph, [sorted(times)[1] for times in zip(*runs[_WARM_UPS:])])


def fit_profile(profile: Profile, samples: Sequence[Sample]) -> Calibration:
    graphs = [sample.graph for sample in samples]
    works = [[work_of(node, node.macs, Setting(batch=graph.batch)) for node in graph.nodes] for graph in graphs]
    held_out = range(_HELD_OUT_EVERY - 1, len(samples), _HELD_OUT_EVERY)
    fitted = [number for number in range(len(samples)) if number not in held_out]

    def fit(slowdowns: Sequence[float]) -> Profile:
        layers = [(n, work, time) for n in fitted for work, time in zip(works[n], samples[n].milliseconds)]
        totals = [sum(sample.milliseconds) for sample in samples]
        times = [max(time, 1e-4) / slowdowns[n] for n, _, time in layers]
        # A layer matters by its share of its network's time; the root keeps the short ones in the fit.
        importance = [(time / totals[n]) ** 0.5 for n, _, time in layers]
        return profile._replace(nanoseconds=fit_prices([work for _, work, _ in layers], times, importance))

    def predict(prices: Profile, number: int) -> float:
        forecast = Forecast(prices, graphs[number], batch_was_given=True)
        return sum(forecast.time(node).milliseconds for node in graphs[number].nodes)

    first = fit([1.0] * len(samples))
    slowdowns = _slowdowns({n: sum(samples[n].milliseconds) / predict(first, n) for n in fitted}, len(samples))
    final = fit(slowdowns)
    measured = [sum(samples[n].milliseconds) / slowdowns[n] for n in held_out]
    networks = f"{len(held_out)} generated networks that were left out of the fit"
    error = accuracy([predict(final, n) for n in held_out], measured, networks)
    return Calibration(final._replace(error=error), len(fitted), sum(len(works[n]) for n in fitted))


def _slowdowns(ratios: dict[int, float], samples: int) -> list[float]:
    """How much slower than at its quiet times the machine was for each sample, from its neighbours in time.

    `ratios` are measured over predicted times. A shared machine has slow spells of many seconds.
    """
    around = [median(ratio for n, ratio in ratios.items() if abs(n - number) <= _SPELL) for number in range(samples)]
    quiet = sorted(around)[samples // 5]
    return [ratio / quiet for ratio in around]
