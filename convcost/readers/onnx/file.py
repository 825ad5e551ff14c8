"""Opening an ONNX file, and settling the shapes of its inputs."""

import mmap
from collections.abc import Sequence
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from convcost.errors import ConvcostError
from convcost.files import note_read, read_start
from convcost.numbers import formatting
from convcost.numbers.exact import Shape
from convcost.readers.request import Request


def load_model(path: Path) -> onnx.ModelProto:
    model = onnx.ModelProto()
    damaged = ConvcostError(f"{path} is truncated, or is not an ONNX file. Download or export it again.")
    read_start(path)
    try:
        # Mapped, not read: that saves one copy of the weights.
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            memoryview(data) as view,
        ):
            model.ParseFromString(view)  # type: ignore[arg-type]
    except OSError as error:
        raise ConvcostError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise ConvcostError(f"{path} is empty. Download or export it again.") from None
    except DecodeError:
        raise damaged from None
    if not model.graph.output or (not model.opset_import and model.ir_version >= 3):
        raise damaged
    beside = {
        entry.value for tensor in model.graph.initializer for entry in tensor.external_data if entry.key == "location"
    }
    for name in beside:  # its weights, which we never open, are part of the model all the same
        note_read(path.parent / name)
    if model.functions:
        from onnx.inliner import inline_local_functions

        try:
            return inline_local_functions(model)
        except (RuntimeError, onnx.checker.ValidationError) as error:
            raise ConvcostError(f"{path} has local functions that cannot be inlined: {error}") from None
    return model


def declared_shape(info: onnx.ValueInfoProto) -> list[int | str] | None:
    """Sizes, with names for those that are left open."""
    if not info.type.tensor_type.HasField("shape"):
        return None
    return [size.dim_value if size.dim_value > 0 else size.dim_param or "?" for size in info.type.tensor_type.shape.dim]


def input_shapes(
    inputs: Sequence[onnx.ValueInfoProto], request: Request, model: str
) -> tuple[list[Shape], dict[str, int]]:
    """Each input's shape, and the value of each named size."""
    given = request.inputs_for(info.name for info in inputs)
    declared = [declared_shape(info) for info in inputs]
    shapes: dict[str, Shape] = {}
    named: dict[str, int] = {}
    for info, sizes in zip(inputs, declared):
        if item := given.get(info.name):
            if not item.is_shape:
                raise ConvcostError(f"An input is a shape such as (1, 3, 224, 224), not {item.value!r}.")
            shapes[info.name] = item.with_batch(None if sizes is None else len(sizes), request.batch)
            named |= {name: size for name, size in zip(sizes or (), shapes[info.name]) if isinstance(name, str)}
    named.pop("?", None)
    for info, sizes in zip(inputs, declared):
        if info.name in shapes:
            continue
        if sizes and isinstance(sizes[0], str):
            batch = request.batch or named.get(sizes[0], 1)
            named |= {sizes[0]: batch} if sizes[0] != "?" else {}
            sizes = [batch, *sizes[1:]]
        elif sizes and len(sizes) > 1 and request.batch:
            sizes = [request.batch, *sizes[1:]]
        sizes = sizes and [
            named.get(size, request.open_size or size) if isinstance(size, str) else size for size in sizes
        ]
        if sizes is None or any(isinstance(size, str) for size in sizes):
            raise _needs_input(model, info.name, sizes, len(inputs) > 1)
        shapes[info.name] = tuple(sizes)
    return [shapes[info.name] for info in inputs], named


def _needs_input(model: str, name: str, sizes: list[int | str] | None, is_one_of_several: bool) -> ConvcostError:
    example = "x".join("224" if isinstance(size, str) else str(size) for size in sizes or (1, 3, 224, 224))
    open_sizes = [
        size if size != "?" else f"axis {axis}" for axis, size in enumerate(sizes or ()) if isinstance(size, str)
    ]
    return ConvcostError(
        f"The input '{name}' of {model} leaves these sizes open: {formatting.listed(open_sizes) or 'all'}. "
        f"Give its shape, as in --input {f'{name}={example}' if is_one_of_several else example}"
    )
