"""The arguments that a model is run on."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

import torch
from torch import nn

from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.readers.pytorch.copying import Copier
from convcost.readers.pytorch.execution import SMALL
from convcost.readers.pytorch.nesting import map_tensors, named_tensors
from convcost.readers.pytorch.shapes import META
from convcost.readers.pytorch.subject import ModelCopy, Subject
from convcost.readers.request import Input, Request

_GUESSED_SIZES = {1: (224,), 2: (224, 224), 3: (16, 112, 112)}


class Arguments(NamedTuple):
    ordered: tuple[Any, ...]
    named: dict[str, Any]
    names: list[str]  # of the ordered ones

    def call(self, entry: Callable[..., Any]) -> Any:
        return entry(*self.ordered, **self.named)

    def tensors(self) -> Iterator[tuple[str, torch.Tensor]]:
        for name, argument in (*zip(self.names, self.ordered), *self.named.items()):
            yield from named_tensors(argument, name)


def candidate_inputs(module: nn.Module, subject: Subject, request: Request) -> tuple[list[list[Input]], str]:
    """The inputs to try, in order, and a warning if they are a guess."""
    given, batch = list(request.inputs), request.batch
    if subject.usual_inputs and (usual := subject.usual_inputs(module)):
        return [_in_place_of(usual, given, batch)], ""
    channels, rank = _first_layer(module)
    if not given:
        shape = (batch or 1, channels, *_GUESSED_SIZES.get(rank, ()))
        return [
            [Input(shape)]
        ], f"No input was given, so this is for {formatting.shape(shape)}. Give yours with --input."
    as_given = [_batched(item, None, batch) for item in given]
    if rank and len(given) == 1 and given[0].value is None and given[0].shape[:-rank] == (channels,):
        return [[_batched(given[0], rank + 2, batch)], as_given], ""
    if (
        len(given) == 1
        and (image := given[0].as_sizes_of((1, channels, *_GUESSED_SIZES.get(rank, ())))) is not given[0]
    ):
        return [as_given, [_batched(image, rank + 2, batch)]], ""  # it may well take a waveform, or a flat image
    return [as_given], ""


def _in_place_of(usual: list[Input], given: list[Input], batch: int | None) -> list[Input]:
    """The caller's inputs where there are any, with the names and types of the usual ones, and then the rest."""
    if len(given) == 1 and not given[0].name and all(item.name is None and item == usual[0] for item in usual):
        given = given * len(usual)  # optical flow takes two like frames
    named = {item.name: item for item in given if item.name}
    ordered = [item for item in given if not item.name]
    batch = batch or next((a.shape[0] for a, b in zip(ordered, usual) if len(a.shape) == len(b.shape) > 1), None)
    inputs = []
    for expected in usual:
        own = named.pop(expected.name, None) if expected.name else None
        item = own or (ordered.pop(0) if ordered else expected)
        item = item.as_sizes_of(expected.shape)._replace(name=expected.name, dtype=item.dtype or expected.dtype)
        inputs.append(_batched(item, len(expected.shape) if len(item.shape) > 1 or expected.shape else None, batch))
    return inputs + [_batched(item, None, batch) for item in (*ordered, *named.values())]


def _first_layer(root: nn.Module) -> tuple[int, int]:
    """Its input channels and spatial rank. `weight` is never asked for, since a parametrization would run."""
    for module in root.modules():
        weight = next((each for name, each in module._parameters.items() if name == "weight"), None)
        if hasattr(module, "in_channels") and isinstance(getattr(module, "kernel_size", None), tuple):
            return module.in_channels or 3, len(module.kernel_size)  # type: ignore[return-value, arg-type]
        if isinstance(module, nn.Linear) and module.in_features:
            return module.in_features, 0
        if isinstance(module, nn.Embedding):
            break
        if weight is not None and not nn.parameter.is_lazy(weight) and 2 <= weight.dim() <= 5:  # as in TorchScript
            return weight.shape[1], weight.dim() - 2
    return 3, 2


def _batched(item: Input, rank: int | None, batch: int | None) -> Input:
    if not item.is_shape or not item.shape:
        return item
    shape = item.with_batch(rank, batch)
    return item if shape == item.shape else item._replace(shape=shape, value=None)


def make_arguments(
    copy: ModelCopy, inputs: Sequence[Input], device: torch.device, has_values: bool = True
) -> Arguments:
    """Without `has_values`, only indices, masks and single numbers have any: they are what a model most often reads."""
    floats = next((weight.dtype for weight in copy.module.parameters() if weight.is_floating_point()), None)

    def place(shape: Sequence[int], dtype: torch.dtype) -> torch.device:
        most = 1 if dtype.is_floating_point or dtype.is_complex else SMALL
        return device if has_values or prod(shape) <= most else META

    def own_copy(tensor: torch.Tensor) -> torch.Tensor:
        """The model may write to its input."""
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            return tensor.detach().clone()
        target = place(tensor.shape, tensor.dtype)
        if tensor.is_meta or target is META:
            return _filled(tuple(tensor.shape), tensor.dtype, target)
        copied = tensor.detach().to(target, copy=True, memory_format=torch.contiguous_format)
        return copied.requires_grad_(tensor.requires_grad)

    def argument(item: Input) -> Any:
        if isinstance(item.value, nn.utils.rnn.PackedSequence):  # its batch sizes must stay on the CPU
            return item.value._replace(data=own_copy(item.value.data))
        if isinstance(item.value, torch.Tensor):
            return own_copy(item.value)
        if not item.is_shape:  # the model may fill an object that it is given, such as a cache
            return map_tensors(own_copy, Copier(borrows=True).copy(item.value))
        dtype = getattr(torch, item.dtype, None) if item.dtype else floats or torch.get_default_dtype()
        if not isinstance(dtype, torch.dtype):
            raise ConvcostError(f"torch has no type '{item.dtype}'.")
        return _filled(item.shape, dtype, place(item.shape, dtype))

    try:
        with torch.inference_mode(False):
            ordered = tuple(argument(item) for item in inputs if item.name is None)
            named = {item.name: argument(item) for item in inputs if item.name is not None}
    except RuntimeError as error:
        raise ConvcostError(f"torch cannot make this input: {str(error).splitlines()[0]}") from None
    return Arguments(ordered, named, _argument_names(copy.entry, len(ordered)))


def _filled(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if device.type == "meta":
        return torch.empty(shape, dtype=dtype, device=device)
    if dtype.is_floating_point or dtype.is_complex:
        return torch.rand(shape, device="cpu").to(device, dtype)
    return torch.ones(shape, dtype=dtype, device=device)  # a valid token, length and mask


def _argument_names(entry: Callable[..., Any], count: int) -> list[str]:
    names: list[str] = []
    with suppress(ValueError, TypeError):  # TorchScript has no signature
        parameters = inspect.signature(entry.forward if isinstance(entry, nn.Module) else entry).parameters.values()
        names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return [*names, *(f"input{number or ''}" for number in range(len(names), count))][:count]
