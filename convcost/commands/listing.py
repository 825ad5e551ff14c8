"""The built-in specs and devices."""

from typing import Any

from convcost.commands.count import Report, count, port_to_dict
from convcost.commands.options import make_options
from convcost.commands.result import SCHEMA, Result
from convcost.readers import find_model
from convcost.readers.spec.catalog import builtin_names
from convcost.readers.spec.values import exported_value
from convcost.runtimes.profiles import builtin_devices, load_profile

_KINDS = ("lessons", "classifiers", "mobile classifiers", "microcontrollers", "transformers")  # these come first


class Listing(Result):
    command = "list"

    def __init__(self) -> None:
        self.models = [count(find_model(name), make_options()) for name in builtin_names()]
        self.devices = [load_profile(name) for name in builtin_devices()]

    def by_kind(self) -> dict[str, list[Report]]:
        groups: dict[str, list[Report]] = {kind: [] for kind in _KINDS}
        for report in self.models:
            groups.setdefault(report.graph.kind, []).append(report)
        return groups

    def to_dict(self) -> dict[str, Any]:
        models = [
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
        return {"schema": SCHEMA, "models": models, "devices": [device.summary() for device in self.devices]}
