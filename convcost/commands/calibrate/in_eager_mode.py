"""Times generated networks in PyTorch's eager mode, layer by layer."""

from collections.abc import Callable
from itertools import pairwise
from time import perf_counter

import torch

from convcost.backends.torch.network import Network
from convcost.commands.calibrate.fitting import Part, Sample, collect, fit_profile
from convcost.commands.calibrate.result import Calibration
from convcost.graph import Graph
from convcost.numbers import formatting
from convcost.readers.pytorch.process import repeatable
from convcost.runtimes.cpu import cpu_name
from convcost.runtimes.eager.machine import Clock, runtime_name, using_threads
from convcost.runtimes.eager.work import Setting, work_of
from convcost.runtimes.profiles import Profile
from convcost.runtimes.samples import sample_network

_WARM_UPS = 2
_RUNS = 5


def calibrate_cpu(
    name: str,
    threads: int | None,
    batch: int,
    seconds: float,
    progress: Callable[[float, float], None] | None,
    clock: Clock = perf_counter,
) -> Calibration:
    with repeatable(), using_threads(threads) as threads, torch.inference_mode():
        samples = collect(lambda seed: time_layers(sample_network(seed, batch), clock), seconds, progress, clock)
    runtime = f"{runtime_name()}, {formatting.counted(threads, 'thread')}"
    return fit_profile(Profile(name, cpu_name(), "float32", "convcost calibrate", runtime, (batch,) * 3), samples)


def time_layers(graph: Graph, clock: Clock) -> Sample:
    network = Network(graph).eval()
    x = torch.rand(graph.inputs[0].tensor.shape)
    runs = []
    for _ in range(_WARM_UPS + _RUNS):
        stamps = [clock()]
        network.run([x], after_each=lambda stamps=stamps: stamps.append(clock()))  # type: ignore[misc]
        runs.append([1000 * (after - before) for before, after in pairwise(stamps)])
    # Other work on the machine only ever adds time, so a low run is nearer the truth than the middle one.
    return sample_of(graph, [sorted(times)[1] for times in zip(*runs[_WARM_UPS:])])


def sample_of(graph: Graph, milliseconds: list[float]) -> Sample:
    setting = Setting(batch=graph.batch)
    return [Part(work_of(node, node.macs, setting), time, node) for node, time in zip(graph.nodes, milliseconds)]
