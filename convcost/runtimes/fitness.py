"""Whether a model is in the precision that a device profile was made for."""

from convcost.analysis.types import types_in
from convcost.graph import Graph
from convcost.runtimes.profiles import Profile

_QUANTIZE_AS_THEY_RUN = ("ConvInteger", "MatMulInteger", "DynamicQuantizeLinear")


def is_signed(graph: Graph) -> bool:
    return types_in(graph).activations[:1] == ["int8"]


def other_precision(profile: Profile, graph: Graph, dtype: str | None) -> str:
    """What to call the model, if the profile does not hold for its precision."""
    if any(node.origin and node.origin.operator in _QUANTIZE_AS_THEY_RUN for node in graph.nodes):
        return "dynamic quantization"
    types = types_in(graph)
    weights, activations = (next(iter(each), "float32").removeprefix("u") for each in types[:2])
    if "int" in weights and "float" in activations and dtype != "int8":
        return f"{weights} weights with float activations"
    own = activations if "int" in weights else dtype or (activations if "float" in activations else "float32")
    # A model that names no other type is written in float32 whatever it will run in. Only int8 needs converting.
    is_open = own == "float32" and not dtype and (profile.precision != "int8" or profile.roofline is not None)
    if own == profile.precision or is_open:
        return ""
    return f"{own} models (it is for {profile.precision})"
