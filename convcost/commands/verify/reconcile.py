"""Accounts for every difference between our MACs and a witness's, exactly, or calls it a mismatch.

A layer is confirmed only by a count that does not come from our graph.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product

from convcost.analysis.layers import Layer
from convcost.commands.count import Report
from convcost.commands.verify.fvcore_witness import FvcoreCount
from convcost.commands.verify.result import Mismatch, Tally
from convcost.commands.verify.torch_witness import TorchCount
from convcost.graph import Tensor
from convcost.readers.pytorch.own_ops import FORMULAS

# fvcore's names for operators whose count is multiply-adds. Its others are norms, pooling and interpolation.
_FVCORE_PRODUCTS = {"conv", "linear", "addmm", "bmm", "mm", "matmul", "einsum"}
_FVCORE_EXTRAS = {"adaptive_avg_pool2d": "pooling", "grid_sampler": "grid sampling"}
_LACKED_FAMILIES = {"attention layer": "attention", "recurrent layer": "recurrent layers"}
_ROUGH_RULES = {"einsum": "its estimate of einsum", "matmul": "its rule for a broadcast matmul"}


def _by_module(report: Report) -> dict[str, list[Layer]]:
    grouped: dict[str, list[Layer]] = {}
    for layer in report.layers:
        if layer.macs:
            grouped.setdefault(layer.node.origin.module if layer.node.origin else layer.name, []).append(layer)
    return grouped


def _name(module: str, layers: Sequence[Layer]) -> str:
    return module or (layers[0].name if layers else "the model itself")


def against_torch(report: Report, theirs: Mapping[str, TorchCount]) -> tuple[Tally, list[Mismatch], list[str]]:
    """Also the layers that torch cannot count."""
    ours = _by_module(report)
    terms: Counter[str] = Counter()
    multiplies = Counter(size for count in theirs.values() for size in count.multiplies)
    mismatches, unconfirmed = [], []
    for module in {**ours, **theirs}:
        layers, count = ours.get(module, []), theirs.get(module, TorchCount())
        terms.subtract(count.missed)
        macs, witnessed = sum(layer.macs for layer in layers), count.counted + count.missed.total()
        gaps = {
            "contractions": _done_by_multiplying(layers, multiplies),
            "operators with MACs of your own": [layer for layer in layers if layer.op in FORMULAS],
        }
        for chosen in product(*[([], gap) for gap in gaps.values()]):
            amounts = [sum(layer.macs for layer in gap) for gap in chosen]
            if macs - sum(amounts) == witnessed:
                terms.subtract(dict(zip(gaps, amounts)))
                unconfirmed += [layer.name for layer in chosen[1]]
                break
        else:
            mismatches.append(Mismatch(_name(module, layers), "MACs", macs, witnessed, "FlopCounterMode"))
    total = sum(count.counted for count in theirs.values())
    return Tally("FlopCounterMode", total, {name: n for name, n in terms.items() if n}), mismatches, unconfirmed


def _done_by_multiplying(layers: Sequence[Layer], multiplies: Counter[int]) -> list[Layer]:
    """Those that torch runs as a multiply and a sum, where a real multiply had just as many products."""
    left = multiplies.copy()
    found = []
    for layer in layers:
        operator = layer.node.origin and layer.node.origin.operator
        is_over_one = operator == "einsum" and layer.macs == layer.activations
        if (layer.op == "contraction" or operator == "linalg_vecdot" or is_over_one) and left[layer.macs]:
            left[layer.macs] -= 1
            found.append(layer)
    return found


def against_fvcore(report: Report, theirs: Mapping[str, list[FvcoreCount]]) -> tuple[Tally, list[Mismatch]]:
    """fvcore may lack a rule for a layer. But each count that it does give must be that of one of ours."""
    ours = _by_module(report)
    terms: Counter[str] = Counter()
    mismatches = []
    for module in {**ours, **theirs}:
        layers, counts = ours.get(module, []), []
        for operator, counted, exact in theirs.get(module, []):
            if operator in _FVCORE_PRODUCTS:
                terms[_ROUGH_RULES.get(operator, operator)] += counted - exact
                counts += [exact] if exact or operator not in _ROUGH_RULES else []
            else:
                terms[_extra_name(operator)] += counted
        macs = sum(layer.macs for layer in layers)
        if macs == sum(counts):
            continue
        left = Counter(counts)
        gaps: Counter[str] = Counter()
        for layer in layers:
            plain = _as_if_plain(layer)
            if left[plain]:
                left[plain] -= 1
                gaps["complex and sparse operands"] += plain - layer.macs
            else:
                gaps[_what_fvcore_lacks(layer)] -= layer.macs
        if left.total() or gaps[""]:
            mismatches.append(Mismatch(_name(module, layers), "MACs", macs, sum(counts), "fvcore"))
        else:
            terms.update(gaps)
    total = sum(count.counted for counts in theirs.values() for count in counts)
    return Tally("fvcore", total, {name: n for name, n in terms.items() if n}), mismatches


def _as_if_plain(layer: Layer) -> int:
    """fvcore goes by shapes alone."""
    return layer.node.changed(operands=tuple(each and Tensor(each.shape) for each in layer.node.operands)).macs


def _what_fvcore_lacks(layer: Layer) -> str:
    """Empty for any other layer of a spec, since fvcore knows them all."""
    if layer.op == "contraction":
        return "contractions"
    if (family := layer.node.op.family(layer.node)) in _LACKED_FAMILIES:
        return _LACKED_FAMILIES[family]
    if layer.node.origin is None:
        return ""
    return f"{layer.node.origin.operator} that it did not see"


def _extra_name(operator: str) -> str:
    if operator.startswith("upsample"):
        return "interpolation"
    return _FVCORE_EXTRAS.get(operator, operator.replace("_", " "))
