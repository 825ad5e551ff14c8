"""Finds the model that a MODEL string names."""

import importlib
import inspect
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import MethodType
from typing import Any

from torch import nn

from convcost.errors import ConvcostError, suggestion
from convcost.files import read_start
from convcost.readers.pytorch.devices import OnAnyMachine
from convcost.readers.pytorch.failures import USER_ERRORS, explain
from convcost.readers.pytorch.libraries import LIBRARIES, from_library
from convcost.readers.pytorch.projects import Project, project_of_file, project_of_folder
from convcost.readers.pytorch.saved import from_file
from convcost.readers.pytorch.subject import Subject, attribute_of
from convcost.readers.request import python_value


def find_subject(target: Any, variables: Mapping[str, Any], folder: Path) -> Subject:
    """`target` is a module, one of its methods, the path of a saved program, or a MODEL string."""
    arguments = {name: python_value(value) for name, value in variables.items()}
    if isinstance(target, Path):
        _refuse_arguments(arguments, str(target))
        return from_file(target)
    if not isinstance(target, str):
        return _subject(target, [], type(getattr(target, "__self__", target)).__name__, arguments, None)
    if subject := from_library(target, arguments, folder):
        return subject
    place, _, attributes = target.rpartition(":")
    found, project = _import(place, folder)
    rest = attributes.split(".")
    with project.active():
        while rest and not _makes_the_owner_of(found, rest[0]):
            found = attribute_of(found, rest.pop(0), place)
    return _subject(found, rest, target, arguments, project)


def _makes_the_owner_of(found: Any, name: str) -> bool:
    """As in `Net.encode` or `make.encode`. `Net.from_config`, a class method, is itself the factory."""
    if isinstance(found, type) and issubclass(found, nn.Module):
        return inspect.isfunction(inspect.getattr_static(found, name, None)) or not hasattr(found, name)
    return isinstance(found, nn.Module) or (inspect.isfunction(found) and not hasattr(found, name))


def _subject(found: Any, member: Any, name: str, arguments: dict[str, Any], project: Project | None) -> Subject:
    if isinstance(found, MethodType) and isinstance(found.__self__, nn.Module):
        found, member = found.__self__, found.__func__
    if isinstance(found, nn.Module):
        _refuse_arguments(arguments, name)
        return Subject(name, lambda: found, member, project=project, is_built=True)
    if not callable(found):
        raise ConvcostError(f"{name} is a {type(found).__name__}, not a module or something that makes one.")
    _check_arguments(found, arguments, name)
    return Subject(name, partial(found, **arguments), member, project=project)


def _refuse_arguments(arguments: Mapping[str, Any], name: str) -> None:
    for argument in arguments:
        raise ConvcostError(f"{name} is already built, so it has no variable '{argument}' to set.")


def _check_arguments(factory: Any, arguments: Mapping[str, Any], name: str) -> None:
    with suppress(ValueError):  # a builtin has no signature
        parameters = inspect.signature(factory).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            for argument in arguments.keys() - parameters.keys():
                raise ConvcostError(f"{name} has no argument '{argument}'.{suggestion(argument, parameters)}")


def _import(place: str, folder: Path) -> tuple[Any, Project]:
    if place.lower().endswith(".py"):
        read_start(Path(place))  # which names the cause, if it cannot be read
        path = Path(place).resolve()
        project, package = project_of_file(path, folder.resolve())
        load = partial(project.import_file, path, package)
    else:
        project, load = project_of_folder(folder.resolve()), partial(importlib.import_module, place)
    try:
        with project.active(), OnAnyMachine():
            return load(), project
    except USER_ERRORS as error:
        libraries = LIBRARIES if getattr(error, "name", None) == place else ()
        raise explain(error, f"Importing {place} failed", suggestion(place, libraries).strip()) from error
