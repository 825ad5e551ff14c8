"""What torch's schema says about an operator, read once."""

from functools import cache
from typing import Any

import torch


class Operator:
    def __init__(self, func: Any) -> None:
        self.func = func
        schema = func._schema
        self.namespace, _, self.full_name = schema.name.partition("::")
        is_in_place = self.full_name.endswith("_") and not self.full_name.endswith("__")
        self.name = self.full_name[:-1] if is_in_place else self.full_name
        self.parameters = [argument.name for argument in schema.arguments]
        self.defaults = {a.name: a.default_value for a in schema.arguments if a.has_default_value()}
        self._writes = [a.name for a in schema.arguments if a.alias_info and a.alias_info.is_write]
        self.is_view = any(r.alias_info and not r.alias_info.is_write for r in schema.returns)
        self.returns_written = any(r.alias_info and r.alias_info.is_write for r in schema.returns)
        self.changes_layout = torch.Tag.inplace_view in func.tags
        self.may_alias = self.is_view or self.changes_layout or "out" in self._writes
        self.is_composite = func.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
        self.is_pointwise = torch.Tag.pointwise in func.tags

    def bind(self, args: Any, kwargs: Any) -> dict[str, Any]:
        return {**self.defaults, **dict(zip(self.parameters, args)), **kwargs}

    def written(self, args: Any, kwargs: Any) -> list[torch.Tensor]:
        if not self._writes:
            return []
        arguments = self.bind(args, kwargs)
        return tensors_in([arguments.get(name) for name in self._writes])

    def updated_in_passing(self, arguments: dict[str, Any]) -> list[torch.Tensor]:
        """A norm writes its running statistics, though its schema does not say so."""
        if "running_mean" not in arguments or not (arguments.get("training") or arguments.get("use_input_stats")):
            return []
        return tensors_in([arguments["running_mean"], arguments["running_var"]])


operator_of = cache(Operator)


def tensors_in(values: Any) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and type(value[0]) is not int:
            found += tensors_in(value)
    return found
