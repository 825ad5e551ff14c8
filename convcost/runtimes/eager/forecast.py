"""A device's predicted time for each layer of one graph.

Eager mode fuses nothing. So a node of the canonical form takes the time of all the nodes that it was read as.
"""

from collections.abc import Sequence
from typing import Any

from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.layers import Layer, LayerTime
from convcost.errors import ConvcostError
from convcost.graph import Graph, Node
from convcost.numbers import formatting
from convcost.numbers.exact import Number, approximate, is_plain, largest
from convcost.runtimes.eager.work import (
    PER_BATCH,
    STAND_INS,
    TERMS,
    Setting,
    float32_tensors,
    is_free,
    rare_kind,
    work_of,
)
from convcost.runtimes.profiles import BYTES_PER_ELEMENT, Profile, Roofline

Waits = dict[str, Number]  # milliseconds, by what is waited for


class OutOfRange(ConvcostError):
    """The profile says nothing about this batch."""


class Forecast:
    def __init__(self, profile: Profile, graph: Graph, batch_was_given: bool) -> None:
        self.profile = profile
        self.batch = graph.batch
        self.is_per_image = False
        if profile.batch and not profile.batch[0] <= graph.batch <= profile.batch[2]:
            if batch_was_given or graph.batch != 1:
                raise OutOfRange(
                    f"{profile.name} holds for {profile.batches()}, and says nothing about batch {graph.batch}. "
                    "Choose a batch in that range, or leave it out."
                )
            self.batch, self.is_per_image = profile.batch[1], True
        doubled = float32_tensors(graph.nodes) if profile.precision == "mixed" else frozenset()
        self._setting = Setting(doubled, self.batch)
        prices = profile.nanoseconds
        self._unfitted = sorted({rare_kind(node, prices) for node in graph.nodes} - {""}) if prices else []

    @property
    def warnings(self) -> list[str]:
        if not self._unfitted:
            return []
        return [f"{self._not_fitted()}: its error may be far larger here."]

    def _not_fitted(self) -> str:
        return f"{self.profile.name} was not fitted on {formatting.listed(self._unfitted)}"

    def judged(self, milliseconds: Any) -> Figure:
        if self.profile.roofline:
            return Figure(milliseconds, Certainty.AT_LEAST, ("a roofline leaves out what a real runtime loses",))
        if self._unfitted:
            return Figure(milliseconds, Certainty.UNKNOWN, (self._not_fitted(),))
        return Figure(milliseconds, Certainty.ESTIMATE)

    def time(self, node: Node) -> LayerTime:
        total: Number = 0.0
        moved: Number = 0.0
        waits: Waits = dict.fromkeys(("memory", "compute", "launch"), 0.0)
        for part in node.as_read:
            own_bytes = self._bytes_moved(part)
            moved += own_bytes
            roofline = self.profile.roofline
            total += _on_roofline(roofline, part, own_bytes, waits) if roofline else self._priced(part, waits)
        # A sweep wants only the time.
        return LayerTime(total, moved, max(waits, key=waits.__getitem__) if is_plain(total) and total else "")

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
        for (kind, term), amount in work_of(node, macs, self._setting).items():
            if price := self._prices(kind).get(term):
                time = approximate(amount) * (price * 1e-6 / (self._sharing if term in PER_BATCH else 1))
                total += time
                waits[TERMS[term]] += time
                if term == "tiled_macs":  # a mostly empty tile waits for its data, not for its products
                    idle = approximate(amount - macs) * (price * 1e-6)
                    waits["compute"] -= idle
                    waits["memory"] += idle
        return total

    def roof(self, layers: Sequence[Layer]) -> tuple[float, float]:
        """MACs and bytes a second: as the roofline says, or the best that any of `layers` reaches."""
        if self.profile.roofline:
            return self.profile.roofline[:2]
        timed = [(layer, time.milliseconds) for layer in layers if layer.macs and (time := layer.time)]
        rates = [(1000 * layer.macs / time, layer.intensity) for layer, time in timed if time]
        return max(rate for rate, _ in rates), max(rate / intensity for rate, intensity in rates)

    def _prices(self, kind: str) -> dict[str, float]:
        prices = self.profile.nanoseconds or {}
        while kind not in prices and kind in STAND_INS:
            kind = STAND_INS[kind]
        return prices.get(kind, {})

    def conditions(self) -> str:
        kind = "a lower bound" if self.profile.roofline else "predicted"
        unit = f"per image at batch {self.batch}" if self.is_per_image else f"per batch of {self.batch}"
        return f"{kind}, {unit}, on {self.profile.name} ({self.profile.holds_for()})"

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
