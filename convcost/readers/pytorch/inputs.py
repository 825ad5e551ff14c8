"""The arguments that a model is run on."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import nn

from convcost import phrases
from convcost.errors import ConvcostError
from convcost.readers.pytorch.loading import Subject
from convcost.readers.pytorch.nesting import map_tensors
from convcost.readers.request import Input, Request

_GUESSED_SIZES = {1: (224,), 2: (224, 224), 3: (16, 112, 112)}


class Arguments(NamedTuple):
    ordered: tuple[Any, ...]
    named: dict[str, Any]
    names: list[str]  # of the ordered ones

    def call(self, module: nn.Module) -> Any:
        return module(*self.ordered, **self.named)


def candidate_inputs(
    module: nn.Module, subject: Subject, request: Request
) -> tuple[list[list[Input]], tuple[str, ...]]:
    """The inputs to try, in order, and a warning if they are a guess."""
    given, batch = list(request.inputs), request.batch
    if subject.usual_shapes:
        usual = [Input(shape) for shape in subject.usual_shapes(module)]
        given = given * len(usual) if len(given) == 1 else given or usual  # optical flow takes two like frames
        return [[_batched(item, len(usual[0].shape), batch) for item in given]], ()
    first = next((each for each in module.modules() if hasattr(each, "weight") and not isinstance(each, _NORMS)), None)
    rank = len(first.kernel_size) if first is not None and hasattr(first, "in_channels") else 0  # type: ignore[arg-type]
    channels = getattr(first, "in_channels", 0) or 3
    if not given:
        shape = (batch or 1, channels, *_GUESSED_SIZES[rank or 2])
        if isinstance(first, nn.Linear) and first.in_features:
            shape = (batch or 1, first.in_features)
        warning = f"No input was given, so this is for {phrases.shape(shape)}. Give yours with --input."
        return [[Input(shape)]], (warning,)
    as_given = [_batched(item, None, batch) for item in given]
    if rank and len(given) == 1 and given[0].value is None and given[0].shape[:-rank] == (channels,):
        return [[_batched(given[0], rank + 2, batch)], as_given], ()
    return [as_given], ()


_NORMS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm)


def _batched(item: Input, rank: int | None, batch: int | None) -> Input:
    if not item.is_shape or not item.shape:
        return item
    shape = item.with_batch(rank, batch)
    return item if shape == item.shape else item._replace(shape=shape, value=None)


def make_arguments(
    module: nn.Module, inputs: Sequence[Input], on_meta: bool, device: torch.device | None = None
) -> Arguments:
    weight = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0, device="cpu"))
    device = device or torch.device("meta" if on_meta else "cpu" if weight.is_meta else weight.device)

    def own_copy(tensor: torch.Tensor) -> torch.Tensor:
        """The model may write to its input."""
        if tensor.is_meta or on_meta:
            return _filled(tuple(tensor.shape), tensor.dtype, device)
        return tensor.detach().to(device, copy=True, memory_format=torch.contiguous_format)

    def argument(item: Input) -> Any:
        if isinstance(item.value, nn.utils.rnn.PackedSequence):  # its batch sizes must stay readable
            return item.value._replace(data=own_copy(item.value.data))
        if not item.is_shape or isinstance(item.value, torch.Tensor):
            return map_tensors(own_copy, item.value)
        dtype = getattr(torch, item.dtype, None) if item.dtype else weight.dtype
        if not isinstance(dtype, torch.dtype):
            raise ConvcostError(f"torch has no type '{item.dtype}'.")
        return _filled(item.shape, dtype, device)

    try:
        ordered = tuple(argument(item) for item in inputs if item.name is None)
        named = {item.name: argument(item) for item in inputs if item.name is not None}
    except RuntimeError as error:
        raise ConvcostError(f"torch cannot make this input: {str(error).splitlines()[0]}") from None
    return Arguments(ordered, named, _argument_names(module, len(ordered)))


def _filled(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if device.type == "meta":
        return torch.empty(shape, dtype=dtype, device=device)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.rand(shape, device="cpu").to(device, dtype)
    return torch.ones(shape, dtype=dtype, device=device)  # a valid token, length and mask


def _argument_names(module: nn.Module, count: int) -> list[str]:
    names: list[str] = []
    with suppress(ValueError, TypeError):  # TorchScript has no signature
        parameters = inspect.signature(module.forward).parameters.values()
        names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"input{number or ''}" for number in range(len(names), count))][:count]
