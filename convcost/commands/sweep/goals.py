"""What makes one design better than another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy

from convcost.analysis.metrics import BY_LIMIT
from convcost.commands.limits import missing_device
from convcost.commands.sweep.evaluate import Figures
from convcost.commands.sweep.grid import Grid
from convcost.errors import ConvcostError, suggestion
from convcost.numbers.units import TIME
from convcost.runtimes.profiles import Profile

_SPELLINGS = {"receptive_field": "min_receptive_field", "field": "min_receptive_field"}
_SPELLINGS |= {metric.key: name for name, metric in BY_LIMIT.items()}


class Goal(NamedTuple):
    name: str  # of a varied variable, or else of a metric
    is_variable: bool
    wants_more: bool

    @property
    def label(self) -> str:
        return self.name if self.is_variable else BY_LIMIT[self.name].label

    def values(self, grid: Grid, figures: Figures, designs: numpy.ndarray) -> numpy.ndarray:
        if not self.is_variable:
            return figures.arrays[BY_LIMIT[self.name].key][designs]
        number = [axis.name for axis in grid.axes].index(self.name)
        return grid.axes[number].exported[grid.positions(designs)[number]].astype(float)

    def ranks(self, grid: Grid, figures: Figures, designs: numpy.ndarray) -> numpy.ndarray:
        """Lower is better."""
        ranks = numpy.unique(self.values(grid, figures, designs), return_inverse=True)[1]
        return -ranks if self.wants_more else ranks


class Aims(NamedTuple):
    """As the caller gave them."""

    maximize: str | None
    minimize: str | None
    pareto: str | Sequence[str] | None

    def objective(self, grid: Grid, profile: Profile | None) -> Goal | None:
        if self.maximize and self.minimize:
            raise ConvcostError("Give --maximize or --minimize, not both. To weigh two things, use --pareto.")
        name = self.maximize or self.minimize
        return _parse_goal(name, grid, profile, bool(self.maximize)) if name else None

    def pareto_goals(self, grid: Grid, profile: Profile | None) -> list[Goal]:
        names = self.pareto.split(",") if isinstance(self.pareto, str) else self.pareto or ()
        if len(names) == 1:
            raise ConvcostError("--pareto takes two or more names, as in --pareto size,macs.")
        return [_parse_goal(name, grid, profile) for name in names]


def _parse_goal(text: str, grid: Grid, profile: Profile | None, wants_more: bool | None = None) -> Goal:
    """Left to itself, more is better for a variable or the field, and less for a cost. `max:` and `min:` overrule."""
    direction, _, name = text.strip().rpartition(":")
    if direction not in ("", "min", "max"):
        raise ConvcostError(f"Cannot read '{text}'. Write NAME, min:NAME or max:NAME.")
    wants_more = direction == "max" if direction else wants_more
    axes = {axis.name: axis for axis in grid.axes}
    if name in axes:
        if not axes[name].is_numeric:
            raise ConvcostError(f"The values of {name} are not numbers, so none is the largest or the smallest.")
        return Goal(name, True, wants_more is not False)
    metric = BY_LIMIT.get(_SPELLINGS.get(name.lower(), name.lower()))
    if metric is None:
        known = [*axes, *BY_LIMIT]
        raise ConvcostError(
            f"'{name}' is not varied, and is no metric.{suggestion(name, known, 'Use ' + ', '.join(known) + '.')}"
        )
    if metric.unit is TIME and not (profile and (profile.training or not metric.is_of_training)):
        raise missing_device(metric, "A goal on")
    return Goal(metric.limit, False, metric.is_minimum if wants_more is None else wants_more)
