"""Times real training steps."""

from collections.abc import Callable

import torch

from convcost.backends.torch.training import loss_of, make_optimizer, prepare_to_train
from convcost.commands.measure.result import Steps
from convcost.passes.recipe import Recipe
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.subject import ModelCopy
from convcost.runtimes.eager.machine import Clock

_WARM_UPS = 2  # the first makes the optimizer's state
_FEWEST_STEPS = 3
_MOST_STEPS = 500


def time_steps(copy: ModelCopy, arguments: Arguments, recipe: Recipe, name: str, seconds: float, clock: Clock) -> Steps:
    prepare_to_train(copy, arguments, recipe, name)
    optimizer = make_optimizer(copy, recipe)

    def step() -> float:
        start = clock()
        copy.module.zero_grad(set_to_none=True)
        with torch.enable_grad():
            loss_of(arguments.call(copy.entry)).backward()
        if optimizer:
            optimizer.step()
        return 1000 * (clock() - start)

    for _ in range(_WARM_UPS):
        step()
    runs: list[float] = []
    while len(runs) < _FEWEST_STEPS or (sum(runs) < 1000 * seconds and len(runs) < _MOST_STEPS):
        runs.append(step())
    return Steps(runs, _peak_of(step, copy, arguments, optimizer) if is_on_cuda(copy) else None)


def is_on_cuda(copy: ModelCopy) -> bool:
    return copy.home.type == "cuda"


def _peak_of(
    step: Callable[[], float], copy: ModelCopy, arguments: Arguments, optimizer: torch.optim.Optimizer | None
) -> int:
    """The allocator's own, less whatever else the process has on the GPU."""
    copy.module.zero_grad(set_to_none=True)
    own = [*copy.module.parameters(), *copy.module.buffers(), *(tensor for _, tensor in arguments.tensors())]
    own += [tensor for state in (optimizer.state.values() if optimizer else ()) for tensor in state.values()]
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    step()
    return torch.cuda.max_memory_allocated() - before + sum(tensor.nbytes for tensor in own)
