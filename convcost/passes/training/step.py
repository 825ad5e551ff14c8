"""Writes a whole step as one graph, whose tensors are blocks of memory and whose nodes make and read them.

A view is its base's block. So a block lives from the node that makes it to the last that reads it, as at inference.
A block is a constant if it does not grow with the batch.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from convcost.graph import Graph, Node, Tensor, ops
from convcost.graph.backward import Backward
from convcost.numbers.exact import surely
from convcost.passes.recipe import OPTIMIZERS, Recipe
from convcost.passes.training.flow import Flow, trained_weights_in

FORWARD, BACKWARD, UPDATE = (ops.Kernel(kind) for kind in ("forward", "backward", "update"))


class Step(NamedTuple):
    graph: Graph
    flow: Flow
    lasting: list[Tensor]  # outside the graph, and there throughout: weights, buffers and the input
    trained: list[Tensor]  # the weights that get a gradient
    saved: dict[Tensor, Node]  # the blocks that the forward pass leaves, each with the first node that keeps it
    run_again: list[Node]


class StepWriter:
    def __init__(self, flow: Flow, recipe: Recipe, caches_casts: bool) -> None:
        self._flow = flow
        self._recipe = recipe
        self._caches_casts = caches_casts
        self._nodes: list[Node] = []
        self._blocks: dict[Tensor, Any] = {}  # of each tensor that the step makes; None for a view of a lasting one
        self._views: set[Tensor] = set()  # as autograd sees them
        self._kept: dict[Node, list[Tensor]] = {}
        self._held: dict[str, list[Tensor]] = {}  # by the model's code, until the node of that name has run
        self._gradients: dict[Tensor, Tensor] = {}  # so far, as blocks
        self._sharers: Counter[Tensor] = Counter()  # how many gradients each block holds
        self._run_again: list[Node] = []
        self._inputs_kept: dict[Node, list[Tensor]] = {}  # of each region that has run again, by its first node

    def write(self) -> Step:
        flow, graph = self._flow, self._flow.graph
        saved = self._forward_pass()
        loss = graph.outputs[0].tensor
        self._set_gradient(loss, loss.like())
        self._add(graph.outputs[0].name, BACKWARD, [], [self._gradients[loss]])
        for node in flow.run_backward:
            self._backward(node)
        trained = [tensor for tensor in self._gradients if tensor.is_trained and tensor.parameters]
        temporaries = [weight.like() for weight in trained * OPTIMIZERS[self._recipe.optimizer].temporaries]
        self._add("the optimizer", UPDATE, [*self._gradients.values(), self._blocks[loss]], temporaries)
        step = graph._replace(inputs=(), nodes=tuple(self._nodes), outputs=())
        return Step(step, flow, _lasting(graph), trained, saved, self._run_again)

    def _add(self, name: str, phase: ops.Kernel, reads: Iterable[Tensor | None], makes: Sequence[Tensor]) -> None:
        self._nodes.append(Node(name, phase, tuple(filter(None, reads)), tuple(makes)))

    def _forward_pass(self) -> dict[Tensor, Node]:
        flow, graph = self._flow, self._flow.graph
        saved: dict[Tensor, Node] = {}
        for node in graph.nodes:
            region = flow.regions.get(node)
            if region and node is region[0] and any(each in flow.backwards for each in region):
                self._kept[node] = self._inputs_of(region)
            kept = self._forward(node, FORWARD, keeps=not region)
            if not region:
                self._kept[node] = kept
            for block in self._kept.get(node, ()):
                saved.setdefault(block, node)
        # Until the loss is made, the caller has every output, and autocast every weight that it has copied.
        held = [self._blocks.get(port.tensor) for port in graph.outputs]
        if self._caches_casts:
            casts = (node for node in graph.nodes if isinstance(node.op, ops.Cast) and node.data.is_trained)
            held += [self._blocks[node.output] for node in casts]
        self._add(graph.outputs[0].name, FORWARD, [*saved, *held], [])
        return saved

    def _inputs_of(self, region: list[Node]) -> list[Tensor]:
        blocks = (self._blocks.get(tensor) for node in region for tensor in node.inputs)
        return list(filter(None, blocks))

    def _forward(self, node: Node, phase: ops.Kernel, keeps: bool) -> list[Tensor]:
        """Gives the blocks that its backward pass needs."""
        blocks = self._blocks
        makes = []
        if node.op.kind == "instancenorm" or (node.view_of and (node.op.is_view or node.view_of in self._views)):
            self._views.add(node.output)
        for output in node.outputs:
            if node.view_of and output is node.output:
                blocks[output] = blocks.get(node.view_of)
            else:
                blocks[output] = _block_of(output, node)
                makes.append(blocks[output])
        kept = []
        for tensor in self._flow.backwards[node].keeps if keeps and node in self._flow.backwards else ():
            is_own = tensor not in node.inputs and tensor not in node.outputs
            if is_own or (node.is_in_place and tensor is node.view_of):  # what it overwrites, it first copies
                makes.append(tensor.like())
                kept.append(makes[-1])
            elif block := blocks.get(tensor):
                kept.append(block)
        reads = [*map(blocks.get, node.inputs), *self._held.get(node.name, ())]
        if phase is BACKWARD:
            self._held.pop(node.name, None)
        if node.origin and node.origin.held_until:
            self._held.setdefault(node.origin.held_until, []).append(blocks[node.output])
        self._add(node.name, phase, reads, makes)
        return kept

    def _backward(self, node: Node) -> None:
        backward = self._flow.backwards[node]
        region = self._flow.regions.get(node)
        inputs_of_region: list[Tensor] = []
        if region:
            inputs_of_region = self._run_region_again(region)
        incoming = [self._take_gradient(output) for output in node.outputs if output in self._gradients]
        makes = [tensor.like() for tensor in backward.temporaries]
        if node.is_in_place and node.view_of in self._views:  # it copies the whole gradient, and then its own part
            makes += [(self._blocks.get(node.output) or node.output).like(), node.output.like()]
        outgoing = []
        for tensor in node.inputs:
            if tensor in self._flow.needs_gradient:
                made = self._blocks_for_gradient(tensor, node, backward)
                makes += made
                outgoing.append((tensor, made[-1] if made else incoming[0]))
        self._add(node.name, BACKWARD, [*incoming, *self._kept.get(node, ()), *inputs_of_region], makes)
        self._sharers.update(block for _, block in outgoing)
        for tensor, block in outgoing:
            self._sharers[block] -= 1
            for target in (tensor,) if tensor in self._blocks else trained_weights_in(tensor):
                self._accumulate(target, block, node)

    def _run_region_again(self, region: list[Node]) -> list[Tensor]:
        """Once, when its backward pass starts. Gives the blocks that it was run from."""
        if region[0] not in self._inputs_kept:
            self._inputs_kept[region[0]] = self._kept.get(region[0], [])
            self._held.clear()
            for node in region:
                self._kept[node] = self._forward(node, BACKWARD, keeps=True)
            self._run_again += region
        return self._inputs_kept[region[0]]

    @staticmethod
    def _blocks_for_gradient(tensor: Tensor, node: Node, backward: Backward) -> list[Tensor]:
        """The last holds the gradient. None at all if it is the result's."""
        is_stretched = isinstance(node.op, ops.Pointwise) and not _same_size(tensor, node.output)
        if backward.passes_on:
            is_own = is_stretched or tensor.dtype != node.output.dtype or tensor.is_trained
            return [tensor.like()] if is_own and not (tensor.is_trained and node.op.is_view) else []
        return [node.output.like(), tensor.like()] if is_stretched else [tensor.like()]

    def _set_gradient(self, tensor: Tensor, block: Tensor) -> None:
        self._gradients[tensor] = block
        self._sharers[block] += 1

    def _take_gradient(self, tensor: Tensor) -> Tensor:
        block = self._gradients.pop(tensor)
        self._sharers[block] -= 1
        return block

    def _accumulate(self, tensor: Tensor, block: Tensor, node: Node) -> None:
        """autograd adds in place only to a gradient that has its memory to itself."""
        if tensor not in self._gradients:
            self._set_gradient(tensor, block)
            return
        so_far = self._take_gradient(tensor)
        is_alone = not self._sharers[so_far] and so_far is not block and _same_size(so_far, tensor)
        total = so_far if is_alone else tensor.like()
        self._add(node.name, BACKWARD, [so_far, block], [] if is_alone else [total])
        self._set_gradient(tensor, total)


def _block_of(output: Tensor, node: Node) -> Tensor:
    """`fold` makes its result as large as its data and then shrinks it, which gives no memory back."""
    is_shrunk = node.op.kind == "col2im" and surely(node.data.elements > output.elements)
    return output.like(node.data.shape) if is_shrunk else output.like()


def _same_size(first: Tensor, second: Tensor) -> bool:
    return first.shape is second.shape or surely(first.elements == second.elements)


def _lasting(graph: Graph) -> list[Tensor]:
    made = {tensor for node in graph.nodes for tensor in node.outputs}
    read = (tensor for node in graph.nodes for tensor in node.inputs if tensor not in made)
    lasting = [port.tensor for port in graph.inputs] + [weight for _, weight in graph.idle_parameters]
    lasting += [each for tensor in read for each in tensor.parameters or (tensor,)]
    for node in graph.nodes:
        if node.op.kind == "batchnorm" and node.origin is None:  # a spec leaves out its running statistics
            lasting.append(Tensor.constant((2, node.data.shape[1])))
    return list(dict.fromkeys(lasting))
