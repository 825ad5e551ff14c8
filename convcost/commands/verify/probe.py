"""Receptive fields by gradient, from a linear probe of a spec's network.

The probe has positive weights, average pooling in place of max pooling, no activations or norms, and no global
paths. One axis at a time is enlarged past the field, so that no border is met. It uses torch's own layers for
every window, and none of our field arithmetic.
"""

from fractions import Fraction
from math import ceil, lcm, prod

import torch
import torch.nn.functional as F

from convcost.backends.torch.constructors import flat_padding, interpolation_mode
from convcost.backends.torch.layers import make_layer
from convcost.graph import Graph, Node, Tensor, needed_for, ops

_MOST_ELEMENTS = 2 * 10**8  # in all its tensors
_MOST_WORK = 10**9  # elements that the backward passes may touch


class CannotProbe(Exception):
    pass


def probe_field(graph: Graph, tensor: Tensor, claimed: tuple[int, ...]) -> tuple[int, ...] | None:
    """The widest extent that a position of `tensor` sees, per axis. `claimed` only sizes the input."""
    nodes = needed_for(graph.nodes, [tensor])
    if any(isinstance(node.op, ops.Embedding) for node in nodes):
        raise CannotProbe("indices have no gradient")
    if len({len(port.tensor.shape) for port in graph.inputs} - {2}) > 1:
        raise CannotProbe("its inputs have different numbers of axes")
    sizes = [_probe_axis(graph, nodes, tensor, axis, size) for axis, size in enumerate(claimed, 2)]
    return None if None in sizes else tuple(size for size in sizes if size)


def _growth(node: Node, axis: int) -> Fraction:
    """Output positions per input position."""
    match op := node.op:
        case ops.Conv() | ops.Pool():
            stride = Fraction(op.stride[axis - 2])
            return stride if isinstance(op, ops.Conv) and op.transposed else 1 / stride
        case ops.PixelShuffle():
            return Fraction(op.factor) ** (-1 if isinstance(op, ops.PixelUnshuffle) else 1)
        case ops.Resize():
            return Fraction(
                op.scales[axis - 2] if op.scales else Fraction(node.output.shape[axis], node.data.shape[axis])
            )
    return Fraction(1)


def _is_global(node: Node) -> bool:
    if isinstance(node.op, ops.Resize) and node.op.mode == "area":
        return 1 in node.output.shape[2:]
    if isinstance(node.op, ops.MapAttention):
        return all(tile >= size for tile, size in zip(node.op.tile, node.output.shape[2:]))
    if isinstance(node.op, ops.Reduce):
        return node.op.axes != (1,)
    return node.op.kind == "linear"


def _fixes_the_size(node: Node) -> bool:
    """Or mixes positions up with other axes."""
    match op := node.op:
        case ops.Slice(kind="slice"):
            return op.axes != (1,) and any(op.starts)
        case ops.Concat():
            return op.axis != 1
    return isinstance(op, ops.Reshape | ops.Permute | ops.MatMul)


def _local_inputs(node: Node, local: dict[Tensor, Fraction]) -> list[Tensor]:
    """Those that carry positions. One that is stretched from a single position is a global path."""
    inputs = [tensor for tensor in node.inputs if tensor in local]
    if isinstance(node.op, ops.Pointwise):
        return [tensor for tensor in inputs if tensor.shape[2:] == node.output.shape[2:]]
    return [] if _is_global(node) else inputs


def _probe_axis(graph: Graph, nodes: tuple[Node, ...], target: Tensor, axis: int, claimed: int) -> int | None:
    sources = [port.tensor for port in graph.inputs if len(port.tensor.shape) > 2]
    longest = max(source.shape[axis] for source in sources)
    scale = {source: Fraction(source.shape[axis], longest) for source in sources}
    for node in nodes:
        if inputs := _local_inputs(node, scale):
            if _fixes_the_size(node):
                raise CannotProbe(f"{node.name} fixes the input's size")
            if len({scale[tensor] for tensor in inputs}) > 1:
                raise CannotProbe(f"the branches at {node.name} have different strides")
            scale[node.output] = scale[inputs[0]] * _growth(node, axis)
    if target not in scale:
        return None
    # Growing by a multiple of every stride keeps all branches the same size as each other.
    tiled = [node for node in nodes if isinstance(node.op, ops.MapAttention) and node.output in scale]
    windows = [scale[node.output] / node.op.tile[axis - 2] for node in tiled]  # type: ignore[attr-defined]
    unit = lcm(*(each.denominator for each in (*scale.values(), *windows)))
    margin = claimed / min(scale[source] for source in sources) + 2 * unit
    extra = unit * ceil((2 * margin + unit) / unit)
    phases = int(unit * scale[target])
    keeps_channels = any(isinstance(node.op, ops.Slice) and node.op.axes == (1,) for node in nodes)

    def grown(tensor: Tensor) -> list[int]:
        shape = [1, tensor.shape[1] if keeps_channels else 1, *tensor.shape[2:]]
        shape[axis] += int(extra * scale[tensor])
        return shape

    elements = sum(prod(grown(tensor)) for tensor in scale)
    if elements > _MOST_ELEMENTS or phases * elements > _MOST_WORK:
        raise CannotProbe("the probe would be too large")
    leaves = [torch.ones(grown(source), requires_grad=True) for source in sources]
    values = dict(zip(sources, leaves))
    for node in nodes:
        if node.output in scale:
            local = _local_inputs(node, scale)
            values[node.output] = _run(node, {t: values[t] for t in local}, grown(node.output), keeps_channels)
    result = values[target]
    middle = (result.shape[axis] - phases) // 2
    return max(_extent(result.select(axis, middle + phase).sum(), leaves, axis) for phase in range(phases)) or None


def _extent(output: torch.Tensor, leaves: list[torch.Tensor], axis: int) -> int:
    extents = [0]
    for gradient in torch.autograd.grad(output, leaves, retain_graph=True, allow_unused=True):
        if gradient is not None and gradient.any():
            seen = gradient.movedim(axis, 0).flatten(1).any(1).nonzero()
            extents.append(int(seen[-1] - seen[0]) + 1)
    return max(extents)


def _run(node: Node, local: dict[Tensor, torch.Tensor], shape: list[int], keeps_channels: bool) -> torch.Tensor:
    x = next(iter(local.values()))
    match op := node.op:
        case ops.Conv() | ops.Pool():
            result = _window(op, x, shape, keeps_channels)
        case ops.Resize():
            scales = [float(each) for each in op.scales] or None
            result = F.interpolate(x.double(), None if scales else shape[2:], scales, interpolation_mode(op)).float()
        case ops.MapAttention():
            result = _window_means(sum(local.values(), x.new_zeros(shape)).sum(1, keepdim=True), op.tile).expand(shape)
        case ops.Roll():
            result = make_layer(node)(x)
        case ops.Slice() if op.axes != (1,):
            result = x
            for axis, start in zip(op.axes, op.starts):
                result = result.narrow(axis, start, shape[axis])
        case ops.Concat() if keeps_channels:
            result = torch.cat([local.get(t, x.new_zeros(1, t.shape[1], *shape[2:])) for t in node.inputs], 1)
        case ops.Reduce() | ops.Norm() if 1 in op.axes:
            result = x.sum(1, keepdim=True).expand(shape)
        case ops.Pointwise() | ops.Norm() | ops.LocalResponseNorm() | ops.Concat():
            result = sum(local.values(), x.new_zeros(shape))
        case ops.PixelShuffle() if not keeps_channels:
            block = 1 if isinstance(op, ops.PixelUnshuffle) else op.factor ** (len(shape) - 2)
            result = make_layer(node)(x.expand(1, block, *x.shape[2:])).sum(1, keepdim=True)
        case ops.Shuffle() if not keeps_channels:
            result = x
        case _:
            result = make_layer(node)(x)
    # Only whether a gradient is zero matters, and through hundreds of layers its size would overflow or vanish.
    result.register_hook(lambda gradient: (gradient > 1e-6).float())
    return result


def _window_means(x: torch.Tensor, tile: tuple[int, ...]) -> torch.Tensor:
    """Each position gets the mean of its window."""
    return F.interpolate(getattr(F, f"avg_pool{len(tile)}d")(x, tile), x.shape[2:])


def _window(op: ops.Conv | ops.Pool, x: torch.Tensor, shape: list[int], keeps_channels: bool) -> torch.Tensor:
    """All-ones taps. Within a group every output channel reads every input channel, so one channel does for all."""
    groups = 1
    if keeps_channels:
        groups = op.groups if isinstance(op, ops.Conv) else x.shape[1]
    x = x.unflatten(1, (groups, -1)).sum(2).transpose(0, 1)
    taps, rank = torch.ones(1, 1, *op.kernel), len(op.kernel)
    if isinstance(op, ops.Conv) and op.transposed:
        x = getattr(F, f"conv_transpose{rank}d")(x, taps, None, op.stride, 0, op.output_padding, 1, op.dilation)
        x = F.pad(x, [-size for size in flat_padding(op.padding)])
    else:
        # Spare zeros at the end serve ceil_mode; the result is then cut to size.
        spare = tuple((before, after + stride) for (before, after), stride in zip(op.padding, op.stride))
        x = getattr(F, f"conv{rank}d")(F.pad(x, flat_padding(spare)), taps, None, op.stride, 0, op.dilation)
        x = x[(..., *(slice(size) for size in shape[2:]))]
    return x.transpose(0, 1).repeat_interleave(shape[1] // groups, 1)
