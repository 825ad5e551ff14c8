"""Traces a model: finds it, chooses its inputs, and runs a copy with as little done for real as it allows."""

import re
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from convcost.errors import ConvcostError
from convcost.graph import Graph, Tensor
from convcost.readers.pytorch.execution import Depth, FallsShort
from convcost.readers.pytorch.failures import USER_ERRORS, explain_run
from convcost.readers.pytorch.inputs import candidate_inputs, make_arguments
from convcost.readers.pytorch.loading import find_subject
from convcost.readers.pytorch.process import repeatable, uncompiled
from convcost.readers.pytorch.recorder import Recorder
from convcost.readers.pytorch.subject import Subject
from convcost.readers.request import Input, Request

_NEEDS_VALUES = re.compile(r"(?i)meta|device|data.dependent|numpy|backend|incompatible tensor type")
# Up to this many weights and input elements, any failure without values is worth a run for real.
_CHEAP_TO_RUN = 10**8


class Traced(NamedTuple):
    graph: Graph
    subject: Subject
    inputs: Sequence[Input]
    depth: Depth
    constants: dict[Tensor, torch.Tensor]


def arguments_of(target: str, folder: Path) -> list[str]:
    with repeatable():
        return find_subject(target, {}, folder).argument_names()


def trace(target: Any, name: str, request: Request, folder: Path = Path(), keeps_constants: bool = False) -> Traced:
    """`target` is as `find_subject` takes it. With `keeps_constants`, the graph can be rebuilt with its weights."""
    with repeatable():
        subject = find_subject(target, request.variables, folder)
        with subject.imports():
            module = subject.without_weights()
            candidates, guess = candidate_inputs(module, subject, request)
            for inputs in candidates[:-1]:
                try:
                    return _trace(subject, module, inputs, name, keeps_constants, request.in_training)
                except ConvcostError:
                    continue
            traced = _trace(subject, module, candidates[-1], name, keeps_constants, request.in_training)
    if guess:
        graph = traced.graph._replace(warnings=(guess, *traced.graph.warnings), input_is_guessed=True)
        return traced._replace(graph=graph)
    return traced


def _trace(
    subject: Subject, module: nn.Module, inputs: Sequence[Input], name: str, keeps_constants: bool, in_training: bool
) -> Traced:
    """Each attempt has a fresh copy."""
    depth = Depth.VALUES if keeps_constants else Depth.SHAPES
    while True:
        has_values = depth > Depth.SHAPES
        with repeatable():
            copy = subject.copy_of(subject.for_real(module) if has_values else module, True, has_values)
            arguments = make_arguments(copy, inputs, copy.home, has_values)
            recorder = Recorder(copy, depth, keeps_constants, in_training)
            try:
                if any(isinstance(each, torch.jit.ScriptModule) for each in copy.modules):
                    recorder.executor.require(Depth.VALUES)  # it asks for devices where `Disguise` cannot answer
                with uncompiled():
                    graph = recorder.record(arguments, name)._replace(part=subject.part)
                return Traced(graph, subject, inputs, depth, recorder.writer.constants)
            except FallsShort:
                depth = recorder.executor.needed
            except USER_ERRORS as error:
                if recorder.executor.needed > depth:  # TorchScript turns any exception into its own
                    depth = recorder.executor.needed
                elif not has_values and _may_be_for_want_of_values(error, module, inputs):
                    depth = Depth.VALUES
                else:
                    raise explain_run(
                        error, f"{name}, in training mode," if in_training else name, recorder.scopes.failed_in, inputs
                    ) from error


def _may_be_for_want_of_values(error: BaseException, module: nn.Module, inputs: Sequence[Input]) -> bool:
    if isinstance(error, NotImplementedError) or _NEEDS_VALUES.search(str(error)):
        return True
    weights = sum(weight.numel() for weight in module.parameters() if not nn.parameter.is_lazy(weight))
    return weights + sum(prod(item.shape) for item in inputs) <= _CHEAP_TO_RUN
