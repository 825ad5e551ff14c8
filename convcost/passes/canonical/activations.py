"""Activations that are written out, as exporters write SiLU, GELU, hard-swish and Mish.

There are many spellings of each. So none is listed: a few elementwise nodes that depend on one tensor alone are worked
out on some numbers, and held against each activation's formula.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from convcost.graph import Node, Tensor, ops
from convcost.passes.canonical.rewriting import NoMatch, Rewriter, require

_MOST_NODES = 12
_SAMPLES = (-7.0, -3.1, -2.2, -0.7, 0.3, 1.4, 2.6, 3.3, 7.0)
_TOLERANCE = 2e-5  # constants are rounded to float32; the two forms of GELU differ by 20 times as much
_CANDIDATES: list[tuple[str, dict[str, Any] | None]] = [
    ("silu", None),
    ("hardswish", None),
    ("mish", None),
    ("gelu", None),
    ("gelu", {"approximate": "tanh"}),
]
_FORMULAS: dict[str, Callable[..., float] | None] = {
    **ops.ACTIVATIONS,
    "add": lambda x, other, alpha=1: x + alpha * other,
    "sub": lambda x, other, alpha=1: x - alpha * other,
    "mul": lambda x, other: x * other,
    "div": lambda x, other: x / other,
    "pow": lambda x, exponent: x**exponent,
    "neg": lambda x: -x,
    "exp": math.exp,
    "erf": math.erf,
    "clamp": lambda x, min=-math.inf, max=math.inf: sorted([min, x, max])[1],
}


def written_out(rewriter: Rewriter, last: Node) -> None:
    require(last.op.kind in ("mul", "div") and _can_be_worked_out(last))
    nodes = [last]  # latest first
    while len(nodes) < _MOST_NODES:
        made = {node.output for node in nodes}
        sources = {rewriter.source(tensor) for node in nodes for tensor in node.inputs} - made
        if len(sources) == 1 and any(len(node.inputs) > 1 for node in nodes):
            (x,) = sources
            if op := _recognized(rewriter, nodes[::-1], x):
                rewriter.fuse(nodes[1:], last, op, [x])
                return
        makers = [maker for tensor in sources if (maker := rewriter.find(tensor))]
        require(makers and _can_be_worked_out(rewriter.latest(makers)))
        nodes.append(rewriter.latest(makers))
    raise NoMatch


def _can_be_worked_out(node: Node) -> bool:
    is_elementwise = isinstance(node.op, ops.Pointwise) and _FORMULAS.get(node.op.kind) is not None
    return is_elementwise and not any(tensor.is_constant for tensor in node.inputs)


def _recognized(rewriter: Rewriter, nodes: Sequence[Node], x: Tensor) -> ops.Pointwise | None:
    def result_for(sample: float) -> float:
        values = {x: sample}
        for node in nodes:
            operands = [values[rewriter.source(tensor)] for tensor in node.inputs]
            values[node.output] = _FORMULAS[node.op.kind](*operands, **(node.op.settings or {}))  # type: ignore[misc, attr-defined]
        return values[nodes[-1].output]

    try:
        results = list(map(result_for, _SAMPLES))
    except (ArithmeticError, TypeError, ValueError):  # a setting that no formula here takes, or a number out of range
        return None
    for kind, settings in _CANDIDATES:
        formula: Any = ops.ACTIVATIONS[kind]
        if all(abs(formula(x, **(settings or {})) - result) < _TOLERANCE for x, result in zip(_SAMPLES, results)):
            return ops.Activation(kind, settings)
    return None
