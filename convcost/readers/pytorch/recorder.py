"""Records the operators that a model runs.

With autograd's dispatch switched off, torch hands over `linear`, `lstm` and `scaled_dot_product_attention` whole,
before it lowers them for a device. Composite operators that have no rule are lowered here, and their parts recorded.
"""

import sys
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from convcost.graph import Graph, Port, Tensor, ops
from convcost.readers.pytorch import internals
from convcost.readers.pytorch.disguise import Disguise
from convcost.readers.pytorch.execution import Depth, Executor
from convcost.readers.pytorch.inputs import Arguments
from convcost.readers.pytorch.nesting import named_tensors
from convcost.readers.pytorch.operators import as_constructed, is_jagged, operator_of, tensors_in
from convcost.readers.pytorch.rules import OperatorCall, Translation, find_rule, reads_values
from convcost.readers.pytorch.rules.training import as_fused_attention_gives_it, find_training_rule
from convcost.readers.pytorch.scopes import Scopes
from convcost.readers.pytorch.subject import ModelCopy
from convcost.readers.pytorch.values import Values, dtype_name, stored_entries
from convcost.readers.pytorch.writer import NodeWriter

_OUTSIDE_TORCH = "The data leaves torch on its way to the output, so the field is unknown and memory a lower bound."
_FIXED_MODE = "An exported program keeps the mode that it was exported in, so its dropout and norms may be off."
_NO_PARAMETERS = "It has no parameters: its weights are buffers or constants, as in a frozen model."


class Recorder(internals.TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, copy: ModelCopy, depth: Depth, keeps_constants: bool = False, in_training: bool = False) -> None:
        super().__init__()
        self._copy = copy
        self._values = Values(copy.modules, copy.cloned)
        self._data_dependent = False
        self._has_fixed_mode = False
        self.scopes = Scopes(copy.module, copy.modules)
        self.executor = Executor(depth, copy.home, self._values.is_callers)
        self.writer = NodeWriter(self._values, self.scopes, keeps_constants, in_training)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # compiling is off while we record, and the guard would import dynamo, which takes a second

    def record(self, arguments: Arguments, name: str) -> Graph:
        inputs = []
        for path, tensor in arguments.tensors():
            inputs.append(Port(path, Tensor(tuple(tensor.shape), dtype_name(tensor.dtype), stored_entries(tensor))))
            self._values.assign(tensor, inputs[-1].tensor)
        outputs = self._run(arguments)
        if self.scopes.ran_in_another_thread or self._values.was_made_unseen():
            self.writer.add("", ops.Uncounted("another thread"), (), (Tensor(()),))
        has_left_torch = bool(inputs and outputs) and all(port.tensor.is_constant for port in outputs)
        warnings = []
        if has_left_torch:
            outputs = [port._replace(tensor=self._untraced(inputs, port.tensor)) for port in outputs]
            warnings.append(_OUTSIDE_TORCH)
        nodes = self.writer.builder.nodes
        used = {weight for node in nodes for tensor in node.inputs for weight in tensor.parameters}
        idle = self._values.idle_parameters(self._copy.module, used)
        if not (used or idle) and any(node.op.window and node.inputs[-1].is_constant for node in nodes):
            warnings.append(_NO_PARAMETERS)
        if self.writer.watch:
            self._values.name_parameters(self._copy.module)
        if self._has_fixed_mode:
            warnings.append(_FIXED_MODE)
        self.writer.name_nodes()
        return self.writer.builder.finish(
            name,
            inputs,
            outputs,
            idle_parameters=tuple(idle),
            warnings=tuple(warnings),
            has_fixed_mode=self._has_fixed_mode,
            has_unknown_sizes=has_left_torch,
            data_dependent=self._data_dependent,
            asks_about_its_run=self._data_dependent or self.executor.was_asked_for_device,
        )

    def _untraced(self, inputs: list[Port], constant: Tensor) -> Tensor:
        result = Tensor(constant.shape, constant.dtype)
        self.writer.add("", ops.Opaque("untraced"), [port.tensor for port in inputs], (result,))
        return result

    def _run(self, arguments: Arguments) -> list[Port]:
        has_gradients = self.executor.depth is Depth.GRADIENTS
        watch = self.writer.watch
        with ExitStack() as stack:
            # Not inference mode: a tensor that the model caches must still serve the caller's next training step.
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.set_grad_enabled(has_gradients or watch is not None))
            if not has_gradients:
                stack.enter_context(internals.below_autograd())
            stack.enter_context(self.scopes.following())
            with Disguise(self.executor, self._read, watch), self:
                if watch:
                    watch.outermost = sys._getframe()
                    self._has_fixed_mode = not self._copy.train()
                else:
                    self._copy.evaluate()
                self.writer.start_again()  # folding an adapter into its weight is done once, not for each input
                result = arguments.call(self._copy.entry)
        self.executor.require(self.executor.needed)  # a bare `except` may have caught the first request
        if self.executor.met_failure:
            self.executor.require(Depth.VALUES)
        return [Port(path or "output", self.writer.current(each).tensor) for path, each in named_tensors(result, "")]

    def _read(self, tensor: torch.Tensor) -> torch.Tensor:
        """The model takes a tensor's values out of torch."""
        with internals.without_dispatch_modes():
            self._data_dependent |= not self.writer.current(tensor).tensor.is_constant
            return self.executor.readable(tensor)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with internals.without_function_modes():  # `Disguise` is for the model, and TorchScript comes here past it
            try:
                if types and is_jagged(types):
                    return self._dispatch_jagged(func, args, kwargs or {})
                return self._dispatch(func, args, kwargs or {})
            except RuntimeError:
                self.executor.met_failure = True
                raise

    def _dispatch_jagged(self, func: Any, args: Any, kwargs: Any) -> Any:
        self.executor.require(Depth.VALUES)
        if func is torch.ops.aten.layer_norm.default:  # torch 2.6 has only its lowered form for them
            with self:
                return func.decompose(*args, **kwargs)
        return NotImplemented  # it then runs plain operators on its rows, and those come here

    def _dispatch(self, func: Any, args: Any, kwargs: Any) -> Any:
        tensors = tensors_in((*args, *kwargs.values()) if kwargs else args)
        if isinstance(func, internals.HigherOrderOperator):
            self.executor.require(Depth.VALUES)
            result = func(*args, **kwargs)
            self.writer.write(func.name(), Translation(ops.Uncounted(func.name()), tensors, tensors_in([result])))
            return result
        operator = operator_of(func)
        if operator.name == "_has_compatible_shallow_copy_type":  # `a.data = b`, where `a` may still be lazy
            if self.writer.current(args[1]).tensor.is_masked:
                self._values.of(args[0]).tensor.is_masked = True
            return func(*args)
        if operator.name == "detach" and torch.nn.parameter.is_lazy(args[0]):
            return func(*args)
        arguments = operator.bind(args, kwargs)
        watch = self.writer.watch
        rule = (find_training_rule if watch else find_rule)(operator, arguments)
        if rule is None:
            with self:
                if watch and operator.qualified_name == "istft":  # Python's version has an envelope for each signal
                    return internals.lowered_natively(func, *args, **kwargs)
                return func.decompose(*args, **kwargs)
        if watch:
            watch.look_at_caller()
        if operator.name == "lift_fresh":
            self.writer.note_fresh(tensors[0])
        before = list(map(self.writer.current, tensors))
        written = operator.written(arguments)
        changed = written + operator.updated_in_passing(arguments)
        result = as_constructed(operator, self.executor.run(operator, args, kwargs, tensors, before, changed))
        if watch and operator.name == "scaled_dot_product_attention":
            result = as_fused_attention_gives_it(result, tensors[0])
        if reads_values(operator, tensors) and not all(value.tensor.is_constant for value in before):
            self._data_dependent = True
        if watch and written and watch.overlooks(written[0], tensors):
            return result
        outputs = [result] if type(result) is torch.Tensor else tensors_in([result]) or written
        if outputs and (operator.returns_written or not tensors or outputs is written or outputs[0] is not tensors[0]):
            said = rule(OperatorCall(operator, arguments, tensors, outputs, partial(self._packed_weights, args)))
            for translation in said if type(said) is list else [said]:
                self.writer.write(operator.name, translation, written, operator.may_alias)  # type: ignore[arg-type]
        return result

    def _packed_weights(self, args: Any) -> list[Tensor]:
        packs = [each for each in args if isinstance(each, torch.ScriptObject)]
        return self._values.packed_weights(self.scopes.stack[-1].module, packs)
