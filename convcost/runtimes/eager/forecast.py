"""A device's predicted time for each layer of one graph.

Eager mode fuses nothing. So a node of the canonical form takes the time of all the nodes that it was read as.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.layers import Layer, LayerTime
from convcost.errors import ConvcostError
from convcost.graph import Graph, Node
from convcost.numbers import formatting
from convcost.numbers.exact import Number, approximate, is_plain, largest
from convcost.runtimes.eager.work import (
    PER_BATCH,
    STAND_INS,
    SURCHARGES,
    TERMS,
    Setting,
    Work,
    float32_tensors,
    is_free,
    rare_kind,
    work_of,
)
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
    def __init__(self, profile: Profile, graph: Graph, batch_was_given: bool) -> None:
        self.profile = profile
        self.batch = graph.batch
        self.is_per_image = False
        if profile.batch and not profile.holds_for_batch(graph.batch):
            if batch_was_given or graph.batch != 1:
                raise OutOfRange(
                    f"{profile.name} holds for {profile.batches()}, and says nothing about batch {graph.batch}. "
                    "Choose a batch in that range, or leave it out."
                )
            self.batch, self.is_per_image = profile.batch[1], True
        doubled = float32_tensors(graph.nodes) if profile.precision == "mixed" else frozenset()
        self._setting = Setting(doubled, self.batch)
        self._unfitted: set[str] = set()
        self._costs = {node: self._cost_of(node) for node in graph.nodes}

    @property
    def warnings(self) -> list[str]:
        if not self._unfitted:
            return []
        return [f"{self._not_fitted()}: its error may be far larger here."]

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
        parts = [self._costs[part] for part in node.as_read]
        total, moved = sum([part.milliseconds for part in parts], 0.0), sum([part.bytes_moved for part in parts], 0.0)
        if not (is_plain(total) and total):  # a sweep wants only the time
            return LayerTime(total, moved, "")
        return LayerTime(total, moved, max(_WAITS, key=lambda wait: sum([part.waits[wait] for part in parts])))

    def _cost_of(self, node: Node) -> _Cost:
        waits: Waits = dict.fromkeys(_WAITS, 0.0)
        moved, roofline = self._bytes_moved(node), self.profile.roofline
        return _Cost(
            _on_roofline(roofline, node, moved, waits) if roofline else self._priced(node, waits), moved, waits
        )

    @property
    def _sharing(self) -> int:
        """The images that share one call, and one read of the weights."""
        return self.batch if self.is_per_image else 1

    def _bytes_moved(self, node: Node) -> Number:
        if is_free(node):
            return 0.0
        elements = [
            approximate(t.elements) / (self._sharing if t.is_constant else 1) for t in node.inputs + node.outputs
        ]
        return sum(elements) * BYTES_PER_ELEMENT[self.profile.precision]

    def _priced(self, node: Node, waits: Waits) -> Number:
        """Its time, which it also adds to `waits`."""
        total: Number = 0.0
        macs = node.macs
        work = work_of(node, macs, self._setting)
        if unfitted := rare_kind(node, self.profile.nanoseconds or ()) or self._unpriced_kind(node, work):
            self._unfitted.add(unfitted)
        for (kind, term), amount in work.items():
            if price := self._prices(kind).get(term):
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
        if any(term != "calls" and self._prices(kind).get(term) for kind, term in own):
            return ""
        return f"{own[-1][0].replace('_', ' ')} layers"

    def roof(self, layers: Sequence[Layer]) -> tuple[float, float]:
        """MACs and bytes a second: as the roofline says, or the best that any of `layers` reaches."""
        if self.profile.roofline:
            return self.profile.roofline[:2]
        timed = [(layer, time.milliseconds) for layer in layers if layer.macs and (time := layer.time)]
        rates = [(1000 * layer.macs / time, layer.intensity) for layer, time in timed if time]
        return max(rate for rate, _ in rates), max(rate / intensity for rate, intensity in rates)

    def _prices(self, kind: str) -> dict[str, float]:
        prices = self.profile.nanoseconds or {}
        while not prices.get(kind) and kind in STAND_INS:
            kind = STAND_INS[kind]
        return prices.get(kind, {})

    def conditions(self, batch: str | None = None) -> str:
        kind = "a lower bound" if self.profile.roofline else "predicted"
        unit = f"per image at batch {self.batch}" if self.is_per_image else f"per batch of {self.batch}"
        if batch and not self.is_per_image:
            unit = f"for {batch}"
        return f"{kind} for inference, {unit}, on {self.profile.name} ({self.profile.holds_for()})"

    def to_dict(self) -> dict[str, Any]:
        return self.profile.summary() | {"per_image": self.is_per_image, "at_batch": self.batch}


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
