"""Models that a library builds by name, with no weights downloaded. No library here is a dependency of ours."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from convcost.errors import ConvcostError
from convcost.readers.pytorch.subject import Subject

# By prefix: the module here that reads it, and a package that it needs.
LIBRARIES = {
    "torchvision": ("zoos", "torchvision"),
    "timm": ("zoos", "timm"),
    "ultralytics": ("zoos", "ultralytics"),
    "hf": ("hub", "huggingface_hub"),
}


def from_library(target: str, arguments: dict[str, Any], folder: Path) -> Subject | None:
    """None if `target` names no library's model."""
    prefix, _, name = target.partition(":")
    prefix = prefix.lower()
    if prefix not in LIBRARIES:
        return None
    module, package = LIBRARIES[prefix]
    require_library("transformers" if prefix == "hf" and not find_spec(package) else package, target)
    return getattr(import_module(f"{__name__}.{module}"), f"from_{prefix}")(name, arguments, folder)


def require_library(package: str, target: str) -> None:
    if find_spec(package) is None:
        raise ConvcostError(f"{target} needs {package}, which is not installed. Run: pip install {package}")
