"""Opening an ONNX file."""

import mmap
import os
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from convcost.errors import ConvcostError
from convcost.files import note_read, read_start
from convcost.readers.onnx.functions import inlined, nested_nodes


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
    if not _has_only_text(model.graph) or not model.graph.output or (not model.opset_import and model.ir_version >= 3):
        raise damaged
    beside = {
        entry.value for tensor in model.graph.initializer for entry in tensor.external_data if entry.key == "location"
    }
    for name in beside:  # its weights, which we never open, are part of the model all the same
        note_read(path.parent / os.fsdecode(name))
    if model.functions:
        try:
            return inlined(model)
        except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
            raise ConvcostError(f"{path} has local functions that cannot be inlined: {error}") from None
    return model


def _has_only_text(graph: onnx.GraphProto) -> bool:
    """protobuf gives bytes for a name that is not UTF-8, as in a damaged file."""
    names = [info.name for info in (*graph.input, *graph.output)] + [tensor.name for tensor in graph.initializer]
    names += [size.dim_param for info in graph.input for size in info.type.tensor_type.shape.dim]
    for node in nested_nodes(graph.node):
        names += [node.name, node.op_type, node.domain, *(entry.value for entry in node.metadata_props)]
    return all(type(name) is str for name in names)
