"""`convcost-baseline.json`: what each model cost when it was last accepted."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from convcost.analysis.blocks import leaf_blocks
from convcost.analysis.matching import Identity
from convcost.commands.count import Report
from convcost.commands.json_text import json_text
from convcost.errors import ConvcostError
from convcost.files import read_text, write_atomically
from convcost.numbers import formatting

VERSION = 1
_MOST_BYTES = 200 * 10**6
_BLOCK_KEYS = {"name": str, "op": str, "shape": str, "params": int, "macs": int, "memory": int, "field": str}
_TOTAL_KEYS = {"params": int, "macs": int, "peak_memory_bytes": int, "receptive_field": list | None}


class BlockRecord(NamedTuple):
    name: str
    op: str
    shape: str
    params: int
    macs: int
    memory: int  # the most bytes alive while it runs
    field: str

    @property
    def identity(self) -> Identity:
        return Identity(*self[:5])


class Snapshot(NamedTuple):
    inputs: list[str]
    dtype: str
    totals: dict[str, Any]
    blocks: list[BlockRecord]

    @classmethod
    def of(cls, report: Report) -> "Snapshot":
        blocks = [
            BlockRecord(
                block.name,
                block.main.op,
                formatting.shape(block.last.output_shape),
                block.params,
                block.macs,
                max(layer.live_bytes for layer in block.layers),
                formatting.shape(block.last.field.size) if block.last.field.size else "",
            )
            for block in leaf_blocks(report.blocks)
        ]
        totals = {
            key: value for key, value in report.totals().items() if key in (*_TOTAL_KEYS, "receptive_field_exact")
        }
        return cls([formatting.shape(port.tensor.shape) for port in report.graph.inputs], report.dtype, totals, blocks)

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"blocks": [block._asdict() for block in self.blocks]}


class NewerBaseline(ConvcostError):
    pass


def read_baseline(path: Path, command: str) -> dict[str, Snapshot]:
    if not path.exists():
        raise ConvcostError(f"There is no baseline {path}. Make it, and commit it: {command}")
    try:
        data = json.loads(read_text(path, _MOST_BYTES))
        if _expect(data, {"schema": int})["schema"] > VERSION:
            message = f"{path} has format {data['schema']}, but this convcost reads up to {VERSION}. Upgrade convcost."
            raise NewerBaseline(message)
        if data["schema"] < 1:
            raise ValueError(f"there is no format {data['schema']}")
        return {name: _snapshot(entry) for name, entry in _expect(data, {"models": dict})["models"].items()}
    except (ValueError, RecursionError) as error:
        raise ConvcostError(
            f"The baseline {path} is damaged: {error}. Restore it from git, or remake it: {command}"
        ) from None


def _expect(table: Any, kinds: Mapping[str, Any]) -> dict[str, Any]:
    for key, kind in kinds.items():
        if (
            not isinstance(table, dict)
            or key not in table
            or not isinstance(table[key], kind)
            or isinstance(table[key], bool)
        ):
            raise ValueError(f"'{key}' is missing or of the wrong type")
    return table


def _snapshot(entry: Any) -> Snapshot:
    _expect(entry, {"inputs": list, "dtype": str, "totals": dict, "blocks": list})
    totals = _expect(entry["totals"], _TOTAL_KEYS)
    blocks = [BlockRecord(*map(_expect(block, _BLOCK_KEYS).get, _BLOCK_KEYS)) for block in entry["blocks"]]  # type: ignore[arg-type]
    if not all(type(size) is int and size > 0 for size in totals["receptive_field"] or ()):
        raise ValueError("'receptive_field' is not a list of sizes")
    for key in ("params", "macs"):  # as after a bad merge
        if totals[key] != sum(getattr(block, key) for block in blocks):
            raise ValueError(f"the blocks' {key} do not add up to their total")
    return Snapshot(list(map(str, entry["inputs"])), entry["dtype"], totals, blocks)


def write_baseline(path: Path, snapshots: Mapping[str, Snapshot]) -> None:
    models = {name: snapshots[name].to_dict() for name in sorted(snapshots)}
    write_atomically(path, json_text({"schema": VERSION, "models": models}))
