"""Reads an ONNX file. It needs no torch, and never opens external weights."""

from pathlib import Path

from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.readers.onnx.file import load_model
from convcost.readers.onnx.walk import Walker
from convcost.readers.request import Request


def read_onnx(path: Path, name: str, request: Request) -> Graph:
    for variable in request.variables:
        raise ConvcostError(f"{name} is an ONNX file, so it has no variable '{variable}'. Set sizes with --input.")
    return Walker(load_model(path), name).read(request)
