"""Runs a parsed spec's steps, to build its graph."""

from collections.abc import Hashable
from fractions import Fraction
from operator import index

from convcost.errors import ConvcostError, suggestion
from convcost.graph import Graph, Op, Port, Tensor, needed_for
from convcost.graph.builder import Builder
from convcost.graph.ops.elementwise import Misfit
from convcost.graph.ops.spatial import NothingLeft
from convcost.numbers.exact import LARGEST_VALUE, Lifted, Shape, Undecided, holds
from convcost.readers.request import Request
from convcost.readers.spec.arguments import whole
from convcost.readers.spec.calls import Callee, bind, find_callee
from convcost.readers.spec.definition import Spec
from convcost.readers.spec.expressions import place
from convcost.readers.spec.includes import Dilator, include
from convcost.readers.spec.inputs import doubt_about, read_inputs, with_indices
from convcost.readers.spec.library import INCLUDE, BlockUse, Builtin
from convcost.readers.spec.misfits import in_a_specs_words
from convcost.readers.spec.scope import Called, Inside, Scope
from convcost.readers.spec.sharing import SharedWeights, Sharing
from convcost.readers.spec.source import MOST_NESTING, SpecError, Text
from convcost.readers.spec.steps import BlockDefinition, Body, Call, Step, name_calls
from convcost.readers.spec.values import Value, describe
from convcost.readers.spec.variables import evaluate_variables, override

MOST_LAYERS = 100_000
# Skipped calls and long expressions make no layers, so the work itself needs a limit too. The unit is a name looked up.
_MOST_WORK = 8_000_000
_WORK_PER_CALL = 12
_MOST_NAME_LENGTH = 1000
_PLAIN_TYPES = frozenset({int, bool, str, tuple, Fraction})


class Expander:
    """For one reading of one spec."""

    def __init__(self, spec: Spec, request: Request) -> None:
        self.spec = spec
        self.request = request
        self.home = evaluate_variables(spec, {name: override(name, each) for name, each in request.variables.items()})
        self.builder = Builder()
        self.nodes = self.builder.nodes
        self.origins: list[tuple[Call, Call]] = []  # each node's own call, and the outermost one around it
        self.stack: list[Call] = []
        self.shared = SharedWeights(self.home)
        self.sharing: Sharing | None = None
        self.dilator: Dilator | None = None
        self.insides: list[Inside] = []
        # By a body and the names of its tensors: whether each step has a source, and the names of its calls.
        self.readings: dict[Hashable, tuple[list[tuple[Step, bool, list[str]]], Body]] = {}
        self.layers: dict[Hashable, tuple[Op, tuple[Shape, ...], Shape]] = {}  # with the shapes of weights and result
        self.has_plain_sizes = not any(
            isinstance(each, Lifted) for each in (*request.variables.values(), request.batch)
        )
        self.work = 0

    def expand(self, name: str) -> Graph:
        spec = self.spec
        inputs = read_inputs(spec, self.home, self.request)
        self.dtype = inputs[0].tensor.dtype
        try:
            outputs = self._run_layers(inputs)
        except RecursionError:
            raise ConvcostError(f"{name}: blocks and expressions together are nested too deeply.") from None
        self._drop_unused(outputs)
        return self.builder.finish(
            name,
            with_indices(inputs, self.nodes, self.request),
            outputs,
            description=spec.description,
            source=spec.source,
            kind=spec.kind,
            reference="" if self.request.variables else spec.reference,
            variables={variable: self.home[variable] for variable in spec.variables},
            warnings=tuple(filter(None, (doubt_about(port.tensor.shape[1:]) for port in inputs))),
        )

    def _run_layers(self, inputs: tuple[Port, ...]) -> tuple[Port, ...]:
        body = self.spec.layers
        scope = Scope(self.home, body.labels)
        scope.update({"input": inputs[0].tensor} | {port.name: port.tensor for port in inputs})
        for label in (step.label for step in body.steps if step.label and step.label.value in scope):
            raise label.error(f"The label '{label.value}' is repeated: it already names an input. Rename one.")
        result = self._run_body(body, scope, "", is_top=True)
        if self.spec.outputs:
            return tuple(port for label in self.spec.outputs for port in _outputs_named(label, scope))
        last = body.steps[-1].label
        name = last.value if last else next((n.name for n in reversed(self.nodes) if result in n.outputs), "input")
        return (Port(name, result),)

    def _drop_unused(self, outputs: tuple[Port, ...]) -> None:
        """A network that is taken apart loses the rest, such as its head. Any other unused layer is a mistake."""
        used = needed_for(self.nodes, [port.tensor for port in outputs])
        if len(used) == len(self.nodes):
            return
        kept = set(used)
        spare = {number for inside in self.insides if inside.is_opened for number in inside.nodes}
        unused = [number for number, node in enumerate(self.nodes) if node not in kept and number not in spare]
        if unused and not self.spec.picks_outputs:
            name, (own, outermost) = self.nodes[unused[-1]].name, self.origins[unused[-1]]
            call = own if any(node.name.partition(".")[0] == name.partition(".")[0] for node in used) else outermost
            advice = "Merge it (add, concat), list its label under `outputs`, or remove it."
            raise call.text.error(f"The result of {name} reaches no output. {advice}", call.offset)
        self.nodes[:] = used

    def _run_body(self, body: Body, scope: Scope, path: str, is_top: bool = False) -> Tensor:
        current = scope["input"]
        key = id(body), *[name for name, value in scope.items() if type(value) is Tensor]
        if key not in self.readings:
            has_source = _find_sources(body, set(key[1:]))
            self.readings[key] = list(zip(body.steps, has_source, name_calls(body, has_source, is_top))), body
        for step, sourced, names in self.readings[key][0]:
            current = self._run_step(step, scope, path, _source(step, scope) if sourced else current, names)
        return current

    def _run_step(self, step: Step, scope: Scope, path: str, x: Tensor, names: list[str]) -> Tensor:
        """`names` has one for each call, so none for a source."""
        self.work += step.work + 3
        start = len(self.nodes)
        calls: list[Called] = []
        results = {}
        if step.condition is None or step.condition(scope):
            for call, name in zip(step.calls[len(step.calls) - len(names) :], names):
                x = self._run_call(call, scope, f"{path}.{name}" if path and name else path or name, x, calls)
                results[name] = x
        if step.label:
            scope[step.label.value] = x
            if calls or len(results) > 1:
                results = {name.partition(".")[2]: each for name, each in results.items() if "." in name}
                scope.insides[step.label.value] = inside = Inside(calls, range(start, len(self.nodes)), results)
                self.insides.append(inside)
        return x

    def _run_call(self, call: Call, scope: Scope, path: str, x: Tensor, calls: list[Called]) -> Tensor:
        callee = find_callee(call, scope)
        inner: list[Scope] = []
        if call.repeat is None:
            x = self._run_copy(call, callee, scope, path, x, 0, inner)
        else:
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
                x = self._run_copy(call, callee, scope, f"{path}.{copy}", x, copy, inner)
        if inner or isinstance(callee, BlockDefinition):
            calls.append(Called(inner[0].later if inner else callee.body.labels, inner, call.repeat is not None))  # type: ignore[union-attr]
        return x

    def _run_copy(
        self, call: Call, callee: Callee, scope: Scope, path: str, x: Tensor, copy: int, inner: list[Scope]
    ) -> Tensor:
        """Adds the scope of the block that it ran, if any, to `inner`."""
        self.work += call.work + _WORK_PER_CALL
        self.stack.append(call)
        outer_sharing = self.sharing
        try:
            if len(self.stack) > MOST_NESTING + 1 or self.work > _MOST_WORK or len(path) > _MOST_NAME_LENGTH:
                raise self._past_a_limit()
            if call.share is not None:
                self.sharing = self.shared.start(call.share, scope, copy, outer_sharing)
            if callee is INCLUDE:
                x = self._run_included(call, scope, path, x, inner)
            else:
                x = self._apply(callee, *bind(call, callee, scope), scope, path, x, inner)
            if call.share is not None and self.sharing:
                self.sharing.finish()
        except SpecError:
            raise
        except (ConvcostError, Undecided) as error:
            raise self._explain(error, call, path) from None
        self.sharing = outer_sharing
        self.stack.pop()
        return x

    def _apply(
        self,
        callee: Callee,
        ordered: list[Value],
        named: dict[str, Value],
        scope: Scope,
        path: str,
        x: Tensor,
        inner: list[Scope],
    ) -> Tensor:
        if not isinstance(callee, Builtin):
            named.update(zip(callee.parameters, ordered))
            return self._run_block(callee, named, scope, path, x, inner)
        # Deep networks make the same few layers again and again. The types keep `true` apart from 1.
        values = *ordered, *named.values()
        types = tuple(map(type, values))
        can_recur = self.has_plain_sizes and not self.dilator and _PLAIN_TYPES.issuperset(types)
        key = can_recur and (callee, x.shape, values, types, *named)
        if known := self.layers.get(key):
            return self._add_layer(known[0], (x,), known[1], path, known[2])
        use = callee.make(x, *ordered, **named)
        if isinstance(use, BlockUse):
            return self._run_block(*use, scope, path, x, inner)
        output = self._add_layer(*use, path)
        if key and use.inputs:
            self.layers[key] = use.op, use.weights, output.shape
        return output

    def _run_block(
        self, block: BlockDefinition, given: dict[str, Value], caller: Scope, path: str, x: Tensor, inner: list[Scope]
    ) -> Tensor:
        scope = Scope(caller.home if block.home is None else block.home, block.body.labels)
        scope["input"] = x
        self.work += block.work
        for name, default in block.parameters.items():
            scope[name] = given[name] if name in given else default(scope)  # type: ignore[misc]
        inner.append(scope)
        return self._run_body(block.body, scope, path)

    def _run_included(self, call: Call, scope: Scope, path: str, x: Tensor, inner: list[Scope]) -> Tensor:
        if any(outer.text is call.text and outer.offset == call.offset for outer in self.stack[:-1]):
            raise ConvcostError("This spec includes itself.")
        block, inputs, result, output_stride = include(call, scope, x, self.spec)
        start, outer_dilator = len(self.nodes), self.dilator
        if output_stride is not None:
            self.dilator = Dilator(output_stride, x)
        x = self._run_block(block, inputs, scope, path, x, inner)
        self.dilator = outer_dilator
        self.insides.append(Inside([], range(start, len(self.nodes)), {}))
        self.insides[-1].is_opened = True  # of its outputs, only the first goes on by itself
        return x if result is None else _outputs_named(result, inner[-1])[0].tensor

    def _past_a_limit(self) -> ConvcostError:
        if len(self.stack) > MOST_NESTING + 1:
            return ConvcostError(f"Blocks nest past the limit of {MOST_NESTING} levels. Does one call itself?")
        if self.work > _MOST_WORK:
            return ConvcostError(
                f"This spec takes more work to expand than the limit of {MOST_LAYERS:,} layers allows."
            )
        return ConvcostError(f"A layer's name passes the limit of {_MOST_NAME_LENGTH:,} characters.")

    def _explain(self, error: Exception, call: Call, path: str) -> Exception:
        outermost = self.stack[0]
        context = path if len(path) < 60 else f"{path[:57]}..."
        if outermost is not call:
            source = outermost.text.source
            file = "line " if source is call.text.source else f"{source.name}:"
            context += f", from {file}{source.line_number(outermost.text.start)}"
        return place(error, call.text, call.offset, f"In {context}: ")

    def _add_layer(
        self,
        op: Op,
        inputs: tuple[Tensor, ...],
        weight_shapes: tuple[Shape, ...],
        path: str,
        shape: Shape | None = None,
    ) -> Tensor:
        """`shape` is that of its result, if that is known already."""
        if len(self.nodes) >= MOST_LAYERS:
            raise ConvcostError(f"This passes the limit of {MOST_LAYERS:,} layers.")
        operands = inputs
        self.work += len(operands)
        if self.dilator and operands:
            op = self.dilator.adjusted(op, operands[0])
        if weight_shapes:
            weights = tuple([Tensor.parameter(shape, self.dtype) for shape in weight_shapes])
            operands += self.sharing.next_weights(weights) if self.sharing else weights
        try:
            output = self.builder.add(op, operands, path, shape)
        except (Misfit, NothingLeft) as error:
            raise in_a_specs_words(error, op, operands[0]) from None
        if (
            shape is None
            and output.shape is not operands[0].shape
            and not all(holds(size <= LARGEST_VALUE) for size in output.shape)
        ):
            raise ConvcostError("A size of the output reaches the limit of 2^63.")
        if self.dilator and inputs:
            self.dilator.note(output)
        self.origins.append((self.stack[-1], self.stack[0]))
        return output


def _find_sources(body: Body, tensors: set[Hashable]) -> tuple[bool, ...]:
    """For each step, whether it starts with a tensor."""
    found = []
    for step in body.steps:
        first = step.calls[0]
        found.append(first.is_bare and (first.callee in tensors or first.tensor is not None))
        if step.label:
            tensors.add(step.label.value)
    return tuple(found)


def _source(step: Step, scope: Scope) -> Tensor:
    call = step.calls[0]
    if call.tensor:
        value = call.tensor(scope)
        if not isinstance(value, Tensor):
            advice = " Pick one, as in [-1], or merge them with add or concat." if isinstance(value, list) else ""
            raise call.text.error(f"A step starts with a tensor, but this is {describe(value)}.{advice}", call.offset)
        return value
    namesake = scope.home.definitions.get(call.callee)
    if namesake and not (isinstance(namesake, Builtin) and namesake.needs_arguments):
        name = call.callee
        message = f"'{name}' is both a tensor and an op or block. Rename the label, or write {name}() to call it."
        raise call.text.error(message, call.offset)
    return scope[call.callee]


def _outputs_named(label: Text, scope: Scope) -> list[Port]:
    path = label.value.split(".")
    if path[0] not in scope:
        raise label.error(f"No step has the label '{path[0]}'.{suggestion(path[0], scope)}")
    try:
        value = scope.part(path) if path[1:] else scope[label.value]
    except ConvcostError as error:
        raise place(error, label, 0) from None
    if not isinstance(value, list):
        return [Port(label.value, value)]
    if not value:
        raise label.error(f"'{label.value}' is empty, since its repeat has no copies.")
    return [Port(f"{label.value}.{number}", tensor) for number, tensor in enumerate(value)]
