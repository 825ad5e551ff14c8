"""Finding patterns of nodes, and putting one node in their place."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from convcost.graph import Graph, Node, Op, Tensor, ops
from convcost.numbers.exact import Undecided


class NoMatch(Exception):
    pass


class Rewriter:
    """Looks through layers that change nothing, since some readers never show them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._replaced: dict[Node, Node | None] = {}

    @cached_property
    def _makers(self) -> dict[Tensor, Node]:
        return {node.output: node for node in self._graph.nodes}

    @cached_property
    def _readers(self) -> dict[Tensor, list[Node | None]]:
        """None stands for the graph's outputs."""
        readers: dict[Tensor, list[Node | None]] = {port.tensor: [None] for port in self._graph.outputs}
        for node in self._graph.nodes:
            for tensor in node.inputs:
                readers.setdefault(tensor, []).append(node)
        return readers

    @cached_property
    def _group_sizes(self) -> Counter[str]:
        groups: Counter[str] = Counter()
        for node in self._graph.nodes:
            group = node.name
            while group := group.rpartition(".")[0]:
                groups[group] += 1
        return groups

    def source(self, tensor: Tensor) -> Tensor:
        while (node := self._makers.get(tensor)) and node.op.changes_nothing(node):
            tensor = node.data
        return tensor

    def direct_maker(self, tensor: Tensor) -> Node | None:
        """The node that makes it, unless that is already part of a pattern."""
        node = self._makers.get(tensor)
        return None if node in self._replaced else node

    def find(self, tensor: Tensor) -> Node | None:
        return self.direct_maker(self.source(tensor))

    def maker(self, tensor: Tensor, op: type, *kinds: str) -> Any:
        """The node that makes it, which must be of that class and, if any are given, of one of those kinds."""
        node = self.find(tensor)
        if node is None or type(node.op) is not op or (kinds and node.op.kind not in kinds):
            raise NoMatch
        return node

    def readers(self, tensor: Tensor) -> Iterator[Node | None]:
        waiting = list(self._readers.get(tensor, ()))
        while waiting:
            node = waiting.pop()
            if node and node.op.changes_nothing(node):
                waiting += self._readers.get(node.output, ())
            else:
                yield node

    def has_one_reader(self, tensor: Tensor) -> bool:
        return len(self._readers.get(tensor, ())) == 1

    def try_rules(self, node: Node, rules: Iterable["Rule"]) -> None:
        if node in self._replaced:
            return
        for rule in rules:
            try:
                rule(self, node)
                return
            except (NoMatch, Undecided):
                continue

    def change(self, node: Node, **changes: Any) -> None:
        self._replaced[node] = node.changed(**changes)

    def fuse(self, inner: Iterable[Node], last: Node, op: Op, operands: Sequence[Tensor | None]) -> None:
        """`op` takes the place of `last` and of the `inner` nodes, whose results nothing else may read."""
        members = {*inner, last}
        for node in members - {last}:
            require(all(reader in members for reader in self.readers(node.output)))
        members |= self._no_ops_between(members, last)
        parts = sorted(members - {last}, key=self._places.__getitem__)
        name, group = last.name, last.name.rpartition(".")[0]
        if any(node.is_users_layer for node in parts):  # they keep their rows
            for node in parts:
                self.change(node, op=ops.Absorbed(node.op.kind, node.op), view_of=None)
            parts = []
        else:
            self._replaced |= dict.fromkeys(parts)
            # A module that held nothing but the pattern lends it its name, as one that runs a single op does.
            if all(node.name.startswith(f"{group}.") for node in parts) and self._group_sizes[group] == len(members):
                name = group
        self.change(last, name=name, op=op, operands=tuple(operands), view_of=None, parts=(*parts, last))

    def _no_ops_between(self, members: set[Node], last: Node) -> set[Node]:
        found = set()
        waiting = list(members - {last})
        while waiting:
            for reader in self._readers.get(waiting.pop().output, ()):
                if reader and reader not in members and reader not in found:
                    found.add(reader)
                    waiting.append(reader)
        return found

    @cached_property
    def _places(self) -> dict[Node, int]:
        return {node: place for place, node in enumerate(self._graph.nodes)}

    def latest(self, nodes: Iterable[Node]) -> Node:
        return max(nodes, key=self._places.__getitem__)

    def nodes(self) -> Iterable[Node]:
        if not self._replaced:
            return self._graph.nodes
        return filter(None, (self._replaced.get(node, node) for node in self._graph.nodes))


Rule = Callable[[Rewriter, Node], None]  # raises NoMatch, or rewrites the pattern that ends at the node


def require(condition: Any) -> None:
    if not condition:
        raise NoMatch


def number_in(node: Node, name: str = "other") -> float:
    """The plain number that an elementwise node works with, as the 2 in `x * 2`."""
    number = (getattr(node.op, "settings", None) or {}).get(name)
    require(isinstance(number, int | float) and len(node.inputs) == 1)
    return number  # type: ignore[return-value]
