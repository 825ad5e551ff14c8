"""Turns what the rules say about each operator into nodes, through views and writes in place."""

from collections.abc import Sequence

import torch

from convcost.graph import Op, Origin, Tensor, ops
from convcost.graph.builder import Builder
from convcost.readers.masks import MASKING_OPS, hides_keys, may_be_a_mask
from convcost.readers.pytorch.gradients import GradientWatch
from convcost.readers.pytorch.rules import Translation
from convcost.readers.pytorch.scopes import ModuleCall, Scopes
from convcost.readers.pytorch.shapes import shares_memory
from convcost.readers.pytorch.values import TracedValue, Values, dtype_name, stored_entries

_ASSIGN = ops.Opaque("assign")
_FRESH = ops.Opaque("constant")
_MASKING = {"mul", "masked_fill", "where"}


class NodeWriter:
    def __init__(self, values: Values, scopes: Scopes, keeps_constants: bool, in_training: bool) -> None:
        self.builder = Builder()
        self.watch = GradientWatch(self.builder.nodes, lambda each: values.of(each).tensor) if in_training else None
        self.constants: dict[Tensor, torch.Tensor] = {}  # with `keeps_constants`: the values of those that nodes read
        self._keeps_constants = keeps_constants
        self._values = values
        self._scopes = scopes
        self._calls: list[ModuleCall] = []  # of each node

    def start_again(self) -> None:
        self.builder.nodes.clear()
        self._calls.clear()

    def name_nodes(self) -> None:
        self.builder.name_nodes(self._scopes.name_nodes(self._calls, [node.op.kind for node in self.builder.nodes]))
        if self.watch:
            self.watch.note_lifetimes()

    def write(
        self, operator: str, said: Translation, written: Sequence[torch.Tensor] = (), may_alias: bool = False
    ) -> None:
        value_of = self._values.of
        operands = [each if each is None or type(each) is Tensor else value_of(each).tensor for each in said.operands]  # type: ignore[arg-type]
        inputs: list[Tensor] = list(filter(None, operands))
        is_constant = all([tensor.is_constant for tensor in inputs])  # noqa: C419 (quicker for so few)
        if len(inputs) > 1 and said.op and said.op.kind in MASKING_OPS:
            _note_masks(said, operands)
        outputs = []
        view_of = None
        for result in said.outputs:
            if isinstance(result, Tensor):  # between two ops of one operator
                result.is_constant = is_constant
                result.parameters = Tensor.constant((), made_from=inputs).parameters if is_constant else ()
                outputs.append(result)
                continue
            is_written = bool(written) and any(result is target for target in written)
            shared = self._viewed(result, said) if may_alias or self.watch else None
            if is_written:
                shared = value_of(result)
            memory = shared.memory if shared else None
            if said.op is None and inputs and not is_written:  # the same values under another name
                self._values.assign(result, inputs[0], memory)
                continue
            shape, dtype = tuple(result.shape), dtype_name(result.dtype)
            if is_constant:  # a weight that is overwritten is still that weight
                output = Tensor.constant(shape, dtype, [*inputs, shared.tensor] if shared else inputs)
                output.is_masked |= said.op is not None and _is_masking(said.op, inputs)
            else:
                output = Tensor(inputs[0].shape if inputs[0].shape == shape else shape, dtype)
            if shared and not outputs and (self.watch or not shared.tensor.is_constant):
                view_of = shared.tensor
            output.stored = stored_entries(result)
            outputs.append(output)
            value = self._values.assign(result, output, memory)
            # An activation in place leaves what the other views depend on as it was.
            if shared and is_written and (is_constant or any(tensor is not shared.tensor for tensor in inputs)):
                value.note_write(_layout(result))
        if outputs and (said.op or self.watch):
            self.add(operator, said.op or _FRESH, operands, outputs, view_of, said.outputs[0])
            for given, operand in zip(said.operands, operands) if self._keeps_constants else ():
                if operand and operand.is_constant and isinstance(given, torch.Tensor):
                    self.constants.setdefault(operand, given.clone())

    def note_fresh(self, tensor: torch.Tensor) -> None:
        """It was just made from Python's numbers. In training that is new memory, which autograd may keep."""
        value = self._values.of(tensor, is_fresh=True)
        if self.watch:
            self.add("lift_fresh", _FRESH, (), (value.tensor,), result=tensor)

    def _viewed(self, result: torch.Tensor, said: Translation) -> TracedValue | None:
        data = said.operands[0] if said.operands else None
        return self._values.of(data) if isinstance(data, torch.Tensor) and shares_memory(result, data) else None

    def add(
        self,
        operator: str,
        op: Op,
        operands: Sequence[Tensor | None],
        outputs: Sequence[Tensor],
        view_of: Tensor | None = None,
        result: object = None,
    ) -> None:
        """Work on constants alone is no layer, unless it may hold products. But in training, autograd follows it."""
        if self.watch or not outputs[0].is_constant or op.multiplies or not op.is_counted:
            scope = self._scopes.stack[-1]
            scope.nodes += 1
            self._calls.append(scope)
            origin = Origin(scope.path, operator)
            if self.watch:
                origin = self.watch.origin._replace(module=scope.path, operator=operator)
                if operator == "detach" and not origin.own_backward:
                    origin = origin._replace(stops_gradients=True)
            node = self.builder.add_seen(op, operands, outputs, origin, view_of)
            if self.watch:
                self.watch.follow(node, result)

    def current(self, tensor: torch.Tensor) -> TracedValue:
        """Its value, after whatever has been written to its memory through other views."""
        value = self._values.of(tensor)
        if value.seen_writes == len(value.memory):
            return value
        unseen = value.memory[value.seen_writes :]
        if unseen[-1].layout == _layout(tensor):
            return self._values.assign(tensor, unseen[-1].tensor, value.memory)
        inputs = (value.tensor, *(write.tensor for write in unseen))
        shape, dtype = value.tensor.shape, value.tensor.dtype
        if all(each.is_constant for each in inputs):
            updated = Tensor.constant(shape, dtype, inputs)
            updated.is_masked = True  # as after `weight.data[:, :, 2:] = 0`
        else:
            updated = Tensor(shape, dtype)
        view_of = value.tensor if self.watch or not value.tensor.is_constant else None
        self.add("assign", _ASSIGN, inputs, (updated,), view_of)
        return self._values.assign(tensor, updated, value.memory)


def _note_masks(said: Translation, operands: Sequence[Tensor | None]) -> None:
    assert said.op is not None
    first = {"matmul": 2, "attention": 3}.get(said.op.kind, 0)  # these have their mask after their factors
    for given, operand in zip(said.operands[first:], operands[first:]):
        if not (isinstance(given, torch.Tensor) and operand and not given.is_meta and may_be_a_mask(operand.shape)):
            continue
        is_flag = given.dtype is torch.bool or said.op.kind == "mul"
        is_plain = given.layout is torch.strided and not (given.is_quantized or given.is_complex())
        if is_plain and not operand.parameters and (operand.is_constant or said.op.kind != "mul"):
            operand.hides_keys |= hides_keys(given, is_flag)


def _is_masking(op: Op, inputs: Sequence[Tensor]) -> bool:
    """A weight times a buffer that varies over the kernel, as in PixelCNN or after pruning."""
    if op.kind in ("tril", "triu", "pad"):
        return True
    varying = [tensor for tensor in inputs if max(tensor.shape[-2:], default=1) > 1]
    return op.kind in _MASKING and (len(varying) > 1 or any(not tensor.parameters for tensor in varying))


def _layout(tensor: torch.Tensor) -> tuple[object, ...]:
    return (tensor.shape, tensor.stride(), tensor.storage_offset()) if tensor.layout is torch.strided else ()
