"""The MACs that users give for operators of their own."""

from collections.abc import Callable
from typing import Any

from convcost.errors import ConvcostError

Formula = Callable[..., int]
FORMULAS: dict[str, Formula] = {}


def register_macs(op: Any, formula: Formula) -> None:
    """Give the MACs of a PyTorch operator that would otherwise be uncounted.

    `op` is the operator, or its name as a report lists it, such as "mylib::mix". `formula` is called with the
    operator's own arguments. It may read a tensor's shape, but not its values.
    """
    name = op if isinstance(op, str) else getattr(op, "_qualified_op_name", None) or getattr(op, "_qualname", None)
    name = name or getattr(getattr(op, "_schema", None), "name", None)
    if not name or not callable(formula):
        raise ConvcostError('Give an operator or its name, and a function: register_macs("mylib::mix", lambda x: ...).')
    FORMULAS[name.removeprefix("aten::")] = formula
