"""The designs that fit, the best of them, and the nearest miss."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy

from convcost.analysis.metrics import BY_LIMIT, METRICS
from convcost.commands.count import Report
from convcost.commands.limits import Limit, missing_device, with_limits
from convcost.commands.options import Options
from convcost.commands.result import SCHEMA, Result
from convcost.commands.sweep.designs import Designs
from convcost.commands.sweep.evaluate import evaluate
from convcost.commands.sweep.goals import Aims, Goal
from convcost.commands.sweep.grid import Grid
from convcost.commands.sweep.pareto import unbeaten
from convcost.numbers.exact import exported
from convcost.passes.recipe import Recipe
from convcost.readers import Model

MOST_SPEC_DESIGNS = 1_000_000
MOST_TRACED_DESIGNS = 10_000  # each is built and traced by itself


class Sweep(Result):
    """Designs are known by their number in the grid. `kept` holds those to show, best first."""

    command = "sweep"

    def __init__(
        self,
        model: Model,
        options: Options,
        vary: Mapping[str, Any],
        limits: list[Limit],
        aims: Aims,
        device: object,
        progress: Callable[[float, float], None] | None,
    ) -> None:
        self.model = model.name
        self.limits = limits
        self.grid = Grid(vary, MOST_SPEC_DESIGNS if model.takes_any_number else MOST_TRACED_DESIGNS)
        self.objective = aims.objective(self.grid, options.profile)
        self.pareto = aims.pareto_goals(self.grid, options.profile)
        ranked = [BY_LIMIT[goal.name] for goal in (self.objective, *self.pareto) if goal and not goal.is_variable]
        for metric in ranked:
            if metric.limit in ("ram", "flash") and not options.is_for_micro:
                raise missing_device(metric, "A goal on")
        if any(metric.is_of_training for metric in ranked):
            options = options._replace(recipe=options.recipe or Recipe())
        options = with_limits(options, limits)
        self._device = device
        self._designs = Designs(model, options, self.grid)
        self.figures = evaluate(self._designs, self.grid, limits, progress)
        for metric in ranked:
            self.figures.reject_unknown(metric)
        self.valid = numpy.flatnonzero(self.figures.is_valid)
        self.fitting = self.valid
        for limit in limits if len(self.valid) else ():
            self.fitting = self.fitting[_meets(limit, self.figures.arrays[limit.metric.key][self.fitting])]
        self.kept = self._choose(self.fitting) if len(self.fitting) else self.fitting
        self.example = self._example()

    def _choose(self, designs: numpy.ndarray) -> numpy.ndarray:
        if self.pareto:
            designs = self.front
        leading = self.objective or (self.pareto and self.pareto[0])
        if not leading:
            return designs
        cheapest = Goal("macs", False, False)  # breaks ties
        return designs[numpy.lexsort([goal.ranks(self.grid, self.figures, designs) for goal in (cheapest, leading)])]

    @property
    def tradeoff(self) -> list[Goal]:
        """Two goals to plot, the cost first: those of --pareto, or else a limited cost against a variable."""
        if self.pareto:
            return sorted(self.pareto[:2], key=lambda goal: goal.wants_more)
        cost = next((limit.metric.limit for limit in self.limits if not limit.metric.is_minimum), "macs")
        gains = [self.objective] if self.objective and self.objective.name != cost else []
        gains += [Goal(axis.name, True, True) for axis in self.grid.axes if axis.is_numeric]
        gains.append(Goal("activations" if cost == "params" else "params", False, True))
        return [Goal(cost, False, False), gains[0]]

    @cached_property
    def front(self) -> numpy.ndarray:
        goals = self.pareto or self.tradeoff
        return self.fitting[unbeaten([goal.ranks(self.grid, self.figures, self.fitting) for goal in goals])]

    @property
    def passed(self) -> bool:
        return len(self.kept) > 0

    @property
    def best(self) -> int | None:
        return int(self.kept[0]) if self.objective and self.passed else None

    @cached_property
    def nearest_miss(self) -> int | None:
        """Where nothing fits, the design whose worst excess is the smallest share of its limit."""
        if self.passed or not len(self.valid):
            return None
        excesses = []
        for limit in self.limits:
            ratio = self.figures.arrays[limit.metric.key][self.valid].astype(float) / (float(limit.value) or 1e-9)
            excesses.append(1 / ratio if limit.metric.is_minimum else ratio)
        return int(self.valid[numpy.lexsort([numpy.sum(excesses, 0), numpy.max(excesses, 0)])[0]])

    def _example(self) -> Report | None:
        """The full report of the design that the result leads with."""
        leading = self.kept[0] if self.passed else self.nearest_miss
        return None if leading is None else self._designs.count(self.grid.variables(int(leading)))

    @property
    def warnings(self) -> list[str]:
        return self.example.warnings if self.example else []

    def count_command(self, design: int) -> str:
        return self._designs.command(self.grid.variables(design), self._device)

    def variable_columns(self, designs: numpy.ndarray) -> dict[str, list[Any]]:
        positions = self.grid.positions(designs)
        return {axis.name: axis.exported[each].tolist() for axis, each in zip(self.grid.axes, positions)}

    def total_columns(self, designs: numpy.ndarray) -> dict[str, list[Any]]:
        if not self.figures.certainties:
            return {metric.key: [] for metric in METRICS if metric.in_totals and not metric.is_of_training}
        return {key: self.figures.column(key, designs) for key in self.figures.certainties[0]}

    def records(self, designs: numpy.ndarray) -> Iterator[dict[str, Any]]:
        variables, totals = self.variable_columns(designs), self.total_columns(designs)
        complete = self.figures.arrays["complete"][designs].tolist() if len(designs) else []
        certainties = [self.figures.certainties[place] for place in self.figures.certainty_of[designs].tolist()]
        for values, figures, is_complete, certainty in zip(
            zip(*variables.values()), zip(*totals.values()), complete, certainties
        ):
            yield {
                "vars": dict(zip(variables, values)),
                "totals": dict(zip(totals, figures)),
                "certainty": certainty,
                "complete": is_complete,
            }

    @property
    def designs(self) -> list[dict[str, Any]]:
        return list(self.records(self.kept))

    def _singled_out(self, design: int | None) -> dict[str, Any] | None:
        return (
            None
            if design is None
            else next(self.records(numpy.array([design]))) | {"command": self.count_command(design)}
        )

    def to_dict(self) -> dict[str, Any]:
        invalid = [
            {
                "designs": count,
                "reason": reason,
                "example": {k: exported(v) for k, v in self.grid.variables(example).items()},
            }
            for reason, example, count in self.figures.rejections.values()
        ]
        forecast = self.example and self.example.forecast
        return {
            "schema": SCHEMA,
            "model": self.model,
            "tried": self.grid.size,
            "fitting": len(self.fitting),
            "limits": {limit.metric.limit: exported(limit.value) for limit in self.limits},
            **({"device": forecast.to_dict()} if forecast else {}),
            "invalid": invalid,
            "best": self._singled_out(self.best),
            "nearest_miss": self._singled_out(self.nearest_miss),
            "designs": self.designs,
        }


def _meets(limit: Limit, values: numpy.ndarray) -> numpy.ndarray:
    if values.dtype.kind == "f":
        return limit._replace(value=float(limit.value)).is_met_by(values)
    whole = -(-limit.value // 1) if limit.metric.is_minimum else limit.value // 1
    return limit._replace(value=whole).is_met_by(values.astype(object) if whole >= 2**63 else values).astype(bool)
