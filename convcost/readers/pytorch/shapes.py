"""An operator's results on the meta device, where they have shapes and no values.

Many meta kernels are Python and take a millisecond. So each result's layout is remembered by the arguments', and the
slowest common kernels have shortcuts. A shortcut leaves to torch any case that is not plainly valid.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from convcost.readers.pytorch.operators import Operator, tensors_in

META = torch.device("meta")
_MOST_REMEMBERED = 50_000
_PLAIN = frozenset({int, float, bool, str, type(None), torch.dtype, torch.device, torch.memory_format, torch.layout})
_remembered: dict[Any, Any] = {}


def forget_shapes() -> None:
    _remembered.clear()


def run_for_shapes(operator: Operator, args: Any, kwargs: Any) -> Any:
    shortcut = _SHORTCUTS.get(operator.qualified_name)
    if shortcut and (result := shortcut(operator, *args, **kwargs)) is not None:
        return result
    key = None if operator.may_alias else _key(operator.func, args, kwargs)
    if key in _remembered:
        container, layouts = _remembered[key]
        tensors = [torch.empty_strided(shape, strides, dtype=dtype, device=META) for shape, strides, dtype in layouts]
        return tensors[0] if container is torch.Tensor else container(tensors)
    args, kwargs = _on_meta(args), {name: _on_meta(value) for name, value in kwargs.items()}
    if "device" in operator.parameters[len(args) :]:
        kwargs["device"] = META
    result = operator.func(*args, **kwargs)
    results = result if isinstance(result, list | tuple) else [result]
    if key and all(isinstance(t, torch.Tensor) for t in results) and not _is_alias(operator, results, args):
        if len(_remembered) > _MOST_REMEMBERED:
            forget_shapes()
        _remembered[key] = type(result), [(t.shape, t.stride(), t.dtype) for t in results]
    return result


def shares_memory(first: torch.Tensor, second: torch.Tensor) -> bool:
    is_dense = first.layout is second.layout is torch.strided
    return first is second or (is_dense and first.untyped_storage() is second.untyped_storage())


def _is_alias(operator: Operator, results: Sequence[torch.Tensor], args: Any) -> bool:
    """Some operators hand back an argument, though their schema does not say so."""
    return not operator.returns_written and any(shares_memory(a, b) for a in results for b in tensors_in(args))


def _on_meta(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        if value.is_meta:
            return value
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device=META)
    return [_on_meta(item) for item in value] if isinstance(value, list | tuple) else value


def _key(func: Any, args: Any, kwargs: Any) -> Any:
    try:
        named = (tuple(kwargs), _signature(kwargs.values())) if kwargs else ()
        return id(func), _signature(args), named, torch.get_default_dtype()
    except TypeError:
        return None


def _signature(values: Any) -> tuple[Any, ...]:
    signature: list[Any] = []
    for value in values:
        if type(value) in _PLAIN:
            signature += type(value), value  # 1, 1.0 and True promote differently
        elif isinstance(value, torch.Tensor):
            signature += value.shape, value.stride(), value.dtype
        elif isinstance(value, list | tuple):
            signature.append(_signature(value))
        else:
            raise TypeError
    return tuple(signature)


def _blank(shape: Sequence[int], like: torch.Tensor) -> torch.Tensor:
    return torch.empty(shape, dtype=like.dtype, device=META)


def _activation(operator: Operator, x: torch.Tensor, *_: Any, **named: Any) -> torch.Tensor | None:
    if not (x.is_floating_point() and x.is_contiguous()) or "out" in named:
        return None
    return x if operator.returns_written else _blank(x.shape, x)


def _arithmetic(operator: Operator, x: Any, other: Any = None, *_: Any, **named: Any) -> torch.Tensor | None:
    if not isinstance(x, torch.Tensor) or not isinstance(other, torch.Tensor | int | float):
        return None
    if isinstance(other, torch.Tensor):
        fits = other.dim() == x.dim() and all(size in (1, own) for size, own in zip(other.shape, x.shape))
        if not (fits and other.dtype is x.dtype and other.is_contiguous()):
            return None
    return _activation(operator, x, **named)


def _batch_norm(operator: Operator, x: torch.Tensor, *rest: Any) -> torch.Tensor | None:
    channels = x.shape[1:2]
    fits = channels and all(vector.shape == channels for vector in rest[:4] if vector is not None)
    return _blank(x.shape, x) if fits and x.is_contiguous() else None


def _cat(operator: Operator, parts: list[torch.Tensor], dim: int = 0, out: Any = None) -> torch.Tensor | None:
    shapes, first = [list(part.shape) for part in parts], parts[0]
    if out is not None or not all(0 <= dim < len(shape) for shape in shapes) or not first.is_contiguous():
        return None
    length = sum([shape.pop(dim) for shape in shapes])
    if shapes.count(shapes[0]) < len(shapes) or any(part.dtype is not first.dtype for part in parts):
        return None
    return _blank([*shapes[0][:dim], length, *shapes[0][dim:]], first)


def _recurrent(operator: Operator, *args: Any, **kwargs: Any) -> tuple[torch.Tensor, ...] | None:
    """One step gives the shapes."""
    if operator.parameters[0] != "input":
        return None
    time = int(operator.bind(args, kwargs)["batch_first"])
    x, *rest = _on_meta(args)
    sequence, *states = operator.func(x.narrow(time, 0, 1), *rest, **kwargs)
    shape = list(sequence.shape)
    shape[time] = x.shape[time]
    return _blank(shape, sequence), *states


def _grouped_product(operator: Operator, left: torch.Tensor, right: torch.Tensor, offsets: Any = None, *_: Any) -> Any:
    """torch's meta kernel takes only bfloat16, though the CPU's takes more."""
    groups: Sequence[int] = ()
    if left.dim() == right.dim():
        groups = left.shape[:1] if offsets is None else offsets.shape
    return _blank((*groups, left.shape[-2], right.shape[-1]), left) if left.shape[-1] == right.shape[-2] else None


_SHORTCUTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("relu", "relu6", "hardtanh", "silu", "gelu", "sigmoid", "hardswish", "hardsigmoid"), _activation),
    **dict.fromkeys(("add", "mul"), _arithmetic),
    **dict.fromkeys(("lstm", "gru", "rnn_tanh", "rnn_relu"), _recurrent),
    "batch_norm": _batch_norm,
    "cat": _cat,
    "_grouped_mm": _grouped_product,
}
