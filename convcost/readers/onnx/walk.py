"""Walks an ONNX graph in order, working out each value's shape and each node's op."""

from collections import ChainMap
from collections.abc import Iterator, MutableMapping

import onnx
from onnx import TensorProto

from convcost.errors import ConvcostError
from convcost.graph import Graph, Op, Origin, Port, Tensor, ops
from convcost.graph.builder import Builder
from convcost.numbers import formatting
from convcost.numbers.exact import Shape
from convcost.readers.masks import MASKING_OPS
from convcost.readers.onnx import constants
from convcost.readers.onnx.dialects import Standard, standard_for
from convcost.readers.onnx.file import declared_shape, input_shapes
from convcost.readers.onnx.names import module_of, name_onnx_nodes
from convcost.readers.onnx.node import NodeTranslation, OnnxNode, Unknowable
from convcost.readers.onnx.rules import FREE, RULES, kind_of
from convcost.readers.onnx.values import OnnxValue
from convcost.readers.request import Request

Scope = MutableMapping[str, OnnxValue]
_OUTPUT_TYPES = {"int32": TensorProto.INT32, "float": TensorProto.FLOAT}
_MERGES = {"Add", "Sub", "Mul", "Div", "Sum", "Where", "Concat"}
_CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap"}


class Walker:
    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        self.model = model
        self.name = name
        self.opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=1)
        self.builder = Builder()
        self.nodes = self.builder.nodes
        self.declared: dict[str, onnx.ValueInfoProto] = {}
        self.named_sizes: dict[str, int] = {}
        self.unsized = ""  # the first node whose result has no known size

    def read(self, request: Request) -> Graph:
        graph = self.model.graph
        stored = {tensor.name for tensor in graph.initializer}
        infos = [info for info in graph.input if info.name not in stored]
        shapes, self.named_sizes = input_shapes(infos, request, self.name)
        scope: dict[str, OnnxValue] = {}
        for info, shape in zip(infos, shapes):
            scope[info.name] = _activation(info.type.tensor_type.elem_type, shape)
        # The shapes that the file declares hold only for the inputs that it declares.
        if all(self._declared_shape(info) == shape for info, shape in zip(infos, shapes)):
            self.declared = {info.name: info for info in (*graph.value_info, *graph.output)}
        inputs = tuple(Port(info.name, scope[info.name].tensor()) for info in infos)
        results = self._walk(graph, scope)
        self.builder.name_nodes(name_onnx_nodes(self.nodes))
        outputs = [Port(info.name, value.tensor()) for info, value in zip(graph.output, results)]
        return self.builder.finish(
            self.name,
            inputs,
            outputs,
            warnings=self._warnings(),
            has_unknown_sizes=bool(self.unsized),
            was_exported=True,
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
        for node in graph.node:
            operands = [self._find(name, scope) if name else None for name in node.input]
            try:
                results = self._run(node, operands, scope)
            except (ConvcostError, ValueError, LookupError, TypeError, ArithmeticError) as error:
                shapes = formatting.listed(
                    formatting.shape(o.shape) for o in operands if o and o.activation and o.shape
                )
                cause = error if isinstance(error, ConvcostError | ValueError) else f"it is malformed ({error!r})"
                raise ConvcostError(
                    f"{self.name}: the {node.op_type} node '{node.name}' fails on {shapes or 'its inputs'}: {cause}. "
                    "Check --input and --batch against the sizes that the file was exported for."
                ) from None
            # Optional results that we do not model, such as dropout's mask.
            results += [OnnxValue(0, None)] * (len(node.output) - len(results))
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
                return [v for each in (said if isinstance(said, list) else [said]) for v in self._add(call, each)]
        except Unknowable:
            pass
        if call.op_type in FREE:
            op: Op = ops.Opaque(kind_of(call.op_type))
        else:
            op = ops.Uncounted(f"{name} of unknown size" if call.op_type in RULES else name)
        return self._add(
            call, NodeTranslation(op, call.with_weights(3) if op.kind == "batchnorm" else call.with_learned())
        )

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
        if (call.node.op_type != call.op_type and call.op_type) or call.standard.output_type != "same":
            own_type = _OUTPUT_TYPES.get(call.standard.output_type, call.present[0].element_type)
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
        outputs = tuple(value.tensor() for value in results if not value.is_scale)
        view_of = inputs[0] if said.op.is_view and not inputs[0].is_constant else None
        self.builder.add_seen(said.op, said.operands, outputs, Origin(module_of(call.node), call.op_type), view_of)
        return results

    def _declared_shape(self, info: onnx.ValueInfoProto) -> Shape | None:
        sizes = declared_shape(info)
        known = [self.named_sizes.get(size) if isinstance(size, str) else size for size in sizes or ()]
        return None if sizes is None or None in known else tuple(known)

    def _control_flow(self, call: OnnxNode, scope: Scope) -> list[OnnxValue]:
        """What runs inside depends on the data, so any products there are flagged, not guessed."""
        inner = list(_nested_nodes(call.node))
        standards = [standard_for(node.domain, node.op_type) for node in inner]
        is_free = all(standard and standard.op_type in FREE | _CONTROL_FLOW for standard in standards)
        captured = [
            scope[name] for name in dict.fromkeys(name for node in inner for name in node.input) if name in scope
        ]
        own = [
            OnnxValue.stored(proto)
            for node in (call.node, *inner)
            for graph in _subgraphs(node)
            for proto in graph.initializer
        ]
        inputs = [value.tensor(value.looks_learned) for value in (*call.present, *captured)]
        inputs += [value.tensor(is_weight=True) for value in own if "float" in value.dtype and value.elements > 1]
        shapes = self._branch_shapes(call, scope) if call.op_type == "If" else None
        call.inferred = shapes or [OnnxValue(0, None) for _ in call.node.output]
        return self._add(call, NodeTranslation((ops.Opaque if is_free else ops.Uncounted)(call.op_type), inputs))

    def _branch_shapes(self, call: OnnxNode, scope: Scope) -> list[OnnxValue] | None:
        kept = len(self.nodes)
        first, second = (self._walk(graph, ChainMap({}, scope)) for graph in _subgraphs(call.node))
        del self.nodes[kept:]
        return [OnnxValue(a.element_type, a.shape if a.shape == b.shape else None) for a, b in zip(first, second)]


def _activation(element_type: int, shape: Shape | None) -> OnnxValue:
    value = OnnxValue(element_type, shape)
    value.activation = Tensor(shape or (), value.dtype)
    return value


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _nested_nodes(node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    for graph in _subgraphs(node):
        for inner in graph.node:
            yield inner
            yield from _nested_nodes(inner)
