"""Collects the nodes and constants of an ONNX graph."""

from math import prod
from typing import Any

import numpy
import onnx
from onnx import helper, numpy_helper

from convcost.graph import Graph, Node, Tensor
from convcost.numbers.exact import Shape


class Writer:
    def __init__(self, graph: Graph) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names: dict[Tensor, str] = {port.tensor: port.name for port in graph.inputs}
        self._random = numpy.random.default_rng(0)

    def start(self, node: Node) -> None:
        self._layer = node.name
        self.data = self.names[node.data]

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        """Gives the name of its result, which is the node's name too."""
        name = f"{self._layer}/{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def constant(self, values: Any, dtype: str = "int64") -> str:
        name = f"{self._layer}/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(numpy.asarray(values, dtype), name))
        return name

    def weight(self, tensor: Tensor) -> str:
        """Scaled so that activations neither die out nor overflow. A shared weight is written once."""
        if tensor not in self.names:
            values = self._random.random(tensor.shape, "float32") - 0.5
            self.names[tensor] = self.constant(values * (12 / prod(tensor.shape[1:])) ** 0.5, "float32")
        return self.names[tensor]

    def near(self, value: float, shape: Shape) -> str:
        return self.constant(value + self._random.random(shape) / 10, "float32")

    def reshaped(self, name: str, shape: Shape) -> str:
        return self.add("Reshape", name, self.constant(shape))
