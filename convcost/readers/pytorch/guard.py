"""Runs a model so that it, and the process, are left as they were found."""

import random
import sys
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from copy import copy
from dataclasses import is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy
import torch
from torch import nn

_REGISTRIES = {"_parameters", "_buffers", "_modules"}
_BUILT_IN_STATE = frozenset(vars(nn.Module()))


@contextmanager
def isolated() -> Iterator[None]:
    """A fixed seed, no warnings, and the model's prints on standard error. The random state is put back."""
    python_state, numpy_state = random.getstate(), numpy.random.get_state()
    gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(gpus), warnings.catch_warnings(), redirect_stdout(sys.stderr):
        warnings.simplefilter("ignore")
        random.seed(0)
        numpy.random.seed(0)
        for generator in (torch.default_generator, *(torch.cuda.default_generators[gpu] for gpu in gpus)):
            generator.manual_seed(0)
        try:
            yield
        finally:
            random.setstate(python_state)
            numpy.random.set_state(numpy_state)


@contextmanager
def left_as_found(model: nn.Module, fused: bool = False) -> Iterator[list[tuple[str, nn.Module]]]:
    """Puts the model in eval mode and yields its named modules. Afterwards every attribute is as before.

    Unless `fused`, compiled and fused paths are off, since they hide operators.
    """
    modules = list(model.named_modules())
    with ExitStack() as undo:
        undo.callback(_restore, [_snapshot(module) for _, module in modules])
        for _, module in modules:
            # Not eval(), which a model may override to fold its weights.
            if isinstance(module, torch.jit.ScriptModule) and hasattr(module, "training"):
                undo.callback(setattr, module, "training", module.training)
                module.training = False
            else:
                vars(module)["training"] = False
            if isinstance(module, nn.DataParallel) and not fused:
                vars(module)["device_ids"] = []
        if not fused:
            undo.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
            if "torch._dynamo" in sys.modules:
                undo.enter_context(torch.compiler.set_stance("force_eager"))
        yield modules


@contextmanager
def keeping_buffers(model: nn.Module) -> Iterator[None]:
    """For a run that is not recorded, where nothing else sees a write in place."""
    saved = [
        (buffer, buffer.clone()) for buffer in model.buffers() if not buffer.is_meta and buffer.layout is torch.strided
    ]
    try:
        yield
    finally:
        with torch.inference_mode():
            put_back((buffer, contents) for buffer, contents in saved if not torch.equal(buffer, contents))


def put_back(saved: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
    for tensor, contents in saved:
        (tensor if tensor.shape == contents.shape else tensor.resize_(contents.shape)).copy_(contents)


def _containers(values: Iterable[Any], depth: int = 3) -> Iterator[Any]:
    for value in values:
        if isinstance(value, SimpleNamespace) or (
            is_dataclass(value) and hasattr(value, "__dict__") and not callable(value)
        ):
            value = vars(value)
        if isinstance(value, list | dict | set | deque):
            yield value
            if depth > 1:
                yield from _containers(value.values() if isinstance(value, dict) else value, depth - 1)


def _snapshot(module: nn.Module) -> tuple[Any, ...]:
    state = vars(module)
    own = _containers([state[key] for key in state.keys() - _BUILT_IN_STATE])
    containers = [state, *own, *(state[key] for key in _REGISTRIES if isinstance(state[key], dict))]
    # `weight.data = ...` swaps a tensor's memory without any operator running.
    tensors: Iterable[Any] = (*module._parameters.values(), *module._buffers.values())
    swappable = [(t, t.data) for t in tensors if type(t) in (nn.Parameter, torch.Tensor) and t.layout is torch.strided]
    return [(container, copy(container)) for container in containers], swappable


def _restore(snapshots: list[tuple[Any, ...]]) -> None:
    for containers, swappable in snapshots:
        for container, contents in containers:
            container.clear()
            (container.extend if isinstance(container, list | deque) else container.update)(contents)
        for tensor, data in swappable:
            if tensor.data_ptr() != data.data_ptr():
                tensor.data = data
