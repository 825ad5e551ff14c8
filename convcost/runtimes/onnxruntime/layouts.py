"""Where ONNX Runtime changes a tensor's layout.

In float32 it packs feature maps in blocks of channels, and in int8 with their channels last. A kernel that needs the
plain layout costs a copy on the way in, and the next convolution another on the way back.
"""

from math import prod
from typing import NamedTuple

from convcost.graph import Node, Tensor, ops
from convcost.numbers.exact import Number
from convcost.runtimes.eager.work import Work, of_kind
from convcost.runtimes.onnxruntime.fusion import Kernel

REORDER = "reorder"  # the kind that such copies pay


class Target(NamedTuple):
    is_quantized: bool
    block: int  # channels: 8 with AVX2, 16 with AVX-512, and 1 where it packs none
    is_signed: bool = False  # its activations are int8, and not uint8


def has_a_blocked_kernel(node: Node, op: ops.Conv, block: int) -> bool:
    channels_in = op.channels_in(node)
    if op.transposed or len(op.kernel) != 2 or block == 1:
        return False
    if op.is_depthwise(node):
        return bool(op.channels % 4 == 0)
    if op.groups > 1:
        return bool(channels_in // op.groups % block == 0 and op.channels // op.groups % block == 0)
    return bool(channels_in < block or channels_in % 4 == 0)


class Layouts:
    def __init__(self, target: Target) -> None:
        self._target = target
        self.packed: set[Tensor] = set()  # as their kernels made them
        self._copied: set[Tensor] = set()  # and now there in both layouts

    def copies_for(self, kernel: Kernel, is_unfused: bool) -> Work:
        node = kernel.main
        data = [tensor for tensor in node.inputs if not tensor.is_constant]
        is_packed = not is_unfused and len(node.output.shape) == 4 and self._runs_packed(node, data)
        if is_packed:
            self.packed.add(kernel.output)
        reads_an_image = isinstance(node.op, ops.Conv) and not self._target.is_quantized and node.data.shape[1] < 4
        wrong = [each for each in data if (each in self.packed) != (is_packed and not reads_an_image)]
        wrong = [each for each in wrong if each not in self._copied]
        self._copied.update(wrong)
        moved: Number = sum([tensor.elements for tensor in wrong])
        return of_kind(REORDER, {"calls": len(wrong), "moved": moved}) if wrong else {}

    def _runs_packed(self, node: Node, data: list[Tensor]) -> bool:
        is_quantized, block, _ = self._target
        is_given_packed = bool(data) and self.packed.issuperset(data)
        match op := node.op:
            case ops.Conv():
                return not op.transposed if is_quantized else has_a_blocked_kernel(node, op, block)
            case ops.Pool() | ops.Reduce(kind="global_avgpool" | "global_maxpool"):
                return is_given_packed if is_quantized else bool(node.data.shape[1] % block == 0)
            case ops.Pointwise() | ops.Concat() | ops.Slice() | ops.Pad() | ops.Resize() if is_quantized:
                return not self.packed.isdisjoint(data)
            case ops.Concat():
                return is_given_packed and op.axis == 1 and all(each.shape[1] % block == 0 for each in data)
            case ops.Pointwise():
                return is_given_packed and all(prod(each.shape) == node.output.elements for each in node.inputs[:2])
            case ops.Norm(kind="batchnorm") | ops.Resize(kind="upsample"):
                return is_given_packed and not is_quantized
        return False
