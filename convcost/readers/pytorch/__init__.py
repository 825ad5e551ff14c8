"""Reads a PyTorch model by running a copy of it once and recording its operators. torch loads only when one is read."""

import re
import sys
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convcost.errors import ConvcostError, require_extra
from convcost.files import locate
from convcost.graph import Graph
from convcost.readers.model import Model
from convcost.readers.request import Request

if TYPE_CHECKING:
    from convcost.readers.pytorch.tracing import Traced

_WITH_ANY_NAME = re.compile(r"(?i)(hf|ultralytics):.+")
_IN_CODE = re.compile(r"(?i)(.+\.py|[\w.]+):[\w.-]+")
_SAVED = (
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


class TorchModel(Model):
    has_modes = True

    def __init__(self, name: str, target: Any, folder: Path = Path()) -> None:
        """`target` is a module, one of its methods, the path of a saved program, or a MODEL string."""
        super().__init__(name)
        require_extra("torch", "Reading a PyTorch model", "torch")
        self._target = target
        self._folder = folder

    @classmethod
    def find(cls, target: str, folder: Path) -> "TorchModel | None":
        if _WITH_ANY_NAME.fullmatch(target):
            return cls(target, target, folder)
        if target.lower().endswith((".yaml", ".yml", ".onnx")):  # which may have a colon in its name
            return None
        if match := _IN_CODE.fullmatch(target):
            return cls(target, str(locate(target, folder)) if match[1].lower().endswith(".py") else target, folder)
        return cls(target, locate(target, folder)) if target.lower().endswith(_SAVED) else None

    @classmethod
    def of_live(cls, model: Any) -> "TorchModel":
        torch = sys.modules.get("torch")
        if torch and isinstance(model, type) and issubclass(model, torch.nn.Module):
            raise ConvcostError(f"{model.__name__} is a class. Give an instance, as in {model.__name__}().")
        if torch and isinstance(model, torch.nn.Module):
            return cls(type(model).__name__, model)
        if torch and isinstance(getattr(model, "__self__", None), torch.nn.Module):
            return cls(f"{type(model.__self__).__name__}.{model.__name__}", model)
        kinds = "a name, a path, a spec as text or a dict, a torch.nn.Module or a method of one"
        raise ConvcostError(f"A model is {kinds}, not {type(model).__name__}.")

    @cached_property
    def _arguments(self) -> Collection[str]:
        from convcost.readers.pytorch.tracing import arguments_of

        return arguments_of(self._target, self._folder) if isinstance(self._target, str) else ()

    def variables(self) -> Collection[str]:
        return self._arguments

    def may_have(self, variable: str) -> bool:
        return variable in self._arguments or "**" in self._arguments

    def check_variables(self, names: Iterable[str], request: Request) -> None:
        if not self._arguments:  # a library may take more than it lists, and refuses the rest itself
            super().check_variables(names, request)

    def trace(self, request: Request) -> "Traced":
        from convcost.readers.pytorch.tracing import trace

        return trace(self._target, self.name, request, self._folder)

    def read(self, request: Request) -> Graph:
        return self.trace(request).graph
