"""Every layer's costs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from convcost.analysis.figures import Figure
from convcost.analysis.memory import Memory, memory_of
from convcost.analysis.receptive_field import Fields, ReceptiveField
from convcost.graph import Graph, Node, Op, Tensor, UniqueNames, ops
from convcost.numbers.exact import Number, Shape, exported

UNUSED = ops.Unused("unused")


class LayerTime(NamedTuple):
    milliseconds: Any
    bytes_moved: Any
    bound: str  # compute, memory or launch


class Timer(Protocol):
    """What a runtime has to give, for a graph to have a latency."""

    def time(self, node: Node) -> LayerTime: ...

    def judged(self, milliseconds: Any) -> Figure: ...


class Analyses:
    """Each is worked out for the whole graph, when a figure first needs it."""

    def __init__(self, graph: Graph, timer: Timer | None) -> None:
        self.graph = graph
        self.timer = timer

    @cached_property
    def fields(self) -> Fields:
        return Fields(self.graph)

    @cached_property
    def memory(self) -> Memory:
        return memory_of(self.graph)

    @cached_property
    def times(self) -> list[LayerTime]:
        return list(map(self.timer.time, self.graph.nodes)) if self.timer else []


class Layer(NamedTuple):
    node: Node
    new_parameters: tuple[Tensor, ...]  # those that no earlier layer used
    params: Number
    macs: Number
    analyses: Analyses
    place: int | None  # among the graph's nodes; None for parameters that never ran

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def op(self) -> str:
        return self.node.op.kind

    @property
    def has_run(self) -> bool:
        return self.place is not None

    @property
    def is_off_the_path(self) -> bool:
        """Nothing that it reads can be traced back to the model's input."""
        return self.has_run and self.node.output.is_constant

    @property
    def output_shape(self) -> Shape:
        return self.node.output.shape if self.has_run else ()

    @property
    def activations(self) -> Number:
        return self.node.op.activations(self.node)

    @property
    def field(self) -> ReceptiveField:
        return ReceptiveField() if self.place is None else self.analyses.fields.layers[self.place]

    @property
    def live_bytes(self) -> Number:
        return 0 if self.place is None else self.analyses.memory.live[self.place]

    @property
    def time(self) -> LayerTime | None:
        if self.analyses.timer is None:
            return None
        return LayerTime(0.0, 0.0, "") if self.place is None else self.analyses.times[self.place]

    @property
    def intensity(self) -> float:
        return intensity_of([self])

    def to_dict(self) -> dict[str, Any]:
        result = {
            "name": self.name,
            "op": self.op,
            "output_shape": [exported(size) for size in self.output_shape],
            "params": exported(self.params),
            "macs": exported(self.macs),
            "activations": exported(self.activations),
            "receptive_field": self.field.to_dict(),
        }
        if time := self.time:
            result |= {"latency_ms": time.milliseconds, "intensity": self.intensity, "bound": time.bound}
        return result


def intensity_of(layers: Sequence[Layer]) -> float:
    """MACs per byte moved."""
    moved = sum(time.bytes_moved for layer in layers if (time := layer.time))
    return sum(layer.macs for layer in layers) / moved if moved else 0.0


def count_layers(analyses: Analyses) -> list[Layer]:
    seen: set[Tensor] = set()
    layers = []
    macs: dict[tuple[Op, int], Number] = {}  # a spec's equal layers share their op and their shape
    for place, node in enumerate(analyses.graph.nodes):
        new, params = [], 0
        for tensor in node.inputs:
            for parameter in tensor.parameters:
                if parameter not in seen:
                    seen.add(parameter)
                    new.append(parameter)
                    params += parameter.real_numbers
        own: Number = 0
        if node.op.multiplies:
            key = node.op, id(node.outputs[0].shape)
            own = macs[key] = macs[key] if node.origin is None and key in macs else node.macs
        layers.append(Layer(node, tuple(new), params, own, analyses, place))
    return layers + _idle_layers(analyses)


def _idle_layers(analyses: Analyses) -> list[Layer]:
    by_owner: dict[str, list[Tensor]] = {}
    for owner, parameter in analyses.graph.idle_parameters:
        by_owner.setdefault(owner, []).append(parameter)
    names = UniqueNames(node.name for node in analyses.graph.nodes if by_owner)
    return [
        Layer(Node(names.claim(owner), UNUSED, (), ()), tuple(own), sum(p.real_numbers for p in own), 0, analyses, None)
        for owner, own in by_owner.items()
    ]
