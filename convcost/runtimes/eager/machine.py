"""The hardware that torch runs on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter

import torch

from convcost.errors import ConvcostError
from convcost.runtimes.cpu import cpu_name

Clock = Callable[[], float]  # seconds


def choose_device(name: str | None) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    present = [kind for kind, is_available in available.items() if is_available]
    if name is not None and name not in present:
        raise ConvcostError(f"torch finds no '{name}' on this machine. It has: {', '.join(present)}.")
    return torch.device(name or present[0])


def clock_for(device: torch.device) -> Clock:
    """A GPU works behind Python's back, so its clock first waits for it."""
    if device.type == "cpu":
        return perf_counter

    def synchronized() -> float:
        getattr(torch, device.type).synchronize()
        return perf_counter()

    return synchronized


def hardware_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = cpu_name()
    return name if device.type == "cpu" else f"{name} (MPS)"


def runtime_name() -> str:
    return f"PyTorch {'.'.join(torch.__version__.split('.')[:2])} eager"


@contextmanager
def using_threads(threads: int | None) -> Iterator[int]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield threads or before
    finally:
        torch.set_num_threads(before)
