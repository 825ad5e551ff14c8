"""What torch's schema says about an operator, read once."""

import sys
from functools import cache
from typing import Any

import torch

from convcost.readers.pytorch.internals import is_composite

_CAUSAL_BIASES = ("causal_lower_right", "causal_upper_left")
_SCALARS = frozenset({int, float, bool, str, type(None)})


class Operator:
    def __init__(self, func: Any) -> None:
        self.func = func
        schema = func._schema
        self.namespace, _, self.full_name = schema.name.partition("::")
        is_in_place = self.full_name.endswith("_") and not self.full_name.endswith("__")
        self.name = self.full_name[:-1] if is_in_place else self.full_name
        self.bare_name = self.name.strip("_")
        self.qualified_name = self.name if self.namespace == "aten" else f"{self.namespace}::{self.name}"
        self.reads_only_shape = self.namespace == "aten" and (
            self.name.startswith("new_") or self.name.endswith("_like")
        )
        self.parameters = [argument.name for argument in schema.arguments]
        self.defaults = {a.name: a.default_value for a in schema.arguments if a.has_default_value()}
        self._writes = [a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write]
        self.is_view = any(r.alias_info and not r.alias_info.is_write for r in schema.returns)
        self.returns_written = any(r.alias_info and r.alias_info.is_write for r in schema.returns)
        self.changes_layout = torch.Tag.inplace_view in func.tags
        self.may_alias = self.is_view or self.changes_layout or "out" in self._writes
        self.is_composite = is_composite(func)
        self.is_pointwise = torch.Tag.pointwise in func.tags
        if is_in_place and self.namespace == "aten":  # it is not always tagged, but its plain twin is
            twin = getattr(getattr(torch.ops.aten, self.name, None), schema.overload_name or "default", None)
            self.is_pointwise |= torch.Tag.pointwise in getattr(twin, "tags", ())

    def bind(self, args: Any, kwargs: Any) -> dict[str, Any]:
        return {**self.defaults, **dict(zip(self.parameters, args)), **kwargs}

    def as_called(self, arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """Every argument, defaults included: those in order, and those that go only by name."""
        schema = self.func._schema.arguments
        ordered = [arguments[each.name] for each in schema if not each.kwarg_only]
        return ordered, {each.name: arguments[each.name] for each in schema if each.kwarg_only}

    def written(self, arguments: dict[str, Any]) -> list[torch.Tensor]:
        return tensors_in([arguments.get(name) for name in self._writes]) if self._writes else []

    def updated_in_passing(self, arguments: dict[str, Any]) -> list[torch.Tensor]:
        """A norm writes its running statistics, though its schema does not say so."""
        if "running_mean" not in arguments or not (arguments.get("training") or arguments.get("use_input_stats")):
            return []
        return tensors_in([arguments["running_mean"], arguments["running_var"]])


operator_of = cache(Operator)


def tensors_in(values: Any) -> list[torch.Tensor]:
    found = []
    for value in values:
        kind = type(value)
        if kind in _SCALARS:  # asking `isinstance` for a tensor is slow
            continue
        if kind is list or kind is tuple:
            if value and type(value[0]) is not int:
                found += tensors_in(value)
        elif isinstance(value, torch.Tensor):
            found.append(value)
    return found


def is_jagged(types: Any) -> bool:
    """From the types that a dispatch mode is given."""
    return any(kind.__name__ == "NestedTensor" for kind in types)


def as_constructed(operator: Operator, result: Any) -> Any:
    """`causal_lower_right` makes a tensor subclass from sizes, which under a dispatch mode needs that class back."""
    if operator.name != "empty":
        return result
    frame: Any = sys._getframe(1)
    while frame.f_globals.get("__name__", "").startswith(("convcost.", "torch._compile", "torch._dynamo")):
        frame = frame.f_back
    is_bias = frame.f_code.co_name in _CAUSAL_BIASES and "CausalBias" in frame.f_globals
    return result.as_subclass(frame.f_globals["CausalBias"]) if is_bias else result
