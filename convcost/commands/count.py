"""`count`: the costs of one model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from convcost.analysis.costs import Costs
from convcost.analysis.figures import Figure
from convcost.analysis.insights import Insight, insights
from convcost.analysis.metrics import BY_KEY, figures_of
from convcost.commands.options import Options
from convcost.commands.result import SCHEMA, Result
from convcost.errors import ConvcostError
from convcost.graph import Graph, Port
from convcost.numbers.exact import exported
from convcost.passes.canonical import canonical
from convcost.passes.precision import with_floats_as
from convcost.passes.until import until
from convcost.readers import Model

if TYPE_CHECKING:
    from convcost.runtimes.eager.forecast import Forecast


def count(model: Model, options: Options) -> "Report":
    """`options` are settled for the model."""
    return Report(read_graph(model, options), options)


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

    def __init__(self, as_read: Graph, options: Options) -> None:
        self.as_read = as_read
        self.options = options
        self.model = as_read.name
        self.symbols = options.symbolic
        self.forecast: Forecast | None = None
        if options.profile:
            from convcost.runtimes.eager import forecast

            self.forecast = forecast.Forecast(options.profile, as_read, options.request.batch is not None)
        graph = canonical(as_read)
        super().__init__(with_floats_as(graph, options.dtype) if options.dtype else graph, self.forecast)

    @property
    def warnings(self) -> list[str]:
        return [*self.graph.warnings, *(self.forecast.warnings if self.forecast else ())]

    @property
    def dtype(self) -> str:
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
            "peak_memory_layer": self.peak_layer,
            "nonlinearities": self.nonlinearities,
            "data_dependent": self.graph.data_dependent,
            "warnings": self.warnings,
            "insights": [insight.to_dict() for insight in self.insights],
            **({"device": self.forecast.to_dict()} if self.forecast else {}),
            "layers": [layer.to_dict() for layer in self.layers],
        }


def port_to_dict(port: Port) -> dict[str, Any]:
    return {"name": port.name, "shape": [exported(size) for size in port.tensor.shape]}
