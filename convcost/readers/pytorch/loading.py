"""Finding and building the module that a MODEL string names."""

import ast
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from functools import partial
from importlib.machinery import SourceFileLoader
from math import prod
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from convcost.dims import Shape, exported
from convcost.errors import ConvcostError, require_extra, suggestion
from convcost.readers.pytorch.failures import USER_ERRORS, explain

_LARGE = 2**16  # elements; smaller tensors are often sizes and indices that a constructor reads back
_FACTORIES = {torch.zeros, torch.ones, torch.rand, torch.randn}
_FILLERS = {
    "uniform_",
    "normal_",
    "kaiming_uniform_",
    "constant_",
    "fill_",
    "zero_",
    "erfinv_",
    "mul_",
    "add_",
    "clamp_",
}


class Subject:
    """A model that can be had without weights, to trace, or with them, to run."""

    def __init__(self, make: Callable[[], Any], name: str, usual_shapes: Callable[[Any], list[Shape]] | None = None):
        self._make = make
        self._name = name
        self.usual_shapes = usual_shapes

    @property
    def argument_names(self) -> list[str]:
        with suppress(ValueError):  # a builtin has no signature
            return list(inspect.signature(self._make).parameters)
        return []

    def without_weights(self) -> nn.Module:
        with suppress(*USER_ERRORS):
            with _WeightsOnMeta():
                module = self._make()
            return self._checked(module)
        return self.with_weights()

    def with_weights(self) -> nn.Module:
        try:
            module = self._checked(self._make())
        except ConvcostError:
            raise
        except USER_ERRORS as error:
            advice = "Set its arguments with MODEL@name=value." * (
                isinstance(error, TypeError) and "argument" in str(error)
            )
            raise explain(error, f"Building {self._name} failed", advice) from error
        return _materialized(module) if any(p.is_meta for p in module.parameters()) else module

    def _checked(self, module: Any) -> nn.Module:
        if not isinstance(module, nn.Module):
            raise ConvcostError(f"{self._name} gave a {type(module).__name__}, not a torch.nn.Module.")
        while (
            isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel) or "_orig_mod" in module._modules
        ):
            module = next(module.children())
        # Running a lazy layer changes it for good, so a copy runs.
        if not is_lazy(module):
            return module
        blanks = {
            id(each): type(each)() for each in module.buffers() if nn.parameter.is_lazy(each)
        }  # deepcopy refuses them
        return deepcopy(module, blanks)


def is_lazy(module: nn.Module) -> bool:
    lazy = (each for each in module.modules() if isinstance(each, nn.modules.lazy.LazyModuleMixin))
    return any(each.has_uninitialized_params() for each in lazy)


def _materialized(module: nn.Module) -> nn.Module:
    """A copy of a model that lives on the meta device, with seeded weights."""
    values = {
        id(tensor): torch.ones_like(tensor, device="cpu")
        if tensor.is_floating_point()
        else torch.zeros_like(tensor, device="cpu")
        for tensor in module.buffers()
        if tensor.is_meta
    }
    weights = (weight for weight in module.parameters() if weight.is_meta)
    values |= {id(w): nn.Parameter(torch.empty_like(w, device="cpu").normal_(std=0.02)) for w in weights}
    return deepcopy(module, values)


class _WeightsOnMeta(TorchFunctionMode):
    """Unlike `torch.device("meta")`, keeps small tensors real, and spends no time on initializing weights."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty or (func in _FACTORIES and _elements(args) > _LARGE):
            kwargs = {**kwargs, "device": "meta"}
        elif getattr(func, "__name__", "") in _FILLERS:
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return func(*args, **kwargs)


def _elements(args: tuple[Any, ...]) -> int:
    return prod(args[0] if args and isinstance(args[0], list | tuple) else args)


def find_subject(target: Any, variables: Mapping[str, Any]) -> Subject:
    arguments = {name: _argument(value) for name, value in variables.items()}
    found, name = target, type(target).__name__
    if isinstance(target, str):
        place, _, attribute = target.rpartition(":")
        if place.lower() in ("torchvision", "timm"):
            from convcost.readers.pytorch import zoos

            if place.lower() == "timm" and importlib.util.find_spec("timm") is None:
                raise ConvcostError(f"{target} needs timm, which is not installed. Run: pip install timm")
            require_extra("torch", target, "torchvision")
            make, usual_shapes = getattr(zoos, f"from_{place.lower()}")(attribute, arguments)
            return Subject(make, target, usual_shapes)
        found, name = _find(place, attribute), target
    if isinstance(found, nn.Module):
        if arguments:
            raise ConvcostError(f"{name} is already built, so it has no variable '{next(iter(arguments))}' to set.")
        return Subject(lambda: found, name)
    if not callable(found):
        raise ConvcostError(f"{name} is a {type(found).__name__}, not a module or something that makes one.")
    _check_arguments(found, arguments, name)
    return Subject(partial(found, **arguments), name)


def _argument(value: Any) -> Any:
    if not isinstance(value, str):
        return exported(value)
    words = {"true": "True", "false": "False", "none": "None", "null": "None"}
    try:
        return ast.literal_eval("".join(words.get(part.lower(), part) for part in _words(value)))
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return value


def _words(text: str) -> list[str]:

    return re.split(r"""('[^']*'|"[^"]*"|\w+)""", text)


def _check_arguments(factory: Any, arguments: Mapping[str, Any], name: str) -> None:
    with suppress(ValueError):  # a builtin has no signature
        parameters = inspect.signature(factory).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for argument in arguments.keys() - parameters.keys():
                raise ConvcostError(f"{name} has no argument '{argument}'.{suggestion(argument, parameters)}")


def _find(place: str, attribute: str) -> Any:
    if place.lower().endswith(".py") and not Path(place).is_file():
        raise ConvcostError(f"Cannot read {place}: No such file.")
    try:
        with _as_script(place):
            found = _import_file(Path(place).resolve()) if place.lower().endswith(".py") else _import_module(place)
    except USER_ERRORS as error:
        zoos = ("torchvision", "timm") if getattr(error, "name", None) == place else ()
        raise explain(error, f"Importing {place} failed", suggestion(place, zoos).strip()) from error
    for part in attribute.split("."):
        if not hasattr(found, part):
            known = [name for name in dir(found) if not name.startswith("_")]
            raise ConvcostError(f"{place} has no '{part}'.{suggestion(part, known)}")
        found = getattr(found, part)
    return found


@contextmanager
def _as_script(name: str) -> Iterator[None]:
    """A file that parses its arguments when imported must not see ours."""
    ours, sys.argv = sys.argv, [name]
    try:
        yield
    finally:
        sys.argv = ours


def _add_to_path(folder: Path) -> None:
    # It stays, because a model may import more as it is built or run.
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _import_module(name: str) -> Any:
    _add_to_path(Path.cwd())
    return importlib.import_module(name)


def _import_file(path: Path) -> Any:
    root = path.parent
    package: list[str] = []
    while (root / "__init__.py").is_file():
        root, package = root.parent, [root.name, *package]
    for folder in (Path.cwd(), root):
        _add_to_path(folder)
    # A name of its own, so that net.py in two folders, or a file called random.py, cannot clash.
    name = ".".join([*package, f"{path.stem.replace('.', '_')}_{abs(hash(path)):x}"])
    spec = importlib.util.spec_from_loader(name, SourceFileLoader(name, str(path)))
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # From the source, not a .pyc, which an edit within the same second would leave stale.
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
