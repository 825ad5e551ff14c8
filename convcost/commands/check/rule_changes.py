"""The counting rules that have changed, so that a failure against an older baseline can say so."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from convcost.commands.check.snapshot import Snapshot
from convcost.commands.count import Report


class _RuleChange(NamedTuple):
    since: int  # the first rules that have it
    limits: tuple[str, ...]  # on the figures that it can move
    applies: Callable[[Report, Snapshot], bool]
    text: str


def _has_contractions(report: Report, old: Snapshot) -> bool:
    return any(layer.op == "contraction" for layer in report.layers)


def _has_complex_numbers(report: Report, old: Snapshot) -> bool:
    return any(tensor.is_complex for node in report.graph.nodes for tensor in node.inputs)


def _is_traced_and_as_large(report: Report, old: Snapshot) -> bool:
    is_traced = any(node.origin for node in report.graph.nodes)
    return is_traced and report.params == old.totals["params"]


def _is_traced_and_as_costly(report: Report, old: Snapshot) -> bool:
    return _is_traced_and_as_large(report, old) and report.macs == old.totals["macs"]


def _may_take_another_path(report: Report, old: Snapshot) -> bool:
    return _is_traced_and_as_large(report, old) and report.graph.asks_about_its_run


_CHANGES = (
    _RuleChange(2, ("macs", "peak_memory"), _has_contractions, "a multiply and a sum now count as a contraction"),
    _RuleChange(2, ("params", "macs"), _has_complex_numbers, "complex numbers now count as real ones"),
    _RuleChange(2, ("macs", "peak_memory"), _may_take_another_path, "a model now takes the path that it really runs"),
    _RuleChange(2, ("peak_memory",), _is_traced_and_as_costly, "memory is now that of the canonical form"),
    _RuleChange(2, ("min_receptive_field",), _is_traced_and_as_costly, "attention and masked kernels have new fields"),
)


def rule_changes(report: Report, old: Snapshot, moved: Collection[str]) -> list[str]:
    """Those that may account for the figures that have `moved`."""
    return [
        change.text
        for change in _CHANGES
        if old.rules < change.since and not set(change.limits).isdisjoint(moved) and change.applies(report, old)
    ]
