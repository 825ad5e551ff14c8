"""Holds a model's counts against torch, fvcore, its reference and its gradients."""

import re
import warnings
from collections.abc import Callable, Sequence

import torch

from convcost.backends.torch.network import Network
from convcost.commands.count import Report, count
from convcost.commands.options import Options
from convcost.commands.real_runs import refuse_a_step_too_large, trace_whole
from convcost.commands.verify.fvcore_witness import count_with_fvcore
from convcost.commands.verify.probe import CannotProbe, probe_field
from convcost.commands.verify.reconcile import against_fvcore, against_torch
from convcost.commands.verify.result import Mismatch, ModelVerification, Observation, Tally, Verification
from convcost.commands.verify.torch_witness import count_with_torch
from convcost.commands.verify.training import with_training
from convcost.graph import ops
from convcost.numbers import formatting
from convcost.readers import Model
from convcost.readers.pytorch.execution import Depth
from convcost.readers.pytorch.failures import USER_ERRORS, explain
from convcost.readers.pytorch.inputs import make_arguments
from convcost.readers.pytorch.packed import is_quantized
from convcost.readers.pytorch.process import repeatable
from convcost.readers.pytorch.shapes import META
from convcost.readers.pytorch.subject import ModelCopy
from convcost.readers.pytorch.tracing import trace
from convcost.readers.pytorch.values import stored_entries
from convcost.readers.request import Input, Request

_MOST_BYTES_FOR_FVCORE = 8 * 2**30


def verify_models(
    models: Sequence[tuple[Model, Options]], progress: Callable[[float, float], None] | None
) -> Verification:
    verdicts = []
    for model, options in models:
        with repeatable(), warnings.catch_warnings(action="ignore"):  # torch warns about what the witnesses do
            verdicts.append((_verify_spec if model.can_be_built else _verify_module)(model, options))
        if progress:
            progress(len(verdicts), len(models))
    return Verification(verdicts)


def _ask_fvcore(
    report: Report, make_copy: Callable[[], ModelCopy], inputs: Sequence[Input]
) -> tuple[Tally, list[Mismatch]]:
    try:
        with repeatable():
            copy = make_copy()
            counts = count_with_fvcore(copy, make_arguments(copy, inputs, copy.home))
    except USER_ERRORS as error:
        first_line = str(error).strip().partition("\n")[0]
        return Tally("fvcore", None, {}, f"{type(error).__name__}: {first_line[:160]}"), []
    return against_fvcore(report, counts)


def _with_zero_weights(report: Report) -> ModelCopy:
    """fvcore cannot trace on the meta device. Zeros are much quicker to make than random weights."""
    held = sum(tensor.bytes for node in report.graph.nodes for tensor in node.outputs)
    if report.params * 4 + held > _MOST_BYTES_FOR_FVCORE:
        raise MemoryError(f"running it for real would take over {formatting.byte_size(_MOST_BYTES_FOR_FVCORE)}")
    copy = _without_weights(report)
    copy.module.to_empty(device="cpu")
    for tensor in (*copy.module.parameters(), *copy.module.buffers()):
        tensor.data.zero_()
    return copy


def _without_weights(report: Report) -> ModelCopy:
    """An unevenly padded layer is two modules inside ours. Only the outer one is followed."""
    with torch.device("meta"):
        network = Network(report.as_read)
    modules = dict(network.named_modules())
    return ModelCopy(network, network, [modules[layer.name] for layer in report.layers], set())


def _verify_spec(model: Model, options: Options) -> ModelVerification:
    report = count(model, options)
    graph = report.as_read
    copy = _without_weights(report)
    network = copy.module
    inputs = [Input(port.tensor.shape, port.tensor.dtype) for port in graph.inputs]
    shapes: dict[torch.nn.Module, tuple[int, ...]] = {}
    for module in network.modules():
        module.register_forward_hook(
            lambda module, _, result: shapes.update({module: tuple(getattr(result, "shape", ()))})
        )
    try:
        by_torch = count_with_torch(copy, make_arguments(copy, inputs, META))
    except (RuntimeError, ValueError) as error:
        return ModelVerification(
            report, [], [Observation("torch", f"cannot run it: {error}", False)], _first_bad_layer(report)
        )
    fvcore, mismatches = _ask_fvcore(report, lambda: _with_zero_weights(report), inputs)
    torchs, torch_mismatches, _ = against_torch(report, by_torch)
    mismatches += torch_mismatches
    modules = dict(network.named_modules())
    seen: set[torch.nn.Parameter] = set()
    for layer in report.layers:
        own = set(modules[layer.name].parameters()) - seen
        seen |= own
        if (params := sum(weight.numel() for weight in own)) != layer.params:
            mismatches.append(Mismatch(layer.name, "parameters", layer.params, params, "torch"))
        if shapes[modules[layer.name]] != layer.output_shape:
            mismatches.append(Mismatch(layer.name, "shape", layer.output_shape, shapes[modules[layer.name]], "torch"))
    findings = []
    if not mismatches:
        findings.append(Observation("layers", f"shapes, parameters and MACs of all {len(report.layers):,} agree"))
    findings += _check_fields(report, mismatches)
    if graph.reference and not options.request.inputs:
        findings.append(_check_reference(report, mismatches))
    verdict = ModelVerification(report, [fvcore, torchs], findings, mismatches)
    # On the meta device, attention has no fused kernel, and keeps other tensors.
    has_attention = any(isinstance(node.op, ops.Attention) for node in graph.nodes)
    if has_attention and report.training:
        refuse_a_step_too_large(report)
    return with_training(verdict, lambda: (_with_zero_weights if has_attention else _without_weights)(report), inputs)


def _first_bad_layer(report: Report) -> list[Mismatch]:
    """torch could not run the network: find where its shapes first left ours."""
    with torch.device("meta"):
        modules = dict(Network(report.as_read).eval().named_modules())
        for node in report.as_read.nodes:
            inputs: list[object] = [torch.empty(each.shape) for each in node.inputs if not each.is_constant]
            try:
                shape: object = tuple(modules[node.name](*inputs or [report.graph.batch]).shape)
            except (RuntimeError, ValueError):
                shape = "an error"
            if shape != node.output.shape:
                return [Mismatch(node.name, "shape", node.output.shape, shape, "torch")]
    return []


def _check_fields(report: Report, mismatches: list[Mismatch]) -> list[Observation]:
    """The widest layer, and each output that has a local field."""
    widest = [layer for layer in report.layers if layer.field.size == report.field.size and layer.output_shape[2:]][:1]
    targets = {port.tensor: (port.name, f) for port, f in zip(report.graph.outputs, report.output_fields)}
    targets = {layer.node.outputs[0]: (layer.name, layer.field) for layer in widest} | targets
    confirmed, findings = [], []
    for tensor, (name, field) in targets.items():
        if field.size is None or len(tensor.shape) == 2:
            continue
        try:
            with torch.enable_grad():
                measured = probe_field(report.as_read, tensor, field.size)
        except CannotProbe as reason:
            findings.append(Observation("field", f"not probed at {name}: {reason}", None))
            continue
        is_within = measured is not None and all(a <= b for a, b in zip(measured, field.size))
        if measured == field.size or (is_within and not field.exact):
            confirmed.append(f"{formatting.shape(measured or ())} at {name}")
        else:
            mismatches.append(Mismatch(name, "receptive field", field.size, measured, "gradients"))
    if confirmed:
        findings.insert(0, Observation("field", f"gradients give {formatting.listed(confirmed, 5)}"))
    return findings


def _check_reference(report: Report, mismatches: list[Mismatch]) -> Observation:
    name = report.graph.reference
    inputs = tuple(Input(port.tensor.shape) for port in report.graph.inputs)
    traced = trace(name, name, Request(inputs, None, {}))
    module = traced.subject.without_weights().to("meta")
    copy = ModelCopy.of_our_own(module)
    idle = sum(weight.elements for _, weight in traced.graph.idle_parameters)
    params = sum(weight.numel() for weight in module.parameters()) - idle
    macs = sum(each.counted for each in count_with_torch(copy, make_arguments(copy, inputs, META)).values())
    figures = ("parameters", report.params, params), ("MACs", report.macs, macs)
    wrong = [Mismatch("total", figure, ours, theirs, name) for figure, ours, theirs in figures if ours != theirs]
    mismatches += wrong
    left_out = f", leaving out {formatting.exact(idle)} parameters that do not run" if idle else ""
    return Observation(
        "reference", f"{name} has {'other' if wrong else 'the same'} parameters and MACs{left_out}", not wrong
    )


def _verify_module(model: Model, options: Options) -> ModelVerification:
    traced, report = trace_whole(model, options, "verify runs a spec or a torch model")
    refuse_a_step_too_large(report)
    with traced.subject.imports():
        with repeatable():
            copy = traced.subject.with_weights()
            arguments = make_arguments(copy, traced.inputs, copy.home)
            before = set(copy.module.parameters())
            try:
                by_torch = count_with_torch(copy, arguments, traced.depth is Depth.GRADIENTS)
            except USER_ERRORS as error:
                raise explain(error, f"Running {model.name} for real failed") from error
        # Its `eval` may fold weights together, and its first run may make some.
        after = set(copy.module.parameters())
        others = {weight for each in by_torch.values() for weight in each.weights} - before - after  # not registered
        lists = before, after, before | others, after | others
        params = [] if _has_packed_weights(copy) else list(map(_real_numbers, lists))
        del copy, arguments, before, after, lists
        fvcore, mismatches = _ask_fvcore(report, traced.subject.with_weights, traced.inputs)
    torchs, torch_mismatches, unconfirmed = against_torch(report, by_torch)
    mismatches += torch_mismatches
    if params and report.params not in params:
        mismatches.append(Mismatch("total", "parameters", report.params, params[0], "torch"))
    findings = []
    if not (mismatches or unconfirmed):
        costly = sum(1 for layer in report.layers if layer.macs)
        findings.append(Observation("layers", f"torch confirms the MACs of all {costly:,} that have any"))
    if not params:
        findings.append(Observation("parameters", "not checked: torch does not list packed weights", None))
    if report.field.size:
        findings.append(Observation("field", "not checked: only a spec has a probe build", None))
    if not report.complete:
        findings.append(
            Observation("uncounted", f"{formatting.listed(report.uncounted)}: the MACs are a lower bound", False)
        )
    verdict = ModelVerification(report, [fvcore, torchs], findings, mismatches, unconfirmed)
    with traced.subject.imports():
        return with_training(verdict, traced.subject.with_weights, traced.inputs)


def _has_packed_weights(copy: ModelCopy) -> bool:
    for module in copy.modules:
        if is_quantized(module) or any(isinstance(each, torch.ScriptObject) for each in vars(module).values()):
            return True
        if isinstance(module, torch.jit.ScriptModule) and re.match("Mkldnn|.*PackedParams", module.original_name):
            return True
    return False


def _real_numbers(weights: set[torch.nn.Parameter]) -> int:
    sized = [weight for weight in weights if not torch.nn.parameter.is_lazy(weight)]
    return sum((stored_entries(weight) or weight.numel()) * (2 if weight.is_complex() else 1) for weight in sized)
