"""The graph that every reader builds, every pass rewrites and every analysis reads."""

from convcost.graph.graph import Graph, Port, UniqueNames, needed_for
from convcost.graph.node import Node, Op, Origin, Products
from convcost.graph.tensor import BITS, Tensor

__all__ = ["BITS", "Graph", "Node", "Op", "Origin", "Port", "Products", "Tensor", "UniqueNames", "needed_for"]
