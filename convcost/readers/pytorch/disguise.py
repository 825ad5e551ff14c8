"""Makes tensors without values pass for real ones, and notices when the model wants more than they can give."""

from collections.abc import Callable
from typing import Any

import torch

from convcost.readers.pytorch.devices import OnAnyMachine, is_flex_attention
from convcost.readers.pytorch.execution import Depth, Executor
from convcost.readers.pytorch.gradients import GradientWatch

_Tensor: Any = torch.Tensor
_DEVICE_QUESTIONS: dict[Any, Callable[[torch.device], Any]] = {
    _Tensor.device.__get__: lambda device: device,
    _Tensor.is_meta.__get__: lambda device: False,
    _Tensor.is_cpu.__get__: lambda device: device.type == "cpu",
    _Tensor.is_cuda.__get__: lambda device: device.type == "cuda",
    _Tensor.is_mps.__get__: lambda device: device.type == "mps",
    _Tensor.get_device: lambda device: -1 if device.index is None else device.index,
}
# These reach a tensor's memory with no operator.
_READERS = {_Tensor.tolist, _Tensor.numpy, _Tensor.__array__}
_DIFFERENTIATORS = {torch.autograd.grad, torch.autograd.backward, _Tensor.backward}
# By the position of an argument that lends only its type and device.
_TEMPLATES = {_Tensor.new_tensor: 0, _Tensor.new: 0, _Tensor.type_as: 1, _Tensor.to: 1}
_ABOUT_GRADIENTS = {
    _Tensor.requires_grad.__get__,
    _Tensor.requires_grad.__set__,
    _Tensor.requires_grad_,
    _Tensor.data.__get__,
}
_INDEXERS = {_Tensor.__getitem__, _Tensor.__setitem__}
_SPECIAL = {*_DEVICE_QUESTIONS, *_READERS, *_DIFFERENTIATORS, *_TEMPLATES, _Tensor.type, _Tensor.cuda}


class Disguise(OnAnyMachine):
    """While any such mode is on, torch's transformer layers also leave their fused path, which hides its products."""

    def __init__(
        self, executor: Executor, on_read: Callable[[torch.Tensor], torch.Tensor], watch: GradientWatch | None
    ) -> None:
        super().__init__(executor.home)
        self._executor = executor
        self._on_read = on_read
        self._watch = watch

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        try:
            if self._watch and func in _ABOUT_GRADIENTS:
                return _as_if_with_autograd(self._watch, func, args, kwargs or {})
            if self._watch and func in _INDEXERS and args[0].is_meta:
                index = tuple(map(_as_index, args[1])) if isinstance(args[1], tuple) else _as_index(args[1])
                args = (args[0], index, *args[2:])
            if func in _SPECIAL or (kwargs and "device" in kwargs) or is_flex_attention(func):
                return self._special(func, types, args, kwargs or {})
            return func(*args, **kwargs) if kwargs else func(*args)
        except RuntimeError:
            self._executor.met_failure = True
            raise

    def _special(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func in _DEVICE_QUESTIONS and args[0].is_meta:
            self._executor.was_asked_for_device = True
            return _DEVICE_QUESTIONS[func](self.home)
        if func in _READERS:
            args = (self._on_read(args[0]), *args[1:])
        elif func in _DIFFERENTIATORS:
            self._executor.require(Depth.GRADIENTS)
        elif func is _Tensor.type and len(args) == 1 and not kwargs and args[0].is_meta:
            return args[0].type().replace(".meta", "" if self.home.type == "cpu" else f".{self.home.type}")
        elif func in _TEMPLATES and len(args) > 1:
            place = _TEMPLATES[func]
            if isinstance(args[place], torch.Tensor) and args[place].is_meta:
                args = (*args[:place], args[place].new_empty(0, device=self.home), *args[place + 1 :])
        return super().__torch_function__(func, types, args, kwargs)


def _as_index(index: Any) -> Any:
    """torch makes a tensor of a list, which autograd keeps. For a tensor without values, it does so unseen."""
    is_listed = isinstance(index, list | tuple | range) and len(index) > 0 and all(type(each) is int for each in index)
    is_array = hasattr(index, "__array_interface__") and index.ndim > 0
    return torch.as_tensor(index, device="cpu") if is_listed or is_array else index


def _as_if_with_autograd(watch: GradientWatch, func: Any, args: Any, kwargs: Any) -> Any:
    tensor, *rest = args
    if torch.nn.parameter.is_lazy(tensor):
        return func(*args, **kwargs)
    if func == _Tensor.requires_grad.__get__:
        return watch.requires_grad(tensor)
    if func == _Tensor.data.__get__:
        return tensor.detach()
    watch.set_requires_grad(tensor, next(iter([*rest, *kwargs.values()]), True))
    return func(*args, **kwargs)
