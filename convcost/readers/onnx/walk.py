"""Walks an ONNX graph in order, working out each value's shape and each node's op."""

from collections import ChainMap
from collections.abc import MutableMapping
from typing import NamedTuple

import onnx
from onnx import TensorProto

from convcost.errors import ConvcostError
from convcost.graph import Graph, Node, Op, Origin, Port, Tensor, ops
from convcost.graph.builder import Builder
from convcost.numbers import formatting
from convcost.numbers.exact import Shape
from convcost.readers.masks import MASKING_OPS
from convcost.readers.onnx import constants
from convcost.readers.onnx.dialects import Standard, standard_for
from convcost.readers.onnx.functions import nested_nodes, subgraphs_of
from convcost.readers.onnx.inputs import declared_shape, input_shapes, tensor_type
from convcost.readers.onnx.names import name_onnx_nodes
from convcost.readers.onnx.node import PREVIOUS, NodeTranslation, OnnxNode, Unknowable
from convcost.readers.onnx.order import in_running_order
from convcost.readers.onnx.rules import FREE, RULES, kind_of
from convcost.readers.onnx.values import OnnxValue
from convcost.readers.request import Request

Scope = MutableMapping[str, OnnxValue]
_MERGES = {"Add", "Sub", "Mul", "Div", "Sum", "Where", "Concat"}
_DAMAGE = (ValueError, LookupError, TypeError, ArithmeticError, AttributeError, RuntimeError, MemoryError)
_CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap"}


class Walker:
    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        self.model = model
        self.name = name
        self.opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)
        self.builder = Builder()
        self.nodes = self.builder.nodes
        self.sources: list[onnx.NodeProto] = []  # of each node
        self.took_a_branch = False  # of an `If` that the data decides
        self.declared: dict[str, onnx.ValueInfoProto] = {}
        self.named_sizes: dict[str, int] = {}
        self.unsized = ""  # the first node whose result has no known size

    def read(self, request: Request) -> Graph:
        graph = self.model.graph
        stored = {tensor.name for tensor in graph.initializer}
        infos = [info for info in graph.input if info.name not in stored]
        shapes, self.named_sizes = input_shapes(graph, infos, request, self.name)
        scope: dict[str, OnnxValue] = {}
        for info, shape in zip(infos, shapes):
            scope[info.name] = _activation(tensor_type(info).elem_type, shape)
        # The shapes that the file declares hold only for the inputs that it declares.
        if all(self._declared_shape(info) == shape for info, shape in zip(infos, shapes)):
            self.declared = {info.name: info for info in (*graph.value_info, *graph.output)}
        inputs = tuple(Port(info.name, scope[info.name].tensor()) for info in infos)
        results = self._walk(graph, scope)
        self.builder.name_nodes(name_onnx_nodes(self.nodes, self.sources))
        outputs = [Port(info.name, value.tensor()) for info, value in zip(graph.output, results)]
        return self.builder.finish(
            self.name,
            inputs,
            outputs,
            warnings=self._warnings(),
            has_unknown_sizes=bool(self.unsized),
            was_exported=True,
            data_dependent=self.took_a_branch,
            took_the_costlier_branch=self.took_a_branch,
        )

    def _warnings(self) -> tuple[str, ...]:
        warnings = []
        if self.unsized:
            warnings.append(f"Sizes are unknown from {self.unsized} on, so memory is a lower bound.")
        merges = (node for node in self.nodes if node.origin and node.origin.operator in _MERGES)
        weights = {weight for node in merges for tensor in node.inputs for weight in tensor.parameters}
        if elements := sum(weight.elements for weight in weights if weight.elements > max(weight.shape, default=1)):
            warnings.append(
                f"{elements:,} of the parameters are tables that are added or joined, and may be fixed masks."
            )
        return tuple(warnings)

    def _walk(self, graph: onnx.GraphProto, scope: Scope) -> list[OnnxValue]:
        for proto in graph.initializer:
            scope[proto.name] = OnnxValue.stored(proto)
            scope[proto.name].is_initializer = True
        for sparse in graph.sparse_initializer:
            scope[sparse.values.name] = OnnxValue.sparse(sparse)
        for node in in_running_order(graph.node):
            operands = [self._find(name, scope) if name else None for name in node.input]
            try:
                results = self._run(node, operands, scope)
            except (ConvcostError, *_DAMAGE) as error:
                shapes = formatting.listed(
                    formatting.shape(o.shape) for o in operands if o and o.activation and o.shape
                )
                cause = error if isinstance(error, ConvcostError | ValueError) else f"it is malformed ({error!r})"
                raise ConvcostError(
                    f"{self.name}: the {node.op_type} node '{node.name}' fails on {shapes or 'its inputs'}: {cause}. "
                    "Check --input and --batch against the sizes that the file was exported for."
                ) from None
            results += [OnnxValue(0, None) for _ in node.output[len(results) :]]
            scope.update(zip(node.output, results))
        return [self._find(info.name, scope) for info in graph.output]

    def _find(self, name: str, scope: Scope) -> OnnxValue:
        if name not in scope:
            raise ConvcostError(f"{self.name} is not valid ONNX: '{name}' is used before any node makes it.")
        return scope[name]

    def _run(self, node: onnx.NodeProto, operands: list[OnnxValue | None], scope: Scope) -> list[OnnxValue]:
        standard = standard_for(node.domain, node.op_type)
        call = OnnxNode(node, standard or Standard(""), operands, self.opset)
        if call.op_type == "If" and call.present[0].array is not None:
            branch = call.get("then_branch" if call.present[0].array.item() else "else_branch")
            return self._walk(branch, ChainMap({}, scope))
        if call.op_type == "If":
            return self._either_branch(call, scope)
        if call.op_type in _CONTROL_FLOW:
            return self._control_flow(call, scope)
        if call.op_type in FREE and constants.is_constant(call):
            return constants.fold(call)
        name = node.op_type if standard else f"{node.domain}::{node.op_type}"
        try:
            if call.op_type in RULES and all(
                operand.shape is not None or operand.other_type for operand in call.present
            ):
                said = RULES[call.op_type](call)
                return self._add_all(call, said if isinstance(said, list) else [said])
        except Unknowable:
            pass
        if call.op_type in FREE:
            op: Op = ops.Opaque(kind_of(call.op_type))
        else:
            op = ops.Uncounted(f"{name} of unknown size" if call.op_type in RULES else name)
        return self._add(
            call, NodeTranslation(op, call.with_weights(3) if op.kind == "batchnorm" else call.with_learned())
        )

    def _add_all(self, call: OnnxNode, steps: list[NodeTranslation]) -> list[OnnxValue]:
        """Each gives results of its own, unless it goes on from the result of the one before."""
        results: list[OnnxValue] = []
        for said in steps:
            if PREVIOUS in said.operands:
                so_far = results.pop().tensor()
                said = said._replace(operands=[so_far if each is PREVIOUS else each for each in said.operands])
            results += self._add(call, said)
        return results

    def _add(self, call: OnnxNode, said: NodeTranslation) -> list[OnnxValue]:
        inputs = [tensor for tensor in said.operands if tensor]
        is_masking = said.op.kind in MASKING_OPS - {"matmul"}
        if is_masking and any(operand.hides_keys(said.op.kind == "mul") for operand in call.present):
            for tensor in inputs:
                tensor.hides_keys |= tensor.is_constant
        shapes = said.shapes
        if shapes is None and not said.is_inferred and (own := said.op.shape(*said.operands)) is not None:
            shapes = [own]
        if shapes is None:
            found = [(value.element_type, value.shape) for value in call.inferred]
        else:
            data = next((operand for operand in call.present if operand.activation), call.present[0])
            found = [(data.element_type, shape) for shape in shapes]
            if len(call.node.output) > len(shapes) and not isinstance(said.op, ops.Slice):  # such as dropout's mask
                found += [(value.element_type, value.shape) for value in call.inferred[len(shapes) :]]
        if isinstance(said.op, ops.Pool):
            found[1:] = [(TensorProto.INT64, shape) for _, shape in found[1:]]
        if own_type := call.own_output_type:
            found = [(own_type, shape) for _, shape in found]
        results = []
        is_constant = all(tensor.is_constant for tensor in inputs) and not isinstance(said.op, ops.Opaque)
        for number, (element_type, shape) in enumerate(found):
            if shape is None and (info := self.declared.get(call.node.output[number])):
                element_type, shape = info.type.tensor_type.elem_type, self._declared_shape(info)
            if is_constant or (call.op_type == "DynamicQuantizeLinear" and number):
                results.append(OnnxValue(element_type, shape))
                results[-1].is_scale = not is_constant
                continue
            results.append(_activation(element_type, shape))
            results[-1].is_reshaped = call.op_type == "Reshape"
            if shape is None and call.node.output[number]:
                results[-1].other_type = call.inferred[number].other_type
                self.unsized = self.unsized or call.node.name or call.node.op_type
        # An LSTM may leave out its first result, and then does not make it.
        named = [value for value, name in zip(results, (*call.node.output, *"." * len(results))) if name]
        outputs = tuple(value.tensor() for value in named or results if not value.is_scale)
        view_of = inputs[0] if said.op.is_view and not inputs[0].is_constant else None
        self.builder.add_seen(said.op, said.operands, outputs, Origin("", call.op_type), view_of)
        self.sources.append(call.node)
        return results

    def _declared_shape(self, info: onnx.ValueInfoProto) -> Shape | None:
        sizes = declared_shape(info)
        known = [self.named_sizes.get(size) if isinstance(size, str) else size for size in sizes or ()]
        return None if sizes is None or None in known else tuple(known)

    def _control_flow(self, call: OnnxNode, scope: Scope) -> list[OnnxValue]:
        """What runs inside depends on the data, so any products there are flagged, not guessed."""
        inner = list(nested_nodes([call.node]))[1:]
        standards = [standard_for(node.domain, node.op_type) for node in inner]
        is_free = all(standard and standard.op_type in FREE | _CONTROL_FLOW for standard in standards)
        captured = [
            scope[name] for name in dict.fromkeys(name for node in inner for name in node.input) if name in scope
        ]
        own = [
            OnnxValue.stored(proto)
            for node in (call.node, *inner)
            for graph in subgraphs_of(node)
            for proto in graph.initializer
        ]
        inputs = [value.tensor(value.looks_learned) for value in (*call.present, *captured)]
        inputs += [value.tensor(is_weight=True) for value in own if "float" in value.dtype and value.elements > 1]
        call.inferred = [OnnxValue(0, None) for _ in call.node.output]
        return self._add(call, NodeTranslation((ops.Opaque if is_free else ops.Uncounted)(call.op_type), inputs))

    def _either_branch(self, call: OnnxNode, scope: Scope) -> list[OnnxValue]:
        """The data decides. Only one branch may fit the shapes; if both do, the costlier one is an upper bound."""
        kept, tried, failure = len(self.nodes), [], None
        before = self.unsized
        for graph in subgraphs_of(call.node):
            try:
                results = self._walk(graph, ChainMap({}, scope))
                tried.append(_Branch(self.nodes[kept:], self.sources[kept:], results, self.unsized))
            except ConvcostError as error:
                failure = error
            del self.nodes[kept:], self.sources[kept:]
            self.unsized = before
        if not tried:
            raise failure or ValueError("it has no branches")
        chosen = max(tried, key=lambda branch: branch.cost)
        if len({tuple(value.shape for value in branch.results) for branch in tried}) > 1 and not chosen.cost[1]:
            return self._control_flow(call, scope)  # what follows may cost more after either
        self.took_a_branch |= len({branch.cost for branch in tried}) > 1
        self.nodes += chosen.nodes
        self.sources += chosen.sources
        self.unsized = chosen.unsized
        is_decided = len(tried) == 1
        return [
            value if is_decided or value.activation else OnnxValue(value.element_type, value.shape)
            for value in chosen.results
        ]


class _Branch(NamedTuple):
    nodes: list[Node]
    sources: list[onnx.NodeProto]
    results: list[OnnxValue]
    unsized: str

    @property
    def cost(self) -> tuple[bool, int]:
        """An op with no rule may cost any amount."""
        return not all(node.op.is_counted for node in self.nodes), sum(node.macs for node in self.nodes)


def _activation(element_type: int, shape: Shape | None) -> OnnxValue:
    value = OnnxValue(element_type, shape)
    value.activation = Tensor(shape or (), value.dtype)
    return value
