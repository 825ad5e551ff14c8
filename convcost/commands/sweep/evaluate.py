"""Counts every design of a grid. A spec runs once for many designs, on columns of numbers."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy

from convcost.analysis.figures import Certainty
from convcost.analysis.metrics import BY_KEY, Metric
from convcost.commands.count import Report
from convcost.commands.limits import Limit, MissingDevice, UnknownFigure
from convcost.commands.sweep.designs import Designs
from convcost.commands.sweep.grid import Grid
from convcost.errors import ConvcostError
from convcost.numbers.columns import Split
from convcost.numbers.exact import exported
from convcost.numbers.units import SIZES, TIME
from convcost.passes.until import NoSuchLayer
from convcost.runtimes.forecast import OutOfRange

_MOST_AT_ONCE = 8192
_CELLS_AT_ONCE = 1_200_000  # designs times layers, which is what memory grows with
_FEWEST_FOR_COLUMNS = 6  # fewer are quicker one by one
MOST_AXES = 3


class Rejection(NamedTuple):
    reason: str  # as it reads for the example
    example: int
    designs: int


class Figures:
    """The totals of every design, one array for each metric."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.is_valid = numpy.zeros(size, bool)
        self.arrays: dict[str, numpy.ndarray] = {}
        self.rejections: dict[str, Rejection] = {}
        self.errors: dict[str, ConvcostError] = {}  # the first of each kind
        self.certainties: list[dict[str, str]] = []  # each distinct one
        self.certainty_of = numpy.zeros(size, numpy.int32)  # by design, its place in that list

    def record(self, designs: numpy.ndarray, report: Report) -> None:
        for key, figure in report.figures.items():
            if BY_KEY[key].unit is SIZES:  # an array for each axis
                sizes = figure.value or ()
                for axis in range(MOST_AXES):
                    self._store(f"{key}.{axis}", designs, exported(sizes[axis]) if axis < len(sizes) else 0)
            else:
                self._store(key, designs, 0 if figure.value is None else exported(figure.value))
                self._store(f"{key}.missing", designs, figure.value is None)
        self._store("complete", designs, report.complete)
        if report.forecast:
            self._store("per_image", designs, report.forecast.is_per_image)
        if (certainty := report.certainty()) not in self.certainties:
            self.certainties.append(certainty)
        self.certainty_of[designs] = self.certainties.index(certainty)
        self.is_valid[designs] = True

    def _store(self, key: str, designs: numpy.ndarray, values: Any) -> None:
        values = numpy.asarray(values)
        if values.dtype.kind == "u":  # past 63 bits
            values = values.astype(object)
        array = self.arrays[key] if key in self.arrays else numpy.zeros(self.size, values.dtype)
        # One design's figure may be a whole number where another's is not.
        self.arrays[key] = array.astype(numpy.result_type(array, values), copy=False)
        self.arrays[key][designs] = values

    def column(self, key: str, designs: numpy.ndarray) -> list[Any]:
        """As in the JSON of `count`."""
        if BY_KEY[key].unit is not SIZES:
            values, missing = self.arrays[key][designs], self.arrays[f"{key}.missing"][designs]
            return (numpy.ma.array(values, mask=missing) if missing.any() else values).tolist()  # masked ones are None
        axes = zip(*(self.arrays[f"{key}.{axis}"][designs].tolist() for axis in range(MOST_AXES)))
        return [[size for size in sizes if size] or None for sizes in axes]

    def certainty_column(self, key: str, designs: numpy.ndarray) -> numpy.ndarray:
        return numpy.array([each[key] for each in self.certainties], object)[self.certainty_of[designs]]

    def reject_unknown(self, metric: Metric) -> None:
        """A guess may not beat a figure that is known."""
        valid = numpy.flatnonzero(self.is_valid)
        key = metric.key if metric.in_totals else "receptive_field"
        unknown = valid[self.certainty_column(key, valid) == Certainty.UNKNOWN] if len(valid) else valid
        if len(unknown) == len(valid) and metric.unit is TIME:  # only those that have no time at all
            unknown = valid[self.arrays[f"{key}.missing"][valid]] if len(valid) else valid
        elif len(unknown) == len(valid):
            return
        if len(unknown):
            self.reject(unknown, UnknownFigure(f"Its {metric.label} is unknown, so it cannot be ranked."))

    def reject(self, designs: numpy.ndarray, error: ConvcostError) -> None:
        reason = str(error).partition("\n")[0]
        kind = re.sub(r"(?<![:\d])\d[\d.,x]*", "", reason)  # the same place and words, whatever the sizes
        known = self.rejections.get(kind, Rejection(reason, int(designs[0]), 0))
        self.errors.setdefault(kind, error)
        self.is_valid[designs] = False
        self.rejections[kind] = known._replace(designs=known.designs + len(designs))


def evaluate(
    designs: Designs, grid: Grid, limits: Sequence[Limit], progress: Callable[[float, float], None] | None
) -> Figures:
    figures = Figures(grid.size)
    liftable = list(map(designs.can_be_a_column, grid.axes))
    # Designs that share the values of these axes are kept together, so that few batches need splitting.
    structural = sum(1 << bit for bit, can_lift in enumerate(liftable) if not can_lift)
    waiting = _ordered(grid, numpy.arange(grid.size), structural)
    at_once = 256 if any(liftable) else 1
    while len(waiting):
        groups, waiting = [waiting[:at_once]], waiting[at_once:]
        deciding = 0
        while groups:
            group = groups.pop()
            try:
                report = designs.count(_variables(grid, group, liftable))
                for limit in limits:
                    limit.actual_in(report)
                figures.record(group, report)
                at_once = max(1, min(_MOST_AT_ONCE, _CELLS_AT_ONCE // (len(report.layers) + 1))) if any(liftable) else 1
            except Split as split:
                deciding |= split.sources
                groups += _groups(group, split.keys)
            except ConvcostError as error:
                if isinstance(error, MissingDevice) or (isinstance(error, OutOfRange) and not designs.vary_in_batch):
                    raise
                figures.reject(group, error)
        if deciding & ~structural:
            structural |= deciding
            waiting = _ordered(grid, waiting, structural)
        if progress:
            progress(grid.size - len(waiting), grid.size)
    _keep_times_alike(figures)
    if not figures.is_valid.any():
        _raise_if_no_design_is_to_blame(figures, designs)
    return figures


def _keep_times_alike(figures: Figures) -> None:
    """A time per image and a time per batch cannot share a column."""
    per_image = figures.arrays.get("per_image")
    if per_image is not None and per_image.any() and not per_image[figures.is_valid].all():
        error = OutOfRange("The device's profile says nothing about batch 1, and other designs are timed per batch.")
        figures.reject(numpy.flatnonzero(per_image), error)


def _raise_if_no_design_is_to_blame(figures: Figures, designs: Designs) -> None:
    """As after a mistyped name. "Nothing fits" would send the user to look at the designs."""
    try:
        designs.count_unvaried()
        unvaried = ""
    except ConvcostError as error:
        unvaried = str(error)
    for first in figures.errors.values():
        if isinstance(first, NoSuchLayer | OutOfRange | UnknownFigure) or str(first) == unvaried:
            raise first


def _ordered(grid: Grid, designs: numpy.ndarray, structural: int) -> numpy.ndarray:
    positions = grid.positions(designs)
    return designs[numpy.lexsort([designs, *(each for bit, each in enumerate(positions) if structural >> bit & 1)])]


def _groups(designs: numpy.ndarray, keys: numpy.ndarray) -> list[numpy.ndarray]:
    order = numpy.argsort(keys, kind="stable")
    ordered = keys[order]
    return numpy.split(designs[order], numpy.flatnonzero(ordered[1:] != ordered[:-1]) + 1)[::-1]


def _variables(grid: Grid, designs: numpy.ndarray, liftable: list[bool]) -> dict[str, Any]:
    variables = {}
    for bit, (axis, positions) in enumerate(zip(grid.axes, grid.positions(designs))):
        if (positions == positions[0]).all():
            variables[axis.name] = axis.values[positions[0]]
        elif liftable[bit] and len(designs) >= _FEWEST_FOR_COLUMNS:
            variables[axis.name] = axis.column(positions, bit)
        else:
            raise Split(positions, 0)
    return variables
