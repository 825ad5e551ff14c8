"""The little state of the whole process that running a model needs: random seeds, and torch.compile's switch."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy
import torch

# Callers take turns. Two that overlapped would each put back what the other had set.
_TURN = threading.RLock()


@contextmanager
def repeatable() -> Iterator[None]:
    """Every generator is seeded, and afterwards goes on from where it was."""
    with _TURN:
        gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
        python_state, numpy_state = random.getstate(), numpy.random.get_state()
        with torch.random.fork_rng(gpus, device_type="cuda"):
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
def uncompiled() -> Iterator[None]:
    """A compiled function hides its operators, so it runs as it was written."""
    with _TURN, ExitStack() as stack:
        if "torch._dynamo" in sys.modules:  # importing it takes a second, and nothing is compiled without it
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield
