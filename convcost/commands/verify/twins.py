"""Has torch count the operators that `FlopCounterMode` has no rule for, as the plain operators that they equal.

Every size here comes from the real run, and every formula from torch. Nothing comes from our graph.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.utils.flop_counter import FlopCounterMode

from convcost.readers.pytorch.internals import without_dispatch_modes
from convcost.readers.pytorch.operators import Operator, tensors_in
from convcost.readers.pytorch.packed import weights_of_pack

Arguments = dict[str, Any]


def _blank(*shape: int) -> torch.Tensor:
    return torch.empty(shape, device="meta")


def _product(left: Sequence[int], right: Sequence[int]) -> None:
    """A vector is a matrix of one row, or of one column."""
    torch.matmul(
        _blank(*left) if len(left) > 1 else _blank(1, *left), _blank(*right) if len(right) > 1 else _blank(*right, 1)
    )


def _first_two(given: Arguments, result: Any) -> None:
    left, right = tensors_in(given.values())[:2]
    _product(left.shape, right.shape)


def _after_the_addend(given: Arguments, result: Any) -> None:
    left, right = tensors_in(given.values())[1:3]
    _product(left.shape, right.shape)


def _pairs(given: Arguments, result: Any) -> None:
    for left, right in zip(*list(given.values())[:2]):
        _product(left.shape, right.shape)


def _weight(given: Arguments) -> torch.Tensor:
    packs = [each for each in given.values() if isinstance(each, torch.ScriptObject)]
    return weights_of_pack(packs[0])[0] if packs else given["weight"]


def _linear(given: Arguments, result: Any) -> None:
    _product(tensors_in(given.values())[0].shape, _weight(given).shape[::-1])


def _convolution(given: Arguments, result: torch.Tensor) -> None:
    """Over as many positions as the real one had."""
    data, weight = tensors_in(given.values())[0], _weight(given)
    pack = given.get("packed_weight")
    positions = (data if pack is not None and pack.transpose() else result).shape[2:]
    kernel = weight.shape[-len(positions) :]
    sizes = [size + taps - 1 for size, taps in zip(positions, kernel)]
    convolve = getattr(F, f"conv{len(positions)}d")
    convolve(_blank(len(result), weight.shape[1], *sizes), _blank(*weight.shape[:2], *kernel))


def _recurrent(given: Arguments, result: Any) -> None:
    steps = tensors_in(given.values())[0].shape[:-1]
    for cell in given["params"]:
        for pack in cell.__getstate__()[0][4]:
            _product((*steps, weights_of_pack(pack)[0].shape[1]), weights_of_pack(pack)[0].shape[::-1])


def _bilinear(given: Arguments, result: Any) -> None:
    (rows, first), (outputs, _, second) = given["i1"].shape, given["i2"].shape
    _product((rows, first), (first, outputs * second))
    _product((rows, outputs, second), (rows, second, 1))


def _distances(given: Arguments, result: Any) -> None:
    if given.get("p", 2) == 2:
        _product(given["x1"].shape, given["x2"].mT.shape)


def _grouped(given: Arguments, result: Any) -> None:
    left, right, *offsets = tensors_in(given.values())[:3]
    if left.dim() == right.dim() == 3:
        _product(left.shape, right.shape)
        return
    sizes = [*left.shape[-2:], right.shape[-1]]
    cut = {(2, 3): 0, (2, 2): 1, (3, 2): 2}[left.dim(), right.dim()]
    ends = offsets[0].tolist()
    for start, end in zip([0, *ends], ends):
        sizes[cut] = end - start
        _product(sizes[:2], sizes[1:])


def _sparse(given: Arguments, result: torch.Tensor) -> None:
    """Each stored entry meets one row, or one column, of the other operand."""
    left, right = tensors_in(given.values())[-2:]
    if left.layout is not torch.strided:
        _product((left.to_sparse_coo()._nnz(), 1), (1, right.shape[-1] if right.dim() > 1 else 1))
    else:
        _product((right.to_sparse_coo()._nnz(), 1), (1, left.shape[-2]))


_Twin = Callable[[Arguments, Any], None]
_TWINS: dict[str, tuple[str, _Twin]] = {
    **dict.fromkeys(("mv", "dot", "vdot"), ("vector products", _first_two)),
    "addmv": ("vector products", _after_the_addend),
    **{name: (name, _after_the_addend) for name in ("addmm", "baddbmm", "addbmm", "_addmm_activation")},
    "_foreach_mm": ("_foreach_mm", _pairs),
    "_int_mm": ("quantized layers", _first_two),
    "quantized::matmul": ("quantized layers", _first_two),
    **dict.fromkeys(("quantized_lstm", "quantized_gru"), ("quantized layers", _recurrent)),
    "mkldnn_linear": ("oneDNN layers", _linear),
    "mkldnn_convolution": ("oneDNN layers", _convolution),
    "torchvision::deform_conv2d": ("deformable convolutions", _convolution),
    "_trilinear": ("bilinear", _bilinear),
    **dict.fromkeys(("_cdist_forward", "_euclidean_dist"), ("distances", _distances)),
    **dict.fromkeys(("_grouped_mm", "transformers::grouped_mm_fallback"), ("grouped products", _grouped)),
}
_SPARSE_PRODUCTS = {"mm", "bmm", "mv", "addmm", "_sparse_addmm", "_sparse_sparse_matmul", "hspmm"}


def twin_macs(operator: Operator, given: Arguments, result: Any) -> tuple[str, int] | None:
    """What to call the operator, and its MACs. None if it needs no twin."""
    name = operator.qualified_name
    given = {parameter: given.get(parameter) for parameter in operator.parameters}  # in the order of the call
    found = _TWINS.get(name)
    if name.startswith(("quantized::linear", "quantized::conv")) and "pack" not in name:
        found = "quantized layers", _linear if "linear" in name else _convolution
    if name in _SPARSE_PRODUCTS and any(each.layout is not torch.strided for each in tensors_in(given.values())[-2:]):
        found = "sparse operands", _sparse
    if found is None:
        return None
    with without_dispatch_modes(), FlopCounterMode(display=False) as counter:
        found[1](given, result)
    return found[0], counter.get_total_flops() // 2
