"""Reads a PyTorch model by running it once and recording its operators."""

import re
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import torch

from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.readers.pytorch.failures import USER_ERRORS, explain_run
from convcost.readers.pytorch.guard import isolated, left_as_found
from convcost.readers.pytorch.inputs import Arguments, candidate_inputs, make_arguments
from convcost.readers.pytorch.loading import Subject, find_subject, is_lazy
from convcost.readers.pytorch.recorder import Recorder
from convcost.readers.request import Input, Request

_NEEDS_VALUES = re.compile(r"(?i)meta|device|data.dependent|numpy|backend|incompatible tensor type")
_READS_VALUES = re.compile(r"(?i)cannot copy out of meta|numpy|item\(\)|tolist|data pointer")
# Up to this many weights and input elements, any failure on the meta device is worth a run for real.
_CHEAP_TO_RUN = 10**8


class Traced(NamedTuple):
    graph: Graph
    subject: Subject
    inputs: Sequence[Input]


def read_torch(target: Any, name: str, request: Request) -> Graph:
    return trace(target, name, request).graph


def trace(target: Any, name: str, request: Request) -> Traced:
    """`target` is a module, or a MODEL string that names one."""
    with isolated():
        subject = find_subject(target, request.variables)
        module = subject.without_weights()
        candidates, warnings = candidate_inputs(module, subject, request)
        for inputs in candidates:
            try:
                graph = _record_somehow(module, subject, inputs, name)
                return Traced(
                    graph._replace(warnings=(*warnings, *graph.warnings), input_is_guessed=bool(warnings)),
                    subject,
                    inputs,
                )
            except ConvcostError:
                if inputs is candidates[-1]:
                    raise
    raise AssertionError("there is always a candidate")


def _record_somehow(module: torch.nn.Module, subject: Subject, inputs: Sequence[Input], name: str) -> Graph:
    try:
        return _record(module, make_arguments(module, inputs, on_meta=True), name, on_meta=True)
    except _Failed as failed:
        size = sum(prod(item.shape) for item in inputs)
        size += sum(p.numel() for p in module.parameters() if not torch.nn.parameter.is_lazy(p))
        needs_values = isinstance(failed.error, NotImplementedError) or _NEEDS_VALUES.search(str(failed.error))
        if size > _CHEAP_TO_RUN and not needs_values:
            raise explain_run(failed.error, name, failed.layer, inputs) from failed.error
        reads_values = bool(_READS_VALUES.search(str(failed.error)))
    module = subject.with_weights()
    try:
        graph = _record(module, make_arguments(module, inputs, on_meta=False), name, on_meta=False)
    except _Failed as failed:
        raise explain_run(failed.error, name, failed.layer, inputs) from failed.error
    return graph._replace(data_dependent=graph.data_dependent or reads_values)


class _Failed(Exception):
    def __init__(self, error: BaseException, layer: str) -> None:
        self.error, self.layer = error, layer


def _initialize(copy: torch.nn.Module, arguments: Arguments) -> None:
    """Lazy layers take their shapes from a first run."""
    try:
        with isolated(), torch.no_grad():
            arguments.call(copy.eval())
    except USER_ERRORS as error:
        raise _Failed(error, "") from None


def _record(module: torch.nn.Module, arguments: Arguments, name: str, on_meta: bool) -> Graph:
    if is_lazy(module):
        _initialize(module, arguments)
    with isolated(), left_as_found(module) as modules:
        recorder = Recorder(modules, on_meta)
        try:
            return recorder.record(module, arguments, name)
        except USER_ERRORS as error:
            raise _Failed(error, recorder.scopes.failed_in) from None
