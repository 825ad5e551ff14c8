"""`export`: a spec as a model that does not need convcost."""

from pathlib import Path
from typing import Any

from convcost.commands.count import Report, port_to_dict
from convcost.commands.options import Options
from convcost.commands.result import SCHEMA, Result
from convcost.errors import ConvcostError, require_extra
from convcost.files import Kind, check_writable, write_file
from convcost.numbers import formatting
from convcost.passes.until import until
from convcost.readers import Model
from convcost.readers.request import split_model
from convcost.readers.spec.values import show


class Export(Result):
    command = "export"

    def __init__(self, model: Model, options: Options, path: Path, replaces: bool) -> None:
        """It holds the file's content until `write`."""
        if not model.can_be_built:
            raise ConvcostError(f"export takes a spec, but {model.name} is not one.")
        if path.suffix.lower() not in (".py", ".onnx"):
            raise ConvcostError(f"Cannot tell a format from '{path}'. End it in .py or .onnx.")
        check_writable(path, Kind.MODEL)
        if path.is_file() and path.stat().st_size and not replaces:  # it may have been edited, or be someone's own
            raise ConvcostError(f"{path} exists. Choose another name, or replace it with --force.")
        self.path = path
        graph, blocks = model.read_with_blocks(options.request)
        if any(port.tensor.dtype in ("float16", "bfloat16", "float64") for port in graph.inputs):
            raise ConvcostError("export writes a float32 model. Leave the type out of --input.")
        graph = graph if options.until is None else until(graph, options.until)
        self.report = Report(graph, options)
        self.class_name = ""
        self._content: str | bytes
        if path.suffix.lower() == ".py":
            from convcost.backends.torch.source import python_source

            name = Path(split_model(model.name)[0]).stem
            self._content, self.class_name = python_source(graph, blocks, name, self._about())
        else:
            require_extra("onnx", "Writing ONNX", "onnx")
            from convcost.backends.onnx import onnx_model

            proto = onnx_model(
                graph, folds_norms=False, has_open_batch=options.request.batch is None and graph.batch == 1
            )
            proto.producer_name, proto.doc_string = "convcost", "\n".join(filter(None, self._about()))
            self._content = proto.SerializeToString()

    def _about(self) -> list[str]:
        report, graph = self.report, self.report.graph
        settings = ", ".join(f"{name}={show(value)}" for name, value in graph.variables.items())
        inputs = " and ".join(formatting.shape(port.tensor.shape) for port in graph.inputs)
        costs = f"{formatting.exact(report.params)} parameters, and {formatting.exact(report.macs)} multiply-adds"
        return [
            f"{(graph.description or Path(split_model(report.model)[0]).stem).rstrip('.')}.",
            graph.source and f"{graph.source.rstrip('.')}.",
            settings and f"With {settings}.",
            f"{costs} for an input of {inputs}.",
        ]

    def write(self) -> None:
        write_file(self.path, self._content, Kind.MODEL, self.files_read)

    @property
    def warnings(self) -> list[str]:
        return self.report.warnings

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "model": self.report.model,
            "file": str(self.path),
            "class": self.class_name or None,
            "inputs": list(map(port_to_dict, self.report.graph.inputs)),
            "totals": self.report.totals(),
            "certainty": self.report.certainty(),
        }
