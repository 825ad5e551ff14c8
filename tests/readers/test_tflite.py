"""The converted files are described in tests/data/tflite/README.md."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest
from tflite_files import CONVERTED, write_tflite

import convcost


def read(name, *inputs, **options):
    return convcost.analyze(CONVERTED / f"{name}.tflite", *inputs, **options)


DENSE_MACS = 26 * 26 * 8 * 9 + 13 * 13 * 8 * 10


@pytest.mark.parametrize(
    ("name", "macs", "field"),
    [
        ("dense_int8", DENSE_MACS, (4, 4)),
        ("dilated_1d", 100 * 8 * 3 * 4 + 104 * 8 * 3 * 8 + 24, (1 + 2 * 4 + 2 * 8,)),  # padded to whole blocks of 8
        ("dilated_2d", 32 * 32 * 8 * 27 + 30 * 30 * 8 * 9 + 28 * 28 * 8 * 36, (15, 15)),
        ("transposed", 16 * 16 * 8 * 9 + 16 * 16 * 8 * 4 * 9, (5, 5)),
        ("conv_3d", 6 * 14 * 14 * 4 * (27 * 2 + 8 * 2), (3, 3, 3)),
    ],
)
def test_converted_files(name, macs, field):
    report = read(name)
    assert (report.macs, report.field.size, report.field.exact, report.complete) == (macs, field, True, True)


@pytest.mark.parametrize(
    ("name", "weight_bytes", "peak", "types"),
    [
        ("int8", 72 + 13520 + 4 * 18, 5408 + 1352, "int8 weights and activations, int32 biases"),
        ("float_ends", 72 + 13520 + 4 * 18, 5408 + 1352, "int8 weights and activations, int32 biases"),
        ("hybrid", 4 * 72 + 13520 + 4 * 18, 4 * 6760, "int8 and float32 weights, float32 activations and biases"),
        ("float16", 2 * 13610, 4 * 6760, "float16 weights and biases, float32 activations"),
    ],
)
def test_each_tensor_keeps_its_type(name, weight_bytes, peak, types):
    report = read(f"dense_{name}")
    assert (report.params, report.macs) == (13610, DENSE_MACS)
    assert (report.weight_bytes, report.peak_memory_bytes, str(report.types)) == (weight_bytes, peak, types)


def test_rows_have_the_names_of_the_keras_layers():
    assert [block.name for block in read("dense_int8").blocks if block.params] == ["conv2d", "dense"]


def test_an_open_size_is_asked_for(cli):
    assert "Give it, as in --input 1x224x224x3" in cli("count", str(CONVERTED / "open_size.tflite"), code=2).text
    assert read("open_size", "20x24x3", batch=2).macs == 2 * (10 * 12 * 8 * 27 + 8 * 10 * 8 * 72 + 24)


def test_another_batch():
    assert read("dense_int8", batch=3).macs == 3 * DENSE_MACS


def test_an_input_that_the_weights_do_not_fit(cli):
    assert "Check --input" in cli("count", str(CONVERTED / "dense_int8.tflite"), "--input", "30x30x1", code=2).text


def test_a_loop_with_products_is_flagged():
    report = read("loop")
    assert (report.uncounted, report.certainty()["macs"]) == (["WHILE"], "at_least")


def test_an_lstm():
    tensors = {"x": ("input", (1, 7, 5)), "y": ("output", (1, 7, 6)), "h": ("state", (1, 6)), "c": ("state", (1, 6))}
    shapes = {"w": (6, 5), "r": (6, 6), "b": (6,)}
    tensors |= {kind + gate: ("weight", shape) for kind, shape in shapes.items() for gate in "ifco"}
    w, r, b = ([kind + gate for gate in "ifco"] for kind in shapes)
    operands = ["x", *w, *r, None, None, None, *b, None, None, "h", "c"]
    report = convcost.analyze(write_tflite(tensors, [("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, ["y"])]))
    assert (report.macs, report.params) == (7 * 4 * (30 + 36), 4 * (30 + 36 + 6))


def test_an_svdf():
    tensors = {"x": ("input", (1, 9)), "y": ("output", (1, 4)), "memory": ("state", (1, 32))}
    tensors |= {"features": ("weight", (4, 9)), "times": ("weight", (4, 8)), "bias": ("weight", (4,))}
    path = write_tflite(tensors, [("SVDF", ["x", "features", "times", "bias", "memory"], ["y"])])
    assert convcost.analyze(path).macs == 4 * 9 + 4 * 8


def test_a_streaming_model_is_counted_for_one_run():
    tensors = {"x": ("input", (1, 4)), "y": ("output", (1, 2)), "w": ("weight", (2, 4)), "handle": ("between", ())}
    tensors |= dict.fromkeys(("past", "sum"), ("between", (1, 4)))
    operators = [
        ("VAR_HANDLE", [], ["handle"]),
        ("READ_VARIABLE", ["handle"], ["past"]),
        ("ADD", ["past", "x"], ["sum"]),
        ("ASSIGN_VARIABLE", ["handle", "sum"], []),
        ("FULLY_CONNECTED", ["sum", "w", None], ["y"]),
    ]
    report = convcost.analyze(write_tflite(tensors, operators))
    assert (report.macs, report.params, report.complete) == (8, 8, True)
    assert "keeps state" in report.warnings[0]


@pytest.mark.parametrize(
    ("padding", "result"), [(1, (1, 4 * 2 + 4 - 3, 5 * 3 + 4 - 1, 7)), (2, (1, 4 * 2 + 4, 5 * 3 + 4, 7))]
)
def test_mediapipes_transposed_convolution(padding, result):
    tensors = {"x": ("input", (1, 5, 6, 3)), "w": ("weight", (7, 4, 4, 3)), "b": ("weight", (7,))}
    tensors["y"] = "output", result
    operator = "Convolution2DTransposeBias", ["x", "w", "b"], ["y"]
    report = convcost.analyze(write_tflite(tensors, [(*operator, struct.pack("<3i", padding, 3, 2))]))
    assert (report.macs, report.params, report.complete) == (5 * 6 * 3 * 4 * 4 * 7, 7 * 4 * 4 * 3 + 7, True)
    assert tuple(report.layers[-1].output_shape) == result
    with pytest.raises(convcost.ConvcostError, match="malformed"):
        convcost.analyze(write_tflite(tensors, [operator]))


def test_space_and_depth_are_traded_at_any_size():
    tensors = {"x": ("input", (1, 8, 8, 3)), "deep": ("between", (1, 2, 2, 48)), "y": ("output", (1, 4, 4, 12))}
    operators = [
        ("SPACE_TO_DEPTH", ["x"], ["deep"], {"BlockSize": 4}),
        ("DEPTH_TO_SPACE", ["deep"], ["y"], {"BlockSize": 2}),
    ]
    path = write_tflite(tensors, operators)
    report = convcost.analyze(path, ["5x16x8x3"])
    assert tuple(report.to_dict()["outputs"][0]["shape"]) == (5, 8, 4, 12)
    assert (report.field.size, report.peak_memory_bytes) == ((4, 4), 2 * 5 * 16 * 8 * 3 * 4)
    with pytest.raises(convcost.ConvcostError, match="blocks of 4 do not fit 1x9x8x3"):
        convcost.analyze(path, ["1x9x8x3"])


def test_a_custom_operator_is_flagged_and_fails_a_limit(cli):
    path = write_tflite({"x": ("input", (1, 4)), "y": ("output", (1, 2))}, [("ethos-u", ["x"], ["y"])])
    assert convcost.analyze(path).uncounted == ["ethos-u"]
    assert "ethos-u" in cli("check", path, "--device", "tflite-micro", "--limit", "ram=1MiB", code=2).text


@pytest.mark.parametrize("name", ["net.h5", "net.keras"])
def test_a_keras_file_gets_the_lines_that_convert_it(cli, name):
    Path(name).write_bytes(b"HDF")
    assert "open('net.tflite', 'wb').write(tf.lite.TFLiteConverter" in cli("count", name, code=2).text


@pytest.mark.parametrize(("kept", "message"), [(0, "not a TFLite file"), (40, "truncated"), (9000, "truncated")])
def test_a_file_that_is_cut_short(cli, kept, message):
    Path("net.tflite").write_bytes((CONVERTED / "dense_int8.tflite").read_bytes()[:kept])
    assert message in cli("count", "net.tflite", code=2).text


def test_it_needs_no_large_library():
    code = "import sys, convcost; convcost.analyze(sys.argv[1]); print({'torch', 'onnx', 'sympy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code, CONVERTED / "dense_int8.tflite"]).strip() == b"set()"
