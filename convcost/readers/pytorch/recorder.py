"""Records the operators that a model runs, as graph nodes.

Under inference mode torch hands over `linear`, `lstm` and `scaled_dot_product_attention` whole, before it lowers
them for a device. Composite operators that have no rule are lowered here, and their parts recorded.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from convcost.graph import Graph, Node, Op, Port, Tensor
from convcost.ops import Conv, Opaque, Uncounted
from convcost.readers.pytorch.execution import Executor, shares_memory
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.nesting import named_tensors
from convcost.readers.pytorch.operators import operator_of, tensors_in
from convcost.readers.pytorch.rules import Call, Step, find_rule, reads_values
from convcost.readers.pytorch.scopes import Scope, Scopes
from convcost.readers.pytorch.values import Value, Values, dtype_name

_ASSIGN = Opaque("assign")


class Recorder(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, modules: Sequence[tuple[str, nn.Module]], on_meta: bool) -> None:
        super().__init__()
        self.scopes = Scopes(modules)
        self._values = Values(modules)
        self._executor = Executor(on_meta)
        self._nodes: list[tuple[Scope, str, Op, tuple[Tensor, ...], tuple[Tensor, ...]]] = []
        self._data_dependent = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # compiling is off while we record, and the guard would import dynamo, which takes a second

    def record(self, module: nn.Module, arguments: Arguments, name: str) -> Graph:
        named = [*zip(arguments.names, arguments.ordered), *arguments.named.items()]
        inputs = []
        for path, tensor in (leaf for key, argument in named for leaf in named_tensors(argument, key)):
            inputs.append(Port(path, Tensor(tuple(tensor.shape), dtype_name(tensor.dtype))))
            self._values.assign(tensor, inputs[-1].tensor)
        with torch.inference_mode():
            try:
                with self.scopes.following(), self:
                    result = arguments.call(module)
            finally:
                self._executor.undo_writes()
            outputs = [
                Port(path or "output", self._current(tensor).tensor) for path, tensor in named_tensors(result, "")
            ]
        warnings = self._flag_what_was_missed(inputs, outputs)
        names = self.scopes.name_nodes([(scope, op.kind) for scope, _, op, _, _ in self._nodes])
        nodes = tuple(Node(name, *node[2:]) for name, node in zip(names, self._nodes))
        used = {weight for node in nodes for tensor in node.inputs for weight in tensor.parameters}
        idle = self._values.idle_parameters(used)
        if not used and not idle and any(isinstance(node.op, Conv) and node.inputs[-1].is_constant for node in nodes):
            warnings += ("It has no parameters: its weights are buffers or constants, as in a frozen model.",)
        return Graph(
            name,
            tuple(inputs),
            nodes,
            tuple(outputs),
            batch=next((port.tensor.shape[0] for port in inputs if len(port.tensor.shape) > 1), 1),
            idle_parameters=tuple(idle),
            origins={name: (node[0].path, node[1]) for name, node in zip(names, self._nodes)},
            warnings=warnings,
            has_unknown_sizes=any(node.op.kind == "untraced" for node in nodes),
            data_dependent=self._data_dependent,
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        if isinstance(func, torch._ops.HigherOrderOperator):
            result = func(*args, **kwargs)
            self._add(func.name(), Step(Uncounted(func.name()), tensors, tensors_in([result])))
            return result
        operator = operator_of(func)
        arguments = operator.bind(args, kwargs)
        rule = find_rule(operator, arguments)
        if rule is None:
            with self:
                return func.decompose(*args, **kwargs)
        before = [self._current(tensor) for tensor in tensors]
        written = operator.written(args, kwargs)
        owned = [t for t in (*written, *operator.updated_in_passing(arguments)) if self._values.of(t).memory.is_owned]
        result = self._executor.run(operator, args, kwargs, tensors, owned)
        if reads_values(operator, tensors) and not all(value.tensor.is_constant for value in before):
            self._data_dependent = True
        outputs = tensors_in([result]) or written
        if outputs and (operator.returns_written or not tensors or outputs is written or outputs[0] is not tensors[0]):
            packs = (each for each in args if isinstance(each, torch.ScriptObject))
            weights = partial(self._values.packed_weights, self.scopes.stack[-1].module, packs)
            steps = rule(Call(operator, arguments, tensors, outputs, weights))
            for step in steps if isinstance(steps, list) else [steps]:
                self._add(operator.name, step, written, operator.may_alias)
        return result

    def _flag_what_was_missed(self, inputs: list[Port], outputs: list[Port]) -> tuple[str, ...]:
        if self.scopes.ran_in_another_thread:
            self._keep("", Uncounted("another thread"), (), (Tensor(()),))
        if not (inputs and outputs and all(port.tensor.is_constant for port in outputs)):
            return ()
        for number, output in enumerate(outputs):
            result = Tensor(output.tensor.shape, output.tensor.dtype)
            self._keep("", Opaque("untraced"), tuple(port.tensor for port in inputs), (result,))
            outputs[number] = output._replace(tensor=result)
        return ("The data leaves torch on its way to the output, so the field is unknown and memory a lower bound.",)

    def _add(self, origin: str, step: Step, written: Sequence[torch.Tensor] = (), may_alias: bool = False) -> None:
        sources = [each for each in step.inputs if isinstance(each, torch.Tensor)]
        inputs = tuple(
            [
                self._values.of(each).tensor if isinstance(each, torch.Tensor) else each
                for each in step.inputs
                if each is not None
            ]
        )
        is_constant = all(tensor.is_constant for tensor in inputs)
        outputs = []
        for result in step.outputs:
            if isinstance(result, Tensor):  # between two steps of one operator
                result.is_constant = is_constant
                result.parameters = Tensor.constant((), made_from=inputs).parameters if is_constant else ()
                outputs.append(result)
                continue
            is_written = any(result is target for target in written)
            base = (
                result if is_written else next((t for t in sources[:1] if may_alias and shares_memory(result, t)), None)
            )
            shared = None if base is None else self._values.of(base)
            memory = shared.memory if shared else None
            if step.op is None and inputs and not is_written:  # the same values under another name
                self._values.assign(result, inputs[0], memory)
                continue
            shape, dtype = tuple(result.shape), dtype_name(result.dtype)
            if is_constant:
                outputs.append(Tensor.constant(shape, dtype, inputs))
            else:
                view_of = shared.tensor if shared and not shared.tensor.is_constant else None
                outputs.append(Tensor(inputs[0].shape if inputs[0].shape == shape else shape, dtype, view_of))
            value = self._values.assign(result, outputs[-1], memory)
            # An activation in place leaves what the other views depend on as it was.
            if shared and is_written and any(tensor is not shared.tensor for tensor in inputs):
                value.layout = _layout(result)
                value.memory.writes.append(value)
                value.seen_writes += 1
        if step.op is not None and outputs:
            self._keep(origin, step.op, inputs, tuple(outputs))

    def _keep(self, origin: str, op: Op, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> None:
        """Work on constants alone is no layer, unless it holds products."""
        if not outputs[0].is_constant or isinstance(op, Uncounted) or op.products(Node("", op, inputs, outputs)):
            scope = self.scopes.stack[-1]
            scope.nodes += 1
            self._nodes.append((scope, origin, op, inputs, outputs))

    def _current(self, tensor: torch.Tensor) -> Value:
        """Its value, after whatever has been written to its memory through other views."""
        value = self._values.of(tensor)
        unseen = value.memory.writes[value.seen_writes :]
        if not unseen:
            return value
        if unseen[-1].layout == _layout(tensor):
            return self._values.assign(tensor, unseen[-1].tensor, value.memory)
        inputs = (value.tensor, *(write.tensor for write in unseen))
        shape, dtype = value.tensor.shape, value.tensor.dtype
        if all(each.is_constant for each in inputs):
            updated = Tensor.constant(shape, dtype, inputs)
        else:
            updated = Tensor(shape, dtype, None if value.tensor.is_constant else value.tensor)
        self._keep("assign", _ASSIGN, inputs, (updated,))
        return self._values.assign(tensor, updated, value.memory)


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset()
