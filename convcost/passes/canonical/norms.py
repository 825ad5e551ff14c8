"""Norms that are written out in smaller ops, by hand or by an exporter."""

from convcost.graph import Node, Tensor, ops
from convcost.passes.canonical.rewriting import NoMatch, Rewriter, number_in, require


def _squared(rewriter: Rewriter, tensor: Tensor) -> tuple[Node, Tensor]:
    """The node that makes `tensor` as a square, and what it squares."""
    node = rewriter.maker(tensor, ops.Pointwise, "mul", "pow")
    sources = [rewriter.source(each) for each in node.inputs]
    require(number_in(node, "exponent") == 2 if node.op.kind == "pow" else sources == [sources[0]] * 2)
    return node, sources[0]


def _mean(rewriter: Rewriter, tensor: Tensor) -> Node:
    node = rewriter.maker(tensor, ops.Reduce)
    require(node.op.is_mean and node.op.keeps_axes)
    return node


def _centred(rewriter: Rewriter, tensor: Tensor) -> tuple[list[Node], Tensor, tuple[int, ...]]:
    """For `x - x.mean(axes)`: its nodes, `x` and the axes."""
    difference = rewriter.maker(tensor, ops.Pointwise, "sub")
    require(len(difference.inputs) == 2 and not difference.op.settings)
    x, mean = rewriter.source(difference.data), _mean(rewriter, difference.inputs[-1])
    require(rewriter.source(mean.data) is x)
    return [mean, difference], x, tuple(sorted(mean.op.axes))  # type: ignore[attr-defined]


def layer_norm(rewriter: Rewriter, last: Node) -> None:
    """(x - mean) / sqrt(variance + epsilon). A scale and a bias after it stay nodes of their own."""
    require(last.op.kind in ("div", "mul") and len(last.inputs) == 2)
    root = rewriter.maker(last.inputs[1], ops.Pointwise, "sqrt" if last.op.kind == "div" else "rsqrt")
    shifted = rewriter.maker(root.data, ops.Pointwise, "add")
    variance = _mean(rewriter, shifted.data)
    square, deviation = _squared(rewriter, variance.data)
    centring, x, axes = _centred(rewriter, last.data)
    centring_again, same_x, same_axes = _centred(rewriter, deviation)
    require(x is same_x and axes == same_axes == tuple(sorted(variance.op.axes)))  # type: ignore[attr-defined]
    op = ops.Norm("layernorm", axes, epsilon=number_in(shifted))
    rewriter.fuse([*centring, *centring_again, square, variance, shifted, root], last, op, [x])


def local_response_norm(rewriter: Rewriter, last: Node) -> None:
    """x / (pool(x * x) * alpha + bias) ^ beta, where views and a pad let the pool run along the channels."""
    require(last.op.kind == "div" and len(last.inputs) == 2)
    power = rewriter.maker(last.inputs[1], ops.Pointwise, "pow")
    shifted = rewriter.maker(power.data, ops.Pointwise, "add")
    scaled = rewriter.maker(shifted.data, ops.Pointwise, "mul")
    nodes, pools = [power, shifted, scaled], []
    while (node := rewriter.find(nodes[-1].data)) and isinstance(node.op, ops.Reshape | ops.Pad | ops.Pool):
        nodes.append(node)
        if isinstance(node.op, ops.Pool):
            pools.append(node)
    square, x = _squared(rewriter, nodes[-1].data)
    require(x is rewriter.source(last.data) and len(pools) <= 1)
    size, *others = pools[0].op.window if pools else (1,)  # a pool of one tap changes nothing, so it is not seen
    if pools and (pools[0].op.kind != "avgpool" or set(others) - {1} or pools[0].output.shape[2] != x.shape[1]):
        raise NoMatch
    op = ops.LocalResponseNorm("lrn", size, number_in(scaled), number_in(power, "exponent"), number_in(shifted))
    rewriter.fuse([*nodes, square], last, op, [x])


def group_norm(rewriter: Rewriter, last: Node) -> None:
    """An instance norm between two reshapes, which is how PyTorch exports it."""
    norm = rewriter.maker(last.data, ops.Norm, "instancenorm")
    grouped = rewriter.maker(norm.data, ops.Reshape)
    shape = last.output.shape
    require(grouped.data.shape == shape and len(norm.data.shape) == 3 and not any(t.parameters for t in norm.inputs))
    op = ops.Norm("groupnorm", tuple(range(1, len(shape))), norm.data.shape[1], norm.op.epsilon)
    rewriter.fuse([grouped, norm], last, op, [grouped.data])
