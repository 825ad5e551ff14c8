"""The result of `measure`."""

from statistics import median, quantiles
from typing import Any, NamedTuple

from convcost.analysis.blocks import Block, main_blocks
from convcost.commands.count import Report
from convcost.commands.result import SCHEMA, Result


class Steps(NamedTuple):
    runs: list[float]  # milliseconds per training step
    peak_bytes: int | None  # which only a GPU's allocator tells

    @property
    def step_ms(self) -> float:
        return median(self.runs)

    def to_dict(self) -> dict[str, Any]:
        return {"step_ms": self.step_ms, "steps": len(self.runs), "train_memory_bytes": self.peak_bytes}


class Timing(NamedTuple):
    report: Report
    runs: list[float]  # milliseconds per batch
    shares: dict[str, float]  # of the time, by module or by layer
    steps: Steps | None = None

    @property
    def latency_ms(self) -> float:
        return median(self.runs)

    @property
    def quartiles_ms(self) -> list[float]:
        return quantiles(self.runs, n=4, method="inclusive")[::2]

    @property
    def macs_per_second(self) -> float:
        return 1000 * self.report.macs / self.latency_ms

    def blocks(self) -> list[tuple[Block, float]]:
        """Each with its milliseconds. Time spent between blocks is in none of them."""
        blocks = main_blocks(self.report.blocks)
        owners: dict[str, list[int]] = {}
        for number, block in enumerate(blocks):
            for layer in block.layers:
                for node in layer.node.as_read:
                    for name in {node.origin.module if node.origin else node.name, node.name}:
                        owners.setdefault(name, []).append(number)
        times = [0.0] * len(blocks)
        for module, share in self.shares.items():
            # A module that ran as several layers shares its time evenly among them.
            numbers = owners.get(module) or (owners.get(module.rpartition(".")[0], []) if "." in module else [])
            for number in numbers:
                times[number] += share * self.latency_ms / len(numbers)
        return list(zip(blocks, times))

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.report.model,
            "latency_ms": self.latency_ms,
            "quartiles_ms": self.quartiles_ms,
            "runs": len(self.runs),
            "batch": self.report.graph.batch,
            "macs": self.report.macs,
            "complete": self.report.complete,
            "macs_per_second": self.macs_per_second,
            **(self.steps.to_dict() if self.steps else {}),
            "blocks": [{"name": block.name, "macs": block.macs, "latency_ms": time} for block, time in self.blocks()],
        }


class Measurement(Result):
    command = "measure"

    def __init__(self, timings: list[Timing], hardware: str, runtime: str, device: str, threads: int) -> None:
        self.models = timings
        self.hardware = hardware
        self.runtime = runtime
        self.device = device
        self.threads = threads

    @property
    def warnings(self) -> list[str]:
        return [f"{t.report.model}: {warning}" for t in self.models for warning in t.report.warnings]

    def to_dict(self) -> dict[str, Any]:
        machine = {"hardware": self.hardware, "runtime": self.runtime, "device": self.device, "threads": self.threads}
        return {"schema": SCHEMA, **machine, "models": [timing.to_dict() for timing in self.models]}
