"""The activation bytes that are alive while each layer runs."""

from collections.abc import Callable
from typing import NamedTuple

from convcost.graph import Graph, Node, Tensor
from convcost.numbers.exact import Number, Undecided, largest, surely


class Memory(NamedTuple):
    live: list[Number]  # by node
    peak: Number
    is_exact: bool  # otherwise an upper bound: with a symbol, an overwrite may be possible at only some values


def memory_of(graph: Graph) -> Memory:
    if not graph.nodes:
        return Memory([], sum(port.tensor.bytes for port in graph.inputs), True)
    cautious = _Walk(graph, overwrites_if_in_doubt=False)
    live = cautious.live_bytes()
    peak = largest(live)
    if not cautious.was_in_doubt:
        return Memory(live, peak, True)
    return Memory(live, peak, surely(peak == largest(_Walk(graph, overwrites_if_in_doubt=True).live_bytes())))


def live_bytes_of(graph: Graph, size_of: Callable[[Tensor], Number]) -> list[Number]:
    """By node, in a graph with no views or overwrites. Constants count too, at the size that `size_of` gives."""
    last_use = {tensor: step for step, node in enumerate(graph.nodes) for tensor in (*node.outputs, *node.inputs)}
    dying: dict[int, list[Tensor]] = {}
    for tensor, step in last_use.items():
        dying.setdefault(step, []).append(tensor)
    live, history = 0, []
    for step, node in enumerate(graph.nodes):
        for output in node.outputs:
            live += size_of(output)
        history.append(live)
        for tensor in dying.get(step, ()):
            live -= size_of(tensor)
    return history


class _Walk:
    def __init__(self, graph: Graph, overwrites_if_in_doubt: bool) -> None:
        self.graph = graph
        self.was_in_doubt = False
        self._overwrites_if_in_doubt = overwrites_if_in_doubt
        self._owners: dict[Tensor, Tensor] = {}  # for each view, the tensor whose memory it uses
        self._repeating: set[Tensor] = set()  # views that look larger than that memory
        for node in graph.nodes:
            if node.view_of or node.op.is_view:
                self._note_view(node)
            elif node.op.may_change_nothing(node):
                self.was_in_doubt = True
                if overwrites_if_in_doubt:
                    self._note_view(node)

    def _note_view(self, node: Node) -> None:
        base = node.view_of or next((tensor for tensor in node.inputs if not tensor.is_constant), None)
        if base is None:
            return
        if node.op.repeats_elements or base in self._repeating:
            if node.op.lays_out_anew and not node.op.changes_nothing(node):
                return  # the repeats have to be written out
            self._repeating.add(node.output)
        self._owners[node.output] = self._owners.get(base, base)

    def live_bytes(self) -> list[Number]:
        graph, owner_of = self.graph, self._owners.get
        last_use: dict[Tensor, int] = {}
        for step, node in enumerate(graph.nodes):
            for tensor in (node.outputs[0], *node.inputs):
                last_use[owner_of(tensor, tensor)] = step
        last_use.update((owner_of(port.tensor, port.tensor), len(graph.nodes)) for port in graph.outputs)

        held = {port.tensor: port.tensor.bytes for port in graph.inputs if port.tensor in last_use}
        live = sum(held.values())
        history = []
        for step, node in enumerate(graph.nodes):
            before = live
            dying = [t for t in node.inputs if (owner := owner_of(t, t)) in held and last_use[owner] == step]
            for output in node.outputs:
                # A further result that nothing reads, such as a max pool's indices, is never made.
                if output in self._owners or output.is_constant or output not in last_use:
                    continue
                if node.op.may_overwrite and output is node.output and (old := self._overwritten(output, dying)):
                    held[output] = held.pop(owner_of(old, old))
                else:
                    held[output] = output.bytes
                    live += held[output]
            if scratch := node.op.scratch(node):
                # Attention makes its scores, lets go of its queries and keys, and only then makes its result.
                kept = {owner_of(t, t) for t in node.op.read_beside_scratch(node)}
                freed = sum([held[owner] for owner in {owner_of(t, t) for t in dying} - kept])
                history.append(largest([before, live - freed]) + Tensor(scratch, node.output.dtype).bytes)
            elif node.output.is_constant and (node.op.window or node.op.kind == "linear"):
                # A layer that runs on noise or on a learned constant still needs its data and its result.
                is_weight = node.data.parameters == (node.data,)
                history.append(live + node.output.bytes + (0 if is_weight else node.data.bytes))
            else:
                history.append(live)
            for tensor in (*dying, *node.outputs):
                owner = owner_of(tensor, tensor)
                if owner in held and last_use[owner] == step:
                    live -= held.pop(owner)
        return history

    def _overwritten(self, output: Tensor, dying: list[Tensor]) -> Tensor | None:
        """The operand whose memory the result takes over, if any."""
        doubtful = None
        for tensor in dying:
            if tensor in self._repeating:
                continue
            try:
                if (tensor.shape is output.shape and tensor.dtype == output.dtype) or tensor.bytes == output.bytes:
                    return tensor
            except Undecided:
                doubtful = tensor
        self.was_in_doubt |= doubtful is not None
        return doubtful if self._overwrites_if_in_doubt else None
