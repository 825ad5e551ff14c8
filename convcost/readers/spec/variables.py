"""The values of a spec's variables, with the caller's overrides."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from math import isfinite
from numbers import Integral, Real

from convcost.errors import ConvcostError, suggestion
from convcost.numbers.exact import Lifted
from convcost.numbers.formatting import listed
from convcost.readers.spec.definition import Formula, Spec, dependency_order, parse_formula
from convcost.readers.spec.expressions import KEYWORDS
from convcost.readers.spec.library import LIBRARY
from convcost.readers.spec.scope import Home
from convcost.readers.spec.source import Source, Text
from convcost.readers.spec.steps import BlockDefinition, Step
from convcost.readers.spec.values import Value, ValueList, Word, bounded

_NO_WORDS = {*KEYWORDS, "yes", "no", "on", "off", "none", "null"}


def check_variable_names(spec: Spec, names: Iterable[str], model: str, has_inputs: bool) -> None:
    for name in names:
        if has_inputs and _only_sizes_the_input(spec, name):
            raise ConvcostError(
                f"In {model}, `{name}` only sets the input's shape, and --input replaces that. Give one of them."
            )
        if name not in spec.variables:
            known = f"It has {listed(spec.variables)}." if spec.variables else "It has no `vars`."
            raise ConvcostError(f"{model} has no variable '{name}'.{suggestion(str(name), spec.variables, known)}")


def _only_sizes_the_input(spec: Spec, name: str) -> bool:
    steps = [step for body in (spec.layers, *(block.body for block in spec.blocks.values())) for step in body.steps]
    readers: list[Step | BlockDefinition | Formula] = [*steps, *spec.blocks.values(), *spec.variables.values()]
    return all(name in shape.names for shape in spec.inputs.values()) and not any(
        name in each.names for each in readers
    )


def evaluate_variables(spec: Spec, overrides: Mapping[str, Formula]) -> Home:
    home = Home({**LIBRARY, **spec.blocks})
    formulas, outer = {**spec.variables, **overrides}, home.parent
    # `act: act` would be a loop, but `scale: scale` names the op.
    needs = {
        name: sorted(other for other in formula.names if other in formulas and not (other == name and name in outer))
        for name, formula in formulas.items()
    }
    order, loop = dependency_order(needs)
    if loop:
        raise formulas[loop[0]].at.error(f"These variables depend on each other: {' -> '.join(loop[:12])}.")
    for name in order:
        text = formulas[name].at.value
        if text.isidentifier() and text not in formulas and text not in outer and text.lower() not in _NO_WORDS:
            home[name] = word = Word(text)
            word.others = [*formulas, *outer]
        else:
            home[name] = formulas[name].evaluate(home)
    return home


def override(name: str, value: object) -> Formula:
    """From the command line, or from Python."""
    if isinstance(value, str):
        return parse_formula(Text(value, Source(f"the value of {name}", value, is_file=False), 0))
    return fixed(name, _from_python(name, value))


def fixed(name: str, value: Value) -> Formula:
    return Formula(lambda scope: value, frozenset(), Text("", Source(f"the value of {name}", "", is_file=False), 0))


def _from_python(name: str, value: object) -> Value:
    if isinstance(value, bool | Lifted | str):
        return value
    if isinstance(value, Integral):
        return bounded(int(value))
    if isinstance(value, Real) and isfinite(value):
        return bounded(Fraction(str(value)))  # 0.35 means 35/100, not the nearest binary fraction
    if isinstance(value, list | tuple):
        items = [_from_python(name, item) for item in value]
        return tuple(items) if isinstance(value, tuple) and len(items) <= 3 else ValueList(items)
    raise ConvcostError(f"The variable '{name}' takes a number, a bool, a list or an expression, not {value!r}.")
