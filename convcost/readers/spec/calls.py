"""Finding what a call names, and binding its arguments."""

import re

from convcost.errors import suggestion
from convcost.readers.spec.catalog import find_builtin
from convcost.readers.spec.library import LIBRARY, Builtin
from convcost.readers.spec.scope import Scope
from convcost.readers.spec.source import SpecError
from convcost.readers.spec.steps import CALL_OPTIONS, BlockDefinition, Call
from convcost.readers.spec.values import Value, describe

Callee = Builtin | BlockDefinition

# What people bring from PyTorch and Keras, in lower case with no underscores or 1d/2d/3d.
_FOREIGN_OPS = {
    "dense": "linear",
    "fc": "linear",
    "bn": "batchnorm",
    "batchnormalization": "batchnorm",
    "maxpooling": "maxpool",
    "averagepooling": "avgpool",
    "globalaveragepooling": "global_avgpool",
    "gap": "global_avgpool",
    "cat": "concat",
    "concatenate": "concat",
    "swish": "silu",
    "deconv": "conv_transpose",
    "interpolate": "upsample",
    "localresponsenorm": "lrn",
    **dict.fromkeys(("mha", "mhsa", "multiheadattention", "selfattention", "crossattention"), "attention"),
    **dict.fromkeys(("parameter", "param"), "learned"),
    **dict.fromkeys(("bmm", "mm"), "matmul"),
    "transpose": "permute",
    "view": "reshape",
    **{name.replace("_", ""): name for name in LIBRARY},
}
_FOREIGN_ARGUMENTS = {"filters": "channels", "out": "channels", "units": "features", "k": "kernel", "s": "stride"}
_FOREIGN_ARGUMENTS |= {"dim": "axis", "num_heads": "heads", "qkv_bias": "bias"}


def usage(callee: Callee) -> str:
    if isinstance(callee, Builtin) and callee.is_variadic:
        first = ", ".join(name for name in callee.parameters if name not in callee.only_by_name) or "a, b"
        return f"{callee.name}({first}, ...{''.join(f', {name}=...' for name in callee.only_by_name)})"
    names = [name if default is None else f"{name}=..." for name, default in callee.parameters.items()]
    return f"{callee.name}({', '.join(names)})" if names else callee.name


def find_callee(call: Call, scope: Scope) -> Callee:
    definitions = scope.home.definitions
    try:
        value = scope[call.callee]
    except KeyError:
        raise _unknown(call, scope) from None
    if isinstance(value, Builtin | BlockDefinition):
        return value
    if call.callee in definitions:  # a label or a variable hides an op only where a value is wanted
        return definitions[call.callee]
    if isinstance(value, str) and value in definitions:
        return definitions[value]
    advice = " A tensor can only start a step." if hasattr(value, "shape") else ""
    raise call.text.error(f"'{call.callee}' is {describe(value)}, not an op or a block.{advice}", call.offset)


def _unknown(call: Call, scope: Scope) -> SpecError:
    name = call.callee
    ours = _FOREIGN_OPS.get(re.sub(r"_|[123]d", "", name.lower()))
    if scope.is_later_label(name) and call.is_bare:
        return call.text.error(scope.explain_unknown(name), call.offset)
    if ours:
        required = ", ".join(name for name, default in LIBRARY[ours].parameters.items() if default is None)
        advice = f" Did you mean '{ours}'?"
        if required:
            advice += f" Write {ours}({required}): input sizes are inferred."
    elif find_builtin(name):
        advice = f" To use the built-in network, write include({name})."
    else:
        known = [known for outer in scope.chain() for known, value in outer.items() if not isinstance(value, int | str)]
        advice = suggestion(name, known[:2000], "Define it under `blocks`.")
    return call.text.error(f"Unknown op, block or label '{name}'.{advice}", call.offset)


def bind(call: Call, callee: Callee, scope: Scope) -> tuple[list[Value], dict[str, Value]]:
    """The call's values: those without a name, and the named ones."""
    parameters = callee.parameters
    ordered: list[Value] = []
    named: dict[str, Value] = {}
    for keyword, evaluate, offset, _ in call.arguments:
        if keyword is None:
            ordered.append(evaluate(scope))
            if len(ordered) > len(parameters) and not (isinstance(callee, Builtin) and callee.is_variadic):
                raise call.text.error(f"Too many arguments. Write {usage(callee)}.", offset)
        elif keyword in parameters:
            named[keyword] = evaluate(scope)
        else:
            guess = _FOREIGN_ARGUMENTS.get(keyword, keyword)
            advice = suggestion(guess, [*parameters, *CALL_OPTIONS], f"Write {usage(callee)}.")
            if keyword == "activation":
                advice = " An activation is a call of its own, as in conv(8, 3) -> relu."
            if keyword.startswith("in_"):
                advice = " Input sizes are inferred: leave it out."
            raise call.text.error(f"{callee.name} has no argument '{keyword}'.{advice}", offset)
    if len(ordered) >= callee.fewest_arguments and not (named and named.keys() & list(parameters)[: len(ordered)]):
        return ordered, named
    for position, (name, default) in enumerate(parameters.items()):
        if position < len(ordered):
            if name in named and name not in getattr(callee, "only_by_name", ()):
                raise call.text.error(f"'{name}' is given twice. Write {usage(callee)}.", call.offset)
        elif default is None and name not in named:
            raise call.text.error(f"{callee.name} needs `{name}`. Write {usage(callee)}.", call.offset)
    return ordered, named
