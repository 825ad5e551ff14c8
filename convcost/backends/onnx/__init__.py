"""A spec's graph as an ONNX model with random weights, written as PyTorch's exporter would write it."""

import onnx
from onnx import helper

from convcost.backends.onnx.layers import write_layer
from convcost.backends.onnx.writer import Writer
from convcost.errors import ConvcostError
from convcost.graph import Graph, Port, UniqueNames
from convcost.passes.folding import folded_norms

OPSET = 20
_MOST_BYTES = 2 * 10**9  # what protobuf can hold, less room for the nodes


def owners_in(model: onnx.ModelProto) -> dict[str, str]:
    """The layer of each node and constant of a model that was written here."""
    of_nodes = {node.name: node.name.rpartition("/")[0] for node in model.graph.node}
    return of_nodes | {tensor.name: tensor.name.rpartition(".")[0] for tensor in model.graph.initializer}


def refuse_more_than_one_file_holds(params: int, name: str) -> None:
    if 4 * params > _MOST_BYTES:
        raise ConvcostError(f"The weights of {name} pass 2 GB, which is the limit of one ONNX file.")


def onnx_model(graph: Graph, folds_norms: bool = True, has_open_batch: bool = False) -> onnx.ModelProto:
    """A node is named after its layer, as `layer/Conv_0`, and a weight as in torch, `layer.weight`."""
    weights = {weight for node in graph.nodes for tensor in node.inputs for weight in tensor.parameters}
    refuse_more_than_one_file_holds(sum(weight.elements for weight in weights), graph.name)
    if any(port.tensor.dtype not in ("float32", "int32", "int64") for port in graph.inputs):
        raise ConvcostError("A spec is written as ONNX in float32. Leave the type out of --input.")
    writer = Writer(graph)
    folded = folded_norms(graph) if folds_norms else {}
    with_a_norm = set(folded.values())
    for node in graph.nodes:
        writer.start(node)
        writer.names[node.output] = writer.data if node in folded else write_layer(writer, node, node in with_a_norm)

    def described(name: str, port: Port) -> onnx.ValueInfoProto:
        batch, *sizes = port.tensor.shape
        kind = getattr(onnx.TensorProto, port.tensor.dtype.upper().replace("FLOAT32", "FLOAT"))
        return helper.make_tensor_value_info(name, kind, ["batch" if has_open_batch else batch, *sizes])

    inputs = [described(port.name, port) for port in graph.inputs]
    names = UniqueNames(port.name for port in graph.inputs)
    outputs = [described(names.claim(port.name), port) for port in graph.outputs]
    writer.name_results([(port.tensor, output.name) for port, output in zip(graph.outputs, outputs)])
    proto = helper.make_graph(writer.nodes, graph.name, inputs, outputs, writer.constants)
    return helper.make_model_gen_version(proto, opset_imports=[helper.make_opsetid("", OPSET)])
