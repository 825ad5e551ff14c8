"""Runs one operator: for its shapes alone where that will do, and never writing to memory that is the caller's."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from math import prod
from typing import Any

import torch

from convcost.readers.pytorch.operators import Operator, tensors_in
from convcost.readers.pytorch.shapes import META, run_for_shapes
from convcost.readers.pytorch.values import TracedValue

SMALL = 2**16  # elements; work on weights and inputs up to this size is done for real, as the model may read it
# Masks and grids are real up to this size, since a model may keep them in a cache that outlives the run.
_LARGEST_CONSTANT = 2**24


class Depth(IntEnum):
    """How much of a run is real. Each is tried only if the one before falls short."""

    SHAPES = 0
    VALUES = 1
    GRADIENTS = 2


class FallsShort(BaseException):
    """Ends a run that needs more depth. It is no `Exception`, which the model might catch."""


class Executor:
    def __init__(self, depth: Depth, home: torch.device, is_callers: Callable[[torch.Tensor], bool]) -> None:
        self._is_callers = is_callers
        self.depth = depth
        self.home = home
        self.needed = depth
        # A model that catches an operator's error and goes on may be down a path that it takes for want of values.
        self.met_failure = False
        self.was_asked_for_device = False
        # Where the contents of some memory now are: in a clone, if it is the caller's, or nowhere (on the meta device).
        self._moved: dict[torch.UntypedStorage, torch.UntypedStorage] = {}

    def require(self, depth: Depth) -> None:
        if depth > self.depth:
            self.needed = max(self.needed, depth)
            raise FallsShort

    def readable(self, tensor: torch.Tensor) -> torch.Tensor:
        """For code outside torch, which may write to it too."""
        if self._is_callers(tensor):
            self._move(tensor, keeps_values=True)
        current = self._current(tensor)
        if current.is_meta:
            self.require(Depth.VALUES)
        return current

    def run(
        self,
        operator: Operator,
        args: Any,
        kwargs: Any,
        tensors: Sequence[torch.Tensor],
        values: Sequence[TracedValue],
        written: Sequence[torch.Tensor],
    ) -> Any:
        """`values` are those of `tensors`. `written` is what the operator writes to."""
        if operator.is_view or operator.changes_layout:
            if self.depth is Depth.SHAPES and "device" in kwargs and tensors[0].is_meta:
                kwargs = {**kwargs, "device": META}
            return operator.func(*args, **kwargs)
        current = [self._current(tensor) for tensor in tensors] if self._moved else tensors
        if kwargs.get("device") == META or (operator.reads_only_shape and tensors[0].is_meta):
            kwargs = {**kwargs, "device": self.home}
        if self.depth is Depth.SHAPES and not self._is_cheap(operator, args, kwargs, current, values):
            for tensor in tensors:
                if tensor.layout is not torch.strided or tensor.is_quantized:
                    self.require(Depth.VALUES)
            for tensor in written:
                if not tensor.is_meta:
                    self._move(tensor, keeps_values=False)
            result = run_for_shapes(operator, args, kwargs)
        else:
            for tensor in filter(self._is_callers, written):
                self._move(tensor, keeps_values=True)
            if self._moved:
                args, kwargs = _mapped(self._current, args), dict(zip(kwargs, _mapped(self._current, kwargs.values())))
            result = operator.func(*args, **kwargs)
        if written and operator.returns_written:  # the model's own tensors, not those that stood in for them
            return written[0] if isinstance(result, torch.Tensor) else tuple(written)
        return result

    def _is_cheap(
        self, operator: Operator, args: Any, kwargs: Any, tensors: Sequence[torch.Tensor], values: Sequence[TracedValue]
    ) -> bool:
        if operator.reads_only_shape:
            tensors = values = ()
        for tensor in tensors:
            if tensor.is_meta:
                return False
        is_fixed = all(value.tensor.is_constant and not value.tensor.parameters for value in values)
        most = _LARGEST_CONSTANT if is_fixed else SMALL
        sizes = [tensor.numel() for tensor in tensors]
        if sizes and max(sizes) > most:
            return False
        if sizes and prod(sizes) <= _LARGEST_CONSTANT:
            return True
        try:  # a small operand, or none, can still give a vast result
            results = tensors_in([run_for_shapes(operator, args, kwargs)])
        except RuntimeError:  # its size depends on the values
            return True
        return all(result.numel() <= _LARGEST_CONSTANT for result in results)

    def _move(self, tensor: torch.Tensor, keeps_values: bool) -> None:
        if tensor.layout is not torch.strided or tensor.is_quantized:
            return
        storage = tensor.untyped_storage()
        if not keeps_values:
            self._moved[storage] = torch.UntypedStorage(storage.nbytes(), device=META)
        elif storage not in self._moved:
            self._moved[storage] = storage.clone()

    def _current(self, tensor: torch.Tensor) -> torch.Tensor:
        storage = self._moved.get(tensor.untyped_storage()) if tensor.layout is torch.strided else None
        if storage is None:
            return tensor
        empty = torch.empty(0, dtype=tensor.dtype, device=storage.device)
        return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())  # type: ignore[call-overload]


def _mapped(function: Callable[[torch.Tensor], torch.Tensor], values: Any) -> list[Any]:
    def one(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return function(value)
        return _mapped(function, value) if isinstance(value, list | tuple) else value

    return [one(value) for value in values]
