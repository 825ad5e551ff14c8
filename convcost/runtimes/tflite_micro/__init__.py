"""TFLite Micro: the arena that a network needs in RAM, and the size of its file in flash."""

from functools import cached_property
from typing import Any

from convcost.analysis.figures import Certainty, Figure
from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.numbers import formatting
from convcost.runtimes.tflite_micro import kernels
from convcost.runtimes.tflite_micro.converter import converted, file_bytes
from convcost.runtimes.tflite_micro.planner import plan


class Deployment:
    def __init__(self, graph: Graph, dtype: str | None) -> None:
        """`graph` is in its canonical form, with `dtype` applied."""
        if dtype not in (None, "float32", "int8"):
            raise ConvcostError(f"For tflite-micro, --dtype is int8 or float32, not {dtype}.")
        self._graph = graph
        self.program = graph.program or converted(graph)
        self.is_converted = graph.program is not None
        self.plan = plan(self.program)
        self.persistent_bytes = kernels.persistent_bytes(self.program)

    @property
    def warnings(self) -> list[str]:
        return [f"TFLite Micro cannot run it: {self._obstacle}."] if self._obstacle else []

    @cached_property
    def _obstacle(self) -> str:
        return kernels.obstacle_in(self.program)

    def _judged(self, value: Any, is_exact: bool) -> Figure:
        figure = Figure(value, Certainty.EXACT if is_exact and self.is_converted else Certainty.ESTIMATE)
        if self._obstacle:
            return figure.weakened(Certainty.UNKNOWN, self._obstacle)
        if unknown := kernels.unknown_operators(self.program):
            return figure.weakened(Certainty.AT_LEAST, f"what {formatting.listed(unknown, 4)} needs is not known")
        if self._graph.has_unknown_sizes:
            return figure.weakened(Certainty.AT_LEAST, "some sizes depend on the data")
        return figure

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """By the key of their metric."""
        stored = self.program.file_bytes
        return {
            "planned_bytes": self._judged(self.plan.bytes, is_exact=True),
            "arena_bytes": self._judged(self.plan.bytes + self.persistent_bytes, is_exact=False),
            "flash_bytes": self._judged(file_bytes(self.program), False) if stored is None else Figure(stored),
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": "tflite-micro",
            "runtime": "TFLite Micro",
            "converted": self.is_converted,
            "persistent_bytes": self.persistent_bytes,
            "peak_layer": self.plan.peak_layer,
        }
