"""The costs of one training step, and how far each can be trusted."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.memory import live_bytes_of
from convcost.graph import Graph, Node, Tensor
from convcost.numbers import formatting
from convcost.numbers.exact import Number, is_plain, largest, smallest
from convcost.passes.recipe import OPTIMIZERS, Recipe
from convcost.passes.training import training_step


class Share(NamedTuple):
    """One layer's part of a step."""

    saved_bytes: Number = 0
    backward_macs: Number = 0

    def plus(self, other: "Share") -> "Share":
        return Share(self.saved_bytes + other.saved_bytes, self.backward_macs + other.backward_macs)


class TrainingCosts:
    def __init__(self, graph: Graph, recipe: Recipe, dtype: str | None, on_gpu: bool) -> None:
        """`graph` is the forward pass in training mode."""
        self.recipe = recipe
        self.batch = graph.batch
        self.on_gpu = on_gpu
        self.step = training_step(graph, recipe, dtype, on_gpu)
        self._sizes: dict[tuple[int, str], Number] = {}
        flow = self.step.flow
        self.forward_macs: Number = sum(map(flow.macs_of, flow.graph.nodes))
        self.backward_macs: Number = sum([flow.backwards[node].macs for node in flow.run_backward])
        self.backward_macs += sum(map(flow.macs_of, self.step.run_again))
        self.saved_bytes = self._total(self.step.saved)
        self.gradient_bytes = self._total(self.step.trained)
        self.optimizer_bytes = OPTIMIZERS[recipe.optimizer].states * self.gradient_bytes
        self.unknown = flow.unknown()
        self.skipped: list[str] = []  # layers with trained weights that run at inference, but not in the step followed

    def _size(self, tensor: Tensor) -> Number:
        """Most tensors share a shape with others, and in a sweep each product is work on whole columns."""
        key = id(tensor.shape), tensor.dtype
        if tensor.stored is not None:
            return tensor.bytes
        if key not in self._sizes:
            self._sizes[key] = tensor.bytes
        return self._sizes[key]

    def _total(self, tensors: Iterable[Tensor]) -> Number:
        return sum(map(self._size, tensors))

    @cached_property
    def weights(self) -> list[Tensor]:
        return [tensor for tensor in self.step.lasting if tensor.parameters]

    @property
    def weight_bytes(self) -> Number:
        return self._total(self.weights)

    @property
    def trainable_params(self) -> Number:
        return sum([weight.real_numbers for weight in self.weights if weight.is_trained and weight.is_real_or_complex])

    @cached_property
    def lasting_bytes(self) -> Number:
        return self._total(self.step.lasting) + self.optimizer_bytes

    @cached_property
    def _live(self) -> list[Number]:
        return live_bytes_of(self.step.graph, self._size)

    @property
    def bytes_at_each_moment(self) -> list[Number]:
        """By the node of the step."""
        return [self.lasting_bytes + live for live in self._live]

    @cached_property
    def peak_bytes(self) -> Number:
        return self.lasting_bytes + largest(self._live)

    @property
    def peak_moment(self) -> tuple[str, str] | None:
        """The phase, and the layer."""
        if not is_plain(*self._live):
            return None
        node = self.step.graph.nodes[self._live.index(max(self._live))]
        return node.op.kind, node.name

    @cached_property
    def _by_batch(self) -> list[tuple[Number, Number]]:
        """At each moment that might be the peak: the bytes that do not grow with the batch, and those that do."""
        of_input = self._total(tensor for tensor in self.step.lasting if not tensor.is_constant)
        fixed = live_bytes_of(self.step.graph, lambda tensor: self._size(tensor) if tensor.is_constant else 0)
        lasting = self.lasting_bytes - of_input
        moments = zip(self.step.graph.nodes, fixed, self._live)
        return [(lasting + own, of_input + live - own) for node, own, live in moments if node.outputs]

    def largest_batch_within(self, budget: Number, workspace: Number = 0) -> Number:
        """0 if not even one sample fits. `workspace` is for this step's batch, and grows with it."""
        batches = [
            (budget - fixed) * self.batch // largest([growing + workspace, 1]) for fixed, growing in self._by_batch
        ]
        return largest([smallest(batches), 0])

    @property
    def pairs_its_samples(self) -> bool:
        """As a contrastive loss does. Its memory then grows faster than the batch."""
        products = (node for node in self.step.flow.graph.nodes if node.op.multiplies and node.origin)
        return any(
            node.output.shape == (self.batch, self.batch) and not any(tensor.is_constant for tensor in node.inputs)
            for node in products
        )

    def peak_at(self, batch: int) -> int:
        return max(fixed + growing * batch // self.batch for fixed, growing in self._by_batch)

    def by_node(self) -> dict[Node, Share]:
        """A block that several nodes keep belongs to the first."""
        flow = self.step.flow
        saved = dict.fromkeys(flow.graph.nodes, 0)
        macs = saved | {node: flow.backwards[node].macs for node in flow.run_backward}
        for block, node in self.step.saved.items():
            saved[node] += self._size(block)
        for node in self.step.run_again:
            macs[node] += flow.macs_of(node)
        return {node: Share(saved[node], macs[node]) for node in flow.graph.nodes}

    def of_forward_pass(self, value: Number) -> Figure:
        figure = Figure(value)
        graph = self.step.flow.graph
        if uncounted := sorted({node.op.kind for node in graph.nodes if not node.op.is_counted}):
            figure = figure.weakened(Certainty.AT_LEAST, f"these ops are uncounted: {formatting.listed(uncounted)}")
        if self.skipped:
            reason = f"these layers were skipped in the step that was followed: {formatting.listed(self.skipped, 3)}"
            figure = figure.weakened(Certainty.AT_LEAST, reason)
        return figure

    def of_backward_pass(self, value: Number) -> Figure:
        figure = self.of_forward_pass(value)
        if self.unknown:
            reason = f"the backward pass of {formatting.listed(self.unknown)} is not known in full"
            figure = figure.weakened(Certainty.AT_LEAST, reason)
        return figure

    def of_memory(self, value: Number, is_modelled: bool = False) -> Figure:
        """A peak is modelled: it rests on when autograd lets go of each gradient, and on what a kernel holds."""
        figure, graph = self.of_backward_pass(value), self.step.flow.graph
        if graph.has_unknown_sizes:
            figure = figure.weakened(Certainty.AT_LEAST, "some sizes depend on the data")
        if figure.certainty is Certainty.EXACT and (is_modelled or graph.was_exported or graph.has_fixed_mode):
            return figure._replace(certainty=Certainty.ESTIMATE)
        return figure
