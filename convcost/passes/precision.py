"""`--dtype`: the same network with its floating-point tensors in another type."""

from convcost.graph import Graph, Tensor
from convcost.graph.tensor import FOLDED
from convcost.passes.autocast import autocast
from convcost.passes.folding import folded_norms
from convcost.passes.retyping import Twins

DTYPES = ("float32", "float16", "bfloat16", "mixed", "int16", "int8")
SPELLINGS = {
    "fp32": "float32",
    "float": "float32",
    "fp16": "float16",
    "half": "float16",
    "bf16": "bfloat16",
    "amp": "mixed",
}


def with_floats_as(graph: Graph, dtype: str, shows_casts: bool = False) -> Graph:
    """Indices, masks and tensors that are already quantized keep their own type."""
    if dtype == "mixed":
        return autocast(graph, shows_casts)

    special = _biases_and_norms(graph) if dtype == "int8" else {}

    def retype(old: Tensor, twin: Tensor) -> None:
        if "float" in old.dtype:
            twin.dtype = special.get(old, dtype)

    is_as_stored = all(node.data.dtype == dtype for node in graph.nodes if node.op.multiplies)
    return Twins(retype).of_graph(graph._replace(program=graph.program if is_as_stored else None))


def _biases_and_norms(graph: Graph) -> dict[Tensor, str]:
    """As a converter leaves them: each layer has one bias of 32 bits, into which its norm has been folded."""
    biases = {node: bias.parameters for node in graph.nodes if node.op.multiplies and (bias := node.operand("bias"))}
    types: dict[Tensor, str] = {}
    for norm, layer in folded_norms(graph).items():
        weights = [weight for tensor in norm.inputs[1:] for weight in tensor.parameters]
        types |= dict.fromkeys(weights, FOLDED)
        if not biases.get(layer) and norm.op.kind in ("batchnorm", "add"):
            biases[layer] = tuple(weights[-1:])
    return types | {weight: "int32" for weights in biases.values() for weight in weights}
