"""A model that has been found, and the copies of it that we run. The model itself is never run."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import reduce
from types import MethodType
from typing import Any, NamedTuple

import torch
from torch import nn

from convcost.errors import ConvcostError, suggestion
from convcost.readers.pytorch.copying import Copier
from convcost.readers.pytorch.devices import CPU, OnAnyMachine
from convcost.readers.pytorch.failures import USER_ERRORS, explain_build
from convcost.readers.pytorch.internals import COMPILED_CHILD
from convcost.readers.pytorch.projects import Project
from convcost.readers.pytorch.weights import WithoutWeights, fill_weights, refuse_if_too_large
from convcost.readers.request import Input


class ModelCopy(NamedTuple):
    module: nn.Module
    entry: Callable[..., Any]  # the module, or one of its methods
    modules: list[nn.Module]  # all that it can reach, registered or not
    cloned: set[int]  # the ids of its tensors that have memory of their own

    @classmethod
    def of_our_own(cls, module: nn.Module) -> "ModelCopy":
        """A module that we built needs no copying."""
        return cls(module, module, list(module.modules()), set())

    @property
    def home(self) -> torch.device:
        return next((weight.device for weight in self.module.parameters() if not weight.is_meta), CPU)

    def evaluate(self) -> None:
        """By the model's own `eval`, which may fold an adapter or cache a table."""
        with suppress(NotImplementedError):  # an exported program has its mode fixed
            self.module.eval()

    def train(self) -> bool:
        """False if its mode is fixed. Backward hooks are dropped: they need autograd, and change no cost."""
        for module in self.modules:
            vars(module).update(_backward_hooks={}, _backward_pre_hooks={})
        with suppress(NotImplementedError):
            self.module.train()
            return not isinstance(self.module, torch.export.UnflattenedModule)
        return False


@dataclass
class Subject:
    name: str
    make: Callable[[], Any]
    member: Sequence[str] | Callable[..., Any] = ()  # of what `make` gives: the path to a part or a method, or a method
    usual_inputs: Callable[[Any], list[Input]] | None = None
    project: Project | None = None
    is_built: bool = False  # `make` gives the same model each time
    arguments: Callable[[], Iterable[str]] | None = None  # where `make` does not list them

    @property
    def part(self) -> str:
        path = [self.member.__name__] if callable(self.member) else self.member
        return ".".join(name for name in path if name not in ("forward", "__call__"))

    def argument_names(self) -> list[str]:
        """What MODEL@name=value can set, with "**" if it takes any name."""
        if self.arguments is not None:
            return list(self.arguments())
        with suppress(ValueError):  # a builtin has no signature
            parameters = inspect.signature(self.make).parameters.values()
            return ["**" if each.kind is each.VAR_KEYWORD else each.name for each in parameters]
        return []

    def imports(self) -> AbstractContextManager[None]:
        """A model may import more of its project as it is built or run."""
        return self.project.active() if self.project else nullcontext()

    def without_weights(self) -> nn.Module:
        if not self.is_built:
            with suppress(*USER_ERRORS):
                with WithoutWeights():
                    built = self.make()
                return self._checked(built)
        return self._built()

    def with_weights(self) -> ModelCopy:
        """A copy that shares nothing with the model, for a run that nothing watches."""
        with self.imports():
            return self.copy_of(self.for_real(self.without_weights()), borrows=False, needs_values=True)

    def for_real(self, without_weights: nn.Module) -> nn.Module:
        refuse_if_too_large(without_weights, self.name)
        return self._built()

    def _built(self) -> nn.Module:
        try:
            with OnAnyMachine():
                built = self.make()
        except ConvcostError:
            raise
        except USER_ERRORS as error:
            raise explain_build(error, self.name, self.make) from error
        return self._checked(built)

    def _checked(self, module: Any) -> nn.Module:
        if not isinstance(module, nn.Module):
            raise ConvcostError(f"{self.name} gave a {type(module).__name__}, not a torch.nn.Module.")
        while not self.member and _is_wrapper(module):
            module = next(module.children())
        return module

    def copy_of(self, module: nn.Module, borrows: bool, needs_values: bool) -> ModelCopy:
        copier = Copier(borrows)
        module = copier.copy(module)
        if needs_values:
            fill_weights(copier.modules)
        if callable(self.member):
            return ModelCopy(module, MethodType(self.member, module), copier.modules, copier.cloned)
        entry = reduce(self._attribute, self.member, module)
        owner = reduce(self._attribute, self.member[:-1], module)
        return ModelCopy(entry if isinstance(entry, nn.Module) else owner, entry, copier.modules, copier.cloned)

    def _attribute(self, owner: Any, name: str) -> Any:
        return attribute_of(owner, name, self.name)


def named_parameters_of(function: Callable[..., Any]) -> list[str]:
    with suppress(ValueError):  # a builtin has no signature
        parameters = inspect.signature(function).parameters.values()
        return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    return []


def attribute_of(owner: Any, name: str, place: str) -> Any:
    if not hasattr(owner, name):
        known = [each for each in dir(owner) if not each.startswith("_")]
        raise ConvcostError(f"{place} has no '{name}'.{suggestion(name, known)}")
    return getattr(owner, name)


def _is_wrapper(module: nn.Module) -> bool:
    """Ultralytics' YOLO is a front end: calling it loads images, and its `train` starts a training run."""
    is_ultralytics = any(kind.__module__ == "ultralytics.engine.model" for kind in type(module).__mro__)
    is_parallel = isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel)
    return is_parallel or COMPILED_CHILD in module._modules or (is_ultralytics and bool(module._modules))
