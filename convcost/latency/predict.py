"""A device's predicted time for each layer of one graph."""

from collections.abc import Sequence
from typing import Any

from convcost import ops, phrases
from convcost.analysis.layers import Layer, LayerTime
from convcost.dims import Number, approximate, is_plain, largest
from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.latency.profile import BYTES_PER_ELEMENT, Profile, Roofline
from convcost.latency.work import PER_BATCH, STAND_INS, TERMS, Setting, float32_tensors, is_free, work_of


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
        self._setting = Setting(
            float32_tensors(graph.nodes) if profile.precision == "mixed" else frozenset(), self.batch
        )
        self._unusual = sorted({name for node in graph.nodes if (name := _unusual(node.op, profile))})

    @property
    def is_lower_bound(self) -> bool:
        return self.profile.roofline is not None

    @property
    def warnings(self) -> list[str]:
        warning = (
            f"{self.profile.name} was not fitted on {phrases.listed(self._unusual)}: its error may be far larger here."
        )
        return [warning] * bool(self._unusual)

    def time(self, layer: Layer) -> LayerTime:
        node = layer.node
        sharing = self.batch if self.is_per_image else 1  # images that share one call and one read of the weights
        moved = 0.0
        if not is_free(node):
            elements = [approximate(t.elements) / (sharing if t.is_constant else 1) for t in node.inputs + node.outputs]
            moved = sum(elements) * BYTES_PER_ELEMENT[self.profile.precision]
        if self.profile.roofline:
            total, waits = _on_roofline(self.profile.roofline, layer, moved)
        else:
            waits, idle = dict.fromkeys(("memory", "compute", "launch"), 0.0), 0.0
            for (kind, term), amount in work_of(node, layer.macs, self._setting).items():
                if price := self._prices(kind).get(term):
                    waits[TERMS[term]] += approximate(amount) * (price * 1e-6 / (sharing if term in PER_BATCH else 1))
                    if term == "tiled_macs":  # a mostly empty tile waits for its data, not for its products
                        idle += approximate(amount - layer.macs) * (price * 1e-6)
            total = sum(waits.values())
            waits |= {"compute": waits["compute"] - idle, "memory": waits["memory"] + idle}
        # A sweep wants only the time.
        return LayerTime(total, moved, max(waits, key=waits.__getitem__) if is_plain(total) and total else "")

    def roof(self, layers: Sequence[Layer]) -> tuple[float, float]:
        """MACs and bytes a second: as the roofline says, or the best that any of `layers` reaches."""
        if self.profile.roofline:
            return self.profile.roofline[:2]
        rates = [
            (1000 * each.macs / each.time.milliseconds, each.intensity) for each in layers if each.macs and each.time
        ]
        return max(rate for rate, _ in rates), max(rate / intensity for rate, intensity in rates)

    def _prices(self, kind: str) -> dict[str, float]:
        prices = self.profile.nanoseconds or {}
        while kind not in prices and kind in STAND_INS:
            kind = STAND_INS[kind]
        return prices.get(kind, {})

    def _unit(self) -> str:
        return f"per image at batch {self.batch}" if self.is_per_image else f"per batch of {self.batch}"

    def conditions(self) -> str:
        kind = "a lower bound" if self.is_lower_bound else "predicted"
        return f"{kind}, {self._unit()}, on {self.profile.name} ({self.profile.holds_for()})"

    def to_dict(self) -> dict[str, Any]:
        return self.profile.summary() | {"per_image": self.is_per_image, "at_batch": self.batch}


def _on_roofline(roofline: Roofline, layer: Layer, moved: Number) -> tuple[Number, dict[str, Number]]:
    """A good runtime fuses activations, norms and additions away, so a lower bound leaves them out."""
    if layer.node.op.is_minor or is_free(layer.node):
        return 0.0, {}
    waits = {
        "memory": moved * (1000 / roofline.bytes_per_second),
        "compute": approximate(layer.macs) * (1000 / roofline.macs_per_second),
        "launch": roofline.overhead_ms,
    }
    return largest([waits["memory"], waits["compute"]]) + roofline.overhead_ms, waits


def _unusual(op: object, profile: Profile) -> str:
    if profile.nanoseconds is None:
        return ""
    if isinstance(op, ops.Conv):
        if len(op.kernel) != 2 or op.deformable:
            return "deformable convolutions" if op.deformable else f"{len(op.kernel)}-D convolutions"
        return "transposed convolutions" * (op.transposed and "transposed_conv" not in profile.nanoseconds)
    return "attention" if isinstance(op, ops.Attention) else "recurrent layers" * isinstance(op, ops.Recurrent)
