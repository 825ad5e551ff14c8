"""Results for the operators whose meta kernels are slowest. Any case that is not plainly valid is left to torch."""

from typing import Any

import torch

from convcost.readers.pytorch.operators import Operator, tensors_in


def run_on_meta(operator: Operator, args: Any, kwargs: Any) -> Any:
    result: Any = None
    if operator.full_name == "batch_norm":
        result = _batch_norm(args[0], tensors_in(args[1:]))
    elif operator.full_name == "cat" and not kwargs:
        result = _cat(*args)
    elif operator.full_name in ("lstm", "gru", "rnn_tanh", "rnn_relu") and operator.parameters[0] == "input":
        result = _recurrent(operator, args, kwargs)
    return operator.func(*args, **kwargs) if result is None else result


def _batch_norm(x: torch.Tensor, vectors: list[torch.Tensor]) -> torch.Tensor | None:
    fits = x.dim() > 1 and all(vector.shape == x.shape[1:2] for vector in vectors)
    return torch.empty_like(x) if fits and x.is_contiguous() else None


def _cat(parts: list[torch.Tensor], dim: int = 0) -> torch.Tensor | None:
    first = parts[0]
    others = {(part.shape[:dim], part.shape[dim + 1 :], part.dim(), part.dtype, part.is_contiguous()) for part in parts}
    if len(others) > 1 or not 0 <= dim < first.dim() or not first.is_contiguous():
        return None
    return first.new_empty((*first.shape[:dim], sum(part.shape[dim] for part in parts), *first.shape[dim + 1 :]))


def _recurrent(operator: Operator, args: Any, kwargs: Any) -> tuple[torch.Tensor, ...]:
    """One step gives the shapes."""
    time = int(operator.bind(args, kwargs)["batch_first"])
    sequence, *states = operator.func(args[0].narrow(time, 0, 1), *args[1:], **kwargs)
    shape = list(sequence.shape)
    shape[time] = args[0].shape[time]
    return sequence.new_empty(shape), *states
