"""How a design's variables reach the model: as spec variables, factory arguments, the batch or the input."""

import shlex
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from convcost.analysis.receptive_field import find_spatial_axes
from convcost.commands.count import Report, count
from convcost.commands.options import Options
from convcost.commands.sweep.grid import Axis, Grid
from convcost.errors import ConvcostError
from convcost.numbers.exact import is_plain
from convcost.readers import Model
from convcost.readers.request import Input, make_request, split_model
from convcost.readers.spec.values import show


class Designs:
    def __init__(self, model: Model, options: Options, grid: Grid) -> None:
        self.model = model
        self.options = options
        names = [axis.name for axis in grid.axes]
        for name in (name for name in names if name in options.request.variables):
            raise ConvcostError(f"{name} is both set and varied. Keep one.")
        special = ("batch", "input") if model.has_its_own_input else ("batch", "input", "size")
        self.special = {name for name in names if name in special and name not in model.variables()}
        model.check_variables(
            [*options.request.variables, *(n for n in names if n not in self.special)], options.request
        )
        self._spatial: list[tuple[Input, tuple[int, ...]]] = []
        if "size" in self.special:
            self._find_spatial_axes(grid)

    def _find_spatial_axes(self, grid: Grid) -> None:
        sizes = next(axis for axis in grid.axes if axis.name == "size")
        if not all(type(size) is int and size > 0 for size in sizes.values):
            raise ConvcostError("Each size must be a whole number of at least 1. For other shapes, vary `input`.")
        first = {name: value for name, value in grid.variables(0).items() if name not in self.special}
        request = self.options.request
        graph = self.model.read(request._replace(variables={**request.variables, **first}, open_size=max(sizes.values)))
        given = [item for item in request.inputs if item.is_shape]
        for number, port in enumerate(graph.inputs):
            item = Input(port.tensor.shape, port.tensor.dtype, given[number].name if number < len(given) else None)
            self._spatial.append((item, find_spatial_axes(graph, port)[-2:]))  # a clip keeps its frames
        if not any(axes for _, axes in self._spatial):
            raise ConvcostError(f"{self.model.name} has no spatial axes for `size` to set. Vary `input` instead.")

    def options_for(self, variables: Mapping[str, Any]) -> Options:
        request = self.options.request
        plain = {name: value for name, value in variables.items() if name not in self.special}
        request = request._replace(variables={**request.variables, **plain})
        if "batch" in self.special:
            batch = variables["batch"]
            request = request._replace(batch=make_request(batch=batch).batch if is_plain(batch) else batch)
        if "input" in self.special:
            request = request._replace(inputs=make_request(show(variables["input"]), None, None).inputs)
        if "size" in self.special:
            resized = [
                item._replace(
                    shape=tuple(variables["size"] if n in axes else size for n, size in enumerate(item.shape))
                )
                for item, axes in self._spatial
            ]
            request = request._replace(inputs=(*resized, *(item for item in request.inputs if not item.is_shape)))
        return self.options._replace(request=request)

    def count(self, variables: Mapping[str, Any]) -> Report:
        return count(self.model, self.options_for(variables))

    def count_unvaried(self) -> Report:
        return count(self.model, self.options)

    def can_be_a_column(self, axis: Axis) -> bool:
        if axis.name in self.special:
            are_batches = axis.name == "batch" and all(type(size) is int and 0 < size < 2**62 for size in axis.values)
            return self.model.takes_any_number and are_batches
        return self.model.takes_any_number and axis.is_numeric

    @property
    def vary_in_batch(self) -> bool:
        return not self.special.isdisjoint(("batch", "input"))

    def command(self, variables: Mapping[str, Any], device: object) -> str:
        """The `count` command that gives this design."""
        request, until, dtype, *_ = self.options_for(variables)
        words = ["convcost", "count", split_model(self.model.name)[0]]
        for name, value in request.variables.items():
            words += ["--set", f"{name}={show(value) if isinstance(value, int | Fraction | str) else value}"]
        for item in request.inputs:
            words += ["--input", item.as_typed()]
        for flag, setting in (("--batch", request.batch), ("--until", until), ("--dtype", dtype), ("--device", device)):
            if setting is not None:
                words += [flag, str(setting)]
        if recipe := self.options.recipe:
            words += recipe.as_typed()
            words += ["--samples", str(recipe.samples)] if recipe.samples else []
            words += [] if recipe.memory_limit is None else ["--limit", f"train_memory={recipe.memory_limit}"]
        return shlex.join(words)
