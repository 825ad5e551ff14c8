"""Times real inference."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from statistics import median
from typing import NamedTuple

import torch

from convcost.counting import Options, count, report_on
from convcost.errors import ConvcostError
from convcost.readers import Model
from convcost.readers.pytorch import trace
from convcost.readers.pytorch.failures import USER_ERRORS, explain
from convcost.readers.pytorch.guard import isolated, keeping_buffers, left_as_found
from convcost.readers.pytorch.inputs import Arguments, make_arguments
from convcost.readers.request import Input
from convcost.report import Report
from convcost.runtime.attribution import attributing
from convcost.runtime.machine import Clock, choose_device, clock_for, hardware_name, runtime_name, using_threads
from convcost.runtime.network import Network
from convcost.timings import Measurement, Timing

_WARM_UPS = 2
_FEWEST_ROUNDS = 5
_MOST_ROUNDS = 500
_BLOCK_RUNS = 3
_MOST_BYTES = 16 * 2**30


class _Contender(NamedTuple):
    report: Report
    module: torch.nn.Module
    arguments: Arguments


def measure_models(
    models: Sequence[tuple[Model, Options]],
    on: str | None,
    threads: int | None,
    seconds: float,
    progress: Callable[[float, float], None] | None,
    clock: Clock | None = None,
) -> Measurement:
    device = choose_device(on or ("cpu" if threads else None))
    clock = clock or clock_for(device)
    with isolated(), using_threads(threads) as threads, ExitStack() as undo:
        contenders = [_prepare(model, options, device) for model, options in models]
        named = [undo.enter_context(left_as_found(each.module, fused=True)) for each in contenders]
        for each in contenders:
            undo.enter_context(keeping_buffers(each.module))
        undo.enter_context(torch.no_grad())
        runs = _interleave(contenders, seconds * len(contenders), clock, progress)
        timings = [
            Timing(each.report, times, _shares(each, modules, clock))
            for each, modules, times in zip(contenders, named, runs)
        ]
    return Measurement(timings, hardware_name(device), runtime_name(), device.type, threads)


def _prepare(model: Model, options: Options, device: torch.device) -> _Contender:
    if model.kind == "onnx":
        raise ConvcostError(f"measure runs a spec or a torch model, and {model.name} is neither. Try count --device.")
    if model.kind == "spec":
        report = count(model, options)
        if report.weight_bytes + report.peak_memory_bytes > _MOST_BYTES:
            raise ConvcostError(f"{model.name} needs over 16 GiB to run, which is the limit. Try count --device.")
        module: torch.nn.Module = Network(report.graph).to(device)
        inputs: Sequence[Input] = [Input(port.tensor.shape) for port in report.graph.inputs]
    else:
        if options.until is not None:
            raise ConvcostError("measure runs a torch model whole, so it cannot take --until.")
        traced = trace(model.target, model.name, model.settle(options.request))
        report, module, inputs = report_on(traced.graph, options), traced.subject.with_weights(), traced.inputs
        if any(weight.device.type != device.type for weight in module.parameters()):
            module = deepcopy(module).to(device)  # the user's own stays where it is
    return _Contender(report, module, make_arguments(module, inputs, on_meta=False, device=device))


def _run(contender: _Contender, clock: Clock) -> float:
    start = clock()
    try:
        contender.arguments.call(contender.module)
    except USER_ERRORS as error:
        raise explain(error, f"Running {contender.report.model} failed") from error
    return 1000 * (clock() - start)


def _interleave(
    contenders: Sequence[_Contender], seconds: float, clock: Clock, progress: Callable[[float, float], None] | None
) -> list[list[float]]:
    """In rounds, so that a slow spell of the machine falls on all alike."""
    for contender in contenders:
        for _ in range(_WARM_UPS):
            _run(contender, clock)
    runs: list[list[float]] = [[] for _ in contenders]
    start = shown = clock()
    for rounds in range(1, _MOST_ROUNDS + 1):
        for contender, times in zip(contenders, runs):
            if len(contenders) > 1:
                _run(contender, clock)  # the one before has emptied the caches, which a model in service would not meet
            times.append(_run(contender, clock))
        now = clock()
        done = min((now - start) / seconds, rounds / _FEWEST_ROUNDS)
        if done >= 1:
            break
        if progress and now - shown > 0.1:
            shown = now
            progress(max(done, rounds / _MOST_ROUNDS), 1)
    return runs


def _shares(contender: _Contender, modules: Sequence[tuple[str, torch.nn.Module]], clock: Clock) -> dict[str, float]:
    """Each module's share of the time. From runs of their own, since the hooks cost time too."""
    runs = []
    for _ in range(_BLOCK_RUNS):
        with attributing(modules, clock) as attribution:
            _run(contender, clock)
        runs.append(attribution.amounts)
    typical = Counter({name: median(run[name] for run in runs) for name in runs[0]})
    return {name: time / (typical.total() or 1) for name, time in typical.items()}
