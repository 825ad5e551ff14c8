"""Every layer's costs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from convcost.analysis.receptive_field import ReceptiveField
from convcost.dims import Number, Shape, exported
from convcost.graph import Graph, Node, Op, Tensor, UniqueNames

UNUSED = Op("unused")  # the row of parameters that never ran


class LayerTime(NamedTuple):
    milliseconds: Any
    bytes_moved: Any
    bound: str  # compute, memory or launch


class Layer(NamedTuple):
    node: Node
    new_parameters: tuple[Tensor, ...]  # those that no earlier layer used
    params: Number
    macs: Number
    activations: Number
    field: ReceptiveField
    live_bytes: Number
    time: LayerTime | None = None

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def op(self) -> str:
        return self.node.op.kind

    @property
    def output_shape(self) -> Shape:
        return self.node.outputs[0].shape if self.node.outputs else ()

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
        if self.time:
            result |= {"latency_ms": self.time.milliseconds, "intensity": self.intensity, "bound": self.time.bound}
        return result


def intensity_of(layers: Sequence[Layer]) -> float:
    """MACs per byte moved."""
    moved = sum(layer.time.bytes_moved for layer in layers if layer.time)
    return sum(layer.macs for layer in layers) / moved if moved else 0.0


def count_layers(graph: Graph, fields: list[ReceptiveField], live_bytes: list[Number]) -> list[Layer]:
    seen: set[Tensor] = set()
    layers = []
    for node, field, live in zip(graph.nodes, fields, live_bytes):
        new = []
        for tensor in node.inputs:
            for parameter in tensor.parameters:
                if parameter not in seen:
                    seen.add(parameter)
                    new.append(parameter)
        macs = sum([products.total for products in node.op.products(node)])
        params = sum([parameter.real_numbers for parameter in new])
        layers.append(Layer(node, tuple(new), params, macs, node.op.activations(node), field, live))
    return layers + _idle_layers(graph)


def _idle_layers(graph: Graph) -> list[Layer]:
    by_owner: dict[str, list[Tensor]] = {}
    for owner, parameter in graph.idle_parameters:
        by_owner.setdefault(owner, []).append(parameter)
    names = UniqueNames(node.name for node in graph.nodes if by_owner)
    return [
        Layer(
            Node(names.claim(owner), UNUSED, (), ()),
            tuple(own),
            sum(p.real_numbers for p in own),
            0,
            0,
            ReceptiveField(),
            0,
        )
        for owner, own in by_owner.items()
    ]
