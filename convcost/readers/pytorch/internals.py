"""The private functions and classes of torch that we use, so that a new version of torch has one file to break."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._python_dispatch import _disable_current_modes as without_dispatch_modes
from torch.utils._pytree import tree_map

__all__ = ["TorchDispatchMode", "tree_map", "without_dispatch_modes"]

HigherOrderOperator = torch._ops.HigherOrderOperator
below_autograd = torch._C._AutoDispatchBelowAutograd
without_function_modes = torch._C.DisableTorchFunction
as_subclass = torch.Tensor._make_subclass
current_tracer = torch._C._get_tracing_state
CALL_WRAPPER = "_compiled_call_impl"  # `Module.__call__` goes through this attribute, where it is set
COMPILED_CHILD = "_orig_mod"  # what torch.compile's wrapper holds


def is_composite(func: Any) -> bool:
    return func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)


def lowered_natively(func: Any, *args: Any, **kwargs: Any) -> Any:
    """As eager mode lowers a composite operator. `func.decompose` prefers the compiler's version, written in Python."""
    return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def wrap_calls(module: nn.Module, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the module, the function that runs it with its hooks, and the arguments."""
    vars(module)[CALL_WRAPPER] = partial(wrapper, module, module._call_impl)


def is_in_autograd_function() -> bool:
    """Its forward pass runs with both kinds of gradient switched off. `no_grad` switches off only one."""
    return not torch._C._is_fwd_grad_enabled()


def next_autograd_number() -> int:
    """autograd numbers its nodes as the forward pass makes them."""
    return torch._C._autograd._get_sequence_nr()


def running_autograd_number() -> int:
    return torch._C._current_autograd_node()._sequence_nr()
