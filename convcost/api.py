"""One function for each command. Heavy modules load inside the function that needs them."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convcost.counting import count, make_options, read_graph, share_options
from convcost.errors import ConvcostError, require_extra
from convcost.files import write_atomically
from convcost.readers import find_model
from convcost.report import Report

if TYPE_CHECKING:
    import torch

    from convcost.comparison import Comparison
    from convcost.gate.check import Check
    from convcost.listing import Listing
    from convcost.search.sweep import Sweep
    from convcost.timings import Calibration, Measurement
    from convcost.verification import Verification

Variables = Mapping[str, Any] | None
Progress = Callable[[float, float], None] | None  # called with the work done and the work in all
File = str | PathLike[str]

CALIBRATION_SECONDS = 70  # with starting torch and fitting, under 90


def analyze(
    model: Any,
    inputs: Any = None,
    batch: int | None = None,
    variables: Variables = None,
    until: str | None = None,
    dtype: str | None = None,
    device: File | None = None,
    symbolic: str | Sequence[str] = (),
) -> Report:
    """Count a model: a MODEL string, a path or a torch.nn.Module.

    `inputs` is a list of shapes or tensors, or a dict of them for keyword arguments.
    """
    return count(find_model(model), make_options(inputs, batch, variables, until, dtype, device, symbolic))


def _models(models: tuple[Any, ...]) -> Sequence[Any]:
    return models[0] if len(models) == 1 and isinstance(models[0], list | tuple) else models


def compare(*models: Any, depth: int | None = None, **options: Any) -> "Comparison":
    """Set models side by side, against the first. `options` are those of `analyze`."""
    from convcost.comparison import Comparison

    if len(_models(models)) < 2:
        raise ConvcostError("compare needs at least two models.")
    return Comparison([count(*each) for each in share_options(_models(models), make_options(**options))], depth)


def list_builtins() -> "Listing":
    """The built-in specs, counted, and the built-in devices."""
    from convcost.listing import Listing

    return Listing()


def build(model: Any, inputs: Any = None, variables: Variables = None, until: str | None = None) -> "torch.nn.Module":
    """A spec as a trainable torch module, with fresh weights."""
    found = find_model(model)
    if found.kind != "spec":
        raise ConvcostError(f"build takes a spec, but {found.name} is not one.")
    graph = read_graph(found, make_options(inputs, None, variables, until))
    require_extra("torch", "Building a module", "torch")
    from convcost.runtime.network import Network

    return Network(graph)


def verify(*models: Any, progress: Progress = None, **options: Any) -> "Verification":
    """Hold our counts against torch and fvcore. `options` are `inputs`, `batch`, `variables` and `until`."""
    if not _models(models):
        raise ConvcostError("verify needs at least one model.")
    found = share_options(_models(models), make_options(**options))
    require_extra("torch", "verify", "torch", "fvcore")
    from convcost.runtime.verify import verify_models

    return verify_models(found, progress)


def check(
    model: Any = None,
    limits: Mapping[str, Any] | None = None,
    *,
    config: File | None = None,
    update: bool = False,
    **options: Any,
) -> "Check":
    """Hold one model against `limits`, or every model of a config against its limits and baseline.

    `options` are those of `analyze`, and go with a model. The result's `passed` is the verdict.
    """
    from convcost.gate.check import check_config, check_model
    from convcost.limits import parse_limits

    if model is not None:
        if config is not None or update:
            raise ConvcostError("--config and --update work on a whole config. Leave out the MODEL.")
        return check_model(model, make_options(**options), parse_limits(limits))
    if limits or any(value not in (None, (), {}) for value in options.values()):
        raise ConvcostError("Limits and model options need a MODEL. With a config, put them in the config.")
    return check_config(None if config is None else Path(config), update)


def assert_within(model: Any, limits: Mapping[str, Any] | None = None, **given: Any) -> Report:
    """For tests: raise AssertionError unless the model is within its limits, as in `assert_within(net, macs="300M")`.

    The other keywords are those of `analyze`.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    options = {
        name: given.pop(name) for name in ("inputs", "batch", "variables", "until", "dtype", "device") if name in given
    }
    result = check(model, {**(limits or {}), **given}, **options)
    if not result.passed:
        raise AssertionError(f"\n{result}")
    return result.models[0].report


def sweep(
    model: Any,
    vary: Mapping[str, Any],
    limits: Mapping[str, Any] | None = None,
    maximize: str | None = None,
    minimize: str | None = None,
    pareto: str | Sequence[str] | None = None,
    progress: Progress = None,
    **options: Any,
) -> "Sweep":
    """Count every combination of the values in `vary`, each a list or text such as "0.25:2:0.05".

    `options` are those of `analyze`. The result's `designs` are those that fit.
    """
    from convcost.limits import parse_limits
    from convcost.search.sweep import Sweep

    if maximize and minimize:
        raise ConvcostError("Give --maximize or --minimize, not both. To weigh two things, use --pareto.")
    objective = (maximize, True) if maximize else (minimize, False) if minimize else None
    goals = pareto.split(",") if isinstance(pareto, str) else pareto or ()
    found, settled = find_model(model), make_options(**options)
    return Sweep(found, settled, vary, parse_limits(limits), objective, goals, options.get("device"), progress)


def _check_seconds(seconds: float) -> None:
    if not 0 < seconds <= 3600:
        raise ConvcostError(f"The seconds must be above 0 and at most 3600, not {seconds}.")


def measure(
    *models: Any,
    on: str | None = None,
    threads: int | None = None,
    seconds: float = 2,
    progress: Progress = None,
    **options: Any,
) -> "Measurement":
    """Time real inference on `on`: cpu, cuda or mps. `options` are `inputs`, `batch`, `variables` and `until`."""
    if not _models(models):
        raise ConvcostError("measure needs at least one model.")
    _check_seconds(seconds)
    found = share_options(_models(models), make_options(**options))
    require_extra("torch", "measure", "torch")
    from convcost.runtime.measure import measure_models

    return measure_models(found, on, threads, seconds, progress)


def calibrate(
    path: File | None = None,
    threads: int | None = None,
    batch: int = 1,
    seconds: float = CALIBRATION_SECONDS,
    progress: Progress = None,
) -> "Calibration":
    """Fit a device profile to this CPU, and write it to `path`."""
    _check_seconds(seconds)
    batch = make_options(batch=batch).request.batch or 1
    require_extra("torch", "calibrate", "torch", "scipy")
    from convcost.runtime.calibrate import calibrate_cpu

    result = calibrate_cpu(Path(path or "this-cpu").stem, threads, batch, seconds, progress)
    if path is not None:
        write_atomically(Path(path), result.render("json"))
    return result
