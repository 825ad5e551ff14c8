"""Records the operators that a model runs, as graph nodes.

With autograd's dispatch switched off, torch hands over `linear`, `lstm` and `scaled_dot_product_attention` whole,
before it lowers them for a device. Composite operators that have no rule are lowered here, and their parts recorded.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from convcost.graph import Graph, Node, Op, Port, Tensor
from convcost.ops import Conv, Opaque, Uncounted
from convcost.readers.pytorch.disguise import Disguise
from convcost.readers.pytorch.execution import Depth, Executor
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.nesting import named_tensors
from convcost.readers.pytorch.operators import as_constructed, operator_of, tensors_in
from convcost.readers.pytorch.rules import Call, Step, find_rule, reads_values
from convcost.readers.pytorch.scopes import Scope, Scopes
from convcost.readers.pytorch.shapes import shares_memory
from convcost.readers.pytorch.subject import Copy
from convcost.readers.pytorch.values import Value, Values, dtype_name, stored_entries

_ASSIGN = Opaque("assign")


class Recorder(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, copy: Copy, depth: Depth) -> None:
        super().__init__()
        self.scopes = Scopes(copy.module, copy.modules)
        self._copy = copy
        self._values = Values(copy.modules, copy.cloned)
        self.executor = Executor(depth, copy.home, self._values.is_callers)
        self._nodes: list[tuple[Scope, str, Op, tuple[Tensor, ...], tuple[Tensor, ...]]] = []
        self._data_dependent = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # compiling is off while we record, and the guard would import dynamo, which takes a second

    def record(self, arguments: Arguments, name: str) -> Graph:
        inputs = []
        for path, tensor in arguments.tensors():
            inputs.append(Port(path, Tensor(tuple(tensor.shape), dtype_name(tensor.dtype))))
            inputs[-1].tensor.stored = stored_entries(tensor)
            self._values.assign(tensor, inputs[-1].tensor)
        outputs = self._run(arguments)
        warnings = self._flag_what_was_missed(inputs, outputs)
        names = self.scopes.name_nodes([(scope, op.kind) for scope, _, op, _, _ in self._nodes])
        nodes = tuple(Node(name, *node[2:]) for name, node in zip(names, self._nodes))
        used = {weight for node in nodes for tensor in node.inputs for weight in tensor.parameters}
        idle = self._values.idle_parameters(self._copy.module, used)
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

    def _run(self, arguments: Arguments) -> list[Port]:
        has_gradients = self.executor.depth is Depth.GRADIENTS
        with ExitStack() as stack:
            # Not inference mode: a tensor that the model caches must still serve the caller's next training step.
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(has_gradients))
            if not has_gradients:
                stack.enter_context(torch._C._AutoDispatchBelowAutograd())
            stack.enter_context(self.scopes.following())
            with Disguise(self.executor, self._read), self:
                self._copy.evaluate()
                self._nodes.clear()  # folding an adapter into its weight is done once, not for each input
                result = arguments.call(self._copy.entry)
        self.executor.require(self.executor.needed)  # a bare `except` may have caught the first request
        if self.executor.met_failure:
            self.executor.require(Depth.VALUES)
        return [Port(path or "output", self._current(tensor).tensor) for path, tensor in named_tensors(result, "")]

    def _read(self, tensor: torch.Tensor) -> torch.Tensor:
        """The model takes a tensor's values out of torch."""
        with _disable_current_modes():
            value = self._current(tensor)
            self._data_dependent |= not value.tensor.is_constant
            return self.executor.readable(tensor)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():  # `Disguise` is for the model, and TorchScript comes here past it
            try:
                return self._dispatch(func, types, args, kwargs or {})
            except RuntimeError:
                self.executor.met_failure = True
                raise

    def _dispatch(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        if isinstance(func, torch._ops.HigherOrderOperator):
            self.executor.require(Depth.VALUES)
            result = func(*args, **kwargs)
            self._add(func.name(), Step(Uncounted(func.name()), tensors, tensors_in([result])))
            return result
        if types and any(kind.__name__ == "NestedTensor" for kind in types):
            self.executor.require(Depth.VALUES)
            if operator_of(func).name == "layer_norm":  # torch 2.6 has only its lowered form for them
                with self:
                    return func.decompose(*args, **kwargs)
            return NotImplemented  # it then runs plain operators on its rows, and those come here
        operator = operator_of(func)
        if operator.name == "_has_compatible_shallow_copy_type":  # `a.data = b`, where `a` may still be lazy
            self._current(args[1])
            return func(*args)
        if operator.name == "detach" and torch.nn.parameter.is_lazy(args[0]):
            return func(*args)
        arguments = operator.bind(args, kwargs)
        rule = find_rule(operator, arguments)
        if rule is None:
            with self:
                return func.decompose(*args, **kwargs)
        if operator.name == "lift_fresh":
            self._values.of(tensors[0], is_fresh=True)
        before = [self._current(tensor) for tensor in tensors]
        written = operator.written(arguments)
        changed = written + operator.updated_in_passing(arguments)
        result = as_constructed(operator, self.executor.run(operator, args, kwargs, tensors, before, changed))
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
        if self.scopes.ran_in_another_thread or self._values.was_made_unseen():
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
                # A weight that is overwritten is still that weight.
                outputs.append(Tensor.constant(shape, dtype, (*inputs, shared.tensor) if shared else inputs))
            else:
                view_of = shared.tensor if shared and not shared.tensor.is_constant else None
                outputs.append(Tensor(inputs[0].shape if inputs[0].shape == shape else shape, dtype, view_of))
            outputs[-1].stored = stored_entries(result)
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
    return (tensor.shape, tensor.stride(), tensor.storage_offset()) if tensor.layout is torch.strided else ()
