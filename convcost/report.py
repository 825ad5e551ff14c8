"""The costs of one model."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from convcost.analysis.blocks import Block, top_blocks
from convcost.analysis.layers import Layer, count_layers
from convcost.analysis.memory import live_bytes
from convcost.analysis.receptive_field import ReceptiveField, receptive_fields
from convcost.dims import Number, exported, is_plain, largest
from convcost.graph import Graph
from convcost.ops import Uncounted
from convcost.ops.elementwise import NONLINEARITIES
from convcost.result import SCHEMA, Result

if TYPE_CHECKING:
    from convcost.latency.predict import Forecast

DTYPES = ("float32", "float16", "bfloat16", "int8")


class Report(Result):
    def __init__(
        self, graph: Graph, dtype: str | None = None, symbols: tuple[str, ...] = (), forecast: "Forecast | None" = None
    ) -> None:
        self.graph = graph
        self.model = graph.name
        self.symbols = symbols
        self.forecast = forecast
        self._float_dtype = dtype
        self._fields = receptive_fields(graph)
        self.layers: list[Layer] = count_layers(graph, self._fields.layers, live_bytes(graph, dtype))
        if forecast:
            self.layers = [layer._replace(time=forecast.time(layer)) for layer in self.layers]
        self.params: Number = sum([layer.params for layer in self.layers])
        self.macs: Number = sum([layer.macs for layer in self.layers])
        self.uncounted = list(dict.fromkeys(node.op.kind for node in graph.nodes if isinstance(node.op, Uncounted)))

    @property
    def complete(self) -> bool:
        return not self.uncounted

    @property
    def field(self) -> ReceptiveField:
        """The widest local field of any layer."""
        return self._fields.total

    @cached_property
    def blocks(self) -> list[Block]:
        """The top of the tree of layers."""
        return top_blocks(self.layers)

    @property
    def output_fields(self) -> list[ReceptiveField]:
        return self._fields.outputs

    @property
    def warnings(self) -> list[str]:
        return [*self.graph.warnings, *self._fields.warnings, *(self.forecast.warnings if self.forecast else ())]

    @property
    def dtype(self) -> str:
        """What floats are stored as."""
        tensors = (tensor for node in self.graph.nodes for tensor in node.outputs)
        return self._float_dtype or next((tensor.dtype for tensor in tensors if "float" in tensor.dtype), "float32")

    @cached_property
    def activations(self) -> Number:
        return sum([layer.activations for layer in self.layers])

    @cached_property
    def weight_bytes(self) -> Number:
        return sum([p.size_in_bytes(self._float_dtype) for layer in self.layers for p in layer.new_parameters])

    @cached_property
    def peak_memory_bytes(self) -> Number:
        if not self.graph.nodes:
            return sum(port.tensor.size_in_bytes(self._float_dtype) for port in self.graph.inputs)
        return largest([layer.live_bytes for layer in self.layers])

    @property
    def peak_layer(self) -> str | None:
        if not is_plain(self.peak_memory_bytes):
            return None
        return next((layer.name for layer in self.layers if layer.live_bytes == self.peak_memory_bytes), None)

    @property
    def nonlinearities(self) -> int:
        return sum(layer.op in NONLINEARITIES for layer in self.layers)

    @cached_property
    def latency_ms(self) -> Any:
        return sum(layer.time.milliseconds for layer in self.layers if layer.time) if self.forecast else None

    def totals(self) -> dict[str, Any]:
        totals = {
            "params": exported(self.params),
            "macs": exported(self.macs),
            "activations": exported(self.activations),
            "receptive_field": self.field.size and [exported(size) for size in self.field.size],
            "receptive_field_global": bool(self.field.global_through),
            "receptive_field_exact": self.field.exact,
            "weight_bytes": exported(self.weight_bytes),
            "peak_memory_bytes": exported(self.peak_memory_bytes),
        }
        return totals | ({"latency_ms": exported(self.latency_ms)} if self.forecast else {})

    def to_dict(self) -> dict[str, Any]:
        ports = [
            {"name": port.name, "shape": [exported(size) for size in port.tensor.shape]}
            for port in (*self.graph.inputs, *self.graph.outputs)
        ]
        inputs, outputs = ports[: len(self.graph.inputs)], ports[len(self.graph.inputs) :]
        return {
            "schema": SCHEMA,
            "model": self.model,
            "complete": self.complete,
            "uncounted": self.uncounted,
            **({"symbols": list(self.symbols)} if self.symbols else {}),
            "inputs": inputs,
            "outputs": [port | {"receptive_field": f.to_dict()} for port, f in zip(outputs, self.output_fields)],
            "totals": self.totals(),
            "dtype": self.dtype,
            "peak_memory_layer": self.peak_layer,
            "nonlinearities": self.nonlinearities,
            "data_dependent": self.graph.data_dependent,
            "warnings": self.warnings,
            **({"device": self.forecast.to_dict()} if self.forecast else {}),
            "layers": [layer.to_dict() for layer in self.layers],
        }
