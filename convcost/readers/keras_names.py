"""Readable names for the nodes of a file that came from TensorFlow."""

import re
from collections.abc import Sequence
from itertools import groupby

from convcost.graph import UniqueNames

# TensorFlow's own ops. A layer may be called `conv2d_transpose` or `depthwise` too, but then an op follows it.
_WITH_PRODUCTS = re.compile(r"(BiasAdd|Conv[123]D|MatMul|Tensordot|convolution|depthwise|conv[123]d_transpose)[_\d]*")
_GENERATED = re.compile(r"\w+__\d+|(Identity|(Stateful)?PartitionedCall|tfl\.|arith\.|serving_default)[^/]*")


def is_generated(name: str) -> bool:
    return bool(_GENERATED.fullmatch(name))


def scope_of(name: str) -> list[str]:
    """The layer behind `model/re_lu/Relu;model/bn/FusedBatchNormV3;model/conv2d/Conv2D`. Empty if it names none.

    A converter lists all the ops that it fused. The one with the products says most.
    """
    if is_generated(name):
        return []
    name = re.sub(r"_(prequant|dequant)\w*", "", name)  # which tf2onnx adds
    paths = [[part for part in piece.split("/") if part] for piece in name.split(";")]
    for path in paths:
        places = [place for place, part in enumerate(path) if place and _WITH_PRODUCTS.fullmatch(part)]
        if places:
            is_a_layer = places[1:2] == [places[0] + 1] and path[places[0]].startswith(("conv2d", "conv3d", "depth"))
            return path[: places[0] + is_a_layer]
    return paths[0][:-1] or paths[0]


def modules_in_order(scopes: Sequence[list[str]]) -> list[str]:
    """Without the model's own name in front. A layer that comes up again is numbered, so rows keep their order."""
    nested = [scope for scope in scopes if scope[1:]]
    while nested and len({scope[0] for scope in nested}) == 1 and 2 * len(nested) > len(list(filter(None, scopes))):
        scopes = [scope[1:] or scope for scope in scopes]
        nested = [scope for scope in scopes if scope[1:]]
    paths = [".".join(part.replace(".", "_") for part in scope) for scope in scopes]
    names, seen, modules = UniqueNames(paths), set(), []
    for path, run in groupby(paths):
        modules += [names.claim(path) if path in seen and path else path] * len(list(run))
        seen.add(path)
    return modules
