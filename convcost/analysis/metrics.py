"""The one table of metrics. JSON, limits, baselines, sweeps and pages all read it, so a new metric is one row."""

from collections.abc import Callable
from typing import NamedTuple

from convcost.analysis.costs import Costs
from convcost.analysis.figures import Certainty, Figure
from convcost.graph.fields.field import EVERY_POSITION
from convcost.numbers import units
from convcost.numbers.exact import smallest
from convcost.numbers.units import Unit


class Metric(NamedTuple):
    key: str  # in a report's totals
    label: str
    unit: Unit
    figure: Callable[[Costs], Figure | None]  # None where it was not asked for
    limit: str = ""  # the name that a limit or a goal calls it by, if one can
    grows_with: str = ""  # the figure of a block that adds to it: params, macs or memory
    may_not_grow: bool = False  # past its baseline
    is_minimum: bool = False
    in_totals: bool = True

    @property
    def depends_on_input(self) -> bool:
        return self.grows_with != "params"


def _whether_global(costs: Costs) -> Figure:
    is_global = bool(costs.field.global_through)
    if costs.field.global_through in EVERY_POSITION and not costs.field.meets_every_position:
        return Figure(True, Certainty.AT_MOST)
    return Figure(is_global) if is_global or not costs.lost_at else Figure(False, Certainty.UNKNOWN)


def _narrowest_field(costs: Costs) -> Figure:
    figure = costs.field_figure()
    if costs.field.meets_every_position:
        return Figure(units.GLOBAL)
    if figure.value is None:
        return Figure(None, Certainty.UNKNOWN, figure.reasons or ("this model has no feature map",))
    return figure.with_value(smallest(figure.value))


METRICS = (
    Metric("params", "parameters", units.COUNT, lambda c: Figure(c.params), "params", "params", may_not_grow=True),
    Metric("macs", "MACs", units.COUNT, lambda c: c.of_counted_ops(Figure(c.macs)), "macs", "macs", may_not_grow=True),
    Metric("activations", "activations", units.COUNT, lambda c: c.of_counted_ops(Figure(c.activations)), "activations"),
    Metric("receptive_field", "receptive field", units.SIZES, Costs.field_figure),
    Metric("receptive_field_global", "global field", units.FLAG, _whether_global),
    Metric("receptive_field_exact", "exact field", units.FLAG, lambda c: Figure(c.field.exact)),
    Metric(
        "weight_bytes",
        "weight memory",
        units.BYTES,
        lambda c: Figure(c.weight_bytes),
        "weight_memory",
        "params",
        may_not_grow=True,
    ),
    Metric(
        "peak_memory_bytes", "peak memory", units.BYTES, Costs.peak_figure, "peak_memory", "memory", may_not_grow=True
    ),
    Metric("latency_ms", "latency", units.TIME, Costs.latency_figure, "latency", "macs"),
    Metric("trainable_params", "trainable parameters", units.COUNT, lambda c: Figure(c.trainable_params), "", "params"),
    Metric("flops", "FLOPs", units.COUNT, lambda c: c.of_counted_ops(Figure(2 * c.macs)), "flops", "macs"),
    Metric(
        "min_receptive_field",
        "receptive field",
        units.PIXELS,
        _narrowest_field,
        "min_receptive_field",
        is_minimum=True,
        in_totals=False,
    ),
)
BY_KEY = {metric.key: metric for metric in METRICS}
BY_LIMIT = {metric.limit: metric for metric in METRICS if metric.limit}


def figures_of(costs: Costs) -> dict[str, Figure]:
    """By key."""
    return {metric.key: figure for metric in METRICS if (figure := metric.figure(costs)) is not None}
