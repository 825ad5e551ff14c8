"""This machine's processor."""

import os
import platform
from contextlib import suppress
from pathlib import Path


def cpu_name() -> str:
    with suppress(OSError, StopIteration):  # on Linux, platform knows only the architecture
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    return platform.processor() or platform.machine()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
