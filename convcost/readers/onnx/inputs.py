"""Settles the shapes of an ONNX file's inputs."""

import re
from collections.abc import Sequence

import onnx

from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.numbers.exact import Shape
from convcost.readers.request import Request

Sizes = list[int | str]  # with names for those that are left open

_BATCH = re.compile(r"(?i).*batch.*|n|b|bs|nb|num_images")
_LENGTH = re.compile(r"(?i).*(seq|len|time|step|frame|sample|token|point|node|past).*|t|l")
_RECURRENT = ("LSTM", "GRU", "RNN")


def tensor_type(info: onnx.ValueInfoProto) -> onnx.TypeProto.Tensor:
    """An optional input is taken to be there."""
    return (info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type).tensor_type


def declared_shape(info: onnx.ValueInfoProto) -> Sizes | None:
    if not tensor_type(info).HasField("shape"):
        return None
    sizes = tensor_type(info).shape.dim
    return [
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else each.dim_param or "?"
        for each in sizes
    ]


def input_shapes(
    graph: onnx.GraphProto, inputs: Sequence[onnx.ValueInfoProto], request: Request, model: str
) -> tuple[list[Shape], dict[str, int]]:
    """Each input's shape, and the value of each named size."""
    given = request.inputs_for(info.name for info in inputs)
    declared = {info.name: declared_shape(info) for info in inputs}
    shapes: dict[str, Shape] = {}
    named: dict[str, int] = {}
    for name, item in given.items():
        if not item.is_shape:
            raise ConvcostError(f"An input is a shape such as (1, 3, 224, 224), not {item.value!r}.")
        sizes = declared[name]
        is_a_cache = name != inputs[0].name  # which is empty before the first step
        item = item.as_sizes_of(sizes or ())
        shapes[name] = item.with_batch(None if sizes is None else len(sizes), None, may_be_empty=is_a_cache)
        if request.batch and shapes[name]:
            axis = _batch_axis(graph, name, sizes or []) or 0
            shapes[name] = (*shapes[name][:axis], request.batch, *shapes[name][axis + 1 :])
        named |= {word: size for word, size in zip(sizes or (), shapes[name]) if isinstance(word, str) and word != "?"}
    for name, sizes in declared.items():
        if name in shapes or not sizes:
            continue
        if (axis := _batch_axis(graph, name, sizes)) is not None:  # type: ignore[assignment]
            word = sizes[axis]
            sizes[axis] = request.batch or (named.get(word, 1) if isinstance(word, str) else word)
            named |= {word: int(sizes[axis])} if isinstance(word, str) and word != "?" else {}
    for name, sizes in declared.items():
        if name not in shapes:
            sizes = sizes and [
                named.get(each, request.open_size or each) if isinstance(each, str) else each for each in sizes
            ]
            if sizes is None or any(isinstance(size, str) for size in sizes):
                raise _needs_input(model, name, sizes, len(inputs) > 1)
            shapes[name] = tuple(sizes)
    return [shapes[info.name] for info in inputs], named


def _batch_axis(graph: onnx.GraphProto, name: str, sizes: Sizes) -> int | None:
    """The axis that is plainly the batch, if any is."""
    for axis, size in enumerate(sizes):
        if isinstance(size, str) and _BATCH.fullmatch(size) and (sizes[1:] or "batch" in size.lower()):
            return axis
    if len(sizes) < 2 or (isinstance(sizes[0], str) and _LENGTH.fullmatch(sizes[0])):
        return None
    for node in graph.node:
        is_time_first = node.op_type in _RECURRENT and not any(
            each.name == "layout" and each.i for each in node.attribute
        )
        if is_time_first and name in (*node.input[:1], *node.input[5:7]):
            return 1
    # [?, 1, 8] may as well be steps, a batch of one, and features.
    has_recurrence = any(node.op_type in _RECURRENT for node in graph.node)
    return None if has_recurrence and isinstance(sizes[0], str) and len(sizes) == 3 and sizes[1] == 1 else 0


def _needs_input(model: str, name: str, sizes: Sizes | None, is_one_of_several: bool) -> ConvcostError:
    example = "x".join("224" if isinstance(size, str) else str(size) for size in sizes or (1, 3, 224, 224))
    open_sizes = [
        size if size != "?" else f"axis {axis}" for axis, size in enumerate(sizes or ()) if isinstance(size, str)
    ]
    return ConvcostError(
        f"The input '{name}' of {model} leaves these sizes open: {formatting.listed(open_sizes) or 'all'}. "
        f"Give its shape, as in --input {f'{name}={example}' if is_one_of_several else example}"
    )
