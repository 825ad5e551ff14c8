"""Limits on figures, for `check` and `sweep`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.metrics import BY_LIMIT, Metric
from convcost.commands.count import Report
from convcost.commands.options import Options
from convcost.errors import ConvcostError, suggestion
from convcost.numbers.exact import Number
from convcost.numbers.units import BYTES, read_amount
from convcost.passes.recipe import Recipe

_DOUBTS = {
    Certainty.AT_LEAST: "it is only a lower bound",
    Certainty.AT_MOST: "it is only an upper bound",
    Certainty.UNKNOWN: "it is unknown",
}


class UnknownFigure(ConvcostError):
    """A limit is on a figure that cannot be judged."""


class MissingDevice(ConvcostError):
    pass


def missing_device(metric: Metric, start: str) -> MissingDevice:
    device = "a device with training prices, such as rtx3090" if metric.is_of_training else "a device"
    if metric.unit is BYTES:
        device = "the device tflite-micro"
    return MissingDevice(f"{start} {metric.label} needs {device}. Give --device, or `device` in the config.")


class Limit(NamedTuple):
    metric: Metric
    value: Number

    def describe(self) -> str:
        return f"{self.metric.label} {'≥' if self.metric.is_minimum else '≤'} {self.metric.unit.short(self.value)}"

    def is_met_by(self, actual: Number) -> Any:
        return actual >= self.value if self.metric.is_minimum else actual <= self.value

    def can_judge(self, figure: Figure) -> bool:
        """A bound decides only where it is on the safe side, and itself meets the limit."""
        if figure.certainty in (Certainty.EXACT, Certainty.ESTIMATE):
            return True
        safe_side = Certainty.AT_LEAST if self.metric.is_minimum else Certainty.AT_MOST
        return figure.certainty is safe_side and bool(self.is_met_by(figure.value))

    def actual_in(self, report: Report) -> Number:
        """The figure that it is held against. One that cannot be judged never passes, so it is an error."""
        figure = report.figures.get(self.metric.key)
        if figure is None:
            raise missing_device(self.metric, "A limit on")
        if not figure.is_for_this_run:
            reason = f"{' and '.join(figure.reasons)}. Give a --batch in that range, and a limit for the whole batch"
        elif not self.can_judge(figure):
            reason = f"{_DOUBTS[figure.certainty]}, since {' and '.join(figure.reasons)}"
        else:
            return figure.value
        raise UnknownFigure(f"{report.model}: cannot check the limit on {self.metric.label}: {reason}.")


def parse_limits(given: Mapping[str, Any] | None) -> list[Limit]:
    limits = []
    for name, amount in (given or {}).items():
        metric = BY_LIMIT.get(name.lower().replace("-", "_"))
        if metric is None:
            advice = suggestion(name, BY_LIMIT, f"The limits are {', '.join(BY_LIMIT)}.")
            raise ConvcostError(f"Unknown limit '{name}'.{advice}")
        value = read_amount(amount, metric.unit.spellings)
        if value is None:
            advice = f"Write a number and a unit, as in {metric.unit.example}."
            raise ConvcostError(f"Cannot read the limit {name} = {amount!r}. {advice}")
        limits.append(Limit(metric, value))
    return limits


def with_limits(options: Options, limits: Sequence[Limit]) -> Options:
    """A limit on a training step asks for one, and that on its memory also for the largest batch."""
    if not any(limit.metric.is_of_training for limit in limits):
        return options
    memory = next((limit.value // 1 for limit in limits if limit.metric.limit == "train_memory"), None)
    return options._replace(recipe=(options.recipe or Recipe())._replace(memory_limit=memory))


def with_memory_limit(options: Options, given: Mapping[str, Any]) -> Options:
    """For a command that judges nothing."""
    limits = parse_limits(given)
    for limit in (limit for limit in limits if limit.metric.limit != "train_memory"):
        raise ConvcostError(f"The only limit here is train_memory. For {limit.metric.limit}, use `convcost check`.")
    if limits and options.symbolic:
        raise ConvcostError("The largest batch needs numbers: --limit cannot be combined with --symbolic.")
    return with_limits(options, limits)
