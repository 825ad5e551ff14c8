"""What a convolutional network costs, before you train it."""

from convcost.api import (
    analyze,
    assert_within,
    build,
    calibrate,
    check,
    compare,
    export,
    list_builtins,
    measure,
    sweep,
    verify,
)
from convcost.commands.count import Report
from convcost.errors import ConvcostError
from convcost.readers.pytorch.own_ops import register_macs

__version__ = "0.2.0"
__all__ = [
    "ConvcostError",
    "Report",
    "analyze",
    "assert_within",
    "build",
    "calibrate",
    "check",
    "compare",
    "export",
    "list_builtins",
    "measure",
    "register_macs",
    "sweep",
    "verify",
]
