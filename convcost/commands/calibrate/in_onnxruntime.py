"""Times generated networks in ONNX Runtime, kernel by kernel."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import onnx

from convcost.backends.onnx import onnx_model, owners_in
from convcost.commands.calibrate.fitting import Part, Sample, collect, fit_profile
from convcost.commands.calibrate.result import Calibration
from convcost.graph import Graph
from convcost.numbers import formatting
from convcost.passes.canonical import canonical
from convcost.runtimes.cpu import cpu_name, usable_cores
from convcost.runtimes.onnxruntime.layouts import REORDER, Target
from convcost.runtimes.onnxruntime.session import (
    LAYOUT,
    Session,
    channel_block,
    failures_named,
    feed_for,
    quantized,
    runtime_name,
)
from convcost.runtimes.onnxruntime.work import works_of
from convcost.runtimes.profiles import Profile
from convcost.runtimes.samples import sample_network

_RUNS = 5
_SIGNED_EVERY = 3
_WIDEST_DENSE = {"float32": 4000, "int8": 2000}  # large weights take seconds to quantize


def calibrate_cpu(
    name: str,
    threads: int | None,
    batch: int,
    seconds: float,
    progress: Callable[[float, float], None] | None,
    precision: str = "float32",
    clock: Callable[[], float] = perf_counter,
) -> Calibration:
    threads, block = threads or usable_cores(), channel_block()

    def time_network(seed: int) -> Sample:
        graph = sample_network(seed, batch, _WIDEST_DENSE[precision])
        target = Target(precision == "int8", block, precision == "int8" and (seed + 1) % _SIGNED_EVERY == 0)
        return sample_of(graph, target, time_layers(graph, target, threads, clock))

    runtime = f"{runtime_name()}, {formatting.counted(threads, 'thread')}"
    profile = Profile(name, cpu_name(), precision, "convcost calibrate", runtime, (batch,) * 3)
    samples = collect(time_network, seconds, progress, clock)
    return fit_profile(profile._replace(engine="onnxruntime", channel_block=block), samples)


def time_layers(graph: Graph, target: Target, threads: int, clock: Callable[[], float]) -> dict[str, float]:
    """Milliseconds by the layer's name."""
    model, feed = onnx_model(graph), feed_for(graph)
    with TemporaryDirectory() as folder, failures_named(graph.name):
        onnx.save(model, path := Path(folder, "model.onnx"))
        path = quantized(path, feed, Path(folder), target.is_signed) if target.is_quantized else path
        session = Session(path, feed, threads)
    runs = sorted(session.milliseconds(clock) for _ in range(_RUNS))
    # Other work on the machine only ever adds time, so a low run is nearer the truth than the middle one.
    return {name: share * runs[1] for name, share in session.shares(owners_in(model)).items()}


def sample_of(graph: Graph, target: Target, milliseconds: dict[str, float]) -> Sample:
    """The profiler does not say whose layout a copy changes, so all the copies are one part."""
    parts, copies = [], Counter[tuple[str, str]]()
    for kernel, work in works_of(canonical(graph), target):
        copies.update({key: amount for key, amount in work.items() if key[0] == REORDER})
        if time := sum(milliseconds.get(part.name, 0) for node in kernel.nodes for part in node.as_read):
            parts.append(Part({key: amount for key, amount in work.items() if key[0] != REORDER}, time, kernel.main))
    return [*parts, Part(dict(copies), milliseconds[LAYOUT])] if LAYOUT in milliseconds else parts
