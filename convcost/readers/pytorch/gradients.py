"""Follows what autograd would do, in a run that has it switched off so that operators arrive whole."""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import cached_property
from types import CodeType, FrameType
from typing import Any
from weakref import ref

import torch

from convcost.graph import Node, Origin, Tensor
from convcost.readers.pytorch.internals import is_in_autograd_function
from convcost.readers.pytorch.operators import tensors_in

_CHECKPOINT = "torch.utils.checkpoint"


class GradientWatch:
    def __init__(self, nodes: list[Node], tensor_of: Callable[[torch.Tensor], Tensor]) -> None:
        self.origin = Origin("", "")  # what is known of the operator that is running
        self.outermost: FrameType | None = None  # our own frame, which calls the model
        self._nodes = nodes
        self._tensor_of = tensor_of
        self._needs_gradient: set[Tensor] = set()
        self._detached: set[Tensor] = set()  # these share their memory with a tensor that needs one
        self._checkpoint: FrameType | None = None  # kept, so that the next call's frame cannot be taken for it
        self._checkpoints = 0
        self._releases: dict[Node, int] = {}  # how many nodes had run when the code let go of its result
        self._watches: list[ref] = []

    def requires_grad(self, tensor: torch.Tensor) -> bool:
        return self._has_gradient(self._tensor_of(tensor))

    def set_requires_grad(self, tensor: torch.Tensor, wanted: bool) -> None:
        if not (wanted and self.requires_grad(tensor)):
            self._tensor_of(tensor).is_trained = wanted

    def _has_gradient(self, tensor: Tensor) -> bool:
        return tensor.is_trained or tensor in self._needs_gradient

    def look_at_caller(self) -> None:
        """An `autograd.Function` and a checkpoint show in nothing but Python's stack."""
        function, checkpoint, has_gradients = "", None, torch.is_grad_enabled()
        in_function = is_in_autograd_function()
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self.outermost:
            is_torchs, name = frame.f_globals.get("__name__") == _CHECKPOINT, frame.f_code.co_name
            if is_torchs and name in ("checkpoint", "_checkpoint_impl"):
                checkpoint = frame
            elif is_torchs and frame.f_code.co_qualname == "CheckpointFunction.forward":  # the kind that re-enters
                has_gradients = any(map(self.requires_grad, tensors_in(frame.f_locals["args"])))
            elif in_function and frame.f_code in self._functions:
                function, has_gradients = self._functions[frame.f_code], True
            frame = frame.f_back
        if checkpoint is not self._checkpoint:
            self._checkpoint = checkpoint
            self._checkpoints += 1
        self.origin = Origin("", "", not has_gradients, function, self._checkpoints if checkpoint else 0)

    @cached_property
    def _functions(self) -> dict[CodeType | None, str]:
        """The name of every `autograd.Function`, by the code of its forward pass."""
        kinds = [torch.autograd.Function]
        for kind in kinds:
            kinds += kind.__subclasses__()
        return {getattr(inspect.unwrap(kind.forward), "__code__", None): kind.__name__ for kind in reversed(kinds)}

    def overlooks(self, target: torch.Tensor, operands: Sequence[torch.Tensor]) -> bool:
        """Whether it writes past autograd, as initializing or clipping a weight does. The gradient flows as before."""
        if self.origin.stops_gradients:
            return self.requires_grad(target) or self._tensor_of(target) in self._detached
        return self._tensor_of(target) in self._detached and not any(map(self.requires_grad, operands))

    def follow(self, node: Node, result: Any) -> None:
        assert node.origin is not None
        if not node.origin.stops_gradients and any(map(self._has_gradient, node.inputs)):
            self._needs_gradient.update(output for output in node.outputs if output.is_real_or_complex)
        if node.view_of in self._detached or (
            node.view_of and node.origin.stops_gradients and self._has_gradient(node.view_of)
        ):
            self._detached.add(node.output)
        if node.view_of is None and isinstance(result, torch.Tensor) and result.layout is torch.strided:
            self._watches.append(ref(result.untyped_storage(), lambda _: self._release(node)))

    def _release(self, node: Node) -> None:
        self._releases[node] = len(self._nodes)

    def note_lifetimes(self) -> None:
        """Once the nodes have their names."""
        self._watches.clear()
        self._checkpoint = self.outermost = None
        for node, ran in self._releases.items():
            if node.origin and ran:
                node.origin = node.origin._replace(held_until=self._nodes[ran - 1].name)
