"""Which module is running, and the names that its operators get."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from convcost.readers.naming import Place, name_nodes


def users_path(path: str) -> str:
    """A module's path without the wrapper that torch.compile puts in it."""
    return path.replace("._orig_mod", "")


class Scope:
    """One call of one module."""

    __slots__ = ("module", "nodes", "path")

    def __init__(self, module: nn.Module, path: str) -> None:
        self.module = module
        self.path = path
        self.nodes = 0  # those of the modules that it calls too


class Scopes:
    def __init__(self, modules: Sequence[tuple[str, nn.Module]]) -> None:
        self.paths = {id(module): users_path(path) for path, module in modules}
        self.stack = [Scope(modules[0][1], "")]
        self._thread = threading.get_ident()
        self.ran_in_another_thread = False  # where operators are not recorded

    @property
    def failed_in(self) -> str:
        return self.stack[-1].path

    @contextmanager
    def following(self) -> Iterator[None]:
        # Hooks on every module at once leave the user's own modules untouched.
        with register_module_forward_pre_hook(self._enter), register_module_forward_hook(self._leave):
            yield

    def _enter(self, module: nn.Module, _: Any) -> None:
        if id(module) in self.paths:
            if threading.get_ident() == self._thread:
                self.stack.append(Scope(module, self.paths[id(module)]))
            else:
                self.ran_in_another_thread = True

    def _leave(self, module: nn.Module, *_: Any) -> None:
        if id(module) in self.paths and threading.get_ident() == self._thread:
            while True:  # an error that the model caught leaves calls open
                left = self.stack.pop()
                self.stack[-1].nodes += left.nodes
                if left.module is module:
                    return

    def name_nodes(self, nodes: Sequence[tuple[Scope, str]]) -> list[str]:
        places = [Place(scope.path, kind, scope.nodes == 1) for scope, kind in nodes]
        return name_nodes(places, self.paths.values())
