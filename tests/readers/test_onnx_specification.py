"""The ONNX reader against the node tests of the onnx package, and against what ONNX Runtime makes of a file."""

import numpy
import onnx
import onnxruntime
import pytest
from onnx.backend.test.case.node import collect_testcases
from onnx_files import parse

import convcost

pytestmark = pytest.mark.filterwarnings("ignore")
ARRAYS = (numpy.ndarray, numpy.generic)


def agrees(tensor, array):
    has_a_plain_type = array.dtype.kind in "fiub" and array.dtype.isbuiltin == 1
    return tensor.shape == array.shape and (tensor.dtype == array.dtype.name or not has_a_plain_type)


def test_each_node_test_is_right_or_flagged():
    cases, wrong, refused = collect_testcases(None), [], []
    for case in cases:
        inputs, outputs = (
            [onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else each for each in values]
            for values in case.data_sets[0]
        )
        for output in (each for each in case.model.graph.output if each.type.HasField("tensor_type")):
            output.type.tensor_type.ClearField("shape")  # or the reader could copy the answer
        onnx.save(case.model, "net.onnx")
        try:
            report = convcost.analyze("net.onnx")
        except convcost.ConvcostError:
            if all(isinstance(each, ARRAYS) and each.size and each.dtype != object for each in (*inputs, *outputs)):
                refused.append(case.name)
            continue
        pairs = [(port.tensor, each) for port, each in zip(report.as_read.outputs, outputs) if isinstance(each, ARRAYS)]
        if report.complete and not report.graph.has_unknown_sizes and not all(agrees(*pair) for pair in pairs):
            wrong.append(case.name)
    assert len(cases) > 1000
    assert (wrong, refused[5:]) == ([], [])


def counted_and_run(path, *inputs):
    """The report, once its outputs are found to be those that ONNX Runtime gives."""
    report = convcost.analyze(path, *inputs)
    feed = {port.name: numpy.zeros(port.tensor.shape, port.tensor.dtype) for port in report.as_read.inputs}
    results = onnxruntime.InferenceSession(path).run(None, feed)
    assert all(agrees(port.tensor, result) for port, result in zip(report.as_read.outputs, results, strict=True))
    assert report.complete
    return report


LSTM = 'g (float[%s] x) => (float[] h) { "", h = LSTM <hidden_size = 4> (x, w, r) }'
LSTM_WEIGHTS = {"w": (1, 16, 8), "r": (1, 16, 4)}


@pytest.mark.parametrize("sizes", ["seq_len, 1, 8", "?, 1, 8", "steps, batch, 8"])
def test_an_open_number_of_steps_is_asked_for(cli, sizes):
    parse(LSTM % sizes, **LSTM_WEIGHTS)
    assert "--input" in cli("check", "net.onnx", "--limit", "macs=1K", code=2).text
    assert counted_and_run("net.onnx", "100x1x8").macs == 100 * 16 * 12


def test_a_batch_on_the_second_axis_and_an_output_that_is_left_out():
    report = counted_and_run(parse(LSTM % "100, batch, 8", **LSTM_WEIGHTS))
    assert (report.macs, report.peak_memory_bytes) == (100 * 16 * 12, 4 * (800 + 4))
    assert convcost.analyze("net.onnx", batch=3).macs == 300 * 16 * 12


def test_an_open_number_of_samples_is_asked_for(cli):
    parse("g (float[num_samples] x) => (float[] y) { y = Relu(x) }")
    assert "open: num_samples" in cli("count", "net.onnx", code=2).text


def test_the_fourth_input_of_a_fused_convolution_is_a_residual():
    text = """g (float[1, 2, 16, 16] x) => (float[] y) {
        a = Conv <pads = [3, 3, 3, 3]> (x, wide)
        y = com.microsoft.FusedConv <pads = [2, 2, 2, 2], activation = "Relu"> (x, w, b, a) }"""
    report = counted_and_run(parse(text, wide=(2, 2, 7, 7), w=(2, 2, 5, 5), b=(2,)))
    assert (report.field.size, report.params) == ((7, 7), 4 * (49 + 25) + 2)


def test_a_fused_convolution_with_channels_last_keeps_its_weights_channels_first():
    text = "g (float[1, 8, 8, 4] x) => (float[] y) { y = com.microsoft.NhwcFusedConv(x, w) }"
    report = convcost.analyze(parse(text, w=(6, 4, 3, 2)))
    assert (report.as_read.outputs[0].tensor.shape, report.macs) == ((1, 6, 7, 6), 6 * 7 * 6 * 24)


def test_a_function_keeps_its_default_attributes():
    text = """g (float[1, 2, 9, 9] x) => (float[] y) { y = mine.Down(x, w) }
        <domain: "mine", opset_import: ["": 17]>
        Down <step: ints = [2, 2]> (a, k) => (b) { b = Conv <strides: ints = @step> (a, k) }"""
    assert counted_and_run(parse(text, w=(3, 2, 3, 3))).macs == 4 * 4 * 3 * 18


def test_pooling_indices():
    text = """g (float[1, 2, 8, 8] x) => (float[] y, int64[] places) {
        a, places = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
        b = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (a, places)
        y = Conv(b, w) }"""
    assert counted_and_run(parse(text, w=(3, 2, 1, 1))).macs == 64 * 6


def test_a_quantized_product_with_no_output_scale_gives_floats():
    text = "g (uint8[2, 6] x) => (float[] y) { y = com.microsoft.QGemm(x, scale, zero, w, scale, zero) }"
    path = parse(text, scale=numpy.array(1, "f4"), zero=numpy.array(0, "u1"), w=numpy.ones((6, 5), "u1"))
    assert counted_and_run(path).peak_memory_bytes == 12 + 4 * 10


def test_dequantizing_to_float16():
    text = "g (int8[2, 6] x) => (float16[] y) { y = DequantizeLinear(x, scale) }"
    assert counted_and_run(parse(text, 19, scale=numpy.array(1, "f2"))).peak_memory_bytes == 12 + 2 * 12


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_packed_weights(bits):
    text = f"""g (float[1, 32] x) => (float[] y) {{
        y = com.microsoft.MatMulNBits <K = 32, N = 6, bits = {bits}, block_size = 32> (x, w, scales) }}"""
    report = convcost.analyze(parse(text, w=numpy.ones((6, 1, 4 * bits), "u1"), scales=(6,)))
    assert (report.macs, report.params, report.weight_bytes) == (192, 192, 24 * bits)


def test_nodes_out_of_order():
    text = "g (float[1, 3] x) => (float[] y) { y = MatMul(a, w)\n a = Relu(x) }"
    assert counted_and_run(parse(text, w=(3, 2))).macs == 6


def test_an_empty_cache(cli):
    text = """g (float[1, n, 8] x, float[1, past, 8] cache) => (float[] y) {
        keys = Concat <axis = 1> (cache, x)
        turned = Transpose <perm = [0, 2, 1]> (keys)
        y = MatMul(x, turned) }"""
    assert counted_and_run(parse(text), ["1x5x8", "1x0x8"]).macs == 5 * 5 * 8
    assert "at least 1" in cli("count", "net.onnx", "--input", "1x0x8", "--input", "1x0x8", code=2).text


def test_only_the_branch_that_fits_is_counted():
    text = """g (float[1, 3] x, bool c) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] a) { a = MatMul(x, other) },
                   else_branch = e () => (float[] b) { b = MatMul(x, w) }> }"""
    report = convcost.analyze(parse(text, w=(3, 2), other=(50, 9)))
    assert (report.macs, report.certainty()["macs"]) == (6, "exact")
    report = convcost.analyze(parse(text, w=(3, 2), other=(3, 9)))
    assert (report.macs, report.certainty()["macs"]) == (27, "at_most")


def test_a_negative_permutation():
    text = "g (float[1, 3, 4] x) => (float[] y) { a = Transpose <perm = [0, -1, 1]> (x)\n y = MatMul(a, w) }"
    assert convcost.analyze(parse(text, w=(3, 2))).macs == 4 * 6


def test_an_operator_that_is_newer_than_onnx():
    text = "g (float[1, 3] x) => (float[] y) { a = MatMul(x, w)\n y = NotYetThoughtOf(a) }"
    report = convcost.analyze(parse(text, 99, w=(3, 2)))
    assert (report.macs, report.uncounted) == (6, ["NotYetThoughtOf"])


def test_an_empty_optional():
    text = """g (float[1, 3] x) => (float[] y, bool has) {
        nothing = Optional()
        has = OptionalHasElement(nothing)
        y = MatMul(x, w) }"""
    model = onnx.load(parse(text, w=(3, 2)))
    kind = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, (3,))
    model.graph.node[0].attribute.append(onnx.helper.make_attribute("type", kind))
    onnx.save(model, "net.onnx")
    assert convcost.analyze("net.onnx").macs == 6


def test_a_sweep_opens_the_file_once(monkeypatch):
    from convcost.readers.onnx import file

    opened, load = [], file.load_model
    monkeypatch.setattr(file, "load_model", lambda path: opened.append(path) or load(path))
    parse("g (float[1, 2, h, w] x) => (float[] y) { y = Conv(x, k) }", k=(3, 2, 1, 1))
    designs = convcost.sweep("net.onnx", {"size": [4, 5, 6]}).designs
    assert ([each["totals"]["macs"] for each in designs], len(opened)) == ([96, 150, 216], 1)
