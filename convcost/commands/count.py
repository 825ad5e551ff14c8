"""`count`: the costs of one model."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from convcost.analysis.blocks import most_expensive
from convcost.analysis.costs import Costs
from convcost.analysis.figures import Certainty, Figure
from convcost.analysis.insights import Insight, insights
from convcost.analysis.layers import Layer
from convcost.analysis.metrics import BY_KEY, figures_of
from convcost.analysis.types import Types, types_in
from convcost.commands.options import Options
from convcost.commands.result import SCHEMA, Result
from convcost.errors import ConvcostError
from convcost.graph import Graph, Port
from convcost.numbers.exact import Number, exported
from convcost.passes.canonical import canonical
from convcost.passes.precision import with_floats_as
from convcost.passes.until import until
from convcost.readers import Model

if TYPE_CHECKING:
    from convcost.analysis.training import Share
    from convcost.commands.training.remedies import Remedy
    from convcost.commands.training.result import Training
    from convcost.runtimes.forecast import Forecast
    from convcost.runtimes.tflite_micro import Deployment


def count(model: Model, options: Options) -> "Report":
    """`options` are settled for the model."""
    return report_of(model, read_graph(model, options), options)


def report_of(model: Model, graph: Graph, options: Options) -> "Report":
    """`graph` has been read from `model`, which is read again if it has a training mode that is asked for."""
    if not (options.recipe and model.has_modes):
        return Report(graph, options)
    request = options.request._replace(in_training=True)
    report = Report(graph, options, read_graph(model, options._replace(request=request)))
    if report.training and report.training.has_budget and graph.batch == 1:
        with suppress(ConvcostError):  # its input may have no batch
            report.training.take_a_pair(read_graph(model, options._replace(request=request._replace(batch=2))))
    return report


def read_graph(model: Model, options: Options) -> Graph:
    """As the reader gives it, up to `until`."""
    request = options.request
    if options.symbolic:
        from convcost.numbers.symbolic import read_with_symbols

        if not model.takes_any_number:
            raise ConvcostError(f"--symbolic needs a spec with variables, but {model.name} is not a spec.")
        graph = read_with_symbols(
            lambda symbols: model.read(request._replace(variables={**request.variables, **symbols})), options.symbolic
        )
    else:
        graph = model.read(request)
    return graph if options.until is None else until(graph, options.until)


class Report(Costs, Result):
    command = "count"

    def __init__(self, as_read: Graph, options: Options, in_training: Graph | None = None) -> None:
        self.as_read = as_read
        self.options = options
        self.model = as_read.name
        self.symbols = options.symbolic
        self.forecast: Forecast | None = None
        self.training: Training | None = None
        if options.recipe:
            from convcost.commands.training import result

            self.training = result.Training(in_training or as_read, options, as_read)
        graph = canonical(as_read)
        # A training step has its verdict at any batch, so there the latency is simply left unknown.
        if options.profile and (not options.recipe or options.profile.holds_for_batch(as_read.batch)):
            from convcost.runtimes import forecast

            has_batch = options.request.batch is not None
            self.forecast = forecast.Forecast(options.profile, as_read, graph, has_batch, options.dtype)
        super().__init__(with_floats_as(graph, options.dtype) if options.dtype else graph, self.forecast)
        self.deployment: Deployment | None = None
        if options.is_for_micro:
            from convcost.runtimes import tflite_micro

            self.deployment = tflite_micro.Deployment(self.graph, options.dtype)

    @property
    def warnings(self) -> list[str]:
        parts = self.graph, self.forecast, self.training, self.deployment
        return list(dict.fromkeys(warning for part in parts if part for warning in part.warnings))

    @cached_property
    def asked_figures(self) -> Mapping[str, Figure]:
        return {key: each for part in (self.training, self.deployment) if part for key, each in part.figures.items()}

    @cached_property
    def trainable_params(self) -> Number:
        return self.training.trainable_params if self.training else super().trainable_params

    @cached_property
    def training_shares(self) -> dict[str, "Share"]:
        """By the layer's name."""
        return self.training.by_layer(self.layers) if self.training else {}

    @cached_property
    def remedies(self) -> list["Remedy"]:
        if not (self.training and self.training.has_budget) or self.training.fits:
            return []
        from convcost.commands.training.remedies import remedies_for

        return remedies_for(self.training, self.blocks, self.training_shares)

    def latency_figure(self) -> Figure | None:
        profile = self.options.profile
        if profile and not self.forecast:
            return Figure(None, Certainty.UNKNOWN, (f"{profile.name} holds for {profile.batches()}",))
        return super().latency_figure()

    @property
    def dtype(self) -> str:
        """That of most activations."""
        quantized = [dtype for dtype in self.types.activations[:1] if "int" in dtype and self.weights]
        return self.options.dtype or next(iter(quantized), self.float_dtype)

    @cached_property
    def types(self) -> Types:
        return types_in(self.graph)

    @property
    def float_dtype(self) -> str:
        """What floats are stored as."""
        floats = (tensor.dtype for node in self.graph.nodes for tensor in node.outputs if "float" in tensor.dtype)
        return self.options.dtype or next(floats, "float32")

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """By the key of their metric."""
        return figures_of(self)

    @cached_property
    def insights(self) -> list[Insight]:
        return insights(self)

    def totals(self) -> dict[str, Any]:
        return {key: BY_KEY[key].unit.export(each.value) for key, each in self.figures.items() if BY_KEY[key].in_totals}

    def certainty(self) -> dict[str, str]:
        return {key: figure.certainty.value for key, figure in self.figures.items() if BY_KEY[key].in_totals}

    def to_dict(self) -> dict[str, Any]:
        outputs = zip(self.graph.outputs, self.output_fields)
        return {
            "schema": SCHEMA,
            "model": self.model,
            "complete": self.complete,
            "uncounted": self.uncounted,
            **({"symbols": list(self.symbols)} if self.symbols else {}),
            "inputs": list(map(port_to_dict, self.graph.inputs)),
            "outputs": [port_to_dict(port) | {"receptive_field": field.to_dict()} for port, field in outputs],
            "totals": self.totals(),
            "certainty": self.certainty(),
            "dtype": self.dtype,
            "types": self.types._asdict(),
            "peak_memory_layer": self.peak_layer,
            "nonlinearities": self.nonlinearities,
            "data_dependent": self.graph.data_dependent,
            "warnings": self.warnings,
            "insights": [insight.to_dict() for insight in self.insights],
            **({"top": self._top_to_dict(self.presentation.top)} if self.presentation.top else {}),
            **self._options_to_dict(),
            "layers": list(map(self._layer_to_dict, self.layers)),
        }

    def _top_to_dict(self, count: int) -> list[dict[str, Any]]:
        ranked = most_expensive(self.layers, count)
        return [{"rank": rank, **self._layer_to_dict(block.layers[0])} for rank, block in ranked]

    def _options_to_dict(self) -> dict[str, Any]:
        table: dict[str, Any] = {}
        if self.options.profile:
            table["device"] = self.forecast.to_dict() if self.forecast else self.options.profile.summary()
        if self.deployment:
            table["device"] = self.deployment.to_dict()
        if self.training:
            table["training"] = self.training.to_dict() | {"remedies": [each.to_dict() for each in self.remedies]}
        return table

    def _layer_to_dict(self, layer: Layer) -> dict[str, Any]:
        if not self.training:
            return layer.to_dict()
        share = self.training_shares[layer.name]
        return layer.to_dict() | {key: exported(value) for key, value in share._asdict().items()}


def port_to_dict(port: Port) -> dict[str, Any]:
    return {"name": port.name, "shape": [exported(size) for size in port.tensor.shape]}
