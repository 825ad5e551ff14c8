"""The built-in specs and devices."""

from typing import Any

from convcost.counting import count, make_options
from convcost.latency.profile import builtin_devices, load_profile
from convcost.readers import find_model
from convcost.readers.spec.catalog import builtin_names
from convcost.readers.spec.values import exported_value
from convcost.result import SCHEMA, Result


class Listing(Result):
    def __init__(self) -> None:
        self.models = [count(find_model(name), make_options()) for name in builtin_names()]
        self.devices = [load_profile(name) for name in builtin_devices()]

    def to_dict(self) -> dict[str, Any]:
        models = [
            {
                "model": report.model,
                "description": report.graph.description,
                "source": report.graph.source,
                "inputs": [{"name": port.name, "shape": list(port.tensor.shape)} for port in report.graph.inputs],
                "vars": {name: exported_value(value) for name, value in report.graph.variables.items()},
                "totals": report.totals(),
            }
            for report in self.models
        ]
        return {"schema": SCHEMA, "models": models, "devices": [device.summary() for device in self.devices]}
