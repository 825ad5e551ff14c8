"""A copy of a traced model, as the ONNX file that torch's exporter writes."""

from pathlib import Path
from typing import Any

import onnx
import torch

from convcost.errors import ConvcostError
from convcost.readers.pytorch.failures import USER_ERRORS, explain
from convcost.readers.pytorch.inputs import Arguments, make_arguments
from convcost.readers.pytorch.nesting import map_tensors
from convcost.readers.pytorch.process import repeatable
from convcost.readers.pytorch.tracing import Traced

INNER = "model"  # the name of the model inside what is exported


class _WithTensorsAlone(torch.nn.Module):
    """The exporter would turn a model's other arguments, and its defaults, into tensors."""

    def __init__(self, model: torch.nn.Module, arguments: Arguments) -> None:
        super().__init__()
        self.add_module(INNER, model)
        self._arguments = arguments

    def forward(self, *tensors: torch.Tensor) -> Any:
        given = dict(zip((id(tensor) for _, tensor in self._arguments.tensors()), tensors))
        ordered, named = map_tensors(lambda tensor: given[id(tensor)], self._arguments[:2])
        return self.get_submodule(INNER)(*ordered, **named)


def export_as_onnx(traced: Traced, path: Path) -> onnx.ModelProto:
    """By the TorchScript exporter, which needs no further package. Inputs get the names that they have in the graph."""
    # With no gradients, attention takes a fast path that cannot be exported.
    with repeatable(), torch.inference_mode(False), torch.enable_grad():
        copy = traced.subject.with_weights()
        if copy.entry is not copy.module:
            raise ConvcostError("Only a model's `forward` can be exported to ONNX Runtime.")
        with traced.subject.imports():
            copy.evaluate()
            copy.module.to("cpu")
            arguments = make_arguments(copy, traced.inputs, torch.device("cpu"))
            tensors = tuple(tensor for _, tensor in arguments.tensors())
            names = [port.name for port in traced.graph.inputs]
            try:
                # Or the exporter merges equal weights, such as untrained biases, and they are then not quantized.
                settings: dict[str, Any] = {"keep_initializers_as_inputs": True, "dynamo": False, "input_names": names}
                torch.onnx.export(_WithTensorsAlone(copy.module, arguments).eval(), tensors, path, **settings)
            except USER_ERRORS as error:
                raise explain(error, f"Exporting {traced.graph.name} to ONNX failed") from error
    model = onnx.load(path)
    inputs = [info for info in model.graph.input if info.name in names]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    onnx.save(model, path)
    return model
