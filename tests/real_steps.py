"""A training step in torch itself, to hold our figures against."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from convcost.backends.torch.training import loss_of


class LiveBytes(TorchDispatchMode):
    """Adds up the storages that operators make, and takes each off when torch frees it."""

    def __init__(self, *lasting):
        super().__init__()
        self.live = self.peak = 0
        self.seen = weakref.WeakSet()
        self.note(lasting)

    def note(self, values):
        for storage in (each.untyped_storage() for each in tree_leaves(values) if isinstance(each, torch.Tensor)):
            if storage not in self.seen:
                self.seen.add(storage)
                self.live += storage.nbytes()
                weakref.finalize(storage, self.free, storage.nbytes())
        self.peak = max(self.peak, self.live)

    def free(self, size):
        self.live -= size

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.note(result)
        return result


def real_peak(module, *inputs, optimizer=torch.optim.AdamW, **named):
    """Of the second step, when the optimizer has its state."""
    module.train()
    stepper = optimizer([weight for weight in module.parameters() if weight.requires_grad], lr=1e-9, foreach=True)
    with LiveBytes(list(module.parameters()), list(module.buffers()), inputs, named) as memory:
        for _ in range(2):
            module.zero_grad(set_to_none=True)
            memory.peak = 0
            loss_of(module(*inputs, **named)).backward()
            stepper.step()
    return memory.peak
