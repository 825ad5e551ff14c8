"""Collects the nodes and constants of an ONNX graph."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy
import onnx
from onnx import helper, numpy_helper

from convcost.graph import Graph, Node, Tensor, ops
from convcost.numbers.exact import Shape


class Writer:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names: dict[Tensor, str] = {port.tensor: port.name for port in graph.inputs}
        self.convolved = {node.data for node in graph.nodes if isinstance(node.op, ops.Conv)}
        self.first_input = graph.inputs[0].name
        self._statistics: dict[Tensor, tuple[str, str]] = {}
        self._random = numpy.random.default_rng(0)

    def start(self, node: Node) -> None:
        self._node = node
        self.data = self.names.get(node.data, "")  # a learned tensor has none yet

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Gives the name of its result, which is the node's name too."""
        name = f"{self._node.name}/{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def constant(self, values: Any, dtype: str = "int64", role: str = "") -> str:
        name = f"{self._node.name}.{role or f'constant_{len(self.constants)}'}"
        self.constants.append(numpy_helper.from_array(numpy.asarray(values, dtype), name))
        return name

    def weight(self, role: str = "weight", near: float | None = None) -> str:
        """Random, so that activations neither die out nor overflow. A shared weight is written once."""
        tensor = self._node.operand(role)
        assert tensor is not None
        if tensor not in self.names:
            noise = self._random.random(tensor.shape, "float32") - 0.5
            values = noise * (12 / prod(tensor.shape[1:])) ** 0.5 if near is None else near + noise / 10
            self.names[tensor] = self.constant(values, "float32", role)
        return self.names[tensor]

    def statistics(self) -> tuple[str, str]:
        """A batch norm's mean and variance, which it shares where it shares its weight."""
        weight = self._node.inputs[1]
        if weight not in self._statistics:
            self._statistics[weight] = (
                self.near(0, weight.shape, "running_mean"),
                self.near(1, weight.shape, "running_var"),
            )
        return self._statistics[weight]

    def near(self, value: float, shape: Shape, role: str = "") -> str:
        """A constant that is no weight of the graph."""
        return self.constant(value + self._random.random(shape) / 10, "float32", role)

    def reshaped(self, name: str, shape: Shape) -> str:
        """The batch stays as it is."""
        return self.add("Reshape", name, self.constant((0, *shape[1:])))

    def name_results(self, results: Sequence[tuple[Tensor, str]]) -> None:
        made = {node.name for node in self.nodes}
        renamed: dict[str, str] = {}
        for tensor, name in results:
            own = self.names[tensor]
            if own in renamed or own not in made:  # it already has another name
                self.nodes.append(helper.make_node("Identity", [own], [name], f"{name}/Identity"))
            else:
                renamed[own] = name
        for node in self.nodes:
            for names in (node.input, node.output):
                names[:] = [renamed.get(name, name) for name in names]
