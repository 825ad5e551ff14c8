"""Walks a TFLite file's operators in order, and makes the graph and the program."""

from collections import Counter

from convcost.errors import ConvcostError
from convcost.graph import Graph, Node, Op, Origin, Port, Tensor, ops
from convcost.graph.builder import Builder
from convcost.graph.program import Instruction, Program
from convcost.numbers import formatting
from convcost.numbers.exact import Shape
from convcost.readers.keras_names import modules_in_order, scope_of
from convcost.readers.naming import Place, name_nodes
from convcost.readers.request import Request
from convcost.readers.tflite import rules
from convcost.readers.tflite.call import PREVIOUS, NotStored, OperatorCall, Said
from convcost.readers.tflite.dilation import as_dilated, dilated_chains
from convcost.readers.tflite.file import DAMAGE, StoredOperator, StoredTensor, TfliteFile

_CONTROL_FLOW = {"IF", "WHILE", "CALL"}
_SUBGRAPH_OPTIONS = ("ThenSubgraphIndex", "ElseSubgraphIndex", "CondSubgraphIndex", "BodySubgraphIndex", "Subgraph")
_STREAMS = "It keeps state from one run to the next. The figures are for one run, and the field is unknown."


class Walker:
    def __init__(self, file: TfliteFile, name: str) -> None:
        self._file = file
        self._graph = file.subgraphs[0]
        self._name = name
        self._builder = Builder()
        self._tensors: dict[int, Tensor] = {}
        self._scopes: list[list[str]] = []  # of each node
        self._ran: list[tuple[StoredOperator, Node | None]] = []  # each with the node that it is named after
        self._is_resized = False
        self._has_unknown_sizes = False

    def read(self, request: Request) -> Graph:
        graph = self._graph
        inputs = self._inputs(request)
        operator = None
        try:
            chains = dilated_chains(graph)
            for operator in graph.operators:
                self._ran.append((operator, self._run(operator, chains.get(id(operator)))))
            operator = None
            outputs = [Port(graph.tensors[number].name or "output", self._tensor(number)) for number in graph.outputs]
            self._name_nodes()
            program = self._program()
        except (ConvcostError, *DAMAGE) as error:
            cause = error if isinstance(error, ConvcostError | ValueError) else f"it is malformed ({error!r})"
            advice = "Check --input and --batch." if self._is_resized else "Convert it again."
            raise ConvcostError(
                f"{self._name}: {operator.name if operator else 'its graph'} fails: {cause}. {advice}"
            ) from None
        is_streaming = any(operator.name == "READ_VARIABLE" for operator in graph.operators)
        return self._builder.finish(
            self._name,
            inputs,
            outputs,
            warnings=(_STREAMS,) if is_streaming else (),
            has_unknown_sizes=self._has_unknown_sizes,
            was_exported=True,
            program=program,
        )

    def _inputs(self, request: Request) -> list[Port]:
        stored = {number: self._graph.tensors[number] for number in self._graph.inputs}
        names = {number: each.name or f"input{number}" for number, each in stored.items()}
        given = request.inputs_for(names.values())
        for number, each in stored.items():
            shape, open_axes = each.shape, [axis for axis in each.open_axes if axis]
            if item := given.get(names[number]):
                shape = item.as_sizes_of(shape).with_batch(len(shape), request.batch)
            elif open_axes and not request.open_size:
                example = "x".join("224" if axis in open_axes else str(size) for axis, size in enumerate(shape))
                raise ConvcostError(f"{self._name} leaves the size of its input open. Give it, as in --input {example}")
            else:
                shape = tuple(request.open_size if axis in open_axes else size for axis, size in enumerate(shape))
                shape = (request.batch, *shape[1:]) if request.batch and len(shape) > 1 else shape
            self._is_resized |= shape != each.shape
            self._tensors[number] = Tensor(shape, each.dtype)
        return [Port(names[number], self._tensors[number]) for number in stored]

    def _tensor(self, number: int) -> Tensor:
        if number not in self._tensors:
            stored = self._graph.tensors[number]
            make = Tensor.parameter if stored.has_data and not stored.is_variable else Tensor.constant
            self._tensors[number] = make(stored.shape, stored.dtype)
        return self._tensors[number]

    def _run(self, operator: StoredOperator, dilation: list[int] | None) -> Node | None:
        stored = self._graph.tensors
        call = OperatorCall(
            operator,
            [None if number < 0 else stored[number] for number in operator.inputs],
            [None if number < 0 else self._tensor(number) for number in operator.inputs],
            [stored[number] for number in operator.outputs],
        )
        present = list(filter(None, call.tensors))
        is_free = operator.name in rules.FREE and not operator.is_custom
        if operator.name == "READ_VARIABLE":  # it holds what earlier inputs made
            said = [Said(ops.Opaque("state"), [self._tensors[number] for number in self._graph.inputs[:1]])]
        elif not operator.outputs or (is_free and (operator.name == "SHAPE" or all(t.is_constant for t in present))):
            is_a_weight = operator.name in ("DEQUANTIZE", "DENSIFY", "RESHAPE", "TRANSPOSE", "CAST")
            for number, result in zip(operator.outputs, call.results):
                self._tensors[number] = Tensor.constant(result.shape, result.dtype, present[:1] if is_a_weight else ())
            return None
        else:
            said = self._translated(call, dilation)
        return self._add(call, said)

    def _translated(self, call: OperatorCall, dilation: list[int] | None) -> list[Said]:
        name = call.operator.name
        if name in _CONTROL_FLOW and self._is_free_inside(call.operator, depth=0):
            return [rules.free(call)]
        rule = (rules.CUSTOM_RULES if call.operator.is_custom else rules.RULES).get(name)
        if rule is None:
            return [Said(ops.Uncounted(name), call.with_learned())]
        try:
            said = as_dilated(call, dilation, rule) if dilation else rule(call)
        except NotStored:
            return [rules.free(call)]
        steps = said if isinstance(said, list) else [said]
        activation = rules.FUSED_ACTIVATIONS.get(call.option("FusedActivationFunction"))
        if activation and not isinstance(steps[-1].op, ops.Recurrent):
            steps.append(Said(ops.pointwise(activation), [PREVIOUS]))
        return steps

    def _is_free_inside(self, operator: StoredOperator, depth: int) -> bool:
        """How often a loop runs depends on the data, so any products there are flagged, and not guessed."""
        numbers = [getattr(operator.options, name)() for name in _SUBGRAPH_OPTIONS if hasattr(operator.options, name)]
        inner = [each for number in numbers for each in self._file.subgraphs[number].operators]
        return depth < 3 and all(
            self._is_free_inside(each, depth + 1) if each.name in _CONTROL_FLOW else each.name in rules.FREE
            for each in inner
        )

    def _add(self, call: OperatorCall, steps: list[Said]) -> Node:
        """The steps follow each other, unless there is one for each result."""
        operator, nodes = call.operator, self._builder.nodes
        one_each = len(steps) == len(call.results) > 1
        first = len(nodes)
        for place, (op, operands) in enumerate(steps):
            operands = [nodes[-1].output if each is PREVIOUS else each for each in operands]
            results = call.results[place : place + 1] if one_each else call.results
            is_last = one_each or place == len(steps) - 1
            outputs = [self._result(op, operands, each, is_last) for each in (results if is_last else results[:1])]
            is_fused = place > 0 and op.is_activation
            view_of = operands[0] if is_fused or (op.is_view and operands[0] and not operands[0].is_constant) else None
            self._builder.add_seen(op, operands, outputs, Origin("", operator.name), view_of)
            self._scopes.append(scope_of(results[0].name))
            if is_last:
                self._tensors.update(zip(operator.outputs[place:] if one_each else operator.outputs, outputs))
        return next((node for node in nodes[first:] if node.op.multiplies), nodes[first])

    def _result(self, op: Op, operands: list[Tensor | None], stored: StoredTensor, is_last: bool) -> Tensor:
        shape: Shape | None = op.shape(*operands)
        if shape is None and self._is_resized:
            shape = self._resized(op, operands, stored)
        if shape is None:
            self._has_unknown_sizes |= any(stored.open_axes)
        return Tensor(
            stored.shape if shape is None else shape,
            stored.dtype if is_last or op.multiplies else next(filter(None, operands)).dtype,
        )

    def _resized(self, op: Op, operands: list[Tensor | None], stored: StoredTensor) -> Shape:
        if isinstance(op, ops.Recurrent) and operands[0]:
            return (*operands[0].shape[:-1], stored.shape[-1])
        raise ConvcostError(
            f"its result is known only for the stored input, where it is {formatting.shape(stored.shape)}"
        )

    def _name_nodes(self) -> None:
        nodes, modules = self._builder.nodes, modules_in_order(self._scopes)
        counts = Counter(modules)
        for node, module in zip(nodes, modules):
            node.origin = node.origin and node.origin._replace(module=module)
        places = [Place(module, node.op.kind, counts[module] == 1) for module, node in zip(modules, nodes)]
        self._builder.name_nodes(name_nodes(places, modules))

    def _program(self) -> Program:
        graph, (_, *others) = self._graph, self._file.subgraphs
        # The interpreter makes the result of every operator, even of one that works on constants alone.
        made = {number for operator in graph.operators for number in operator.outputs}
        buffers = {}
        is_stale = False
        for number in (*graph.inputs, *made):
            stored, real = graph.tensors[number], self._tensor(number)
            buffers[number] = Tensor(real.shape if self._is_resized else stored.shape, stored.dtype)
            is_stale |= buffers[number].elements != real.elements

        def listed(numbers: list[int]) -> tuple[Tensor, ...]:
            return tuple(buffers.get(number) or self._tensor(number) for number in numbers if number >= 0)

        instructions = [
            Instruction(
                node.name if node else operator.name.lower(),
                operator.name,
                listed(operator.inputs),
                listed(operator.outputs),
                node.output.shape[-1] if node and node.op.multiplies and node.output.shape else 0,
                bool(operator.inputs[1:]) and graph.tensors[operator.inputs[1]].scales > 1,
            )
            for operator, node in self._ran
        ]
        state = [self._tensor(number) for number, each in enumerate(graph.tensors) if each.is_variable]
        state += [each.outputs[0] for each in instructions if each.operator == "READ_VARIABLE"]
        return Program(
            tuple(instructions),
            listed(graph.inputs),
            listed(graph.outputs),
            sum(len(each.tensors) for each in self._file.subgraphs),
            tuple(operator.name for each in others for operator in each.operators),
            tuple(state),
            self._file.size,
            {tensor: number for number, tensor in buffers.items()},
            is_stale,
        )
