"""One function for each command. Heavy modules load inside the function that needs them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, Unpack

from convcost.commands.count import Report, count, read_graph
from convcost.commands.limits import parse_limits, with_memory_limit
from convcost.commands.measure.options import check_threads, choose_runtime
from convcost.commands.options import make_options, share_options
from convcost.commands.presentation import Presentation
from convcost.commands.result import Result
from convcost.commands.training.options import TrainingOptions
from convcost.errors import ConvcostError, require_extra, suggestion
from convcost.files import Kind, check_writable, locate, noting_reads, write_file
from convcost.readers import find_model
from convcost.render import FormatPrinter

if TYPE_CHECKING:
    import torch

    from convcost.commands.calibrate.result import Calibration
    from convcost.commands.check.result import Check
    from convcost.commands.compare import Comparison
    from convcost.commands.export import Export
    from convcost.commands.listing import Listing
    from convcost.commands.measure.result import Measurement
    from convcost.commands.sweep.run import Sweep
    from convcost.commands.verify.result import Verification

Variables = Mapping[str, Any] | None
Columns = str | Sequence[str] | None
Limits = Mapping[str, Any] | None
Progress = Callable[[float, float], None] | None  # called with the work done and the work in all
File = str | PathLike[str]
Arguments = ParamSpec("Arguments")
Outcome = TypeVar("Outcome")

CALIBRATION_SECONDS = 70  # with starting torch and fitting, under 90

Result.printer = FormatPrinter()


def _command(function: Callable[Arguments, Outcome]) -> Callable[Arguments, Outcome]:
    """Refuses an option that the command cannot honour, and notes the files that it reads."""
    code = function.__code__
    known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    if "training" in function.__annotations__:
        known += tuple(TrainingOptions.__annotations__)

    @wraps(function)
    def checked(*args: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        for name in options.keys() - known:
            advice = suggestion(name, known, f"It takes {', '.join(known)}.")
            raise ConvcostError(f"{function.__name__} has no option '{name}'.{advice}")
        with noting_reads() as files:
            result = function(*args, **options)
        if isinstance(result, Result):
            given = (each for model in args for each in _listed(model) if isinstance(each, Result))
            result.files_read = files.union(*(each.files_read for each in given))
        return result

    return checked


def _listed(models: Any) -> Iterable[Any]:
    return models.values() if isinstance(models, Mapping) else models if isinstance(models, list | tuple) else [models]


def _at_least(fewest: int, models: tuple[Any, ...], command: str) -> Sequence[Any]:
    listed = models[0] if len(models) == 1 and isinstance(models[0], list | tuple) else models
    if len(listed) < fewest:
        raise ConvcostError(f"{command} needs at least {'one model' if fewest == 1 else 'two models'}.")
    return listed


def _refuse_samples(training: TrainingOptions, command: str) -> None:
    if training.get("samples") is not None:
        raise ConvcostError(f"{command} has no option 'samples': it looks at single steps.")


@_command
def analyze(
    model: Any,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    dtype: str | None = None,
    device: File | None = None,
    symbolic: str | Sequence[str] = (),
    limits: Limits = None,
    *,
    name: str | None = None,
    unit: str | None = None,
    columns: Columns = None,
    caption: str | None = None,
    top: int | None = None,
    chart: str | None = None,
    **training: Unpack[TrainingOptions],
) -> Report:
    """Count a model: a MODEL string, a path, a spec as text or as a dict, a torch.nn.Module or one of its methods.

    `inputs` is a list of shapes or tensors, or a dict of them for keyword arguments. `limits` may hold
    `train_memory`, to ask whether a training step fits it.
    """
    shown = Presentation().changed({"unit": unit, "columns": columns, "caption": caption, "top": top, "chart": chart})
    found = find_model(model)
    options = make_options(inputs, batch, variables, until, dtype, device, symbolic, training)
    report = count(found, with_memory_limit(options, limits or {}).settled_for(found))
    report.model, report.presentation = report.model if name is None else str(name), shown
    return report


@_command
def compare(
    *models: Any,
    depth: int | None = None,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    dtype: str | None = None,
    device: File | None = None,
    symbolic: str | Sequence[str] = (),
    limits: Limits = None,
    name: Sequence[str] = (),
    unit: str | None = None,
    columns: Columns = None,
    caption: str | None = None,
    top: int | None = None,
    chart: str | None = None,
    **training: Unpack[TrainingOptions],
) -> "Comparison":
    """Set models or reports side by side, against the first. A dict gives each its name, and so does `name`."""
    from convcost.commands.compare import Comparison, reports_of

    shown = Presentation().changed({"unit": unit, "columns": columns, "caption": caption, "top": top, "chart": chart})
    if len(models) == 1 and isinstance(models[0], Mapping):
        name, models = name or list(models[0]), (list(models[0].values()),)
    options = make_options(inputs, batch, variables, until, dtype, device, symbolic, training)
    reports = reports_of(_at_least(2, models, "compare"), name, with_memory_limit(options, limits or {}))
    comparison = Comparison(reports, depth)
    comparison.presentation = shown
    return comparison


@_command
def list_builtins() -> "Listing":
    """The built-in specs, counted, and the built-in devices."""
    from convcost.commands.listing import Listing

    return Listing()


@_command
def build(model: Any, inputs: Any = None, variables: Variables = None, until: str | None = None) -> "torch.nn.Module":
    """A spec as a trainable torch module, with fresh weights."""
    found = find_model(model)
    if not found.can_be_built:
        raise ConvcostError(f"build takes a spec, but {found.name} is not one.")
    graph = read_graph(found, make_options(inputs, None, variables, until).settled_for(found))
    require_extra("torch", "Building a module", "torch")
    from convcost.backends.torch.network import Network

    return Network(graph)


@_command
def export(
    model: Any,
    path: File,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    force: bool = False,
) -> "Export":
    """Write a spec to `path`, a .py or an .onnx file. Only with `force` does it replace one."""
    from convcost.commands.export import Export

    found = find_model(model)
    result = Export(found, make_options(inputs, batch, variables, until).settled_for(found), locate(path), force)
    result.write()
    return result


@_command
def verify(
    *models: Any,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    progress: Progress = None,
    **training: Unpack[TrainingOptions],
) -> "Verification":
    """Hold our counts against torch and fvcore."""
    _refuse_samples(training, "verify")
    found = share_options(
        _at_least(1, models, "verify"), make_options(inputs, batch, variables, until, training=training)
    )
    require_extra("torch", "verify", "torch", "fvcore")
    from convcost.commands.verify.run import verify_models

    return verify_models(found, progress)


@_command
def check(
    model: Any = None,
    limits: Limits = None,
    *,
    config: File | None = None,
    update: bool = False,
    against: str | None = None,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    dtype: str | None = None,
    device: File | None = None,
    **training: Unpack[TrainingOptions],
) -> "Check":
    """Hold one model against `limits`, or every model of a config against its limits and baseline.

    `inputs` and the options after it go with a model. The result's `passed` is the verdict.
    """
    from convcost.commands.check.run import check_config, check_model

    model_options = inputs, batch, variables, until, dtype, device
    if model is not None:
        if config is not None or update or against is not None:
            raise ConvcostError("--config, --update and --against work on a whole config. Leave out the MODEL.")
        return check_model(find_model(model), make_options(*model_options, training=training), parse_limits(limits))
    if limits or any(training.values()) or any(value not in (None, (), {}) for value in model_options):
        raise ConvcostError("Limits and model options need a MODEL. With a config, put them in the config.")
    return check_config(None if config is None else locate(config), update, against)


def assert_within(
    model: Any,
    limits: Limits = None,
    *,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    dtype: str | None = None,
    device: File | None = None,
    **more_limits: Any,
) -> Report:
    """Raise AssertionError unless the model is within its limits, as in `assert_within(net, macs="300M")`."""
    __tracebackhide__ = True  # pytest then points at the caller
    training: Any = {name: more_limits.pop(name) for name in TrainingOptions.__annotations__ if name in more_limits}
    every_limit = {**(limits or {}), **more_limits}
    result = check(
        model,
        every_limit,
        inputs=inputs,
        batch=batch,
        variables=variables,
        until=until,
        dtype=dtype,
        device=device,
        **training,
    )
    if not result.passed:
        raise AssertionError(f"\n{result}")
    report = result.models[0].report
    report.files_read = result.files_read
    return report


@_command
def sweep(
    model: Any,
    vary: Mapping[str, Any],
    limits: Limits = None,
    maximize: str | None = None,
    minimize: str | None = None,
    pareto: str | Sequence[str] | None = None,
    progress: Progress = None,
    *,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    dtype: str | None = None,
    device: File | None = None,
    unit: str | None = None,
    caption: str | None = None,
    **training: Unpack[TrainingOptions],
) -> "Sweep":
    """Count every combination of the values in `vary`, each a list or text such as "0.25:2:0.05".

    The result's `designs` are those that fit.
    """
    from convcost.commands.sweep.goals import Aims
    from convcost.commands.sweep.run import Sweep

    found = find_model(model)
    options = make_options(inputs, batch, variables, until, dtype, device, training=training).settled_for(found)
    shown = Presentation().changed({"unit": unit, "caption": caption})
    result = Sweep(found, options, vary, parse_limits(limits), Aims(maximize, minimize, pareto), device, progress)
    result.presentation = shown
    return result


def _check_seconds(seconds: float) -> None:
    if not 0 < seconds <= 3600:
        raise ConvcostError(f"The seconds must be above 0 and at most 3600, not {seconds}.")


@_command
def measure(
    *models: Any,
    on: str | None = None,
    threads: int | None = None,
    seconds: float = 2,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    progress: Progress = None,
    runtime: str | None = None,
    dtype: Any = None,
    **training: Unpack[TrainingOptions],
) -> "Measurement":
    """Time real inference, and with `train` real steps, on `on`: cpu, cuda or mps."""
    _check_seconds(seconds)
    check_threads(threads)
    _refuse_samples(training, "measure")
    options = make_options(inputs, batch, variables, until, dtype, training=training)
    found = share_options(_at_least(1, models, "measure"), options)
    if choose_runtime(runtime, [model for model, _ in found], options, on) == "onnxruntime":
        require_extra("onnxruntime", "Measuring in ONNX Runtime", "onnx", "onnxruntime")
        from convcost.commands.measure import in_onnxruntime

        return in_onnxruntime.measure_models(found, threads, seconds, progress)
    require_extra("torch", "measure", "torch")
    from convcost.commands.measure.in_eager_mode import measure_models

    return measure_models(found, on, threads, seconds, progress)


@_command
def calibrate(
    path: File | None = None,
    threads: int | None = None,
    batch: int = 1,
    seconds: float = CALIBRATION_SECONDS,
    progress: Progress = None,
    runtime: str | None = None,
    dtype: Any = None,
) -> "Calibration":
    """Fit a device profile to this CPU, and write it to `path`."""
    _check_seconds(seconds)
    check_threads(threads)
    options = make_options(batch=batch, dtype=dtype)
    name, batch = Path(path or "this-cpu").stem, options.request.batch or 1
    if path is not None:
        check_writable(Path(path), Kind.PROFILE)
    if choose_runtime(runtime, [], options, None) == "onnxruntime":
        require_extra("onnxruntime", "Calibrating for ONNX Runtime", "onnx", "onnxruntime", "scipy")
        from convcost.commands.calibrate import in_onnxruntime

        result = in_onnxruntime.calibrate_cpu(name, threads, batch, seconds, progress, options.dtype or "float32")
    else:
        require_extra("torch", "calibrate", "torch", "scipy")
        from convcost.commands.calibrate import in_eager_mode

        result = in_eager_mode.calibrate_cpu(name, threads, batch, seconds, progress)
    if path is not None:
        write_file(Path(path), result.render("json"), Kind.PROFILE)
    return result
