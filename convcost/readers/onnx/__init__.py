"""Reads an ONNX file. It needs no torch, and never opens external weights."""

from pathlib import Path

from convcost.errors import require_extra
from convcost.files import locate
from convcost.graph import Graph
from convcost.readers.model import Model
from convcost.readers.request import Request


class OnnxModel(Model):
    def __init__(self, name: str, path: Path) -> None:
        super().__init__(name)
        require_extra("onnx", "Reading an ONNX file", "onnx")
        from convcost.readers.onnx.file import load_model

        self.path = path
        self._proto = load_model(path)

    @classmethod
    def find(cls, target: str, folder: Path) -> "OnnxModel | None":
        return cls(target, locate(target, folder)) if target.lower().endswith(".onnx") else None

    def read(self, request: Request) -> Graph:
        from convcost.readers.onnx.walk import Walker

        self.check_variables(request.variables, request)
        return Walker(self._proto, self.name).read(request)

    def layers_by_name(self, request: Request) -> dict[str, str]:
        """The layer that each node of the file, and each of its results, belongs to."""
        from convcost.readers.onnx.walk import Walker

        walker = Walker(self._proto, self.name)
        walker.read(request)
        pairs = reversed(list(zip(walker.nodes, walker.sources)))  # of a fused node's layers, the first
        return {name: node.name for node, source in pairs for name in (source.name, *source.output) if name}
