"""Readers translate a model into a graph, and never count. This module picks the reader."""

import re
import sys
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from convcost.errors import ConvcostError, require_extra, suggestion
from convcost.files import decode, read_text
from convcost.graph import Graph
from convcost.readers.request import Request, split_model
from convcost.readers.spec.catalog import builtin_names, find_builtin
from convcost.readers.spec.definition import SUFFIXES, Spec, load_spec
from convcost.readers.spec.document import MOST_BYTES
from convcost.readers.spec.expand import expand
from convcost.readers.spec.source import Source

_PYTHON_TARGET = re.compile(r"(.+\.py|[\w.]+):[\w.-]+", re.IGNORECASE)
_SAVED_BY_TORCH = (
    ".pt2",
    ".pt",
    ".pth",
    ".ts",
    ".jit",
    ".torchscript",
    ".ptl",
    ".ckpt",
    ".safetensors",
    ".bin",
    ".pkl",
    ".pth.tar",
)


class Model(NamedTuple):
    """A model that has been found and parsed, ready to be read with any inputs and variables."""

    name: str
    kind: str  # spec, torch or onnx
    target: Any  # the Spec; the module or its MODEL string; the path of the ONNX file
    variables: dict[str, str]  # from MODEL@name=value, which win over those of a request
    folder: Path = Path()  # where a module's name is looked up

    def has_variable(self, name: str) -> bool:
        return name in self.target.variables if self.kind == "spec" else isinstance(self.target, str)

    def settle(self, request: Request) -> Request:
        return request._replace(variables={**request.variables, **self.variables})

    def read(self, request: Request) -> Graph:
        return self._reader()(self.name, self.settle(request))

    def _reader(self) -> Callable[[str, Request], Graph]:
        if self.kind == "spec":
            return partial(expand, self.target)
        if self.kind == "onnx":
            require_extra("onnx", "Reading an ONNX file", "onnx")
            from convcost.readers.onnx import read_onnx

            return partial(read_onnx, self.target)
        require_extra("torch", "Reading a PyTorch model", "torch")
        from convcost.readers.pytorch import trace

        return lambda name, request: trace(self.target, name, request, self.folder).graph


def find_model(model: Any, folder: Path = Path()) -> Model:
    """`model` is a MODEL string, a path or a torch module. Relative paths start at `folder`."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, str | PathLike):
        torch = sys.modules.get("torch")
        if torch and isinstance(model, type) and issubclass(model, torch.nn.Module):
            raise ConvcostError(f"{model.__name__} is a class. Give an instance, as in {model.__name__}().")
        owner = getattr(model, "__self__", model)
        if torch is None or not isinstance(owner, torch.nn.Module):
            raise ConvcostError(
                f"A model is a name, a path, a torch.nn.Module or a method of one, not {type(model).__name__}."
            )
        return Model(type(owner).__name__ + ("" if owner is model else f".{model.__name__}"), "torch", model, {})
    target, variables = split_model(model)
    name, path = str(model), folder / Path(target).expanduser()
    if target == "-":
        text = decode(sys.stdin.buffer.read(MOST_BYTES + 1), "<stdin>", MOST_BYTES)
        return Model("stdin" + name[1:], "spec", load_spec(Source("<stdin>", text), None), variables)
    if re.match(r"(?i)(hf|ultralytics):.", target):
        return Model(name, "torch", target, variables, folder)
    if target.lower().endswith(_SAVED_BY_TORCH):
        return Model(name, "torch", path, variables)
    if target.lower().endswith(SUFFIXES):
        return Model(name, "spec", _load(path, str(path)), variables)
    if target.lower().endswith(".onnx"):
        return Model(name, "onnx", path, variables)
    if builtin := find_builtin(target):
        return Model(builtin.stem + name[len(target) :], "spec", _load(builtin, builtin.name), variables)
    if match := _PYTHON_TARGET.fullmatch(target):
        return Model(name, "torch", str(path) if match[1].lower().endswith(".py") else target, variables, folder)
    raise ConvcostError(f"Unknown model '{target}'.{_advice(target, path)}")


def _load(path: Path, name: str) -> Spec:
    return load_spec(Source(name, read_text(path, MOST_BYTES)), path)


def _advice(target: str, path: Path) -> str:
    if target.endswith(".py"):
        return f" Name the class or function in it, as in {target}:Net."
    if "@" in target:
        return " Variables are written MODEL@name=value."
    if len(target) < 200:
        for suffix in (*SUFFIXES, ".onnx"):
            if Path(f"{path}{suffix}").is_file():
                return f" Did you mean '{target}{suffix}'?"
    forms = "Run `convcost list`, or give a file, torchvision:NAME, timm:NAME, hf:NAME or file.py:factory."
    return suggestion(target, builtin_names(), forms)
