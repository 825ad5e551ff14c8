"""Makes the nodes of a graph, for every reader, and checks their shapes."""

from collections.abc import Sequence
from typing import Any

from convcost.errors import ConvcostError
from convcost.graph.graph import Graph, Port
from convcost.graph.node import Node, Op, Origin
from convcost.graph.ops import Opaque, Uncounted
from convcost.graph.tensor import Tensor
from convcost.numbers.exact import Shape


class Builder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []

    def add(self, op: Op, operands: Sequence[Tensor | None], name: str = "", shape: Shape | None = None) -> Tensor:
        """The op works out its result, unless `shape` is from a layer just like it."""
        data: Any = operands[0]
        shape = shape or op.shape(*operands)
        assert shape is not None, f"{op.kind} has to be given its results"
        output = Tensor(shape, op.dtype(*operands))  # type: ignore[arg-type]
        self.nodes.append(Node(name, op, tuple(operands), (output,), data if op.is_view else None))
        return output

    def add_seen(
        self,
        op: Op,
        operands: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        origin: Origin,
        view_of: Tensor | None = None,
    ) -> Node:
        """With the results that torch or ONNX gave.

        If the op would give another shape, we have misread it. It then stays in the graph as one that is not followed.
        """
        try:
            shape = op.shape(*operands)
            is_understood = shape is None or shape == outputs[0].shape
        except ConvcostError:
            is_understood = False
        if not is_understood:
            op = Uncounted(op.kind) if op.multiplies else Opaque(op.kind)
        self.nodes.append(Node("", op, tuple(operands), tuple(outputs), view_of, origin))
        return self.nodes[-1]

    def name_nodes(self, names: Sequence[str]) -> None:
        """For a reader that can name its nodes only once it has seen them all."""
        for node, name in zip(self.nodes, names, strict=True):
            node.name = name

    def finish(self, name: str, inputs: Sequence[Port], outputs: Sequence[Port], **facts: Any) -> Graph:
        """`facts` are the other fields of `Graph`."""
        batch = next((port.tensor.shape[0] for port in inputs if len(port.tensor.shape) > 1), 1)
        return Graph(name, tuple(inputs), tuple(self.nodes), tuple(outputs), batch, **facts)
