"""Which module is running, and the names that its operators get."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch import nn

from convcost.readers.naming import Place, name_nodes
from convcost.readers.pytorch.internals import CALL_WRAPPER, wrap_calls


class ModuleCall:
    """One call of one module."""

    __slots__ = ("calls", "module", "nodes", "path")

    def __init__(self, module: nn.Module, path: str) -> None:
        self.module = module
        self.path = path
        self.nodes = 0  # those of the modules that it calls too
        self.calls: Counter[int] | None = None  # of the modules that it holds under several names


class Scopes:
    """A call belongs to the module that made it, so an activation that all blocks share is a row in each block."""

    def __init__(self, root: nn.Module, modules: Sequence[nn.Module]) -> None:
        self.stack = [ModuleCall(root, "")]
        self.failed_in = ""
        self.ran_in_another_thread = False  # where operators are not recorded
        self.on_switch: Callable[[], None] | None = None  # called when a module has been entered or left
        self._modules = modules
        self._paths = {id(module): path for path, module in root.named_modules()}
        self._routes: dict[int, _Routes] = {}
        self._thread = threading.get_ident()
        self._error: BaseException | None = None

    @contextmanager
    def following(self) -> Iterator[None]:
        """The modules must be a copy. This is where `Module.compile` steps in, and it costs less than two hooks."""
        for module in self._modules:
            wrap_calls(module, self._call)
        try:
            yield
        finally:
            self._error = None
            for module in self._modules:
                vars(module).pop(CALL_WRAPPER, None)

    def _call(self, module: nn.Module, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() != self._thread:
            self.ran_in_another_thread = True
            return run(*args, **kwargs)
        caller = self.stack[-1]
        scope = ModuleCall(module, self._path_from(caller, module))
        self.stack.append(scope)
        if self.on_switch:
            self.on_switch()
        try:
            return run(*args, **kwargs)
        except Exception as error:
            if error is not self._error:
                self._error, self.failed_in = error, scope.path
            raise
        finally:
            self.stack.pop()
            caller.nodes += scope.nodes
            if self.on_switch:
                self.on_switch()

    def _path_from(self, caller: ModuleCall, module: nn.Module) -> str:
        if module is caller.module:
            return caller.path
        if id(caller.module) not in self._routes:
            self._routes[id(caller.module)] = _Routes(caller.module)
        names = self._routes[id(caller.module)].to(module)
        if not names:  # it was handed over, or is kept in a plain list
            own = self._paths.get(id(module), "").rpartition(".")[2]
            names = [own if own.isidentifier() else type(module).__name__.lower()]
        name = names[0]
        if len(names) > 1:  # as in Sequential(conv, act, conv, act)
            caller.calls = caller.calls or Counter()
            name = names[caller.calls[id(module)] % len(names)]
            caller.calls[id(module)] += 1
        return f"{caller.path}.{name}" if caller.path else name

    def name_nodes(self, calls: Sequence[ModuleCall], kinds: Sequence[str]) -> list[str]:
        places = [Place(scope.path, kind, scope.nodes == 1) for scope, kind in zip(calls, kinds)]
        return name_nodes(places, [*self._paths.values(), *(place.module for place in places)])


class _Routes:
    """The shortest names of the modules inside one module, found a level at a time."""

    def __init__(self, module: nn.Module) -> None:
        self._names: dict[int, list[str]] = {id(module): []}
        self._deepest = [("", module)]

    def to(self, module: nn.Module) -> list[str]:
        while id(module) not in self._names and self._deepest:
            level = [
                (prefix + name, child)
                for prefix, parent in self._deepest
                for name, child in parent._modules.items()
                if child is not None and id(child) not in self._names
            ]
            for name, child in level:
                self._names.setdefault(id(child), []).append(name)
            self._deepest = [(f"{name}.", child) for name, child in level]
        return self._names.get(id(module), [])


class Meter:
    """Shares out anything that accumulates, such as time or MACs, among the calls that were running."""

    def __init__(self, scopes: Scopes, read: Callable[[], Any]) -> None:
        self.amounts: dict[str, Any] = defaultdict(int)  # by path, without the modules that it calls
        self._scopes, self._read = scopes, read
        self._path, self._seen = "", read()
        scopes.on_switch = self.settle

    def settle(self) -> None:
        now = self._read()
        self.amounts[self._path] += now - self._seen
        self._path, self._seen = self._scopes.stack[-1].path, now
