"""A spec's inputs: their shapes, and their types."""

from collections.abc import Sequence

from convcost.errors import ConvcostError
from convcost.graph import Node, Port, Tensor, ops
from convcost.numbers import formatting
from convcost.numbers.exact import Shape, is_plain, surely
from convcost.readers.request import Request
from convcost.readers.spec.arguments import whole
from convcost.readers.spec.definition import Formula, Spec
from convcost.readers.spec.expressions import place
from convcost.readers.spec.scope import Home


def read_inputs(spec: Spec, home: Home, request: Request) -> tuple[Port, ...]:
    """They all have the type that the network computes in, until `with_indices` has seen their use."""
    given = request.inputs_for(spec.inputs)
    shapes = {label: _shape(formula, home) for label, formula in spec.inputs.items()}
    for label, item in given.items():
        if not item.is_shape:
            raise ConvcostError(f"An input is a shape such as (1, 3, 224, 224), not {item.value!r}.")
        shapes[label] = item.as_sizes_of(shapes[label]).with_batch(len(shapes[label]), request.batch)
    batches = {shapes[label][0] for label in given} - {1} or {request.batch or 1}
    if len(batches) > 1:
        raise ConvcostError(f"The inputs have different batch sizes: {formatting.listed(map(str, batches))}.")
    floats = sorted({item.dtype for item in given.values() if item.dtype and "float" in item.dtype}) or ["float32"]
    if len(floats) > 1:
        raise ConvcostError(f"A spec computes in one type, but its inputs are {' and '.join(floats)}.")
    batch = batches.pop()
    return tuple(
        Port(label, Tensor((batch, *shape[1:]), floats[0]), tuple(range(2, len(shape))))
        for label, shape in shapes.items()
    )


def _shape(formula: Formula, home: Home) -> Shape:
    value = formula.evaluate(home)
    listed = value if isinstance(value, list) else [value]
    sizes = [size for item in listed for size in (item if isinstance(item, tuple) else [item])]
    try:
        if not 1 <= len(sizes) <= 4:
            raise ConvcostError("An input has channels first, no batch, then 0 to 3 sizes, as in [3, 224, 224].")
        return 1, *(whole(size, "input") for size in sizes)
    except ConvcostError as error:
        raise place(error, formula.at, 0) from None


def with_indices(inputs: Sequence[Port], nodes: Sequence[Node], request: Request) -> tuple[Port, ...]:
    """An input that embeddings read holds whole numbers, and each of its axes holds positions."""
    given = request.inputs_for(port.name for port in inputs)
    looked_up = {node.data: node for node in nodes if type(node.op) is ops.MapEmbedding}
    ports = []
    for port in inputs:
        dtype = given[port.name].dtype if port.name in given else None
        views = _views_of(port.tensor, nodes) if looked_up else set()
        if views.isdisjoint(looked_up):
            if dtype and "float" not in dtype:
                advice = "For a quantized network, give --dtype int8."
                raise ConvcostError(f"A spec's input is {dtype} only where an embedding reads it. {advice}")
            ports.append(port)
            continue
        if dtype not in (None, "int32", "int64"):
            raise ConvcostError(f"An embedding reads {port.name}, so it is int64 or int32, not {dtype}.")
        for node in nodes:
            if node.output not in views and type(node.op) is not ops.MapEmbedding and not views.isdisjoint(node.inputs):
                raise ConvcostError(f"{port.name} holds the indices of an embedding, so {node.name} cannot read it.")
        for tensor in views:
            tensor.dtype = dtype or "int64"
            looked_up.pop(tensor, None)
        axes = [axis for axis, size in enumerate(port.tensor.shape) if axis and not surely(size == 1)]
        ports.append(port._replace(spatial_axes=tuple(axes)))
    for node in looked_up.values():
        raise ConvcostError(f"{node.name} looks up indices, so it reads an input, or a slice or a reshape of one.")
    return tuple(ports)


def _views_of(tensor: Tensor, nodes: Sequence[Node]) -> set[Tensor]:
    views = {tensor}
    for node in nodes:
        if node.view_of in views and not isinstance(node.op, ops.Dropout):
            views.add(node.output)
    return views


def doubt_about(shape: Shape) -> str:
    """Shapes that are legal, but nearly always a habit from another framework."""
    if not is_plain(*shape):
        return ""
    if len(shape) == 3 and shape[0] == shape[1] >= 16 and shape[2] in (1, 3):
        return f"The input {formatting.shape(shape)} has {shape[0]} channels: channels come first."
    if len(shape) == 4 and shape[:2] == (1, 3) and shape[2] == shape[3] >= 16:
        return f"The input {formatting.shape(shape)} is a volume with one channel: a spec's `input` has no batch."
    return ""
