"""Fits a device profile to this machine's CPU."""

from collections.abc import Callable, Sequence
from itertools import count, pairwise
from time import perf_counter
from typing import NamedTuple

import torch

from convcost import phrases
from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.latency.fit import accuracy, fit_prices
from convcost.latency.predict import Forecast
from convcost.latency.profile import Profile
from convcost.latency.work import Setting, work_of
from convcost.readers.pytorch.guard import isolated
from convcost.report import Report
from convcost.runtime.machine import Clock, hardware_name, runtime_name, using_threads
from convcost.runtime.network import Network
from convcost.runtime.samples import sample_network
from convcost.timings import Calibration

_WARM_UPS = 2
_RUNS = 5
_HELD_OUT_EVERY = 5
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
    with isolated(), using_threads(threads) as threads, torch.inference_mode():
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
    runtime = f"{runtime_name()}, {phrases.counted(threads, 'thread')}"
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
    held_out = samples[_HELD_OUT_EVERY - 1 :: _HELD_OUT_EVERY]
    fitted = [sample for number, sample in enumerate(samples, 1) if number % _HELD_OUT_EVERY]
    works, times, shares = [], [], []
    for graph, milliseconds in fitted:
        works += [work_of(layer.node, layer.macs, Setting(batch=graph.batch)) for layer in Report(graph).layers]
        times += [max(time, 1e-4) for time in milliseconds]
        shares += [time / sum(milliseconds) for time in milliseconds]
    # A layer matters by its share of its network's time; the root keeps the short ones in the fit.
    profile = profile._replace(nanoseconds=fit_prices(works, times, [share**0.5 for share in shares]))
    predicted = [Report(graph, forecast=Forecast(profile, graph, True)).latency_ms for graph, _ in held_out]
    measured = [sum(sample.milliseconds) for sample in held_out]
    error = accuracy(predicted, measured, f"{len(held_out)} generated networks that were left out of the fit")
    return Calibration(profile._replace(error=error), len(fitted), len(times))
