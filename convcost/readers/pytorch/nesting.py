"""Tensors inside lists, dicts and plain objects."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any

import torch

from convcost.readers.pytorch.copying import slots_of
from convcost.readers.pytorch.internals import tree_map

_MOST_DEPTH = 8  # an object may refer to itself


def _attributes(value: Any) -> dict[str, Any]:
    """Those of a record, such as a dataclass. Nothing for a module, a function or a class."""
    if (callable(value) and not hasattr(value, "__dataclass_fields__")) or isinstance(value, type | type(torch)):
        return {}
    slots = (slot.__name__ for slot in slots_of(type(value)))  # type: ignore[arg-type]
    return {name: getattr(value, name) for name in slots if hasattr(value, name)} | getattr(value, "__dict__", {})


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value)
    return _attributes(value).items()


def named_tensors(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        # The sequences of a jagged tensor lie end to end in one plain tensor, which is what its operators work on.
        yield path, value._values if value.layout is torch.jagged else value  # type: ignore[misc]
    elif depth < _MOST_DEPTH:
        for key, item in _items(value):
            outer = "output" if isinstance(key, int) and not path else path
            yield from named_tensors(item, f"{outer}.{key}" if outer else str(key), depth + 1)


def map_tensors(function: Callable[[torch.Tensor], torch.Tensor], value: Any, depth: int = 0) -> Any:
    """A copy of whatever holds tensors, with `function` of each."""

    def mapped(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return function(leaf)
        if not any(named_tensors(leaf, "", depth)):
            return leaf
        record = copy(leaf)
        for name, item in map_tensors(function, _attributes(leaf), depth + 1).items():
            object.__setattr__(record, name, item)
        return record

    return tree_map(mapped, value)
