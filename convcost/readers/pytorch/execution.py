"""Runs one operator: on the meta device, where only shapes come out, or for real."""

from collections.abc import Sequence
from typing import Any

import torch

from convcost.readers.pytorch.guard import put_back
from convcost.readers.pytorch.operators import Operator
from convcost.readers.pytorch.shortcuts import run_on_meta

_SMALL = 2**16  # elements
_MOST_REMEMBERED = 50_000
_PLAIN = (int, float, bool, str, type(None), torch.dtype, torch.device, torch.memory_format, torch.layout)
_META = torch.device("meta")

# Many meta kernels are Python and take a millisecond, so each result's layout is remembered by the arguments'.
_remembered: dict[Any, Any] = {}


def forget_shapes() -> None:
    _remembered.clear()


class Executor:
    def __init__(self, on_meta: bool) -> None:
        self.on_meta = on_meta
        self._overwritten: list[tuple[torch.Tensor, torch.Tensor]] = []
        self._stale: set[Any] = set()  # real storages whose writes were skipped

    def run(
        self, operator: Operator, args: Any, kwargs: Any, tensors: Sequence[torch.Tensor], owned: Sequence[torch.Tensor]
    ) -> Any:
        """`owned` is what the operator writes to that existed before the run."""
        if not self.on_meta or self._is_bookkeeping(operator, tensors):
            self._overwritten += [(tensor, tensor.clone()) for tensor in owned]
            return operator.func(*args, **kwargs)
        written = operator.written(args, kwargs)
        self._stale.update(t.untyped_storage() for t in written if not t.is_meta)
        written = written if operator.returns_written else []
        key = None if operator.may_alias else _key(operator.func, args, kwargs)
        if key in _remembered:
            return _restore(_remembered[key], written)
        meta_args, meta_kwargs = _to_meta(args), {name: _to_meta(value) for name, value in kwargs.items()}
        if "device" in kwargs:
            meta_kwargs["device"] = _META
        result = run_on_meta(operator, meta_args, meta_kwargs)
        results = result if isinstance(result, list | tuple) else [result]
        if key and all(isinstance(t, torch.Tensor) for t in results) and (written or not _aliases(results, tensors)):
            if len(_remembered) > _MOST_REMEMBERED:
                forget_shapes()
            _remembered[key] = type(result), [(t.shape, t.stride(), t.dtype) for t in results]
        return _in_place(result, written) if written else result

    def undo_writes(self) -> None:
        put_back(reversed(self._overwritten))

    def _is_bookkeeping(self, operator: Operator, tensors: Sequence[torch.Tensor]) -> bool:
        """Work on real constants that is cheap, and whose values the model may read."""
        if any(tensor.is_meta for tensor in tensors):
            return False
        if operator.is_view or not tensors:
            return True
        is_small = all(tensor.numel() <= _SMALL for tensor in tensors)
        return is_small and not (self._stale and any(t.untyped_storage() in self._stale for t in tensors))


def shares_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    is_dense = first.layout is second.layout is torch.strided
    return first is second or (is_dense and first.untyped_storage() is second.untyped_storage())


def _aliases(results: Sequence[torch.Tensor], tensors: Sequence[torch.Tensor]) -> bool:
    return any(shares_memory(result, tensor) for result in results for tensor in tensors)


def _in_place(result: Any, written: Sequence[torch.Tensor]) -> Any:
    """The caller's own tensors, not their meta twins."""
    return written[0] if isinstance(result, torch.Tensor) else tuple(written)


def _restore(remembered: Any, written: Sequence[torch.Tensor]) -> Any:
    container, layouts = remembered
    if written:
        return written[0] if container is torch.Tensor else tuple(written)
    tensors = [torch.empty_strided(shape, strides, dtype=dtype, device=_META) for shape, strides, dtype in layouts]
    return tensors[0] if container is torch.Tensor else tensors if container is list else tuple(tensors)


def _to_meta(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        if value.is_meta:
            return value
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=_META)
    return [_to_meta(item) for item in value] if isinstance(value, list | tuple) else value


def _key(func: Any, args: Any, kwargs: Any) -> Any:
    try:
        return func, _signature(args), tuple(kwargs), _signature(tuple(kwargs.values())), torch.get_default_dtype()
    except TypeError:
        return None


def _signature(values: Any) -> tuple[Any, ...]:
    signature: list[Any] = []
    for value in values:
        if isinstance(value, torch.Tensor):
            signature.append((value.shape, value.stride(), value.dtype))
        elif isinstance(value, list | tuple):
            signature.append(_signature(value))
        elif isinstance(value, _PLAIN):
            signature.append((type(value), value))  # 1, 1.0 and True promote differently
        else:
            raise TypeError
    return tuple(signature)
