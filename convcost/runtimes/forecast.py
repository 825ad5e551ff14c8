"""A device's predicted time for each layer of one graph.

Eager mode fuses nothing, so a node of the canonical form takes the time of all the nodes that it was read as. Under
ONNX Runtime, the first node of each kernel takes all of that kernel's time.
"""

from functools import cached_property
from typing import Any, NamedTuple

from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.layers import LayerTime
from convcost.analysis.memory import memory_of
from convcost.errors import ConvcostError
from convcost.graph import Graph, Node
from convcost.numbers import formatting
from convcost.numbers.exact import Number, approximate, is_plain, largest
from convcost.passes.precision import with_floats_as
from convcost.runtimes.eager.card import usable_bytes, workspace_bytes
from convcost.runtimes.eager.work import (
    PER_BATCH,
    SURCHARGES,
    TERMS,
    Setting,
    Work,
    elements_moved,
    float32_tensors,
    is_free,
    rare_kind,
    work_of,
)
from convcost.runtimes.fitness import is_signed, other_precision
from convcost.runtimes.profiles import BYTES_PER_ELEMENT, Profile, Roofline

Waits = dict[str, Number]  # milliseconds, by what is waited for


_WAITS = ("memory", "compute", "launch")


class _Cost(NamedTuple):
    milliseconds: Number
    bytes_moved: Number
    waits: Waits


class OutOfRange(ConvcostError):
    """The profile says nothing about this batch."""


class Forecast:
    def __init__(
        self, profile: Profile, as_read: Graph, graph: Graph, batch_was_given: bool, dtype: str | None = None
    ) -> None:
        """`graph` is the canonical form of `as_read`, before any `dtype`."""
        self.profile = profile
        self._graph = graph
        self.batch = graph.batch
        self.is_per_image = False
        if profile.batch and not profile.holds_for_batch(graph.batch):
            if batch_was_given or graph.batch != 1:
                raise OutOfRange(
                    f"{profile.name} holds for {profile.batches()}, and says nothing about batch {graph.batch}. "
                    "Choose a batch in that range, or leave it out."
                )
            self.batch, self.is_per_image = profile.batch[1], True
        self._unfitted = set(filter(None, [other_precision(profile, graph, dtype)]))
        engines = {"eager": self._in_eager_mode, "eager_cuda": self._on_cuda, "onnxruntime": self._in_onnxruntime}
        self._costs = engines[profile.engine](as_read)

    def _in_eager_mode(self, as_read: Graph) -> dict[Node, _Cost]:
        doubled = float32_tensors(as_read.nodes) if self.profile.precision == "mixed" else frozenset()
        setting = Setting(doubled, self.batch)
        return {node: self._cost_of(node, work_of(node, node.macs, setting)) for node in as_read.nodes}

    def _on_cuda(self, as_read: Graph) -> dict[Node, _Cost]:
        """Here prices are for what a layer takes beyond its roof."""
        from convcost.runtimes.eager.cuda_work import loads_of

        assert self.profile.peak is not None
        costs = {}
        for node, work, moved in loads_of(as_read):
            if unfitted := rare_kind(node, ()):
                self._unfitted.update({unfitted} - {"attention"})
            waits: Waits = dict.fromkeys(_WAITS, 0.0)
            time = self.profile.peak.least_milliseconds(node.macs if work else 0, moved) + self._priced(
                node, work, waits
            )
            costs[node] = _Cost(time, moved, waits | {"launch": 0.0})  # a large batch keeps the GPU busy
        return costs

    def _in_onnxruntime(self, as_read: Graph) -> dict[Node, _Cost]:
        from convcost.runtimes.onnxruntime.work import Target, works_of

        target = Target(self.profile.precision == "int8", self.profile.channel_block, is_signed(self._graph))
        works = works_of(self._graph, target)
        return {kernel.main.as_read[0]: self._cost_of(kernel.main, work) for kernel, work in works}

    @property
    def warnings(self) -> list[str]:
        name = self.profile.name
        warnings = [f"{self._not_fitted()}: its error may be far larger here."] if self._unfitted else []
        if self._graph.was_exported and self.profile.nanoseconds and self.profile.engine != "onnxruntime":
            advice = "For ONNX Runtime's, run `convcost calibrate --runtime onnxruntime`."
            warnings.append(f"{name} gives the time in PyTorch's eager mode, which does not run this file. {advice}")
        if self.profile.batch and self.batch_that_fits is None:
            batch = self.profile.batch[0] if self.is_per_image else self.batch
            warnings.append(f"A batch of {batch} does not fit the memory of {name}, so no real run has this time.")
        return warnings

    def _not_fitted(self) -> str:
        return f"{self.profile.name} was not fitted on {formatting.listed(sorted(self._unfitted))}"

    def judged(self, milliseconds: Any) -> Figure:
        if self.profile.roofline:
            return Figure(milliseconds, Certainty.AT_LEAST, ("a roofline leaves out what a real runtime loses",))
        figure = Figure(milliseconds, Certainty.ESTIMATE)
        if self._unfitted:
            figure = figure.weakened(Certainty.UNKNOWN, self._not_fitted())
        if self.is_per_image:
            reason = f"{self.profile.name} holds for {self.profile.batches()}, and the input's batch is 1"
            figure = figure._replace(reasons=(*figure.reasons, reason), is_for_this_run=False)
        return figure

    def time(self, node: Node) -> LayerTime:
        parts = [self._costs[part] for part in node.as_read if part in self._costs]
        total, moved = sum([part.milliseconds for part in parts], 0.0), sum([part.bytes_moved for part in parts], 0.0)
        if not (is_plain(total) and total):  # a sweep wants only the time
            return LayerTime(total, moved, "")
        bound = max(_WAITS, key=lambda wait: sum([part.waits[wait] for part in parts]))
        if bound != "launch" and (peak := self.profile.peak):  # by its side of the roof's ridge
            bound = "compute" if node.macs / peak.macs_per_second > moved / peak.bytes_per_second else "memory"
        return LayerTime(total, moved, bound)

    def _cost_of(self, node: Node, work: Work) -> _Cost:
        waits: Waits = dict.fromkeys(_WAITS, 0.0)
        moved, roofline = self._bytes_moved(node), self.profile.roofline
        if roofline:
            return _Cost(_on_roofline(roofline, node, moved, waits), moved, waits)
        if unfitted := rare_kind(node, self.profile.nanoseconds or ()) or self._unpriced_kind(node, work):
            self._unfitted.add(unfitted)
        time = self._priced(node, work, waits)
        if peak := self.profile.peak:
            time = largest([time, peak.least_milliseconds(node.macs, moved)])
        return _Cost(time, moved, waits)

    @property
    def _sharing(self) -> int:
        """The images that share one call, and one read of the weights."""
        return self.batch if self.is_per_image else 1

    def _bytes_moved(self, node: Node) -> Number:
        return elements_moved(node, self._sharing) * BYTES_PER_ELEMENT[self.profile.precision]

    def _priced(self, node: Node, work: Work, waits: Waits) -> Number:
        """Its time, which it also adds to `waits`."""
        total: Number = 0.0
        macs = node.macs
        for (kind, term), amount in work.items():
            if price := self.profile.prices_of(kind).get(term):
                time = approximate(amount) * (price * 1e-6 / (self._sharing if term in PER_BATCH else 1))
                total += time
                waits[TERMS[term]] += time
                if term == "tiled_macs":  # a mostly empty tile waits for its data, not for its products
                    idle = approximate(amount - macs) * (price * 1e-6)
                    waits["compute"] -= idle
                    waits["memory"] += idle
        return total

    def _unpriced_kind(self, node: Node, work: Work) -> str:
        """What to call the layer, if no price makes its time grow with its size."""
        if is_free(node):
            return ""
        own = [(kind, term) for kind, term in work if kind not in SURCHARGES]
        if any(term != "calls" and self.profile.prices_of(kind).get(term) for kind, term in own):
            return ""
        return f"{own[-1][0].replace('_', ' ')} layers"

    @cached_property
    def batch_that_fits(self) -> Any:
        """The batch that the time is for. None if its tensors would not fit the device's memory."""
        if not (self.profile.memory and self.profile.batch):
            return self.batch
        weights = {weight for node in self._graph.nodes for each in node.inputs for weight in each.parameters}
        room = usable_bytes(self.profile.memory) - sum([weight.bytes for weight in weights])
        in_its_precision = with_floats_as(self._graph, self.profile.precision)
        peak = memory_of(in_its_precision).peak + workspace_bytes(in_its_precision)
        if not self.is_per_image:
            return self.batch if peak <= room else None
        halves = (max(self.profile.batch[0], self.batch >> times) for times in range(self.batch.bit_length()))
        return next((batch for batch in halves if batch * peak <= room), None)

    def conditions(self, batch: str | None = None, is_one_of_several: bool = False) -> str:
        kind = "a lower bound" if self.profile.roofline else "predicted"
        unit = f"for {batch}" if batch else f"per batch of {self.batch}"
        if self.is_per_image and is_one_of_several:  # the batch that fits one need not fit the next
            unit = "per image in a large batch"
        elif self.is_per_image:
            unit = f"per image at batch {self.batch_that_fits}" if self.batch_that_fits else "per image"
        return f"{kind} for inference, {unit}, on {self.profile.name} ({self.profile.holds_for()})"

    def to_dict(self) -> dict[str, Any]:
        batch = self.batch_that_fits if self.is_per_image else self.batch
        return self.profile.summary() | {"per_image": self.is_per_image, "at_batch": batch}


def _on_roofline(roofline: Roofline, node: Node, moved: Number, waits: Waits) -> Number:
    """A good runtime fuses activations, norms and additions away, so a lower bound leaves them out."""
    if node.op.is_minor or is_free(node):
        return 0.0
    memory, compute = (
        moved * (1000 / roofline.bytes_per_second),
        approximate(node.macs) * (1000 / roofline.macs_per_second),
    )
    waits["memory"] += memory
    waits["compute"] += compute
    waits["launch"] += roofline.overhead_ms
    return largest([memory, compute]) + roofline.overhead_ms
