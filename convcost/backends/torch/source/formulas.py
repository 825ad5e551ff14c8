"""The ops that a person writes as an expression in `forward`, and not as a module."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from convcost.backends.torch.constructors import interpolation_mode
from convcost.backends.torch.source.text import Code, after, call, flat, listing, literal
from convcost.graph import Node, ops

_SIGNS = {"add": " + ", "sub": " - ", "mul": " * "}
_MOST_IN_A_ROW = 3


class Formula(NamedTuple):
    code: Code  # with `{x}` for the step's tensor so far, and `{name}` for each setting
    settings: dict[str, Any]


def formula_for(node: Node, operands: Callable[[bool], Sequence[Code]]) -> Formula:
    """`operands` gives the tensors that its call lists, and is told whether a list of them may stay one."""
    shape = node.data.shape
    match op := node.op:
        case ops.Concat():
            return Formula(call("torch.cat", listing(operands(True)), f"dim={op.axis}"), {})
        case ops.MatMul():
            return Formula(" @ ".join(map(flat, operands(False))), {})
        case ops.Pointwise(kind="abs"):
            return Formula("{x}.abs()", {})
        case ops.Pointwise(kind="mul") if op.settings:
            return Formula(f"{flat(operands(False)[0])} * {{factor}}", {"factor": op.settings["other"]})
        case ops.Pointwise():
            return Formula(_merge(node, operands), {})
        case ops.Reduce():
            axes = op.axes if op.axes[1:] else op.axes[0]
            return Formula(f"{{x}}.{op.kind}({axes}, keepdim=True)", {})
        case ops.Permute():
            return Formula(call("{x}.permute", *map(str, op.order)), {})
        case ops.Reshape() if op.sizes[1:] == (shape[1], prod(shape[2:])) and len(shape) > 3:
            return Formula("{x}.flatten(2)", {})
        case ops.Reshape():
            return _reshape("{x}.reshape", op.sizes)
        case ops.Roll():
            return Formula(call("{x}.roll", "{shift}", f"dims={op.axes}"), {"shift": tuple(-by for by in op.starts)})
        case ops.Slice():
            return _slice(op, shape)
        case ops.PixelShuffle() if len(shape) == 4:
            return Formula(call(f"F.{op.kind}", "{x}", "{factor}"), {"factor": op.factor})
        case ops.PixelShuffle():  # torch's own takes only two spatial axes
            split, order = op.as_views(shape)
            return _reshape(f"{{x}}.reshape{(-1, *split[1:])}.permute{order}.reshape", node.output.shape)
        case ops.Shuffle():
            return Formula("{x}.unflatten(1, ({groups}, -1)).transpose(1, 2).flatten(1, 2)", {"groups": op.factor})
    raise AssertionError(f"{op.kind} has a module")


def resized_like(op: ops.Resize, other: Code) -> Formula:
    """So that the network still runs at other sizes."""
    mode = [] if op.mode == "nearest" else [f"mode={literal(interpolation_mode(op))}"]
    return Formula(call("F.interpolate", "{x}", f"size={other}.shape[2:]", *mode), {})


def _merge(node: Node, operands: Callable[[bool], Sequence[Code]]) -> Code:
    kind, rank = node.op.kind, len(node.output.shape)
    missing = [rank - len(tensor.shape) for tensor in node.inputs]
    terms = list(map(flat, operands(kind != "sub" and not any(missing))))
    if any(missing):
        terms = [f"{term}[:, :{', None' * axes}]" if axes else term for term, axes in zip(terms, missing)]
    if len(terms) <= _MOST_IN_A_ROW and not any(term.startswith("*") for term in terms):
        return _SIGNS.get(kind, "").join(terms)
    is_one_list = len(terms) == 1
    return call("math.prod" if kind == "mul" else "sum", terms[0][1:] if is_one_list else listing(terms))


def _reshape(method: str, shape: Sequence[int]) -> Formula:
    return Formula(call(method, "-1", after("*", "{shape}")), {"shape": tuple(shape[1:])})


def _slice(op: ops.Slice, shape: Sequence[int]) -> Formula:
    cuts = [":"] * (max(op.axes) + 1)
    settings: dict[str, Any] = {}
    for axis, start, length in zip(op.axes, op.starts, op.lengths):
        suffix = f"_{axis}" if op.axes[1:] else ""
        ends = {
            f"start{suffix}": start or None,
            f"stop{suffix}": start + length if start + length < shape[axis] else None,
        }
        cuts[axis] = ":".join("" if end is None else f"{{{name}}}" for name, end in ends.items())
        settings |= {name: end for name, end in ends.items() if end is not None}
    return Formula(f"{{x}}[{', '.join(cuts)}]", settings)
