"""The module that each node came from, as far as its exporter kept that."""

import re
from collections import Counter
from collections.abc import Sequence

import onnx

from convcost.graph import Node
from convcost.readers.keras_names import is_generated, modules_in_order, scope_of
from convcost.readers.naming import Place, name_nodes

_GIVE_ONLY_TYPES = ("QuantizeLinear", "DequantizeLinear")


def name_onnx_nodes(nodes: Sequence[Node], sources: Sequence[onnx.NodeProto]) -> list[str]:
    layers = [(node, source) for node, source in zip(nodes, sources) if source.op_type not in _GIVE_ONLY_TYPES]
    is_from_tensorflow = any(re.match(r"[^/]+/[^/]+/", source.name) for _, source in layers)
    found = _keras_modules(layers) if is_from_tensorflow else [torch_module(source) for _, source in layers]
    for (node, _), module in zip(layers, found):
        node.origin = node.origin and node.origin._replace(module=module)
    modules = [node.origin.module if node.origin else "" for node in nodes]
    # PyTorch's TorchScript exporter numbers a module's later calls, so each count is of one call.
    counts = Counter(modules)
    return name_nodes(
        [Place(module, node.op.kind, counts[module] == 1) for module, node in zip(modules, nodes)], modules
    )


def _keras_modules(layers: Sequence[tuple[Node, onnx.NodeProto]]) -> list[str]:
    """A node that the converter made up, such as `Relu__3778`, belongs to the layer that it follows."""
    scopes: list[list[str]] = []
    for number, (node, source) in enumerate(layers):
        follows = number and is_generated(source.name) and layers[number - 1][0].output in node.inputs
        scopes.append(scopes[-1] if follows else scope_of(source.name))
    return modules_in_order(scopes)


def torch_module(node: onnx.NodeProto) -> str:
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":  # ['', 'layer1', 'layer1.0', 'conv2d_3']
            return (re.findall(r"'([^']*)'", entry.value)[-2:-1] or [""])[0]
    *scopes, last = node.name.partition(";")[0].split("/")
    parts: list[str] = []
    for scope in scopes or [last]:  # /layer1/layer1.0/conv1/Conv: a list's items repeat its name
        pieces = [piece for piece in scope.split(".") if piece]
        overlap = next((n for n in range(len(pieces) - 1, 0, -1) if parts[-n:] == pieces[:n]), 0)
        parts += pieces[overlap:]
    return ".".join(parts)
