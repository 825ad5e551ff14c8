"""`include`: another spec, run as one step."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.files import read_text
from convcost.graph import Op, Tensor, ops
from convcost.graph.ops.spatial import same_padding
from convcost.numbers.exact import Number, Shape
from convcost.numbers.formatting import listed
from convcost.readers.spec.arguments import whole, word
from convcost.readers.spec.definition import Spec, find_spec_file, load_spec
from convcost.readers.spec.scope import Scope
from convcost.readers.spec.source import MOST_BYTES, SUFFIXES, Source, Text
from convcost.readers.spec.steps import BlockDefinition, Body, Call
from convcost.readers.spec.values import Value, describe, show
from convcost.readers.spec.variables import evaluate_variables, fixed

_OPTIONS = ("until", "output_stride")


class Inclusion(NamedTuple):
    block: BlockDefinition  # whose arguments are the spec's inputs
    arguments: dict[str, Value]
    result: Text | None  # the label of its first output, if that is not its last step
    output_stride: Number | None


def include(call: Call, scope: Scope, x: Tensor, top: Spec) -> Inclusion:
    if [argument.keyword for argument in call.arguments].count(None) != 1:
        raise ConvcostError("Write include(NAME_OR_FILE, variable=value, ...), as in include(resnet50, width=32).")
    first, *named = call.arguments
    name = first.value(scope)
    if not isinstance(name, str | BlockDefinition):
        raise ConvcostError(f"include takes a built-in's name or a .yaml file, not {describe(name)}.")
    spec = _load(show(name), call.text.source.name, top)
    own_input, *other_inputs = spec.inputs
    variables, inputs, options = {}, {own_input: x}, {}
    for keyword, evaluate, offset, bare_name in named:
        if keyword in spec.variables:
            variables[keyword] = fixed(keyword, _at_home(evaluate(scope), scope))
        elif keyword in other_inputs:
            inputs[keyword] = evaluate(scope)
        elif keyword in _OPTIONS:
            options[keyword] = (
                bare_name if keyword == "until" and _is_a_label(bare_name, spec, scope) else evaluate(scope)
            )
        else:
            known = [*spec.variables, *other_inputs, *_OPTIONS]
            advice = suggestion(str(keyword), known, f"It takes {listed(known, 12)}.")
            raise call.text.error(f"{show(name)} has no variable '{keyword}'.{advice}", offset)
    for label in other_inputs:
        if not isinstance(inputs.get(label), Tensor):
            raise ConvcostError(f"{show(name)} has a further input. Give it a tensor, as in {label}=input.")
    body, result = spec.layers, spec.outputs[0] if spec.outputs else None
    if "until" in options:
        body, result = _until(body, options["until"]), None
    home = evaluate_variables(spec, variables)
    work = spec.size // 4  # for its variables
    block = BlockDefinition(Path(show(name)).stem, dict.fromkeys(inputs), body, work, set(), home)
    stride = whole(options["output_stride"], "output_stride") if "output_stride" in options else None
    return Inclusion(block, inputs, result, stride)


def _is_a_label(name: str, spec: Spec, scope: Scope) -> bool:
    """Or is meant as one."""
    return name in spec.layers.labels or (name.isidentifier() and not any(name in outer for outer in scope.chain()))


def _load(name: str, includer: str, top: Spec) -> Spec:
    if (includer, name) not in top.included:
        path = find_spec_file(name, Path(includer).parent)
        shown = str(path) if name.lower().endswith(SUFFIXES) else path.name
        spec = load_spec(Source(shown, read_text(path, MOST_BYTES)), path)
        if top.size + spec.size + sum(each.size for each in top.included.values()) > MOST_BYTES:
            raise ConvcostError("With all that it includes, this spec passes the limit of 1 MB.")
        top.included[includer, name] = spec
    return top.included[includer, name]


def _at_home(value: Value, scope: Scope) -> Value:
    """A block that is handed to another spec keeps its own variables."""
    return replace(value, home=scope.home) if isinstance(value, BlockDefinition) and value.home is None else value


def _until(body: Body, label: Value) -> Body:
    labels = [step.label.value if step.label else "" for step in body.steps]
    count = labels.index(word(label, "until", tuple(filter(None, labels)))) + 1
    return Body(body.steps[:count], frozenset(filter(None, labels[:count])))


class Dilator:
    """Holds a backbone at an output stride, as DeepLab does: a stride past it dilates the later layers."""

    def __init__(self, output_stride: Number, x: Tensor) -> None:
        self._most = output_stride
        self._ones = (1,) * (len(x.shape) - 2)
        self._strides: dict[Tensor, Shape] = {x: self._ones}  # that each tensor would have had

    def adjusted(self, op: Op, x: Tensor) -> Op:
        self._latest = strides = self._strides.get(x)
        if strides is not None and isinstance(op, ops.PixelUnshuffle):
            self._latest = tuple(so_far * op.factor for so_far in strides)
            if max(self._latest) > self._most:
                raise ConvcostError("`output_stride` cannot dilate a pixel_unshuffle. Give a larger one, or `until`.")
        if strides is None or not isinstance(op, ops.Windowed):
            return op
        if getattr(op, "transposed", False) or len(op.kernel) != len(strides):
            raise ConvcostError("`output_stride` is for a backbone that only ever shrinks its input. Give `until` too.")
        self._latest = tuple(so_far * own for so_far, own in zip(strides, op.stride))
        if all(stride <= self._most for stride in self._latest):
            return op
        axes = []
        for so_far, size, kernel, stride, padding, dilation in zip(
            strides, x.shape[2:], op.kernel, op.stride, op.padding, op.dilation
        ):
            if so_far < self._most < so_far * stride:
                steps = f"from a stride of {so_far} to {so_far * stride}"
                raise ConvcostError(f"This goes {steps}, so `output_stride` cannot be {self._most}.")
            rate = max(1, so_far // self._most) if kernel > 1 else 1
            if stride > 1 and so_far * stride > self._most:
                axes.append((1, same_padding(size, kernel, 1, dilation * rate), dilation * rate))
            else:
                axes.append((stride, (padding[0] * rate, padding[1] * rate), dilation * rate))
        stride, padding, dilation = zip(*axes)
        if isinstance(op, ops.Pool) and max(dilation) > 1:
            raise ConvcostError("`output_stride` would have to dilate a pool. Give a larger one, or `until`.")
        return replace(op, stride=stride, padding=padding, dilation=dilation)

    def note(self, result: Tensor) -> None:
        """Of the op that was last adjusted."""
        if self._latest is not None:
            self._strides[result] = self._latest
