"""The costs of one graph, and how far each can be trusted."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from convcost.analysis.blocks import Block, top_blocks
from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.layers import Analyses, Layer, Timer, count_layers
from convcost.analysis.receptive_field import ReceptiveField
from convcost.graph import Graph, Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import Number, is_plain

# A field that is lost with less than this share of the MACs still to come, as in a detector's decoding, is lost late.
_LATE_SHARE = 10  # percent


class Costs:
    def __init__(self, graph: Graph, timer: Timer | None = None) -> None:
        self.graph = graph
        self._analyses = Analyses(graph, timer)
        self.layers: list[Layer] = count_layers(self._analyses)
        self.params: Number = sum([layer.params for layer in self.layers])
        self.macs: Number = sum([layer.macs for layer in self.layers])
        self.uncounted = list(dict.fromkeys(node.op.kind for node in graph.nodes if not node.op.is_counted))

    @property
    def asked_figures(self) -> Mapping[str, Figure]:
        """Those of a training step or of a microcontroller, by the key of their metric."""
        return {}

    @property
    def complete(self) -> bool:
        return not self.uncounted

    @cached_property
    def blocks(self) -> list[Block]:
        """The top of the tree of layers."""
        return top_blocks(self.layers)

    @cached_property
    def weights(self) -> list[Tensor]:
        return [weight for layer in self.layers for weight in layer.new_parameters]

    @cached_property
    def trainable_params(self) -> Number:
        return self.params - sum([weight.real_numbers for weight in self.weights if not weight.is_trained])

    @cached_property
    def weight_bytes(self) -> Number:
        return sum([weight.bytes for weight in self.weights])

    @cached_property
    def activations(self) -> Number:
        return sum([layer.activations for layer in self.layers])

    @property
    def nonlinearities(self) -> int:
        return sum(node.op.is_activation for node in self.graph.nodes)

    @property
    def peak_memory_bytes(self) -> Number:
        return self._analyses.memory.peak

    @property
    def peak_layer(self) -> str | None:
        if not is_plain(self.peak_memory_bytes):
            return None
        return next((layer.name for layer in self.layers if layer.live_bytes == self.peak_memory_bytes), None)

    @cached_property
    def latency_ms(self) -> Any:
        return sum([time.milliseconds for time in self._analyses.times], 0.0) if self._analyses.timer else None

    @cached_property
    def lost_at(self) -> Layer | None:
        """The first layer whose field could not be followed."""
        return next((layer for layer in self.layers if layer.field.lost), None)

    @cached_property
    def field(self) -> ReceptiveField:
        """The widest local field of any layer. If it was lost late, the widest that is known, as a lower bound."""
        widest = self._analyses.fields.widest_known
        if self.lost_at is None:
            return widest
        macs_after = sum([layer.macs for layer in self.layers if layer.field.lost or layer.is_off_the_path])
        is_late = is_plain(self.macs) and 100 * macs_after < _LATE_SHARE * self.macs
        if is_late and widest.size:
            return widest._replace(exact=False, lost=True, is_upper_bound_too=not widest.exact)
        return self.lost_at.field

    @property
    def output_fields(self) -> list[ReceptiveField]:
        return self._analyses.fields.outputs

    def off_centre_merges(self) -> list[tuple[str, Number]]:
        """By name, and by how many input pixels."""
        return self._analyses.fields.off_centre_merges()

    def of_counted_ops(self, figure: Figure) -> Figure:
        if self.graph.took_the_costlier_branch:
            figure = figure.weakened(Certainty.AT_MOST, "it is for the costlier branch of an If")
        if self.complete:
            return figure
        return figure.weakened(Certainty.AT_LEAST, f"these ops are uncounted: {formatting.listed(self.uncounted)}")

    def _of_known_sizes(self, figure: Figure) -> Figure:
        figure = self.of_counted_ops(figure)
        if self.graph.has_unknown_sizes:
            return figure.weakened(Certainty.AT_LEAST, "some sizes depend on the data")
        return figure

    def peak_figure(self) -> Figure:
        figure = Figure(self.peak_memory_bytes)
        if not self._analyses.memory.is_exact:
            figure = figure.weakened(
                Certainty.AT_MOST, "at some values of the symbols, a layer can reuse the memory of its input"
            )
        return self._of_known_sizes(figure)

    def latency_figure(self) -> Figure | None:
        timer = self._analyses.timer
        return self._of_known_sizes(timer.judged(self.latency_ms)) if timer else None

    def field_figure(self) -> Figure:
        field = self.field
        if self.lost_at:
            reason = f"the axes could not be followed through {self.lost_at.name} ({self.lost_at.op})"
        else:
            reason = "some layers may read less than their whole window"
        return Figure(field.size, field.certainty, () if field.exact else (reason,))
