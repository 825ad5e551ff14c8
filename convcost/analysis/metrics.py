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
    is_of_training: bool = False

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


def _of_training(key: str, label: str, unit: Unit, limit: str = "", may_not_grow: bool = False) -> Metric:
    def figure(costs: Costs) -> Figure | None:
        return costs.asked_figures.get(key)

    return Metric(key, label, unit, figure, limit, may_not_grow=may_not_grow, is_of_training=True)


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
    Metric("latency_ms", "latency", units.TIME, lambda c: c.latency_figure(), "latency", "macs"),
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
    _of_training("forward_macs", "forward MACs", units.COUNT),
    _of_training("backward_macs", "backward MACs", units.COUNT, "backward_macs", may_not_grow=True),
    _of_training("saved_bytes", "saved activations", units.BYTES),
    _of_training("gradient_bytes", "gradients", units.BYTES),
    _of_training("optimizer_bytes", "optimizer state", units.BYTES),
    _of_training("train_memory_bytes", "training memory", units.BYTES, "train_memory", may_not_grow=True),
    _of_training("max_batch", "largest batch", units.COUNT),
    _of_training("step_ms", "step time", units.TIME, "step_time"),
    _of_training("run_flops", "FLOPs of the run", units.COUNT),
    _of_training("run_hours", "time of the run", units.HOURS),
    Metric("planned_bytes", "planned arena", units.BYTES, lambda c: c.asked_figures.get("planned_bytes")),
    Metric("arena_bytes", "RAM", units.BYTES, lambda c: c.asked_figures.get("arena_bytes"), "ram", "memory", True),
    Metric("flash_bytes", "flash", units.BYTES, lambda c: c.asked_figures.get("flash_bytes"), "flash", "params", True),
)
BY_KEY = {metric.key: metric for metric in METRICS}
BY_LIMIT = {metric.limit: metric for metric in METRICS if metric.limit}


def figures_of(costs: Costs) -> dict[str, Figure]:
    """By key."""
    return {metric.key: figure for metric in METRICS if (figure := metric.figure(costs)) is not None}
