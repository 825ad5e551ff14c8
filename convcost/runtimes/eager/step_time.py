"""The predicted time of a training step, where a profile's prices hold."""

from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.training import TrainingCosts
from convcost.graph import Node, ops
from convcost.numbers import formatting
from convcost.numbers.exact import Number, approximate
from convcost.runtimes.eager.step_work import work_of_step
from convcost.runtimes.eager.work import is_free, rare_kind
from convcost.runtimes.profiles import Prices, TrainingPrices


def step_milliseconds(costs: TrainingCosts, prices: Prices) -> Number:
    work = work_of_step(costs.step, costs.recipe, costs.gradient_bytes)
    times = [approximate(thirds) * (prices.get(kind, {}).get(term, 0) / 3e6) for (kind, term), thirds in work.items()]
    return sum(times, 0.0)


def layers_in(costs: TrainingCosts) -> int:
    return sum(not is_free(node) for node in costs.step.flow.graph.nodes)


def step_time(costs: TrainingCosts, dtype: str | None, prices: TrainingPrices) -> Figure:
    """It has no value where the prices do not hold."""
    if (dtype or "float32") != prices.precision:
        return no_time(f"its prices are for --dtype {prices.precision}")
    if unfitted := _unfitted_kinds(costs):
        return no_time(f"its prices were not fitted on {formatting.listed(unfitted)}")
    milliseconds = step_milliseconds(costs, prices.nanoseconds)
    least = max(prices.least_ms, prices.least_ms_per_layer * layers_in(costs))
    if milliseconds < least:
        return no_time(f"its prices are for a batch that keeps the card busy, with a step of {least:.0f} ms or more")
    figure = costs.of_backward_pass(milliseconds)
    return figure._replace(certainty=Certainty.ESTIMATE) if figure.certainty is Certainty.EXACT else figure


def no_time(reason: str) -> Figure:
    return Figure(None, Certainty.UNKNOWN, (reason,))


def _unfitted_kinds(costs: TrainingCosts) -> list[str]:
    """Unless they are a trifle, as the 1-D convolution in a channel gate is."""
    rare = [(kind, node.macs) for node in costs.step.flow.graph.nodes if node.op.multiplies and (kind := _rare(node))]
    return sorted({kind for kind, _ in rare}) if 200 * sum(macs for _, macs in rare) > costs.forward_macs else []


def _rare(node: Node) -> str:
    if isinstance(node.op, ops.MatMul) and not (node.data.is_constant or node.inputs[1].is_constant):
        return "attention"
    return rare_kind(node, priced=("transposed_conv",))  # which runs the three kernels of a plain one
