"""Nothing here depends on how fast the machine is."""

import json
import subprocess
import sys
from collections import Counter
from itertools import count
from pathlib import Path

import onnx
import onnxruntime
import pytest
from onnx_files import Mixed, export
from torch import nn

import convcost
from convcost.backends.onnx import onnx_model
from convcost.commands.calibrate import in_onnxruntime as calibrate
from convcost.passes.canonical import canonical
from convcost.runtimes.onnxruntime.fusion import kernels_of
from convcost.runtimes.onnxruntime.session import channel_block, feed_for, quantized

pytestmark = pytest.mark.filterwarnings("ignore")
PROFILE = Path(__file__).parents[1] / "data" / "device-2.json"
EVERY_OP = [
    "conv(8, 3, 2, padding=same) -> batchnorm -> relu6 -> maxpool(3, 1, 1) -> batchnorm -> silu -> groupnorm(2)",
    "x: layernorm -> prelu -> scale -> instancenorm -> lrn(4) -> leaky_relu -> shuffle(2) -> dropout -> mish",
    "gate: global_avgpool -> flatten -> linear(8) -> hardsigmoid",
    "mul(x, gate) -> conv_transpose(4, 3, 2) -> upsample(2, bilinear) -> crop(12) -> pad(1, 3) -> pixel_unshuffle(2)",
    "y: pixel_shuffle(2) -> slice(1, 3) -> avgpool(2) -> upsample(2) -> gelu -> hardswish",
    "concat(y, y) -> adaptive_avgpool(3) -> reshape(9, 4) -> softmax",
]


def written(model):
    graph = convcost.analyze(model).as_read
    onnx.save(onnx_model(graph), "net.onnx")
    return graph


def test_a_written_spec_runs_and_counts_as_the_spec(spec):
    graph = written(path := spec(*EVERY_OP, input="[3, 16, 16]"))
    (result,) = onnxruntime.InferenceSession("net.onnx").run(None, feed_for(graph))
    assert result.shape == (1, 9, 4) and result.sum() == pytest.approx(4)
    assert convcost.analyze("net.onnx").macs == convcost.analyze(path).macs


@pytest.mark.skipif(channel_block() == 1, reason="this CPU has no packed layout")
@pytest.mark.parametrize("model", ["resnet18@width=16", "mobilenet_v2"])
def test_the_kernels_are_those_of_onnx_runtime(model):
    graph, options = written(model), onnxruntime.SessionOptions()
    options.optimized_model_filepath = "optimized.onnx"
    onnxruntime.InferenceSession("net.onnx", options)
    real = Counter(node.op_type for node in onnx.load("optimized.onnx").graph.node)
    ours = Counter(kernel.main.op.kind for kernel in kernels_of(canonical(graph), is_quantized=False))
    assert [ours[kind] for kind in ("conv", "add", "relu", "relu6")] == [
        real[n] for n in ("Conv", "Add", "Relu", "Clip")
    ]


def test_a_kernel_is_priced_once_and_a_change_of_layout_is_paid(spec):
    net = spec("conv(16, 1) -> batchnorm -> relu -> flatten", input="[8, 10, 10]")
    times = [layer.time.milliseconds for layer in convcost.analyze(net, device=PROFILE).layers]
    assert times == pytest.approx([(1000 + 0.5 * 100 * 8 * 16 + 2 * 800) / 1e6, 0, 0, 2 * 1600 / 1e6])


def test_a_spec_its_module_and_its_file_get_one_time(spec):
    net = spec(
        "a: conv(16, 3, padding=1) -> batchnorm -> relu", "b: conv(16, 1) -> relu6", "add(a, b)", input="[8, 9, 9]"
    )
    module = convcost.build(net)
    models = net, module, export(module, (1, 8, 9, 9))
    times = [convcost.analyze(model, "1x8x9x9", device=PROFILE).latency_ms for model in models]
    assert times == pytest.approx([times[0]] * 3)


def test_a_sweep_gives_what_count_gives():
    found = convcost.sweep("mobilenet_v2", {"size": "96:160:8"}, device=PROFILE).designs
    counted = [convcost.analyze("mobilenet_v2", variables=each["vars"], device=PROFILE).latency_ms for each in found]
    assert [each["totals"]["latency_ms"] for each in found] == pytest.approx(counted) and len(found) == 9


def test_an_int8_file_passes_no_limit_on_a_float_profile(cli, spec):
    path = quantized(Path("net.onnx"), feed_for(written(spec("conv(16, 1)", input="[8, 9, 9]"))), Path())
    arguments = "--device", str(PROFILE), "--limit", "latency=1s"
    cli("check", "net.onnx", *arguments)
    assert "not fitted on int8 models (it is for float32)" in cli("check", str(path), *arguments, code=2).text


def test_a_file_on_a_profile_of_eager_mode_is_told_so(spec):
    written(spec("conv(16, 1)", input="[8, 9, 9]"))
    (warning,) = convcost.analyze("net.onnx", device=PROFILE.with_name("device-1.json")).warnings
    assert "calibrate --runtime onnxruntime" in warning


@pytest.mark.parametrize("dtype", [None, "int8"])
@pytest.mark.parametrize("kind", ["module", "file"])
def test_measure_gives_each_block_a_time(kind, dtype):
    model = Mixed() if kind == "module" else export(Mixed(), (1, 3, 16, 16))
    result = convcost.measure(model, inputs="1x3x16x16", runtime="onnxruntime", dtype=dtype, seconds=0.01).to_dict()
    times = {block["name"]: block["latency_ms"] for block in result["models"][0]["blocks"]}
    assert result["runtime"].startswith("ONNX Runtime") and all(times[name] > 0 for name in ("up", "mix", "fc"))
    assert sum(times.values()) <= result["models"][0]["latency_ms"] * 1.001


def test_a_module_with_attention_is_exported():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    assert convcost.measure(layer, inputs="1x5x8", runtime="onnxruntime", seconds=0.01).models[0].latency_ms > 0
    assert layer.training and all(weight.grad is None for weight in layer.parameters())


def test_a_sum_that_is_not_fused_has_a_price(spec):
    report = convcost.analyze(spec("a: relu", "add(a, input)"), device=PROFILE)
    assert report.certainty()["latency_ms"] == "estimate"
    assert report.latency_ms == pytest.approx((2 + 3) * 3 * 32 * 32 / 1e6)


def test_a_file_and_a_spec_are_measured_with_no_torch_and_leave_no_file():
    written("lenet5")
    code = "import sys, convcost; convcost.measure('net.onnx', 'lenet5', seconds=0.01); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"
    assert [path.name for path in Path().iterdir()] == ["net.onnx"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--train", "neither --train nor --on"),
        ("--dtype float16", "float32 or int8"),
        ("--runtime eager", "PyTorch runs a spec or a torch model"),
        ("--runtime eager --dtype int8", "needs --runtime onnxruntime"),
        ("--until c1", "cannot take --until"),
    ],
)
def test_what_measure_cannot_do_with_a_file(cli, arguments, message):
    written("lenet5")
    assert message in cli("measure", "net.onnx", *arguments.split(), code=2).text


def test_a_file_that_onnx_runtime_refuses(cli):
    written("lenet5")
    model = onnx.load("net.onnx")
    model.graph.node[1].op_type = "Unheard"
    onnx.save(model, "net.onnx")
    assert "ONNX Runtime cannot run net.onnx" in cli("measure", "net.onnx", code=2).text


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_calibrate_writes_a_profile_that_predicts(monkeypatch, precision):
    def made_up(graph, *_):
        return {node.name: 0.001 + node.macs / 1e8 for node in graph.nodes if node.op.multiplies}

    monkeypatch.setattr(calibrate, "time_layers", made_up)
    ticks = count()
    calibrate.calibrate_cpu("mine", 1, 1, 90, None, precision, lambda: next(ticks)).save("mine.json")
    profile = json.loads(Path("mine.json").read_text())
    assert (profile["schema"], profile["engine"], profile["precision"]) == (2, "onnxruntime", precision)
    report = convcost.analyze("resnet18", device="mine.json", dtype=precision)
    assert report.latency_ms == pytest.approx(report.macs / 1e8, rel=0.05)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_every_convolution_of_a_sample_is_found_in_the_profile(spec, is_quantized):
    graph = convcost.analyze(spec(*EVERY_OP, input="[3, 16, 16]")).as_read
    target, ticks = calibrate.Target(is_quantized, channel_block()), count()
    times = calibrate.time_layers(graph, target, 1, lambda: next(ticks))
    assert sum(times.values()) == pytest.approx(1000)
    timed = [part.node.op.kind for part in calibrate.sample_of(graph, target, times) if part.node]
    assert {"conv", "conv_transpose", "linear", "maxpool"} <= set(timed)
