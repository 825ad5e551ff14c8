"""Times real inference in PyTorch's eager mode."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from statistics import median
from typing import NamedTuple

import torch

from convcost.backends.torch.network import Network
from convcost.commands.count import Report, count
from convcost.commands.measure.result import Measurement, Steps, Timing
from convcost.commands.measure.steps import time_steps
from convcost.commands.measure.turns import take_turns
from convcost.commands.options import Options
from convcost.commands.real_runs import refuse_a_step_too_large, refuse_inference_too_large, trace_whole
from convcost.errors import ConvcostError
from convcost.readers import Model
from convcost.readers.pytorch.failures import USER_ERRORS, explain
from convcost.readers.pytorch.inputs import Arguments, make_arguments
from convcost.readers.pytorch.process import repeatable
from convcost.readers.pytorch.scopes import Meter, Scopes
from convcost.readers.pytorch.subject import ModelCopy
from convcost.readers.request import Input
from convcost.runtimes.eager.machine import Clock, choose_device, clock_for, hardware_name, runtime_name, using_threads

_BLOCK_RUNS = 3


class _Contender(NamedTuple):
    report: Report
    copy: ModelCopy
    arguments: Arguments
    imports: Callable[[], AbstractContextManager[None]] = nullcontext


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
    with repeatable(), using_threads(threads) as threads, torch.inference_mode(False), torch.no_grad():
        contenders = [_prepare(model, options, device) for model, options in models]
        runs = take_turns([partial(_run, each, clock) for each in contenders], seconds, clock, progress)
        timings = [Timing(each.report, times, _shares(each, clock)) for each, times in zip(contenders, runs)]
        timings = [each._replace(steps=_steps(rival, seconds, clock)) for each, rival in zip(timings, contenders)]
    return Measurement(timings, hardware_name(device), runtime_name(), device.type, threads)


def _prepare(model: Model, options: Options, device: torch.device) -> _Contender:
    if model.can_be_built:
        report = count(model, options)
        refuse_inference_too_large(report)
        _check_room_to_train(report, device)
        copy = ModelCopy.of_our_own(Network(report.as_read).to(device).eval())
        inputs = [Input(port.tensor.shape, port.tensor.dtype) for port in report.graph.inputs]
        return _Contender(report, copy, make_arguments(copy, inputs, device))
    traced, report = trace_whole(model, options, "PyTorch runs a spec or a torch model")
    _check_room_to_train(report, device)
    copy = traced.subject.with_weights()
    with traced.subject.imports():
        copy.evaluate()
        for module in copy.modules:
            module.to(device)
    arguments = make_arguments(copy, traced.inputs, device)
    return _Contender(report, copy, arguments, traced.subject.imports)


def _check_room_to_train(report: Report, device: torch.device) -> None:
    """A GPU that runs out of memory says so. A CPU may take the whole machine down."""
    if device.type != "cuda":
        refuse_a_step_too_large(report)


def _steps(contender: _Contender, seconds: float, clock: Clock) -> Steps | None:
    report = contender.report
    if report.training is None:
        return None
    with contender.imports():
        try:
            return time_steps(contender.copy, contender.arguments, report.training.recipe, report.model, seconds, clock)
        except ConvcostError:
            raise
        except USER_ERRORS as error:
            raise explain(error, f"Training {report.model} failed") from error


def _run(contender: _Contender, clock: Clock) -> float:
    with contender.imports():
        start = clock()
        try:
            contender.arguments.call(contender.copy.entry)
        except USER_ERRORS as error:
            raise explain(error, f"Running {contender.report.model} failed") from error
        return 1000 * (clock() - start)


def _shares(contender: _Contender, clock: Clock) -> dict[str, float]:
    """Each module's share of the time. From runs of their own, since following them costs time too."""
    runs = []
    for _ in range(_BLOCK_RUNS):
        scopes = Scopes(contender.copy.module, contender.copy.modules)
        with contender.imports(), scopes.following():
            meter = Meter(scopes, clock)
            _run(contender, clock)
            meter.settle()
        runs.append(meter.amounts)
    typical = Counter({name: median(run[name] for run in runs) for name in runs[0]})
    return {name: time / (typical.total() or 1) for name, time in typical.items()}
