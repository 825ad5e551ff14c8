"""What the backward pass of each elementwise function keeps."""

from convcost.graph.backward import KEEPS_NOTHING, PASSES_ON, UNKNOWN, Autograd, Backward, indices_among, of_a_product
from convcost.graph.node import Node

_KEEP_NOTHING = "sub rsub neg floor ceil round trunc frac sign sgn tril triu trilu fill mean deg2rad rad2deg"
_KEEP_THEIR_RESULT = "relu sigmoid tanh exp exp2 expm1 sqrt rsqrt reciprocal tan polar"
_KEEP_THEIR_OPERANDS = """relu6 hardtanh gelu silu mish hardswish hardsigmoid softplus prelu threshold hardshrink
    softshrink abs log log2 log10 log1p logit sin cos asin acos atan sinh cosh asinh acosh atanh erf erfc erfinv clamp
    clamp_min clamp_max maximum minimum max min atan2 nan_to_num fmax fmin logaddexp angle sinc"""
# In place they have lost their operand, and can work from their result.
_KEEP_EITHER = "leaky_relu elu selu celu"
_KEEP_THEIR_MASK = "where masked_fill"

_WHAT_IS_KEPT = {
    kind: kept
    for kept, kinds in {
        "nothing": _KEEP_NOTHING,
        "result": _KEEP_THEIR_RESULT,
        "operands": _KEEP_THEIR_OPERANDS,
        "either": _KEEP_EITHER,
        "mask": _KEEP_THEIR_MASK,
    }.items()
    for kind in kinds.split()
}


def backward_of(node: Node, autograd: Autograd) -> Backward:
    inputs, result = node.inputs, node.output
    match _WHAT_IS_KEPT.get(node.op.kind, node.op.kind):
        case "add":
            return PASSES_ON
        case "nothing":
            return KEEPS_NOTHING
        case "result":
            return Backward([result])
        case "operands":
            return Backward(inputs)
        case "either":
            return Backward([result] if node.is_in_place else inputs)
        case "mask":
            return Backward(indices_among(inputs))
        case "mul":
            return _of_factors(node, autograd)
        case "addcmul":
            return of_a_product(inputs[1], inputs[2], 0, autograd)._replace(temporaries=[result])
        case "remainder" | "fmod":
            return Backward(inputs if inputs[1:] and inputs[1] in autograd.needs_gradient else ())
        case "complex":  # each part, for its type
            return Backward([part for part in inputs if part in autograd.needs_gradient])
        case "lerp":  # the ends matter only to the gradient of the weight between them
            return Backward(inputs if inputs[2:] and inputs[2] in autograd.needs_gradient else inputs[2:])
        case "div" if inputs[-1] in autograd.needs_gradient and len(inputs) == 2:
            return Backward(inputs, temporaries=[result, result])
        case "div":
            return Backward(inputs[1:])
        case "pow":
            has_exponent = "exponent" in (getattr(node.op, "settings", None) or {})
            return Backward(inputs if has_exponent else [*inputs, result], temporaries=[result, result])
        case "native_dropout":
            return Backward(node.outputs[1:])
        case "log_sigmoid":
            return Backward([node.data] if autograd.on_gpu else [node.data, result.like()])
    return UNKNOWN


def _of_factors(node: Node, autograd: Autograd) -> Backward:
    """A spec's `mul` may have more than two, which are multiplied from left to right."""
    so_far, *factors = node.inputs
    has_gradient = so_far in autograd.needs_gradient
    keeps = []
    for factor in factors:
        if has_gradient:
            keeps.append(factor)
        if factor in autograd.needs_gradient:
            keeps.append(so_far)
            has_gradient = True
        so_far = node.output.like()
    return Backward(keeps)
