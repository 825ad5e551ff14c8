"""A copy of a model, which may be run in place of the caller's own.

`copy.deepcopy` does not do. It duplicates every weight, refuses locks and computed tensors, and keeps functions as
they are, so a hook or a lambda in the copy would still reach the original.
"""

import functools
import random
import re
import sys
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from enum import Enum
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy
import torch
from torch import nn

from convcost.readers.pytorch.internals import CALL_WRAPPER, COMPILED_CHILD, as_subclass

_LARGEST_CLONE = 2**12  # elements; the memory of a larger tensor can be borrowed
_IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None), torch.dtype, torch.device, torch.Size})
_NEVER_COPIED = (type, ModuleType, Enum, torch.fx.Graph, torch.fx.Node, torch.optim.Optimizer)
_DATA_SOURCES = (torch.utils.data.Dataset, torch.utils.data.DataLoader)  # a trainer may hold gigabytes of these
_GENERATORS = (random.Random, numpy.random.RandomState, numpy.random.Generator, torch.Generator)
_CACHED_FUNCTION = type(functools.cache(int))
_OWN_TABLES = frozenset(name for name, value in vars(nn.Module()).items() if isinstance(value, dict | set))
# A run calls no hook in these, so the modules of a copy can share one table.
_IDLE_TABLES = frozenset(name for name in _OWN_TABLES if re.search("state_dict|with_kwargs|always_called", name))


class Copier:
    """Copies all that an object can reach, except what belongs to the process: classes, files, locks and loggers.

    With `borrows`, a large tensor's copy reads the original's memory. Nothing may then write to it.
    """

    def __init__(self, borrows: bool) -> None:
        self.borrows = borrows
        self.modules: list[nn.Module] = []
        self.cloned: set[int] = set()  # the ids of the copies that have memory of their own
        self._copies: dict[int, Any] = {}
        self._idle_table: OrderedDict[int, Any] = OrderedDict()
        self._originals: list[Any] = []  # kept alive, so that their ids stay their own
        # A copy is made empty and filled later, so neither a cycle nor a long chain needs recursion.
        self._unfilled: deque[tuple[Callable[[Any, Any], None], Any, Any]] = deque()

    def copy(self, value: Any) -> Any:
        with torch.inference_mode(False), torch.no_grad():
            result = self._copy(value)
            while self._unfilled:
                fill, original, empty = self._unfilled.popleft()
                fill(original, empty)
        return result

    def _copy(self, value: Any) -> Any:
        if type(value) in _IMMUTABLE:
            return value
        key = id(value)
        if key not in self._copies:
            self._originals.append(value)
            self._copies[key] = _method_for(type(value))(self, value)  # type: ignore[arg-type]
        return self._copies[key]

    def _later(self, fill: Callable[[Any, Any], None], original: Any, empty: Any) -> Any:
        self._unfilled.append((fill, original, empty))
        return empty

    def _shared(self, value: Any) -> Any:
        return value

    def _deep(self, value: Any) -> Any:
        return deepcopy(value)

    def _tensor(self, tensor: torch.Tensor) -> torch.Tensor:
        kind = type(tensor)
        if nn.parameter.is_lazy(tensor):
            return kind(tensor.requires_grad, tensor.device, tensor.dtype)  # type: ignore[call-overload]
        is_borrowed = self.borrows and tensor.layout is torch.strided and tensor.numel() > _LARGEST_CLONE
        result = tensor.data if is_borrowed else tensor.clone()
        if type(result) is not kind:
            result = as_subclass(kind, result, tensor.requires_grad)
        if not is_borrowed:
            self.cloned.add(id(result))
        return self._later(self._fill_tensor, tensor, result) if vars(tensor) else result

    def _fill_tensor(self, original: torch.Tensor, copy: torch.Tensor) -> None:
        vars(copy).update({name: self._copy(value) for name, value in vars(original).items() if name not in vars(copy)})

    def _array(self, array: numpy.ndarray) -> numpy.ndarray:
        return array.copy() if array.flags.writeable and not isinstance(array, numpy.memmap) else array

    def _module(self, module: nn.Module) -> nn.Module:
        if COMPILED_CHILD in module._modules:  # torch.compile's wrapper
            return self._copy(module._modules[COMPILED_CHILD])
        self.modules.append(object.__new__(type(module)))
        return self._later(self._fill_module, module, self.modules[-1])

    def _fill_module(self, original: nn.Module, copy: nn.Module) -> None:
        """A model has thousands of small tables, which take most of the time, so the common ones are done here."""
        state = vars(copy)
        state.update(vars(original))
        state.pop(CALL_WRAPPER, None)
        for name, value in state.items():
            if type(value) in _IMMUTABLE:
                continue
            if name in _OWN_TABLES and not value:
                state[name] = self._idle_table if name in _IDLE_TABLES else type(value)()
            elif name in _OWN_TABLES and type(value) is dict:
                state[name] = self._copies[id(value)] = {key: self._copy(item) for key, item in value.items()}
            else:
                state[name] = self._copy(value)
        if isinstance(original, nn.DataParallel | nn.parallel.DistributedDataParallel):
            state["forward"] = self._copy(original.module)

    def _script(self, module: torch.jit.ScriptModule) -> nn.Module:
        """Its state is in C++, where only torch can copy it."""
        copy = deepcopy(module)
        for inner, inner_copy in zip(module.modules(), copy.modules()):
            self._copies.setdefault(id(inner), inner_copy)
            self.modules.append(inner_copy)
        for weight, weight_copy in zip(module.parameters(), copy.parameters()):
            self._copies.setdefault(id(weight), weight_copy.requires_grad_(weight.requires_grad))
        return copy

    def _object(self, value: Any) -> Any:
        try:
            return self._later(self._fill_attributes, value, object.__new__(type(value)))
        except TypeError:  # its state is in C
            return value

    def _namespace(self, value: SimpleNamespace) -> SimpleNamespace:
        return self._later(self._fill_attributes, value, SimpleNamespace.__new__(type(value)))

    def _fill_attributes(self, original: Any, copy: Any) -> None:
        """Past any `__setattr__`: a frozen config refuses it, and others act on it."""
        kind = type(original)
        if kind.__dictoffset__:
            state = vars(original)
            if state is original:  # a dict whose keys are its attributes
                object.__setattr__(copy, "__dict__", copy)
            else:
                vars(copy).update({name: self._copy(value) for name, value in state.items()})
        for slot in slots_of(kind):  # type: ignore[arg-type]
            with suppress(AttributeError):  # it was never set
                slot.__set__(copy, self._copy(slot.__get__(original)))

    def _key(self, key: Any) -> Any:
        """Any other copy might be hashed before it is filled."""
        return self._copy(key) if isinstance(key, nn.Module | torch.Tensor) else key

    def _container(self, value: Any) -> Any:
        base = _base_of(type(value))  # type: ignore[arg-type]
        return self._later(self._fill_container, value, base.__new__(type(value)))

    def _fill_container(self, original: Any, copy: Any) -> None:
        base = _base_of(type(original))  # type: ignore[arg-type]
        if issubclass(base, dict):
            for key, item in list(base.items(original)):
                base.__setitem__(copy, key if type(key) is str else self._key(key), self._copy(item))
            if base is defaultdict:
                copy.default_factory = original.default_factory
        elif base is deque:
            deque.__init__(copy, map(self._copy, list(original)), original.maxlen)
        else:
            base.__init__(copy, map(self._key if base is set else self._copy, original))
        if type(original) is not base:
            self._fill_attributes(original, copy)

    def _tuple(self, value: tuple[Any, ...]) -> tuple[Any, ...]:
        if _IMMUTABLE.issuperset(map(type, value)):
            return value
        items = [self._copy(item) for item in value]
        return tuple.__new__(type(value), items) if hasattr(value, "_fields") else type(value)(items)

    def _method(self, method: MethodType) -> MethodType:
        return MethodType(self._copy(method.__func__), self._copy(method.__self__))

    def _partial(self, call: functools.partial) -> functools.partial:
        keywords = {name: self._copy(value) for name, value in call.keywords.items()}
        copy = functools.partial.__new__(type(call), self._copy(call.func), *self._tuple(call.args), **keywords)
        return self._later(self._fill_attributes, call, copy)

    def _cached_function(self, function: Any) -> Any:
        return functools.lru_cache(**function.cache_parameters())(self._copy(function.__wrapped__))

    def _weak_reference(self, reference: weakref.ref) -> weakref.ref:
        return reference if reference() is None else weakref.ref(self._copy(reference()))

    def _weak_proxy(self, proxy: Any) -> Any:
        try:
            return weakref.proxy(self._copy(proxy.__repr__.__self__))
        except ReferenceError:
            return proxy

    def _function(self, function: FunctionType) -> FunctionType:
        """A hook often keeps what it sees in a list of its closure, or in a global one."""
        scope = function.__globals__
        is_installed = "site-packages" in function.__code__.co_filename
        names = () if is_installed else function.__code__.co_names
        stores = [name for name in names if isinstance(scope.get(name), list | dict | set | nn.Module)]
        defaults = function.__defaults__ or ()
        if not (stores or function.__closure__) and _IMMUTABLE.issuperset(map(type, defaults)):
            return function
        cells = tuple(map(self._copy, function.__closure__ or ()))
        copy = FunctionType(function.__code__, dict(scope) if stores else scope, function.__name__, None, cells)

        def fill(*_: Any) -> None:
            copy.__globals__.update({name: self._copy(scope[name]) for name in stores})
            copy.__defaults__, copy.__kwdefaults__ = self._tuple(defaults), function.__kwdefaults__
            self._fill_attributes(function, copy)

        return self._later(fill, function, copy)

    def _cell(self, cell: CellType) -> CellType:
        def fill(original: CellType, copy: CellType) -> None:
            with suppress(ValueError):  # the variable has no value yet
                copy.cell_contents = self._copy(original.cell_contents)

        return self._later(fill, cell, CellType())


_CONTAINERS = (OrderedDict, defaultdict, dict, list, set, deque)
_METHODS: list[tuple[Any, Callable[[Copier, Any], Any]]] = [
    (torch.Tensor, Copier._tensor),
    (torch.jit.ScriptModule, Copier._script),
    (nn.Module, Copier._module),
    ((*_NEVER_COPIED, *_DATA_SOURCES), Copier._shared),
    (_CONTAINERS, Copier._container),
    (tuple, Copier._tuple),
    (numpy.ndarray, Copier._array),
    (_GENERATORS, Copier._deep),
    (SimpleNamespace, Copier._namespace),
    (MethodType, Copier._method),
    (FunctionType, Copier._function),
    (CellType, Copier._cell),
    (functools.partial, Copier._partial),
    (_CACHED_FUNCTION, Copier._cached_function),
    (weakref.ReferenceType, Copier._weak_reference),
    (weakref.ProxyTypes, Copier._weak_proxy),
]


@functools.lru_cache(1024)
def _method_for(kind: type) -> Callable[[Copier, Any], Any]:
    for kinds, method in _METHODS:
        if issubclass(kind, kinds):
            return method
    is_standard = kind.__module__.partition(".")[0] in sys.stdlib_module_names - {"argparse", "collections"}
    # The copy of something that cleans up after itself would close the original's file, or stop its workers.
    return Copier._shared if is_standard or hasattr(kind, "__del__") else Copier._object


@functools.lru_cache(1024)
def _base_of(kind: type) -> Any:
    return next(base for base in _CONTAINERS if issubclass(kind, base))


@functools.lru_cache(1024)
def slots_of(kind: type) -> list[Any]:
    owners = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [member for owner in owners for member in owner.values() if isinstance(member, MemberDescriptorType)]
