"""The built-in specs and devices.

Counting the whole catalog takes longer than starting does, so its totals are kept in an index beside it. After changing
a spec or a counting rule, renew that with: python -m convcost.commands.listing
"""

import json
from functools import cached_property
from typing import Any
from zlib import crc32

from convcost.commands.count import Report, count, port_to_dict
from convcost.commands.options import make_options
from convcost.commands.result import SCHEMA, Result
from convcost.readers import find_model
from convcost.readers.spec.catalog import FOLDER, builtin_names
from convcost.runtimes.profiles import builtin_devices, load_profile

_KINDS = ("lessons", "classifiers", "mobile classifiers", "microcontrollers", "transformers")  # these come first
_INDEX = FOLDER / "index.json"

Record = dict[str, Any]  # one model, as in the JSON


class Listing(Result):
    command = "list"

    def __init__(self) -> None:
        index = json.loads(_INDEX.read_bytes())
        self.records: list[Record] = index["models"] if index["checksum"] == _checksum() else self.counted_afresh()
        self.devices = [load_profile(name) for name in builtin_devices()]

    @cached_property
    def models(self) -> list[Report]:
        return [count(find_model(name), make_options()) for name in builtin_names()]

    def counted_afresh(self) -> list[Record]:
        from convcost.readers.spec.values import exported_value

        return [
            {
                "model": report.model,
                "description": report.graph.description,
                "kind": report.graph.kind,
                "source": report.graph.source,
                "inputs": list(map(port_to_dict, report.graph.inputs)),
                "vars": {name: exported_value(value) for name, value in report.graph.variables.items()},
                "totals": report.totals(),
                "certainty": report.certainty(),
            }
            for report in self.models
        ]

    def by_kind(self) -> dict[str, list[Record]]:
        groups: dict[str, list[Record]] = {kind: [] for kind in _KINDS}
        for record in self.records:
            groups.setdefault(record["kind"], []).append(record)
        return groups

    def to_dict(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "models": self.records, "devices": [device.summary() for device in self.devices]}


def _checksum() -> int:
    """Of every spec, whatever line ends it was checked out with."""
    return crc32("".join(path.stem + path.read_text("utf-8") for path in sorted(FOLDER.glob("*.yaml"))).encode())


if __name__ == "__main__":
    rows = ",\n".join(map(json.dumps, Listing().counted_afresh()))
    _INDEX.write_text(f'{{"checksum": {_checksum()}, "models": [\n{rows}\n]}}\n')
