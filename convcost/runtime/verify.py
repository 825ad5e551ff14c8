"""Holds a model's counts against torch, fvcore, its reference and its gradients."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from convcost import phrases
from convcost.counting import Options, count, report_on
from convcost.errors import ConvcostError
from convcost.readers import Model
from convcost.readers.pytorch import trace
from convcost.readers.pytorch.failures import USER_ERRORS, explain
from convcost.readers.pytorch.guard import isolated
from convcost.readers.pytorch.inputs import make_arguments
from convcost.readers.pytorch.loading import is_lazy
from convcost.readers.pytorch.packed import is_quantized
from convcost.readers.request import Input, Request
from convcost.report import Report
from convcost.runtime.network import Network
from convcost.runtime.probe import CannotProbe, probe_field
from convcost.runtime.reconcile import reconcile
from convcost.runtime.witnesses import FvcoreCount, count_with_fvcore, count_with_torch
from convcost.verification import Finding, Mismatch, Tally, Verdict, Verification

_MOST_BYTES_FOR_REAL = 8 * 2**30


def verify_models(
    models: Sequence[tuple[Model, Options]], progress: Callable[[float, float], None] | None
) -> Verification:
    verdicts = []
    for model, options in models:
        if model.kind == "onnx":
            raise ConvcostError(f"verify runs a spec or a torch model, and {model.name} is neither.")
        verdicts.append((_verify_spec if model.kind == "spec" else _verify_module)(model, options))
        if progress:
            progress(len(verdicts), len(models))
    return Verification(verdicts)


def _ask_fvcore(
    module: Callable[[], torch.nn.Module], inputs: Sequence[Input]
) -> tuple[FvcoreCount | None, list[Tally]]:
    """Its count, or else a tally that says why there is none."""
    try:
        with isolated():
            built = module()
            return count_with_fvcore(built, make_arguments(built, inputs, on_meta=False)), []
    except USER_ERRORS as error:
        cause = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:160]}"
        return None, [Tally("fvcore", None, {}, cause)]


def _with_zero_weights(report: Report) -> Network:
    """fvcore cannot trace on the meta device. Zeros are much quicker to make than random weights."""
    held = sum(tensor.size_in_bytes() for node in report.graph.nodes for tensor in node.outputs)
    if report.params * 4 + held > _MOST_BYTES_FOR_REAL:
        raise MemoryError(f"running it for real would take over {phrases.byte_size(_MOST_BYTES_FOR_REAL)}")
    with torch.device("meta"):
        network = Network(report.graph)
    for tensor in network.to_empty(device="cpu").state_dict().values():
        tensor.zero_()
    return network


def _by_layer(report: Report, by_module: Mapping[str, Any], zero: Callable[[], Any]) -> dict[str, Any]:
    """An unevenly padded layer is two modules inside ours."""
    return {
        layer.name: sum((by_module.get(layer.name + inner, zero()) for inner in ("", ".0", ".1")), zero())
        for layer in report.layers
    }


def _verify_spec(model: Model, options: Options) -> Verdict:
    report = count(model, options)
    graph = report.graph
    with torch.device("meta"):
        network = Network(graph)
    inputs = [Input(port.tensor.shape) for port in graph.inputs]
    try:
        by_torch = count_with_torch(network, make_arguments(network, inputs, on_meta=True))
    except (RuntimeError, ValueError) as error:
        return Verdict(report, [], [Finding("torch", f"cannot run it: {error}", False)], _first_bad_layer(report))
    by_fvcore, failed = _ask_fvcore(lambda: _with_zero_weights(report), inputs)
    by_fvcore = by_fvcore and _by_layer(report, by_fvcore, Counter)
    tallies, mismatches = reconcile(report, _by_layer(report, by_torch.amounts, int), by_fvcore)
    modules = dict(network.named_modules())
    seen: set[torch.nn.Parameter] = set()
    for layer in report.layers:
        own = set(modules[layer.name].parameters()) - seen
        seen |= own
        if (params := sum(weight.numel() for weight in own)) != layer.params:
            mismatches.append(Mismatch(layer.name, "parameters", layer.params, params, "torch"))
        if by_torch.shapes[layer.name] != layer.output_shape:
            mismatches.append(Mismatch(layer.name, "shape", layer.output_shape, by_torch.shapes[layer.name], "torch"))
    findings = [Finding("layers", f"shapes, parameters and MACs of all {len(report.layers):,} agree")] * (
        not mismatches
    )
    findings += _check_fields(report, mismatches)
    if graph.reference and not options.request.inputs:
        findings.append(_check_reference(report, mismatches))
    return Verdict(report, failed + tallies, findings, mismatches)


def _first_bad_layer(report: Report) -> list[Mismatch]:
    """torch could not run the network: find where its shapes first left ours."""
    with torch.device("meta"):
        modules = dict(Network(report.graph).eval().named_modules())
        for layer in report.layers:
            inputs = [torch.empty(tensor.shape) for tensor in layer.node.inputs if not tensor.is_constant]
            try:
                shape: object = tuple(modules[layer.name](*inputs).shape)
            except (RuntimeError, ValueError):
                shape = "an error"
            if shape != layer.output_shape:
                return [Mismatch(layer.name, "shape", layer.output_shape, shape, "torch")]
    return []


def _check_fields(report: Report, mismatches: list[Mismatch]) -> list[Finding]:
    """The widest layer, and each output that has a local field."""
    widest = [layer for layer in report.layers if layer.field.size == report.field.size and layer.output_shape[2:]][:1]
    targets = {port.tensor: (port.name, f) for port, f in zip(report.graph.outputs, report.output_fields)}
    targets = {layer.node.outputs[0]: (layer.name, layer.field) for layer in widest} | targets
    confirmed, findings = [], []
    for tensor, (name, field) in targets.items():
        if field.size is None or len(tensor.shape) == 2:
            continue
        try:
            with isolated(), torch.enable_grad():
                measured = probe_field(report.graph, tensor, field.size)
        except CannotProbe as reason:
            findings.append(Finding("field", f"not probed at {name}: {reason}", None))
            continue
        is_within = measured is not None and all(a <= b for a, b in zip(measured, field.size))
        if measured == field.size or (is_within and not field.exact):
            confirmed.append(f"{phrases.shape(measured or ())} at {name}")
        else:
            mismatches.append(Mismatch(name, "receptive field", field.size, measured, "gradients"))
    return [Finding("field", f"gradients give {phrases.listed(confirmed, 5)}")] * bool(confirmed) + findings


def _check_reference(report: Report, mismatches: list[Mismatch]) -> Finding:
    name = report.graph.reference
    inputs = tuple(Input(port.tensor.shape) for port in report.graph.inputs)
    traced = trace(name, name, Request(inputs, None, {}))
    with isolated():
        module = traced.subject.without_weights().to("meta")
    idle = sum(weight.elements for _, weight in traced.graph.idle_parameters)
    params = sum(weight.numel() for weight in module.parameters()) - idle
    macs = sum(count_with_torch(module, make_arguments(module, inputs, on_meta=True)).amounts.values())
    figures = ("parameters", report.params, params), ("MACs", report.macs, macs)
    wrong = [Mismatch("total", figure, ours, theirs, name) for figure, ours, theirs in figures if ours != theirs]
    mismatches += wrong
    left_out = f", leaving out {phrases.exact(idle)} parameters that do not run" * bool(idle)
    return Finding(
        "reference", f"{name} has {'other' if wrong else 'the same'} parameters and MACs{left_out}", not wrong
    )


def _verify_module(model: Model, options: Options) -> Verdict:
    if options.until is not None:
        raise ConvcostError("verify runs a torch model whole, so it cannot take --until.")
    traced = trace(model.target, model.name, model.settle(options.request))
    report = report_on(traced.graph, options)
    with isolated():
        module = traced.subject.with_weights()
        arguments = make_arguments(module, traced.inputs, on_meta=False)
        if is_lazy(module):
            arguments.call(module.eval())
    try:
        by_torch = count_with_torch(module, arguments)
    except USER_ERRORS as error:
        raise explain(error, f"Running {model.name} for real failed") from error
    by_fvcore, failed = _ask_fvcore(lambda: module, traced.inputs)
    tallies, mismatches = reconcile(report, by_torch.amounts, by_fvcore)
    params = sum(weight.numel() for weight in module.parameters())
    is_packed = any("int" in weight.dtype for layer in report.layers for weight in layer.new_parameters)
    if params != report.params and not (is_packed or any(map(is_quantized, module.modules()))):
        mismatches.append(Mismatch("total", "parameters", report.params, params, "torch"))
    costly = sum(1 for layer in report.layers if layer.macs)
    findings = [Finding("layers", f"the MACs of all {costly:,} that have any are accounted for")] * (not mismatches)
    findings += [Finding("field", "not checked: only a spec has a probe build", None)] * bool(report.field.size)
    if not report.complete:
        findings.append(Finding("uncounted", f"{phrases.listed(report.uncounted)}: the MACs are a lower bound", False))
    return Verdict(report, failed + tallies, findings, mismatches)
