"""What `verify` and `measure` ask of a model before they run it for real."""

from typing import TYPE_CHECKING

from convcost.commands.count import Report, report_of
from convcost.commands.options import Options
from convcost.errors import ConvcostError
from convcost.numbers.formatting import byte_size
from convcost.readers import Model
from convcost.readers.model import MOST_BYTES_FOR_REAL

if TYPE_CHECKING:
    from convcost.readers.pytorch.tracing import Traced


def refuse_until(model: Model, options: Options) -> None:
    """Only a spec can be built in part."""
    if options.until is not None:
        raise ConvcostError(f"{model.name} can only be run whole, so it cannot take --until.")


def trace_whole(model: Model, options: Options, what_runs: str) -> "tuple[Traced, Report]":
    refuse_until(model, options)
    traced = model.trace(options.request)
    if traced is None:
        raise ConvcostError(f"{what_runs}, and {model.name} is not one.")
    return traced, report_of(model, traced.graph, options)


def refuse_inference_too_large(report: Report) -> None:
    needed = report.weight_bytes + report.peak_memory_bytes
    _refuse_past_the_limit(f"Running {report.model}", needed, "Try count --device.")


def refuse_a_step_too_large(report: Report) -> None:
    if report.training:
        _refuse_past_the_limit(f"A real step of {report.model}", report.training.peak_bytes, "Give a smaller --batch.")


def _refuse_past_the_limit(run: str, needed: int, advice: str) -> None:
    if needed > MOST_BYTES_FOR_REAL:
        raise ConvcostError(
            f"{run} needs {byte_size(needed)}, past the limit of {byte_size(MOST_BYTES_FOR_REAL)}. {advice}"
        )
