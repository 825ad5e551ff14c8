"""Tensors inside lists, dicts and plain objects."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any

import torch
from torch.utils._pytree import tree_map

_MOST_DEPTH = 8  # an object may refer to itself


def _is_record(value: Any) -> bool:
    return hasattr(value, "__dict__") and not callable(value) and not isinstance(value, torch.Tensor | type(torch))


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return value.items()
    if isinstance(value, list | tuple):
        return zip(getattr(value, "_fields", range(len(value))), value)
    return vars(value).items() if _is_record(value) else ()


def named_tensors(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        yield path, value
    elif depth < _MOST_DEPTH:
        for key, item in _items(value):
            inner = f"{path}.{key}" if path else f"output.{key}" if isinstance(key, int) else str(key)
            yield from named_tensors(item, inner, depth + 1)


def map_tensors(function: Callable[[torch.Tensor], torch.Tensor], value: Any, depth: int = 0) -> Any:
    """A copy of whatever holds tensors, with `function` of each."""

    def mapped(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return function(leaf)
        if not _is_record(leaf) or not any(named_tensors(leaf, "", depth)):
            return leaf
        record = copy(leaf)
        vars(record).update(map_tensors(function, vars(leaf), depth + 1))
        return record

    return tree_map(mapped, value)
