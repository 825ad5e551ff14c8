"""Runs a parsed spec's steps, to build its graph."""

from operator import index
from typing import NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.graph import Graph, Port, Tensor, needed_for
from convcost.graph.builder import Builder
from convcost.graph.ops.elementwise import Misfit
from convcost.graph.ops.spatial import NothingLeft
from convcost.numbers import formatting
from convcost.numbers.exact import LARGEST_VALUE, Shape, Undecided, holds, is_plain, surely
from convcost.readers.request import Request
from convcost.readers.spec.arguments import whole
from convcost.readers.spec.calls import Callee, bind, find_callee
from convcost.readers.spec.definition import Formula, Spec
from convcost.readers.spec.expressions import Scope, place
from convcost.readers.spec.library import LIBRARY, Builtin
from convcost.readers.spec.misfits import in_a_specs_words
from convcost.readers.spec.source import MOST_NESTING, SpecError
from convcost.readers.spec.steps import BlockDefinition, Body, Call, Step, name_calls
from convcost.readers.spec.values import WORDS, Value, describe
from convcost.readers.spec.variables import evaluate_variables

MOST_LAYERS = 100_000
# Skipped calls and long expressions make no layers, so the work itself needs a limit too. The unit is a name looked up.
_MOST_WORK = 8_000_000
_WORK_PER_CALL = 12
_MOST_NAME_LENGTH = 1000


class _Sharing(NamedTuple):
    word: str
    weights: list[tuple[Tensor, ...]]  # by layer, from the first call
    is_first: bool
    used: list[str]  # the layers of this call so far


def expand(spec: Spec, name: str, request: Request) -> Graph:
    expander = _Expander(spec, request)
    inputs = expander.read_inputs(request)
    try:
        outputs = expander.run(inputs)
    except RecursionError:
        raise ConvcostError(f"{name}: blocks and expressions together are nested too deeply.") from None
    return expander.builder.finish(
        name,
        inputs,
        outputs,
        description=spec.description,
        source=spec.source,
        reference="" if request.variables else spec.reference,
        variables={variable: expander.variables[variable] for variable in spec.variables},
        warnings=tuple(filter(None, (_doubt_about(port.tensor.shape[1:]) for port in inputs))),
    )


def _doubt_about(shape: Shape) -> str:
    """Shapes that are legal, but nearly always a habit from another framework."""
    if not is_plain(*shape):
        return ""
    if len(shape) == 3 and shape[0] == shape[1] >= 16 and shape[2] in (1, 3):
        return f"The input {formatting.shape(shape)} has {shape[0]} channels: channels come first."
    if len(shape) == 4 and shape[:2] == (1, 3) and shape[2] == shape[3] >= 16:
        return f"The input {formatting.shape(shape)} is a volume with one channel: a spec's `input` has no batch."
    return ""


class _Expander:
    def __init__(self, spec: Spec, request: Request) -> None:
        self.spec = spec
        self.definitions: dict[str, Callee] = {**LIBRARY, **spec.blocks}
        self.variables = evaluate_variables(spec, request.variables, {w: w for w in WORDS} | self.definitions)
        self.builder = Builder()
        self.nodes = self.builder.nodes
        self.origins: list[tuple[Call, Call]] = []  # each node's own call, and the outermost one around it
        self.stack: list[Call] = []
        self.shared: dict[tuple[str, int], list[tuple[Tensor, ...]]] = {}
        self.sharing: _Sharing | None = None
        self.names: dict[tuple[int, tuple[bool, ...]], list[list[str]]] = {}
        self.work = 0

    def read_inputs(self, request: Request) -> tuple[Port, ...]:
        given = request.inputs_for(self.spec.inputs)
        shapes = {label: self._input_shape(formula) for label, formula in self.spec.inputs.items()}
        for label, item in given.items():
            if not item.is_shape:
                raise ConvcostError(f"An input is a shape such as (1, 3, 224, 224), not {item.value!r}.")
            shapes[label] = item.with_batch(len(shapes[label]), request.batch)
        batches = {shapes[label][0] for label in given} - {1} or {request.batch or 1}
        if len(batches) > 1:
            raise ConvcostError(f"The inputs have different batch sizes: {formatting.listed(map(str, batches))}.")
        batch = batches.pop()
        return tuple(
            Port(label, Tensor((batch, *shape[1:])), tuple(range(2, len(shape)))) for label, shape in shapes.items()
        )

    def _input_shape(self, formula: Formula) -> Shape:
        value = formula.evaluate(self.variables)
        listed = value if isinstance(value, list) else [value]
        sizes = [size for item in listed for size in (item if isinstance(item, tuple) else [item])]
        try:
            if not 1 <= len(sizes) <= 4:
                raise ConvcostError("An input has channels first, no batch, then 0 to 3 sizes, as in [3, 224, 224].")
            return 1, *(whole(size, "input") for size in sizes)
        except ConvcostError as error:
            raise place(error, formula.at, 0) from None

    def run(self, inputs: tuple[Port, ...]) -> tuple[Port, ...]:
        body = self.spec.layers
        scope = Scope(self.variables, body.labels)
        scope.update({"input": inputs[0].tensor} | {port.name: port.tensor for port in inputs})
        for label in (step.label for step in body.steps if step.label and step.label.value in scope):
            raise label.error(f"The label '{label.value}' is repeated: it already names an input. Rename one.")
        result = self._run_body(body, scope, "")
        for label in (label for label in self.spec.outputs if label.value not in scope):
            raise label.error(f"No step has the label '{label.value}'.{suggestion(label.value, scope)}")
        last = body.steps[-1].label
        name = last.value if last else next((n.name for n in reversed(self.nodes) if result in n.outputs), "input")
        outputs = tuple(Port(label.value, scope[label.value]) for label in self.spec.outputs) or (Port(name, result),)
        self._check_all_used(outputs)
        return outputs

    def _check_all_used(self, outputs: tuple[Port, ...]) -> None:
        used = needed_for(self.nodes, [port.tensor for port in outputs])
        if len(used) < len(self.nodes):
            names = {node.name for node in used}
            last = max(number for number, node in enumerate(self.nodes) if node.name not in names)
            own, outermost = self.origins[last]
            top = self.nodes[last].name.partition(".")[0]
            call = own if any(name.partition(".")[0] == top for name in names) else outermost
            message = (
                f"The result of {self.nodes[last].name} reaches no output. "
                "Merge it (add, concat), list its label under `outputs`, or remove it."
            )
            raise call.text.error(message, call.offset)

    def _run_body(self, body: Body, scope: Scope, path: str) -> Tensor:
        current = scope["input"]
        has_source = self._find_sources(body, scope)
        if (id(body), has_source) not in self.names:
            self.names[id(body), has_source] = name_calls(body, has_source, is_top=body is self.spec.layers)
        for step, sourced, names in zip(body.steps, has_source, self.names[id(body), has_source]):
            self.work += step.work + 3
            if sourced:
                current = self._source(step, scope)
            if step.condition is None or step.condition(scope):
                for call, name in zip(step.calls[1:] if sourced else step.calls, names):
                    current = self._run_call(call, scope, f"{path}.{name}" if path and name else path or name, current)
            if step.label:
                scope[step.label.value] = current
        return current

    @staticmethod
    def _find_sources(body: Body, scope: Scope) -> tuple[bool, ...]:
        """For each step, whether it starts with a tensor."""
        tensors = {name for name, value in scope.items() if type(value) is Tensor}
        found = []
        for step in body.steps:
            found.append(step.calls[0].is_bare and step.calls[0].callee in tensors)
            if step.label:
                tensors.add(step.label.value)
        return tuple(found)

    def _source(self, step: Step, scope: Scope) -> Tensor:
        name, text, offset = step.calls[0][:3]
        if name in self.definitions:
            message = f"'{name}' is both a tensor and an op or block. Rename the label, or write {name}() to call it."
            raise text.error(message, offset)
        return scope[name]

    def _run_call(self, call: Call, scope: Scope, path: str, x: Tensor) -> Tensor:
        callee = find_callee(call, scope, self.definitions)
        if call.repeat is None:
            return self._run_copy(call, callee, scope, path, x, 0)
        try:
            copies = index(whole(call.repeat.value(scope), "repeat", 0))
            if copies > MOST_LAYERS:
                raise ConvcostError(f"{copies:,} copies pass the limit of {MOST_LAYERS:,} layers.")
        except (ConvcostError, Undecided) as error:
            raise place(error, call.text, call.repeat.offset) from None
        self.work += call.work
        scope = Scope(scope)
        for copy in range(copies):
            scope["index"] = copy
            x = self._run_copy(call, callee, scope, f"{path}.{copy}", x, copy)
        return x

    def _run_copy(self, call: Call, callee: Callee, scope: Scope, path: str, x: Tensor, copy: int) -> Tensor:
        self.work += call.work + _WORK_PER_CALL
        self.stack.append(call)
        outer_sharing = self.sharing
        try:
            self._check_limits(path)
            ordered, named = bind(call, callee, scope)
            if call.share is not None:
                self._start_sharing(call.share, scope, copy)
            if isinstance(callee, Builtin):
                x = self._add_layer(callee, path, x, ordered, named)
            else:
                x = self._run_body(callee.body, self._block_scope(callee, x, ordered, named), path)
            if call.share is not None and self.sharing and len(self.sharing.used) < len(self.sharing.weights):
                raise ConvcostError(f"This has fewer layers with weights than the first share={self.sharing.word}.")
        except SpecError:
            raise
        except (ConvcostError, Undecided) as error:
            raise self._explain(error, call, path) from None
        self.sharing = outer_sharing
        self.stack.pop()
        return x

    def _check_limits(self, path: str) -> None:
        if len(self.stack) > MOST_NESTING + 1:
            raise ConvcostError(f"Blocks nest past the limit of {MOST_NESTING} levels. Does one call itself?")
        if self.work > _MOST_WORK:
            raise ConvcostError(f"This spec takes more work to expand than the limit of {MOST_LAYERS:,} layers allows.")
        if len(path) > _MOST_NAME_LENGTH:
            raise ConvcostError(f"A layer's name passes the limit of {_MOST_NAME_LENGTH:,} characters.")

    def _explain(self, error: Exception, call: Call, path: str) -> Exception:
        outermost = self.stack[0]
        context = path if len(path) < 60 else f"{path[:57]}..."
        if outermost is not call:
            source = outermost.text.source
            file = "line " if source is call.text.source else f"{source.name}:"
            context += f", from {file}{source.line_number(outermost.text.start)}"
        return place(error, call.text, call.offset, f"In {context}: ")

    def _block_scope(self, block: BlockDefinition, x: Tensor, ordered: list[Value], named: dict[str, Value]) -> Scope:
        scope = Scope(self.variables, block.body.labels)
        scope["input"] = x
        named.update(zip(block.parameters, ordered))
        self.work += block.work
        for name, default in block.parameters.items():
            scope[name] = named[name] if name in named else default(scope)  # type: ignore[misc]
        return scope

    def _start_sharing(self, word: str, scope: Scope, copy: int) -> None:
        passed = next((inner[word] for inner in list(scope.chain())[:-2] if word in inner), None)
        word = passed if isinstance(passed, str) else word  # a block may take the word as an argument
        is_first = (word, copy) not in self.shared
        self.sharing = _Sharing(word, self.shared.setdefault((word, copy), []), is_first, [])

    def _add_layer(
        self, builtin: Builtin, path: str, x: Tensor, ordered: list[Value], named: dict[str, Value]
    ) -> Tensor:
        if len(self.nodes) >= MOST_LAYERS:
            raise ConvcostError(f"This passes the limit of {MOST_LAYERS:,} layers.")
        op, inputs, weight_shapes = builtin.make(x, *ordered, **named)
        self.work += len(inputs)
        weights = self._weights(weight_shapes, path) if weight_shapes else ()
        try:
            output = self.builder.add(op, inputs + weights, path)
        except (Misfit, NothingLeft) as error:
            raise in_a_specs_words(error, op, inputs[0]) from None
        if output.shape is not x.shape and not all(holds(size <= LARGEST_VALUE) for size in output.shape):
            raise ConvcostError("A size of the output reaches the limit of 2^63.")
        self.origins.append((self.stack[-1], self.stack[0]))
        return output

    def _weights(self, shapes: tuple[Shape, ...], path: str) -> tuple[Tensor, ...]:
        fresh = tuple([Tensor.parameter(shape) for shape in shapes])
        if self.sharing is None:
            return fresh
        word, weights, is_first, used = self.sharing
        used.append(path)
        if is_first:
            weights.append(fresh)
            return fresh
        if len(used) > len(weights):
            raise ConvcostError(f"This call has more layers with weights than the first share={word}.")
        first = weights[len(used) - 1]
        first_shapes = [weight.shape for weight in first]
        if list(map(len, first_shapes)) != list(map(len, shapes)) or any(
            surely(a != b) for old, new in zip(first_shapes, shapes) for a, b in zip(old, new)
        ):
            old, new = (" + ".join(map(describe, each)) for each in (first_shapes, shapes))
            raise ConvcostError(f"share={word} needs equal weights, but these are {new} and the first were {old}.")
        return first
