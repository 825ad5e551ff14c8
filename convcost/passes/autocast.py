"""Mixed precision, by the lists of CUDA's autocast in torch's `autocast_mode.h`."""

from convcost.graph import BITS, Graph, Node, Tensor, ops
from convcost.passes.retyping import Twins

HALF = "float16"  # bfloat16 has the same size
_CAST_TO_FLOAT32 = """acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus
    layernorm rmsnorm groupnorm lrn nll_loss mse_loss binary_cross_entropy_with_logits cdist renorm logsumexp upsample
    deform_conv nll_loss_forward nll_loss2d_forward smooth_l1_loss huber_loss""".split()
_GIVE_FLOAT32 = "prod softmax log_softmax cumprod cumsum linalg_vector_norm norm l1 l2 sum".split()  # with no copy
_CAST_TO_WIDEST = "addcdiv addcmul atan2 grid_sampler_2d grid_sampler_3d index_put scatter_add".split()
_IN_FLOAT32 = frozenset(_CAST_TO_FLOAT32 + _GIVE_FLOAT32)


def autocast(graph: Graph, shows_casts: bool) -> Graph:
    """Weights stay as they are stored. With `shows_casts`, each copy in another type is a node."""
    graph = Twins().of_graph(graph)
    nodes: list[Node] = []
    cached: dict[Tensor, Tensor] = {}

    def cast(tensor: Tensor | None, dtype: str, reader: Node) -> Tensor | None:
        if tensor is None or tensor.dtype == dtype or not _is_eligible(tensor):
            return tensor
        if dtype == HALF and tensor in cached:
            return cached[tensor]
        copy = tensor.like(dtype=dtype)
        origin = reader.origin and reader.origin._replace(held_until="")
        nodes.append(Node(reader.name, ops.Cast("cast", to=dtype), (tensor,), (copy,), None, origin))
        if dtype == HALF and tensor.is_trained:  # one copy of a weight serves the whole forward pass
            cached[tensor] = copy
        return copy

    for node in graph.nodes:
        dtype = _listed_type(node)
        if dtype and shows_casts and node.op.kind not in _GIVE_FLOAT32:
            node = node.changed(operands=tuple([cast(tensor, dtype, node) for tensor in node.operands]))
        dtype = dtype or _natural_type(node)
        for output in filter(_is_eligible, node.outputs):
            output.dtype = dtype or output.dtype
        nodes.append(node)
    return graph._replace(nodes=tuple(nodes))


def _is_eligible(tensor: Tensor) -> bool:
    return "float" in tensor.dtype and tensor.dtype != "float64"


def _listed_type(node: Node) -> str | None:
    if node.is_in_place:  # which autocast leaves alone
        return None
    if node.op.kind in _IN_FLOAT32:
        return "float32"
    if node.op.kind in _CAST_TO_WIDEST:
        return _natural_type(node)
    is_product = node.op.multiplies and not isinstance(node.op, ops.Contraction | ops.Declared)
    return HALF if is_product or node.op.kind == "prelu" else None


def _natural_type(node: Node) -> str | None:
    """A norm keeps the type of its data. Other ops take that of their widest operand, not counting single numbers."""
    if isinstance(node.op, ops.Cast):
        return None
    if node.view_of or isinstance(node.op, ops.Norm):
        return (node.view_of or node.data).dtype
    floats = [tensor for tensor in node.inputs if _is_eligible(tensor)]
    dtypes = [tensor.dtype for tensor in floats if tensor.shape] or [tensor.dtype for tensor in floats]
    return max(dtypes, key=BITS.__getitem__, default=None)
