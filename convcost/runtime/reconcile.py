"""Accounts for every difference between our MACs and a witness's, exactly, or calls it a mismatch."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import combinations

from convcost import ops
from convcost.analysis.layers import Layer
from convcost.report import Report
from convcost.runtime.witnesses import FVCORE_PRODUCTS
from convcost.verification import Mismatch, Tally

_FVCORE_EXTRAS = {"adaptive_avg_pool2d": "pooling", "grid_sampler": "grid sampling"}
Gap = Callable[[Layer, str], str | None]  # from a layer and torch's operator: what the witness is known to miss


def _both_miss(layer: Layer, operator: str) -> str | None:
    op = layer.node.op
    if any(tensor.dtype in ("int8", "uint8") for tensor in layer.node.inputs) or operator.endswith("_dynamic"):
        return "quantized layers"
    if isinstance(op, ops.Conv) and op.deformable:
        return "deformable convolutions"
    if operator in ("bilinear", "addbmm", "linalg_vecdot"):
        return operator
    if isinstance(op, ops.MatMul) and min(len(op.left), len(op.right)) == 1:
        return "vector products"
    return None


def _torch_misses(layer: Layer, operator: str) -> str | None:
    if operator == "einsum" and all(set(products.each) == {1} for products in layer.node.op.products(layer.node)):
        return "products over one element"
    return _both_miss(layer, operator)


def _fvcore_misses(layer: Layer, operator: str) -> str | None:
    if isinstance(layer.node.op, ops.Attention):
        return "attention"
    if isinstance(layer.node.op, ops.Recurrent):
        return "recurrent layers"
    return _both_miss(layer, operator) or (operator if operator == "baddbmm" else None)


def _fvcore_gap_if_torch_agrees(layers: list[tuple[Layer, str]]) -> str:
    """Where fvcore's rule is wrong or absent in ways that the graph does not show."""
    operators = {operator for _, operator in layers}
    if "einsum" in operators:
        return "its estimate of einsum"
    if "matmul" in operators:
        return "its rule for a broadcast matmul"
    if any(isinstance(layer.node.op, ops.Conv) for layer, _ in layers):
        return 'convolutions that it has no rule for, as with padding="same"'
    return "products inside operators that it has no rule for"


def _by_module(report: Report) -> dict[str, list[tuple[Layer, str]]]:
    grouped: dict[str, list[tuple[Layer, str]]] = {}
    for layer in report.layers:
        if layer.macs:
            module, operator = report.graph.origins.get(layer.name, (layer.name, ""))
            grouped.setdefault(module, []).append((layer, operator))
    return grouped


def _explained(layers: list[tuple[Layer, str]], theirs: int, misses: Gap) -> Counter[str] | None:
    """The known gaps that make up the whole difference, if some do."""
    gaps: Counter[str] = Counter()
    for layer, operator in layers:
        if reason := misses(layer, operator):
            gaps[reason] -= layer.macs
    difference = theirs - sum(layer.macs for layer, _ in layers)
    for count in range(len(gaps) + 1):
        for reasons in combinations(gaps, count):
            if sum(gaps[reason] for reason in reasons) == difference:
                return Counter({reason: gaps[reason] for reason in reasons})
    return None


def reconcile(
    report: Report, by_torch: Mapping[str, int], by_fvcore: Mapping[str, Counter[str]] | None
) -> tuple[list[Tally], list[Mismatch]]:
    ours = _by_module(report)
    torch_terms: Counter[str] = Counter()
    fvcore_terms: Counter[str] = Counter()
    mismatches = []
    for module in {**ours, **by_torch, **(by_fvcore or {})}:
        layers = ours.get(module, [])
        macs = sum(layer.macs for layer, _ in layers)
        name = module or (layers[0][0].name if layers else "the model itself")
        gaps = _explained(layers, by_torch.get(module, 0), _torch_misses)
        if gaps is None:
            mismatches.append(Mismatch(name, "MACs", macs, by_torch.get(module, 0), "FlopCounterMode"))
        torch_terms.update(gaps or {})
        if by_fvcore is None:
            continue
        counts = by_fvcore.get(module, Counter())
        theirs = sum(count for operator, count in counts.items() if operator in FVCORE_PRODUCTS)
        fvcore_terms.update({_extra_name(op): n for op, n in counts.items() if op not in FVCORE_PRODUCTS and n})
        fvcore_gaps = _explained(layers, theirs, _fvcore_misses)
        # A spec is built from layers that fvcore knows, so there it must agree outright.
        if fvcore_gaps is None and gaps is not None and report.graph.origins:
            fvcore_gaps = Counter({_fvcore_gap_if_torch_agrees(layers): theirs - macs})
        if fvcore_gaps is None:
            mismatches.append(Mismatch(name, "MACs", macs, theirs, "fvcore"))
        fvcore_terms.update(fvcore_gaps or {})
    tallies = [Tally("FlopCounterMode", sum(by_torch.values()), dict(torch_terms))]
    if by_fvcore is not None:
        tallies.insert(
            0, Tally("fvcore", sum(sum(counts.values()) for counts in by_fvcore.values()), dict(fvcore_terms))
        )
    return tallies, mismatches


def _extra_name(operator: str) -> str:
    return (
        "interpolation" if operator.startswith("upsample") else _FVCORE_EXTRAS.get(operator, operator.replace("_", " "))
    )
