"""Runs a model so that it, and the process, are left as they were found."""

import random
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from copy import copy
from typing import Any

import numpy
import torch
from torch import nn

_REGISTRIES = {"_parameters", "_buffers", "_modules"}
_OTHER_BUILT_IN_STATE = frozenset(vars(nn.Module())) - _REGISTRIES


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


def _snapshot(module: nn.Module) -> tuple[Any, ...]:
    state = vars(module)
    containers = [
        (value, copy(value))
        for key in state.keys() - _OTHER_BUILT_IN_STATE
        if isinstance(value := state[key], list | dict | set)
    ]
    # `weight.data = ...` swaps a tensor's memory without any operator running.
    weights = module._parameters.values()
    swappable = [(p, p.data) for p in weights if type(p) is nn.Parameter and not p.is_meta and not p.is_sparse]
    return state, state.copy(), containers, swappable


def _restore(snapshots: list[tuple[Any, ...]]) -> None:
    for state, saved, containers, swappable in snapshots:
        state.clear()
        state.update(saved)
        for container, contents in containers:
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)
        for weight, data in swappable:
            if weight.data_ptr() != data.data_ptr():
                weight.data = data
