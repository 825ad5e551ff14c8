"""Times real inference in ONNX Runtime. Only a torch model needs torch, to be exported."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import onnx

from convcost.analysis.types import types_in
from convcost.backends.onnx import onnx_model, owners_in, refuse_more_than_one_file_holds
from convcost.commands.count import Report, count
from convcost.commands.measure.result import Measurement, Timing
from convcost.commands.measure.turns import take_turns
from convcost.commands.options import Options
from convcost.commands.real_runs import refuse_inference_too_large, refuse_until, trace_whole
from convcost.readers import Model
from convcost.readers.onnx import OnnxModel
from convcost.readers.onnx.names import torch_module
from convcost.runtimes.cpu import cpu_name, usable_cores
from convcost.runtimes.onnxruntime.session import Session, failures_named, feed_for, quantized, runtime_name


class _File(NamedTuple):
    report: Report
    path: Path
    owners: dict[str, str]  # the layer or module of each node and tensor, by its name in the file


def measure_models(
    models: Sequence[tuple[Model, Options]],
    threads: int | None,
    seconds: float,
    progress: Callable[[float, float], None] | None,
    clock: Callable[[], float] = perf_counter,
) -> Measurement:
    threads = threads or usable_cores()
    files, sessions = [], []
    for model, options in models:
        with TemporaryDirectory() as folder:
            files.append(file := _as_a_file(model, options, Path(folder, "model.onnx")))
            with failures_named(model.name):
                path, feed = file.path, feed_for(file.report.as_read)
                if options.dtype == "int8" and "int" not in "".join(types_in(file.report.as_read).weights):
                    path = quantized(path, feed, Path(folder))
                sessions.append(Session(path, feed, threads))

    runs = take_turns([partial(session.milliseconds, clock) for session in sessions], seconds, clock, progress)
    timings = [Timing(file.report, times, each.shares(file.owners)) for file, times, each in zip(files, runs, sessions)]
    return Measurement(timings, cpu_name(), runtime_name(), "cpu", threads)


def _as_a_file(model: Model, options: Options, path: Path) -> _File:
    if model.can_be_built:
        refuse_inference_too_large(report := count(model, options))
        onnx.save(proto := onnx_model(report.as_read), path)
        return _File(report, path, owners_in(proto))
    if isinstance(model, OnnxModel):
        refuse_until(model, options)
        refuse_inference_too_large(report := count(model, options))
        return _File(report, model.path, model.layers_by_name(options.request))
    traced, report = trace_whole(model, options, "measure runs a spec, a torch model or an ONNX file")
    from convcost.backends.torch.exporting import INNER, export_as_onnx

    refuse_more_than_one_file_holds(report.params, report.model)
    refuse_inference_too_large(report)
    nodes = export_as_onnx(traced, path).graph.node
    modules = {name: torch_module(node) for node in nodes for name in (node.name, *node.output)}
    return _File(report, path, {name: module.removeprefix(INNER).lstrip(".") for name, module in modules.items()})
