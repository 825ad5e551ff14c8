"""A real training step, as `passes/training` describes it, on a copy of a model."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from convcost.backends.torch.network import Network
from convcost.errors import ConvcostError
from convcost.passes.recipe import Recipe
from convcost.passes.training.selection import groups_named
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.nesting import named_tensors
from convcost.readers.pytorch.subject import ModelCopy

_LEARNING_RATE = 1e-6  # so that many steps on one input change little


def prepare_to_train(copy: ModelCopy, arguments: Arguments, recipe: Recipe, name: str) -> None:
    copy.train()
    for _, tensor in arguments.tensors():
        tensor.requires_grad_(False)
    modules = {path: module for path, module in copy.module.named_modules() if path}
    weights = dict(copy.module.named_parameters(remove_duplicate=False))
    for path in groups_named([*modules, *weights], recipe.freeze, name, "freeze").keys() & weights.keys():
        weights[path].requires_grad_(False)
    groups = groups_named(modules, recipe.checkpoint, name, "checkpoint")
    if isinstance(copy.module, Network):
        copy.module.checkpoint_groups(groups)
        return
    for path in set(groups.values()):
        if isinstance(modules[path], nn.ModuleList | nn.ModuleDict):
            raise ConvcostError(
                f"{path} is never called, so torch cannot checkpoint it. Write '{path}.*' for its parts."
            )
        vars(modules[path])["forward"] = partial(checkpoint, modules[path].forward, use_reentrant=False)


def loss_of(result: Any) -> torch.Tensor:
    scores = next(tensor for _, tensor in named_tensors(result, "") if tensor.requires_grad)
    if scores.dim() < 2 or scores.is_complex():
        return scores.mean().real
    labels = torch.zeros(len(scores), *scores.shape[2:], dtype=torch.int64, device=scores.device)
    return F.cross_entropy(scores, labels)


def make_optimizer(copy: ModelCopy, recipe: Recipe) -> torch.optim.Optimizer | None:
    weights = [weight for weight in copy.module.parameters() if weight.requires_grad]
    if recipe.optimizer == "adamw":
        return torch.optim.AdamW(weights, _LEARNING_RATE, foreach=True)
    return torch.optim.SGD(weights, _LEARNING_RATE, momentum=0.9, foreach=True) if recipe.optimizer == "sgd" else None
