"""A training step: clear the gradients, forward, loss, backward and the optimizer, in the steady state."""

from convcost.errors import ConvcostError
from convcost.graph import Graph, Node, Port, Tensor, ops
from convcost.passes.canonical import canonical
from convcost.passes.precision import with_floats_as
from convcost.passes.recipe import Recipe
from convcost.passes.training.eager import as_eager_mode_runs_it, with_batch_marked
from convcost.passes.training.flow import Flow, with_gradients
from convcost.passes.training.selection import checkpointed, frozen
from convcost.passes.training.step import Step, StepWriter

LOSS = "the loss"  # no layer can have this name


def training_step(graph: Graph, recipe: Recipe, dtype: str | None, on_gpu: bool) -> Step:
    """`graph` is the forward pass in training mode."""
    graph = frozen(graph, recipe.freeze)
    graph = as_eager_mode_runs_it(graph)
    contractions = _contractions(graph)
    graph = _with_loss(with_batch_marked(graph))
    if dtype:
        graph = with_floats_as(graph, dtype, shows_casts=True)
    flow = Flow(graph, checkpointed(graph, recipe.checkpoint), contractions, on_gpu)
    return StepWriter(flow, recipe, caches_casts=dtype == "mixed").write()


def _contractions(graph: Graph) -> dict[str, Node]:
    """By the name of their multiply. Eager mode runs each as it is written, but its products still count."""
    if not any(node.op.kind == "mul" and len(node.inputs) == 2 for node in graph.nodes):
        return {}
    found = (node for node in canonical(graph).nodes if not node.output.is_constant)
    return {node.op.steps[0].name: node for node in found if isinstance(node.op, ops.Contraction)}


def _with_loss(graph: Graph) -> Graph:
    """Cross-entropy on the first output that has a gradient, or its mean where it has no axis of classes."""
    needs_gradient = with_gradients(graph)
    scores = next((port.tensor for port in graph.outputs if port.tensor in needs_gradient), None)
    if scores is None:
        raise ConvcostError(f"{graph.name} has nothing to train: the weights that it uses are frozen or quantized.")
    loss = Tensor((), scores.dtype)
    loss.is_constant = True  # it does not grow with the batch
    if len(scores.shape) < 2 or scores.is_complex:
        nodes = [Node(LOSS, ops.Reduce("mean", tuple(range(len(scores.shape))), False), (scores,), (loss,))]
    else:
        logs = scores.like()
        nodes = [
            Node(LOSS, ops.Norm("log_softmax_of_loss", (1,)), (scores,), (logs,)),  # autocast leaves this one alone
            Node(LOSS, ops.Loss("nll_loss"), (logs,), (loss,)),
        ]
    return graph._replace(nodes=(*graph.nodes, *nodes), outputs=(Port(LOSS, loss), *graph.outputs))
