"""Holds a training step's backward MACs and saved bytes against autograd, layer by layer."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import torch

from convcost.backends.torch.training import prepare_to_train
from convcost.commands.training.result import Training
from convcost.commands.verify.autograd_witness import backward_macs_by_autograd, saved_by_autograd
from convcost.commands.verify.result import Mismatch, ModelVerification, Observation
from convcost.graph import Node
from convcost.numbers import formatting
from convcost.readers.pytorch.failures import USER_ERRORS, explain
from convcost.readers.pytorch.inputs import make_arguments
from convcost.readers.pytorch.process import repeatable
from convcost.readers.pytorch.subject import ModelCopy
from convcost.readers.request import Input


def with_training(
    verdict: ModelVerification, make_copy: Callable[[], ModelCopy], inputs: Sequence[Input]
) -> ModelVerification:
    training, name = verdict.report.training, verdict.report.model
    if training is None:
        return verdict

    def ask(witness: Callable[..., Counter[str]]) -> Counter[str]:
        with repeatable(), torch.inference_mode(False):
            copy = make_copy()
            arguments = make_arguments(copy, inputs, next(copy.module.parameters()).device)
            prepare_to_train(copy, arguments, training.recipe, name)
            try:
                return witness(copy, arguments)
            except USER_ERRORS as error:
                raise explain(error, f"Training {name} for real failed") from error

    ours_saved: Counter[str] = Counter()
    ours_macs: Counter[str] = Counter()
    contractions = 0
    for node, share in training.by_node().items():
        ours_saved[_call_of(node)] += share.saved_bytes
        if node.op.multiplies:
            ours_macs[_call_of(node)] += share.backward_macs
        else:
            contractions += share.backward_macs
    findings, mismatches = list(verdict.findings), list(verdict.mismatches)
    for figure, ours, theirs in (
        ("backward MACs", ours_macs, ask(backward_macs_by_autograd)),
        ("saved bytes", ours_saved, ask(partial(saved_by_autograd, has_checkpoints=bool(training.step.flow.regions)))),
    ):
        wrong = _differences(figure, ours, theirs, by_layer=not training.step.flow.regions)
        mismatches += wrong
        text = f"{formatting.exact(theirs.total())} by autograd {'is not' if wrong else '='} ours"
        if contractions and ours is ours_macs:
            text += f" - contractions ({formatting.exact(contractions)})"
        findings.append(Observation(figure, text + ("" if wrong else _how_closely(training)), not wrong))
    if training.unknown:
        findings.append(Observation("unknown", f"the backward pass of {formatting.listed(training.unknown)}", False))
    return verdict._replace(findings=findings, mismatches=mismatches)


def _how_closely(training: Training) -> str:
    return ", in total" if training.step.flow.regions else ", layer by layer"


def _call_of(node: Node) -> str:
    return node.origin.module if node.origin else node.name


def _differences(figure: str, ours: Counter[str], theirs: Counter[str], by_layer: bool) -> list[Mismatch]:
    """A checkpoint runs its layers again from inside another layer's backward pass, so only its totals compare."""
    if not by_layer:
        ours, theirs = Counter(total=ours.total()), Counter(total=theirs.total())
    calls = (call for call in {**ours, **theirs} if ours[call] != theirs[call])
    return [Mismatch(call or "the model itself", figure, ours[call], theirs[call], "autograd") for call in calls]
