"""Planned and arena bytes are the head and the total of `print_allocations()` in the tflite-micro package, on a
64-bit host. For a spec, they are those of the same network in Keras, converted to int8 by TensorFlow 2.22."""

import pytest
from tflite_files import CONVERTED
from torch import nn

import convcost

MICRO = {"device": "tflite-micro"}
BLOCKS = """
vars: {c: 8}
blocks:
  cb(c, k, s=1, g=1): conv(c, k, stride=s, padding=PAD, groups=g, bias=false) -> batchnorm
  cbr(c, k, s=1): cb(c, k, s) -> ACT
  dw(s): cb(input.channels, 3, s, depthwise) -> ACT
  sep(c, s): dw(s) -> cbr(c, 1)
  plain(c, s):
    - conv(c, 3, padding=1) -> ACT
    - avgpool(2) if s > 1
  res(c, s):
    - main: cbr(c, 3, s) -> cb(c, 3)
    - skip: input -> cb(c, 1, s) if s > 1 or input.channels != c
    - add(main, skip) -> ACT
  inv(c, s):
    - main: cbr(3*input.channels, 1) -> dw(s) -> cb(c, 1)
    - add(input, main) if s == 1 and input.channels == c
  se(c):
    - x: cbr(c, 3)
    - gate: global_avgpool -> conv(4, 1) -> relu -> conv(c, 1) -> sigmoid
    - mul(x, gate)
  up(c): cbr(c, 3, 2) -> conv_transpose(c, 2, stride=2) -> relu
  dil(c, s): conv(c, 3, padding=same, dilation=2) -> relu
"""
MEAN = "global_avgpool -> flatten"


@pytest.fixture
def network(spec):
    def network(input, *steps, activation="relu", padding="same"):
        return spec(*steps, input=input, head=BLOCKS.replace("PAD", padding).replace("ACT", activation))

    return network


def assert_near(report, planned, arena, flash):
    totals = report.totals()
    assert totals["planned_bytes"] == planned
    assert 0.98 * arena <= totals["arena_bytes"] <= 1.05 * arena
    assert 0.95 * flash <= totals["flash_bytes"] <= 1.1 * flash


@pytest.mark.parametrize(
    ("name", "planned", "arena"),
    [("dense_int8", 6768, 9088), ("dense_float_ends", 6768, 9264), ("transposed", 22528, 26464)],
)
def test_a_file(name, planned, arena):
    path = CONVERTED / f"{name}.tflite"
    report = convcost.analyze(path, **MICRO)
    assert_near(report, planned, arena, path.stat().st_size)
    assert [report.certainty()[f"{key}_bytes"] for key in ("planned", "arena", "flash")] == [
        "exact",
        "estimate",
        "exact",
    ]


@pytest.mark.parametrize(
    ("input", "steps", "options", "real"),
    [
        ([1, 49, 10], ["cbr(64, 10x4, 2)", "sep(64, 1, repeat=4)", MEAN, "linear(12)"], {}, (16000, 24064, 46312)),
        ([1, 49, 10], ["cbr(104, 10x4, 2)", "sep(104, 1, repeat=7)", MEAN, "linear(12)"], {}, (26016, 43424, 143752)),
        (
            [3, 32, 32],
            ["cbr(16, 3) -> res(16, 1) -> res(32, 2) -> res(64, 2)", MEAN, "linear(10)"],
            {},
            (49152, 55776, 95032),
        ),
        (
            [3, 32, 32],
            ["cbr(8, 3, 2) -> se(8) -> se(8) -> plain(8, 1)", MEAN, "dropout -> linear(12) -> softmax"],
            {},
            (5120, 9776, 11912),
        ),
        (
            [1, 28, 28],
            ["cbr(16, 3, 2) -> res(16, 1) -> res(32, 2)", MEAN, "linear(10)"],
            {"activation": "silu", "padding": "k//2"},
            (13504, 19248, 32152),
        ),
        (
            [3, 48, 64],
            ["cbr(8, 3, 2) -> sep(16, 2) -> sep(16, 1) -> up(16)", MEAN, "linear(12)"],
            {"activation": "leaky_relu"},
            (16128, 20656, 15280),
        ),
        (
            [6, 100],
            ["cbr(8, 3) -> res(16, 2) -> dil(32, 2) -> dil(32, 1) -> plain(32, 1, repeat=3)", MEAN, "linear(12)"],
            {},
            (3200, 8848, 31344),
        ),
    ],
)
def test_a_spec_before_it_is_converted(network, input, steps, options, real):
    assert_near(convcost.analyze(network(input, *steps, **options), dtype="int8", **MICRO), *real)


def test_a_torch_model_gives_the_figures_of_its_file():
    model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(1352, 10))
    report = convcost.analyze(model.append(nn.Softmax(1)), "1x1x28x28", dtype="int8", **MICRO)
    assert report.totals()["planned_bytes"] == 6768  # as dense_int8.tflite


@pytest.mark.parametrize(
    ("name", "cause"), [("dense_hybrid", "hybrid"), ("dense_float16", "16-bit"), ("dilated_1d", "fixed batch")]
)
def test_a_file_that_it_cannot_run_passes_no_limit(cli, name, cause):
    path = str(CONVERTED / f"{name}.tflite")
    assert cause in cli("check", path, "--device", "tflite-micro", "--limit", "ram=1GiB", code=2).text


def test_the_page_names_the_peak_and_what_flash_leaves_out(cli):
    text = cli("count", str(CONVERTED / "dense_int8.tflite"), "--device", "tflite-micro").text
    assert "(6,768 bytes) of that, with its peak at max_pooling2d" in text
    assert "The runtime's own code is not in this figure" in text


def test_a_sweep_gives_what_count_gives(network):
    path = network([3, 24, 20], "cbr(c, 3, 2) -> inv(c, 1) -> res(2*c, 2) -> se(12)", MEAN, "linear(5)")
    limits = {"ram": "16KiB", "flash": "48KiB"}
    found = convcost.sweep(path, {"c": list(range(1, 41))}, limits=limits, dtype="int8", **MICRO).designs
    counted = {c: convcost.analyze(path, variables={"c": c}, dtype="int8", **MICRO).totals() for c in range(1, 41)}
    fitting = {c: each for c, each in counted.items() if each["arena_bytes"] <= 2**14 and each["flash_bytes"] <= 49152}
    assert 0 < len(fitting) < 40
    for key in ("planned_bytes", "arena_bytes", "flash_bytes"):
        assert {each["vars"]["c"]: each["totals"][key] for each in found} == {c: fitting[c][key] for c in fitting}


def test_ram_and_flash_are_held_to_the_baseline(cli, write, spec):
    write('[models.net]\nmodel = "net.yaml"\ndtype = "int8"\ndevice = "tflite-micro"\n', "convcost.toml")
    spec("conv(8, 3) -> relu -> conv(8, 3)")
    cli("check", "--update")
    spec("conv(8, 3) -> tanh -> conv(8, 3)")  # which is not fused, so only the arena and the file grow
    text = cli("check", code=1).text
    assert "RAM" in text and "flash" in text


def test_a_limit_on_ram_needs_the_device(cli):
    assert "needs the device tflite-micro" in cli("check", "vgg16", "--limit", "ram=1MiB", code=2).text
