"""The module that each node came from, as far as its exporter kept that."""

import re
from collections import Counter
from collections.abc import Sequence

import onnx

from convcost.graph import Node
from convcost.readers.naming import Place, name_nodes


def name_onnx_nodes(nodes: Sequence[Node]) -> list[str]:
    modules = [node.origin.module if node.origin else "" for node in nodes]
    # PyTorch's TorchScript exporter numbers a module's later calls, so each count is of one call.
    counts = Counter(modules)
    return name_nodes(
        [Place(module, node.op.kind, counts[module] == 1) for module, node in zip(modules, nodes)], modules
    )


def module_of(node: onnx.NodeProto) -> str:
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
