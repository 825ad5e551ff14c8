"""A training step on a device, or within a limit."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.layers import Layer
from convcost.analysis.training import Share, TrainingCosts
from convcost.analysis.types import types_in
from convcost.commands.options import Options
from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.numbers.exact import Number, approximate, divide, exported, smallest
from convcost.passes.recipe import Recipe
from convcost.runtimes.eager.card import usable_bytes, workspace_bytes

_FROM_A_FILE = (
    "A file is trained as it is stored. If its exporter folded batch norms or dropped dropout, "
    "the source model needs more memory."
)
_QUANTIZED = "Its quantized weights take no gradient, so they are counted as frozen. Count the float model instead."


class Training(TrainingCosts):
    def __init__(self, graph: Graph, options: Options, at_inference: Graph) -> None:
        """`graph` is the forward pass in training mode."""
        assert options.recipe is not None
        if options.dtype and options.dtype.startswith("int"):
            raise ConvcostError(f"A network cannot be trained in {options.dtype}. Use a float type, or --dtype mixed.")
        self.graph = graph
        self.options = options
        self.profile = options.profile
        self.card_bytes = self.profile.memory if self.profile else None
        self._at_inference = at_inference
        self._pair: Training | None = None
        super().__init__(graph, options.recipe, options.dtype, on_gpu=bool(self.card_bytes) or options.dtype == "mixed")
        always_idle = {owner for owner, _ in at_inference.idle_parameters}
        idle = (owner for owner, weight in graph.idle_parameters if weight.is_trained and owner not in always_idle)
        self.skipped = list(dict.fromkeys(idle))

    def take_a_pair(self, graph: Graph) -> None:
        """The same step at batch 2, for the largest batch. At batch 1, torch can do without some copies."""
        self._pair = Training(graph, self.options, self._at_inference)

    def with_changes(self, recipe: Recipe, dtype: str | None) -> "Training":
        return Training(self.graph, self.options._replace(recipe=recipe, dtype=dtype), self._at_inference)

    @property
    def warnings(self) -> list[str]:
        if not self.graph.was_exported:
            return list(self.graph.warnings)
        is_quantized = any("int" in dtype for dtype in types_in(self.graph).weights)
        return [*self.graph.warnings, _FROM_A_FILE, *([_QUANTIZED] if is_quantized else [])]

    @property
    def has_outputs_outside_the_loss(self) -> bool:
        return len(self.step.flow.backwards) > len(self.step.flow.run_backward)

    @cached_property
    def workspace_bytes(self) -> Number:
        return workspace_bytes(self.step.flow.graph)

    @property
    def fits_the_card(self) -> bool:
        return not self.card_bytes or bool(self.peak_bytes + self.workspace_bytes <= usable_bytes(self.card_bytes))

    @property
    def has_budget(self) -> bool:
        return bool(self.card_bytes) or self.recipe.memory_limit is not None

    @property
    def fits(self) -> bool:
        """Of a lower bound, only "no" is sure."""
        limit = self.recipe.memory_limit
        return self.fits_the_card and (limit is None or bool(self.peak_bytes <= limit))

    @cached_property
    def max_batch(self) -> Number:
        if self._pair and self._pair.max_batch:
            return self._pair.max_batch
        batches = []
        if self.card_bytes:
            batches.append(self.largest_batch_within(usable_bytes(self.card_bytes), self.workspace_bytes))
        if self.recipe.memory_limit is not None:
            batches.append(self.largest_batch_within(self.recipe.memory_limit))
        return smallest(batches)

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """By the key of their metric."""
        peak = self.of_memory(self.peak_bytes, is_modelled=True)
        figures = {
            "forward_macs": self.of_forward_pass(self.forward_macs),
            "backward_macs": self.of_backward_pass(self.backward_macs),
            "saved_bytes": self.of_memory(self.saved_bytes),
            "gradient_bytes": self.of_forward_pass(self.gradient_bytes),
            "optimizer_bytes": self.of_forward_pass(self.optimizer_bytes),
            "train_memory_bytes": peak,
        }
        if self.has_budget:
            certainty = Certainty.AT_MOST if peak.certainty is Certainty.AT_LEAST else peak.certainty
            figures["max_batch"] = Figure(self.max_batch, certainty, peak.reasons)
            if self.pairs_its_samples:
                bound = Certainty.AT_MOST if self.fits else Certainty.AT_LEAST
                figures["max_batch"] = figures["max_batch"].weakened(bound, "it pairs every sample with every other")
        if time := self._step_time():
            figures["step_ms"] = time
        if samples := self.recipe.samples:
            flops = divide(2 * (self.forward_macs + self.backward_macs) * samples, self.batch) // 1
            figures["run_flops"] = self.of_backward_pass(flops)
            if time:
                hours = None if time.value is None else time.value * (samples / 3.6e6) / approximate(self.batch)
                figures["run_hours"] = time.with_value(hours)
        return figures

    def _step_time(self) -> Figure | None:
        if not (self.profile and self.profile.training):
            return None
        from convcost.runtimes.eager.step_time import step_time

        time = step_time(self, self.options.dtype, self.profile.training)
        if time.value is not None and not self.fits_the_card:
            return time.weakened(Certainty.UNKNOWN, "the step does not fit the card")
        return time

    @property
    def samples_per_second(self) -> float | None:
        time = self.figures.get("step_ms")
        return 1000 * self.batch / time.value if time and time.value else None

    def by_layer(self, layers: Sequence[Layer]) -> dict[str, Share]:
        """By the inference graph's names. What only training runs, such as dropout, goes to the layer before it."""
        by_name = {layer.name: layer.name for layer in layers}
        by_name = {node.name: layer.name for layer in layers for node in layer.node.as_read} | by_name
        by_module = {layer.node.origin.module: layer.name for layer in reversed(layers) if layer.node.origin}
        shares = dict.fromkeys(by_name.values(), Share())
        name = layers[0].name
        for node, share in self.by_node().items():
            module = node.origin.module if node.origin else node.name
            name = by_name.get(node.name) or by_name.get(module) or (module and by_module.get(module)) or name
            shares[name] = shares[name].plus(share)
        return shares

    def to_dict(self) -> dict[str, Any]:
        phase, layer = self.peak_moment or (None, None)
        return {
            "optimizer": self.recipe.optimizer,
            "freeze": list(self.recipe.freeze),
            "checkpoint": list(self.recipe.checkpoint),
            "samples": self.recipe.samples,
            "kernels": "cuda" if self.on_gpu else "cpu",
            "weight_bytes": exported(self.weight_bytes),
            "peak_phase": phase,
            "peak_layer": layer,
            "unknown_backward": self.unknown,
            "fits": self.fits if self.has_budget and not (self.fits and self.is_a_bound) else None,
            "samples_per_second": self.samples_per_second,
        }

    @property
    def is_a_bound(self) -> bool:
        return self.figures["train_memory_bytes"].certainty is Certainty.AT_LEAST
