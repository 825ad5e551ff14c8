"""Readers translate a model into a graph, and never count. This module picks the reader."""

import re
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from convcost.errors import ConvcostError, suggestion
from convcost.readers.model import Model
from convcost.readers.onnx import OnnxModel
from convcost.readers.pytorch import TorchModel
from convcost.readers.request import split_model
from convcost.readers.spec import SpecModel
from convcost.readers.spec.catalog import builtin_names
from convcost.readers.tflite import TfliteModel

__all__ = ["Model", "find_model"]

_READERS: tuple[type[Model], ...] = (TfliteModel, TorchModel, OnnxModel, SpecModel)


def find_model(model: Any, folder: Path = Path()) -> Model:
    """`model` is a MODEL string, a path, a torch module or one of its methods. Relative paths start at `folder`."""
    if written_out := SpecModel.of_text(model):
        return written_out
    if not isinstance(model, str | PathLike):
        return TorchModel.of_live(model)
    target, settings = split_model(model)
    for reader in _READERS:
        if found := reader.find(target, folder):
            found.name += str(model)[len(target) :]
            found.settings = settings
            return found
    raise ConvcostError(f"Unknown model '{target}'.{_advice(target, folder)}")


def _advice(target: str, folder: Path) -> str:
    if target.endswith(".py"):
        return f" Name the class or function in it, as in {target}:Net."
    if "@" in target:
        return " Variables are written MODEL@name=value."
    for suffix in (".yaml", ".yml", ".onnx", ".tflite") if len(target) < 200 else ():
        if (folder / f"{target}{suffix}").is_file():
            return f" Did you mean '{target}{suffix}'?"
    if found := [f"'{library}:{target}'" for library in ("torchvision", "timm") if _defines(library, target)]:
        return f" Did you mean {' or '.join(found)}?"
    forms = "Run `convcost list`, or give a file, torchvision:NAME, timm:NAME, hf:NAME or file.py:factory."
    return suggestion(target, builtin_names(), forms)


def _defines(library: str, name: str) -> bool:
    """By a look at its source, since importing it takes seconds."""
    installed = find_spec(library) if re.fullmatch(r"[a-z]\w*", name) else None
    files = Path(installed.origin).with_name("models").rglob("*.py") if installed and installed.origin else ()
    return any(f"\ndef {name}(".encode() in file.read_bytes() for file in files)
