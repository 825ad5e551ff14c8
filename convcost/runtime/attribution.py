"""Shares out anything that accumulates, such as time or MACs, among the modules that were running."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn

from convcost.readers.pytorch.scopes import users_path


class Attribution(NamedTuple):
    amounts: dict[str, Any]  # by module, without the modules that it calls
    shapes: dict[str, tuple[int, ...]]  # of each module's last result


@contextmanager
def attributing(modules: Sequence[tuple[str, nn.Module]], read: Callable[[], Any]) -> Iterator[Attribution]:
    result = Attribution(defaultdict(int), {})
    stack = [""]
    seen = read()

    def settle() -> None:
        nonlocal seen
        now = read()
        result.amounts[stack[-1]] += now - seen
        seen = now

    def entering(name: str) -> Callable[..., None]:
        def enter(*_: Any) -> None:
            settle()
            stack.append(name)

        return enter

    def leave(_: nn.Module, __: Any, output: Any) -> None:
        settle()
        result.shapes[stack.pop()] = tuple(getattr(output, "shape", ()))

    with ExitStack() as hooks:
        for path, module in modules:
            if not isinstance(module, torch.jit.ScriptModule):
                hooks.enter_context(module.register_forward_pre_hook(entering(users_path(path)), prepend=True))
                hooks.enter_context(module.register_forward_hook(leave))
        seen = read()
        yield result
        settle()
