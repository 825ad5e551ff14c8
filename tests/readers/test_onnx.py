import logging
from pathlib import Path

import numpy
import onnx
import onnxruntime
import pytest
from onnx_files import Mixed, Sequence, export, parse
from onnxruntime import quantization
from torch import nn

import convcost

pytestmark = pytest.mark.filterwarnings("ignore")


def figures(report):
    return report.params, report.macs, report.uncounted, report.field.size, report.field.exact


@pytest.mark.parametrize(
    "options", [{"opset_version": 9}, {"opset_version": 11}, {"opset_version": 17}, {"dynamo": True}]
)
def test_an_export_counts_as_its_module(options):
    module = Mixed()
    report = convcost.analyze(export(module, (1, 3, 16, 16), **options))
    assert figures(report) == figures(convcost.analyze(module, ["1x3x16x16"]))
    assert report.macs == 64 * (8 * 27 + 2 * 72 + 8 * 64) + 256 * 72 + 30
    assert {"stem.0", "mix", "fc"} <= {layer.name for layer in report.layers}


@pytest.mark.parametrize("options", [{"opset_version": 14}, {"dynamo": True}, {"dynamo": True, "opset_version": 23}])
def test_recurrent_layers_and_attention(options):
    report = convcost.analyze(export(Sequence(), (2, 5, 4), **options))
    recurrent, block = 2 * 16 * 8 + 24 * 16, 4 * 64 + 2 * 5 * 8 + 2 * 96
    assert (report.macs, report.uncounted) == (10 * (recurrent + block + 5 * 8), [])


def test_dynamic_sizes(cli):
    module = Mixed()
    export(module, (1, 3, 16, 16), input_names=["image"], dynamic_axes={"image": {0: "n", 2: "height", 3: "width"}})
    assert "'image' of net.onnx leaves these sizes open: height, width" in cli("count", "net.onnx", code=2).text
    expected = convcost.analyze(module, ["2x3x24x20"]).macs
    assert convcost.analyze("net.onnx", "3x24x20", batch=2).macs == expected
    sizes = [design["totals"]["macs"] for design in convcost.sweep("net.onnx", {"size": "16,32"}).designs]
    assert sizes == [convcost.analyze(module, [(1, 3, size, size)]).macs for size in (16, 32)]


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"image": numpy.random.rand(1, 3, 16, 16).astype("f4")}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("kind", ["QDQ", "QOperator", "dynamic", "optimized"])
def test_quantized_and_fused_files_count_as_the_float_one(kind, caplog):
    caplog.set_level(logging.ERROR)
    expected = convcost.analyze(export(Mixed(), (1, 3, 16, 16), input_names=["image"]))
    if kind == "dynamic":
        quantization.quantize_dynamic("net.onnx", "q.onnx", per_channel=True)
    elif kind == "optimized":
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = "q.onnx"
        onnxruntime.InferenceSession("net.onnx", options)
    else:
        quantization.quantize_static(
            "net.onnx", "q.onnx", Samples(), quant_format=quantization.QuantFormat[kind], per_channel=True
        )
    report = convcost.analyze("q.onnx")
    assert figures(report)[1:] == figures(expected)[1:]
    assert 0 <= report.params - expected.params <= 8  # a shared layer's bias is quantized once for each use
    assert report.weight_bytes < expected.weight_bytes or kind == "optimized"


@pytest.mark.parametrize("kind", ["QDQ", "QOperator"])
def test_a_quantized_file_has_the_memory_of_its_integers(kind, caplog):
    caplog.set_level(logging.ERROR)
    module = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 12, 3, padding=1), nn.MaxPool2d(4))
    export(module, (1, 3, 16, 16), input_names=["image"])
    quantization.quantize_static("net.onnx", "q.onnx", Samples(), quant_format=quantization.QuantFormat[kind])
    report = convcost.analyze("q.onnx")
    assert (report.peak_memory_bytes, report.weight_bytes) == (256 * (8 + 12), 8 * 27 + 12 * 72 + 4 * 20)
    assert str(report.types) == "int8 weights and activations, int32 biases"


def test_channels_last():
    text = """g (float[1, 9, 11, 3] x) => (float[] y) {
        a = Transpose<perm=[0, 3, 1, 2]>(x)
        b = Conv<auto_pad="SAME_UPPER", strides=[2, 1]>(a, w)
        c = Transpose<perm=[0, 2, 3, 1]>(b)
        y = com.microsoft.NhwcConv(c, v) }"""
    report = convcost.analyze(parse(text, w=(4, 3, 3, 5), v=(2, 3, 1, 4)))
    assert (report.macs, report.field.size) == (5 * 11 * 4 * 45 + 3 * 11 * 2 * 12, (3 + 2 * 2, 5))


@pytest.mark.parametrize(
    "node",
    [
        'Conv<auto_pad="SAME_LOWER", strides=[2, 3]>(x, w)',
        'Conv<auto_pad="VALID", dilations=[2, 1]>(x, w)',
        "Conv<pads=[0, 1, 2, 3]>(x, w)",
        'ConvTranspose<auto_pad="SAME_UPPER", strides=[2, 2]>(x, w)',
        "ConvTranspose<output_shape=[20, 22], strides=[2, 2]>(x, w)",
        "ConvTranspose<output_padding=[1, 0], pads=[1, 0, 1, 2], strides=[2, 2]>(x, w)",
        "MaxPool<kernel_shape=[2, 2], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1>(x)",
        "MaxPool<kernel_shape=[2, 3], dilations=[3, 1]>(x)",
        'AveragePool<kernel_shape=[3, 3], strides=[2, 2], auto_pad="SAME_UPPER">(x)',
    ],
)
def test_shapes_are_those_of_onnx_runtime(node):
    path = parse(f"g (float[1, 2, 9, 10] x) => (float[?, ?, ?, ?] y) {{ y = {node} }}", w=(2, 2, 3, 4))
    (result,) = onnxruntime.InferenceSession(path).run(None, {"x": numpy.zeros((1, 2, 9, 10), "f4")})
    assert convcost.analyze(path).layers[0].output_shape == result.shape


def test_a_decimal_scale_gives_the_size_that_runtimes_do():
    net = nn.Sequential(nn.Upsample(scale_factor=0.7), nn.Conv2d(4, 4, 1, bias=False), nn.InstanceNorm2d(4))
    report = convcost.analyze(export(net, (1, 4, 10, 10)))
    assert (report.params, report.macs) == (16, 7 * 7 * 16)


def test_a_quantized_bias_counts():
    text = """g (uint8[1, 3] x) => (uint8[] y) {
        a = QLinearMatMul(x, s, z, w, s, z, s, z)
        y = com.microsoft.QLinearAdd(a, s, z, b, s, z, s, z) }"""
    weights = {"w": numpy.ones((3, 2), "u1"), "b": numpy.ones(2, "u1")}
    report = convcost.analyze(parse(text, s=numpy.array(1, "f4"), z=numpy.array(0, "u1"), **weights))
    assert (report.params, report.weight_bytes, report.macs) == (8, 8, 6)


def test_external_weights_are_never_opened():
    model = onnx.load(export(Mixed(), (1, 3, 16, 16)))
    expected = convcost.analyze("net.onnx")
    onnx.save(model, "net.onnx", save_as_external_data=True, location="weights.bin", size_threshold=64)
    Path("weights.bin").unlink()
    assert figures(convcost.analyze("net.onnx")) == figures(expected)


def test_constant_weights_count_and_shapes_do_not():
    text = """g (float[1, 6] x) => (float[] y) {
        shape = Constant<value = int64[2] {2, 3}>()
        w = Constant<value = float[3, 2] {1, 2, 3, 4, 5, 6}>()
        half = Constant<value = float {0.5}>()
        a = Reshape(x, shape)
        b = MatMul(a, w)
        c = Gemm<transB=1>(b, w)
        y = Mul(c, half) }"""
    report = convcost.analyze(parse(text))
    assert (report.params, report.macs) == (6, 2 * 12)


def test_local_functions():
    text = """g (float[1, 3] x) => (float[] y) { a = mine.Dense(x, w)
        y = mine.Dense(a, w) }
        <domain: "mine", opset_import: ["": 17]> Dense (x, w) => (y) { y = MatMul(x, w) }"""
    report = convcost.analyze(parse(text, w=(3, 3)))
    assert (report.params, report.macs, report.complete) == (9, 18, True)


IF = """g (float[1, 3] x %s) => (float[] y) {
    a = If(c) <then_branch = t () => (float[1, 3] p) { p = %s }, else_branch = e () => (float[1, 3] q) { q = Relu(x) }>
    y = MatMul(a, v) }"""


@pytest.mark.parametrize(
    ("condition", "branch", "macs", "uncounted"),
    [
        (True, "MatMul(x, w)", 9 + 6, []),
        (False, "MatMul(x, w)", 6, []),
        (None, "MatMul(x, w)", 9 + 6, []),
        (None, "Neg(x)", 6, []),
    ],
)
def test_if_counts_the_branch_taken_or_else_the_dearer_one(condition, branch, macs, uncounted):
    known = {} if condition is None else {"c": numpy.array(condition)}
    report = convcost.analyze(parse(IF % ("" if known else ", bool c", branch), w=(3, 3), v=(3, 2), **known))
    assert (report.macs, report.uncounted) == (macs, uncounted)


def test_a_loop_with_products_is_flagged():
    text = """g (float[1, 3] x, int64 n, bool c) => (float[1, 3] y) {
        y = Loop(n, c, x) <body = b (int64 i, bool go, float[1, 3] h) => (bool on, float[1, 3] next) {
            on = Identity(go)
            next = MatMul(h, w) }> }"""
    report = convcost.analyze(parse(text, w=(3, 3)))
    assert (report.params, report.uncounted) == (9, ["Loop"])


def test_what_follows_an_unknown_op_is_flagged_too():
    report = convcost.analyze(
        parse("g (float[1, 3] x) => (float[] y) { a = mine.Mix(x)\n y = MatMul(a, w) }", w=(3, 2))
    )
    assert (report.params, report.uncounted) == (6, ["mine::Mix", "MatMul of unknown size"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "truncated"),
        (lambda data: b"", "empty"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS pointer"),
    ],
)
def test_damaged_files(cli, damage, message):
    path = Path(export(nn.Linear(30, 20), (1, 30)))
    path.write_bytes(damage(path.read_bytes()))
    assert message in cli("count", "net.onnx", code=2).text


def test_an_input_that_the_file_cannot_take(cli):
    export(nn.Sequential(nn.Flatten(), nn.Linear(12, 2)), (1, 3, 2, 2))
    assert "cannot multiply 1x27 by 2x12" in cli("count", "net.onnx", "--input", "1x3x3x3", code=2).text


def test_running_statistics_are_no_parameters():
    path = parse(
        "g (float[1, 3, 4] x) => (float[] y) { y = BatchNormalization(x, g, b, m, v) }", **dict.fromkeys("gbmv", (3,))
    )
    assert convcost.analyze(path).params == 2 * 3


@pytest.mark.parametrize(("mode", "field"), [("SAME_UPPER", 2), ("SAME_LOWER", 3)])
def test_which_side_gets_the_odd_pixel(mode, field):
    text = f"""g (float[1, 1, 8] x) => (float[] y) {{
        a = Conv<auto_pad="{mode}">(x, w)
        b = Conv<pads=[0, 1]>(x, w)
        y = Add(a, b) }}"""
    assert convcost.analyze(parse(text, w=(1, 1, 2))).field.size == (field,)


def test_cached_keys_take_part_in_attention():
    net = parse(
        """net (float[1, 2, 3, 8] q, float[1, 2, 5, 8] past) => (float[1, 2, 3, 8] y) {
            y, keys, values = Attention(q, q, q, , past, past)
        }""",
        opset=23,
    )
    assert convcost.analyze(net).macs == 2 * (2 * 3 * (3 + 5) * 8)


def test_two_4_bit_weights_share_a_byte():
    net = parse(
        """net (float[1, 32] x) => (float[1, 3] y) {
            y = com.microsoft.MatMulNBits<K = 32, N = 3, bits = 4, block_size = 32>(x, w, scales)
        }""",
        w=numpy.zeros((3, 1, 16), "uint8"),
        scales=(3,),
    )
    assert convcost.analyze(net).weight_bytes == 3 * 32 // 2
