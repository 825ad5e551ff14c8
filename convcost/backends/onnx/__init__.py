"""A spec's graph as an ONNX model with random weights, written as PyTorch's exporter would write it."""

import onnx
from onnx import TensorProto, helper

from convcost.backends.onnx.layers import write_layer
from convcost.backends.onnx.writer import Writer
from convcost.graph import Graph, Port
from convcost.passes.folding import folded_norms

OPSET = 20


def owners_in(model: onnx.ModelProto) -> dict[str, str]:
    """The layer of each node and constant of a model that was written here."""
    names = [node.name for node in model.graph.node] + [tensor.name for tensor in model.graph.initializer]
    return {name: name.rpartition("/")[0] for name in names}


def onnx_model(graph: Graph) -> onnx.ModelProto:
    """Each ONNX node is named after its layer, as `layer/Conv_0`. Norms are folded into the layers before them."""
    writer = Writer(graph)
    folded = folded_norms(graph)
    with_a_norm = set(folded.values())
    for node in graph.nodes:
        writer.start(node)
        writer.names[node.output] = writer.data if node in folded else write_layer(writer, node, node in with_a_norm)

    def described(name: str, port: Port) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, port.tensor.shape)

    inputs = [described(writer.names[port.tensor], port) for port in graph.inputs]
    outputs = {writer.names[port.tensor]: port for port in graph.outputs}
    proto = helper.make_graph(writer.nodes, graph.name, inputs, [described(*each) for each in outputs.items()])
    proto.initializer.extend(writer.constants)
    return helper.make_model_gen_version(proto, opset_imports=[helper.make_opsetid("", OPSET)])
