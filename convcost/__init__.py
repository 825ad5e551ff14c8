"""What a convolutional network costs, before you train it."""

from convcost.api import analyze, build, compare, list_builtins, verify
from convcost.errors import ConvcostError
from convcost.report import Report

__version__ = "0.1.0"
__all__ = ["ConvcostError", "Report", "analyze", "build", "compare", "list_builtins", "verify"]
