"""Interpolation and adaptive pooling as ONNX nodes that give torch's values."""

import numpy

from convcost.backends.onnx.writer import Writer
from convcost.backends.torch.constructors import exact_scales
from convcost.graph import Node, ops


def write_resize(writer: Writer, node: Node, op: ops.Resize) -> str:
    x, old = writer.data, node.data.shape[2:]
    if op.mode == "area":
        return _adaptive_pool(writer, node, op)
    way = "asymmetric" if op.mode == "nearest" else "half_pixel"
    settings = {"mode": op.mode, "nearest_mode": "floor", "coordinate_transformation_mode": way}
    scales = exact_scales(node, op) or tuple(new / size for size, new in zip(old, op.sizes))
    if all(float(scale).is_integer() for scale in scales):
        return writer.add("Resize", x, "", writer.constant((1, 1, *scales), "float32"), **settings)
    if op.mode == "nearest":  # the runtimes round a position in their own ways
        for axis, size, new, scale in zip(op.axes, old, op.sizes, scales):
            x = writer.add("Gather", x, writer.constant(_nearest(size, new, scale)), axis=axis)
        return x
    if exact_scales(node, op):
        # A hair more, so that float32 does not round a size down.
        factors = numpy.nextafter(numpy.array(scales, "float32"), numpy.float32(numpy.inf))
        return writer.add("Resize", x, "", writer.constant((1, 1, *factors), "float32"), **settings)
    leading = writer.add("Shape", x, end=2)
    return writer.add("Resize", x, "", "", writer.add("Concat", leading, writer.constant(op.sizes), axis=0), **settings)


def _nearest(size: int, new: int, scale: float) -> numpy.ndarray:
    """As `nearest_idx` in torch's UpSample.h."""
    positions = numpy.arange(new)
    if new in (size, 2 * size):
        return positions * size // new
    return numpy.minimum((positions.astype("float32") * numpy.float32(1 / scale)).astype(int), size - 1)


def _adaptive_pool(writer: Writer, node: Node, op: ops.Resize) -> str:
    x, old = writer.data, node.data.shape[2:]
    if all(size % new == 0 for size, new in zip(old, op.sizes)):
        kernel = [size // new for size, new in zip(old, op.sizes)]
        return writer.add("AveragePool", x, kernel_shape=kernel, strides=kernel)
    # The windows differ in length. Each is gathered, with a zero in place of what it lacks.
    for axis, size, new in zip(op.axes, old, op.sizes):
        starts, stops = numpy.arange(new) * size // new, -(-numpy.arange(1, new + 1) * size // new)
        taps = starts[:, None] + numpy.arange((stops - starts).max())
        padded = writer.add("Pad", x, writer.constant((0, 1)), "", writer.constant((axis,)))
        windows = writer.add(
            "Gather", padded, writer.constant(numpy.where(taps < stops[:, None], taps, size)), axis=axis
        )
        sums = writer.add("ReduceSum", windows, writer.constant((axis + 1,)), keepdims=0)
        x = writer.add(
            "Div", sums, writer.constant((stops - starts).reshape(-1, *[1] * (op.axes[-1] - axis)), "float32")
        )
    return x
