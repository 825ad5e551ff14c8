"""`--dtype`: the same network with its floating-point tensors in another type."""

from convcost.graph import Graph, Tensor
from convcost.passes.autocast import autocast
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

    def retype(old: Tensor, twin: Tensor) -> None:
        if "float" in old.dtype:
            twin.dtype = dtype

    return Twins(retype).of_graph(graph)
