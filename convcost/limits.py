"""The figures that can be limited, for `check` and `sweep`."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from convcost import phrases
from convcost.amounts import BYTE_UNITS, COUNT_UNITS, TIME_UNITS, read_amount
from convcost.dims import Number, smallest
from convcost.errors import ConvcostError, suggestion
from convcost.report import Report


class Metric(NamedTuple):
    name: str
    key: str  # in a report's totals
    label: str
    of: Callable[[Report], Number]  # None where the figure is unknown
    units: Mapping[str, Number]
    example: str
    short: Callable[[Number], str] = phrases.short
    suffix: str = ""
    is_minimum: bool = False

    def exact(self, value: Number) -> str:
        return phrases.exact(value) + self.suffix

    def pair(self, first: Number, second: Number) -> tuple[str, str]:
        """Both in short, unless they would then look the same."""
        write = self.exact if self.short(first) == self.short(second) and first != second else self.short
        return write(first), write(second)


def _narrowest_field(report: Report) -> Number:
    return report.field.size and smallest(report.field.size)


def _memory(name: str, key: str, label: str, of: Callable[[Report], Number]) -> Metric:
    return Metric(name, key, label, of, BYTE_UNITS, "2MiB or 500KB", phrases.byte_size, " B")


METRICS = {
    metric.name: metric
    for metric in (
        Metric("params", "params", "parameters", lambda report: report.params, COUNT_UNITS, "4M"),
        Metric("macs", "macs", "MACs", lambda report: report.macs, COUNT_UNITS, "300M or 1.5G"),
        Metric("activations", "activations", "activations", lambda report: report.activations, COUNT_UNITS, "10M"),
        _memory("peak_memory", "peak_memory_bytes", "peak memory", lambda report: report.peak_memory_bytes),
        _memory("weight_memory", "weight_bytes", "weight memory", lambda report: report.weight_bytes),
        Metric(
            "latency",
            "latency_ms",
            "latency",
            lambda r: r.latency_ms,
            TIME_UNITS,
            "5ms",
            lambda v: phrases.duration(float(v)),
            " ms",
        ),
        Metric(
            "min_receptive_field",
            "min_receptive_field",
            "receptive field",
            _narrowest_field,
            {"": 1, "px": 1},
            "200",
            phrases.exact,
            "",
            True,
        ),
    )
}


class UnknownFigure(ConvcostError):
    def __init__(self, message: str, metric: Metric) -> None:
        super().__init__(message)
        self.metric = metric


class Limit(NamedTuple):
    metric: Metric
    value: Number

    def describe(self) -> str:
        return f"{self.metric.label} {'≥' if self.metric.is_minimum else '≤'} {self.metric.short(self.value)}"

    def is_met_by(self, actual: Number) -> Any:
        return actual >= self.value if self.metric.is_minimum else actual <= self.value


def find_metric(name: str) -> Metric:
    folded = name.lower().replace("-", "_")
    if folded not in METRICS:
        advice = suggestion(name, METRICS, f"The limits are {', '.join(METRICS)}.")
        if folded == "flops":
            advice = " Limit macs: one MAC is two FLOPs."
        raise ConvcostError(f"Unknown limit '{name}'.{advice}")
    return METRICS[folded]


def parse_limits(given: Mapping[str, Any] | None) -> list[Limit]:
    limits = []
    for name, amount in (given or {}).items():
        metric = find_metric(name)
        is_bare_time = metric.name == "latency" and re.fullmatch(r"[\d.]+", str(amount))
        value = read_amount(f"{amount}ms" if is_bare_time else amount, metric.units)
        if value is None:
            raise ConvcostError(
                f"Cannot read the limit {name} = {amount!r}. Write a number and a unit, as in {metric.example}."
            )
        limits.append(Limit(metric, value))
    return limits


def actual_for(limit: Limit, report: Report) -> Number:
    """The figure that a limit is held against. One that is unknown, or only a bound, cannot pass, so it is an error."""
    metric = limit.metric
    actual = metric.of(report)
    reason = ""
    if metric.name == "latency" and report.forecast is None:
        reason = "it needs a device. Give --device, or `device` in the config"
    elif metric.name == "latency" and report.forecast and report.forecast.is_lower_bound:
        reason = "a roofline is only a lower bound. Use a profile from `convcost calibrate`"
    elif metric.name in ("macs", "activations", "latency", "peak_memory") and not report.complete:
        reason = f"it is only a lower bound, since these ops are uncounted: {phrases.listed(report.uncounted)}"
    elif metric.name in ("peak_memory", "latency") and report.graph.has_unknown_sizes:
        reason = "it is only a lower bound, since some sizes depend on the data"
    elif actual is None:
        reason = "it is unknown for this model"
    elif metric.is_minimum and not report.field.exact:
        reason = "only an upper bound is known for it"
    if reason:
        raise UnknownFigure(f"{report.model}: cannot check the limit on {metric.label}: {reason}.", metric)
    return actual
