"""What a baseline holds about one model: how it was counted, its totals and its blocks."""

import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from convcost.analysis.blocks import Block, blamable_blocks, leaf_blocks
from convcost.analysis.matching import Fingerprint
from convcost.analysis.metrics import METRICS
from convcost.commands.count import Report
from convcost.graph import Tensor
from convcost.numbers import formatting
from convcost.numbers.units import GLOBAL
from convcost.readers.request import Input, python_value

# Raise this when a counting rule changes, and say what changed in `rule_changes`.
RULES = 2
_KEPT = [*(metric.key for metric in METRICS if metric.may_not_grow), "receptive_field", "receptive_field_exact"]


class BlockRecord(NamedTuple):
    name: str
    op: str
    shape: str
    params: int
    macs: int
    memory: int  # the most bytes alive while it runs
    field: str

    @classmethod
    def of(cls, block: Block) -> "BlockRecord":
        shape, size = formatting.shape(block.last.output_shape), block.last.field.size
        memory = max(layer.live_bytes for layer in block.layers)
        field = formatting.shape(size) if size else ""
        return cls(block.name, block.main.op, shape, block.params, block.macs, memory, field)

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(*self[:5])


class Snapshot(NamedTuple):
    """One from format 1 lacks some keys of `settings` and `totals`, and all of `stored`."""

    rules: int
    settings: dict[str, str]  # input, dtype, set, until, part and train
    stored: dict[str, Any]  # before any dtype: the main types of weights and activations, and the weights' bytes
    totals: dict[str, Any]
    blocks: list[BlockRecord]
    may_be_anothers: bool = False  # from format 1, where two configs had a model of its name

    @classmethod
    def of(cls, report: Report) -> "Snapshot":
        totals = {key: value for key, value in report.totals().items() if key in _KEPT}
        totals["receptive_field_certainty"] = report.certainty()["receptive_field"]
        totals["meets_every_position"] = report.figures["min_receptive_field"].value == GLOBAL
        return cls(RULES, _settings(report), _stored(report), totals, blocks_as_under(RULES, report))

    def to_dict(self) -> dict[str, Any]:
        table = self._asdict() | {"blocks": [block._asdict() for block in self.blocks]}
        return {key: value for key, value in table.items() if value is not False}


def blocks_as_under(rules: int, report: Report) -> list[BlockRecord]:
    """Under the first rules, a norm was part of the record before it."""
    return list(map(BlockRecord.of, (leaf_blocks if rules == 1 else blamable_blocks)(report.blocks)))


def _settings(report: Report) -> dict[str, str]:
    request = report.options.request
    inputs = [Input(port.tensor.shape, port.tensor.dtype) for port in report.as_read.inputs]
    inputs += [item for item in request.inputs if not item.is_shape]
    variables = sorted((name, _plainly(python_value(value))) for name, value in request.variables.items())
    return {
        "input": ", ".join(item.as_typed() for item in inputs),
        "dtype": report.float_dtype,
        "set": ", ".join(f"{name}={value}" for name, value in variables),
        "until": report.options.until or "",
        "part": report.graph.part,
        "train": shlex.join(report.options.recipe.as_typed()) if report.options.recipe else "",
    }


def _plainly(value: Any) -> str:
    """So that 1 and 1.0 are one setting."""
    return formatting.plain(value) if type(value) is float and abs(value) < 1e300 else str(value)


def _stored(report: Report) -> dict[str, Any]:
    graph = report.as_read
    weights = {weight for node in graph.nodes for tensor in node.inputs for weight in tensor.parameters}
    weights.update(weight for _, weight in graph.idle_parameters)
    # In a QDQ file a product reads floats, but what is stored is the quantized tensor behind them.
    quantized = {node.output: node.data for node in graph.nodes if node.op.kind == "dequantize"}
    return {
        "weights": _main_type(weights),
        "activations": _main_type(quantized.get(node.data, node.data) for node in graph.nodes if node.op.multiplies),
        "weight_bytes": sum(weight.bytes for weight in weights),
    }


def _main_type(tensors: Iterable[Tensor]) -> str:
    elements: Counter[str] = Counter()
    for tensor in tensors:
        elements[tensor.dtype] += tensor.elements
    return max(sorted(elements), key=elements.__getitem__, default="")
