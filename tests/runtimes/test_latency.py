import json
from pathlib import Path

import pytest
from torch_models import Net

import convcost
from convcost.runtimes.fit import fit_prices

ROOFLINE = '{"macs_per_second": "1G", "bytes_per_second": "1GB", "overhead_per_layer": "10us", "precision": "int8"}'
FIRST_FORMAT = Path(__file__).parents[1] / "data" / "device-1.json"


def test_a_roofline_takes_the_longer_wait_and_adds_the_overhead(write, spec):
    device = write(ROOFLINE, "chip.json")
    layers = convcost.analyze(spec("conv(8, 3, bias=false) -> relu -> maxpool(2)"), device=device).to_dict()["layers"]
    conv_macs, pool_bytes = 30 * 30 * 8 * 27, 8 * 30 * 30 + 8 * 15 * 15
    assert [layer["latency_ms"] for layer in layers] == pytest.approx(
        [conv_macs / 1e6 + 0.01, 0, pool_bytes / 1e6 + 0.01]
    )
    assert [layer["bound"] for layer in layers] == ["compute", "", "launch"]
    assert layers[0]["intensity"] == pytest.approx(conv_macs / (3 * 32 * 32 + 8 * 27 + 8 * 30 * 30))


def test_a_roofline_is_a_lower_bound_that_never_passes(write, cli):
    write(ROOFLINE, "chip.json")
    assert "Latency at least" in cli("count", "lenet5", "--device", "chip.json").text
    assert "only a lower bound" in cli("check", "lenet5", "--device", "chip.json", "--limit", "latency=9s", code=2).text


def test_a_fitted_profile_prices_each_term(spec):
    report = convcost.analyze(spec("conv(16, 1, bias=false) -> relu", input="[8, 10, 10]"), device=FIRST_FORMAT)
    conv = 1000 + 0.5 * 100 * 8 * 16
    relu = 2 * (2 * 100 * 16)
    assert report.latency_ms == pytest.approx((conv + relu) / 1e6)


def test_a_large_batch_profile_gives_the_time_per_image(cli):
    per_image = convcost.analyze("resnet50", device="rtx3090").latency_ms
    assert convcost.analyze("resnet50", device="RTX-3090", batch=1024).latency_ms == pytest.approx(1024 * per_image)
    text = cli("count", "resnet50", "--device", "rtx3090").text
    assert (
        "per image at batch 1024" in text
        and "PyTorch 2.4 eager, NCHW, mixed precision, batch 256 to 1024; typical error" in text
    )
    assert "batch 256 to 1024" in cli("count", "resnet50", "--device", "rtx3090", "--batch", "1", code=2).text


def test_a_device_changes_no_other_figure():
    plain, timed = (convcost.analyze("mobilenet_v2", device=device).to_dict() for device in (None, "rtx4090"))
    assert timed["totals"].pop("latency_ms") == pytest.approx(sum(layer["latency_ms"] for layer in timed["layers"]))
    assert (timed["totals"], timed["inputs"]) == (plain["totals"], plain["inputs"])


def test_a_latency_limit_needs_a_batch_that_the_profile_covers(cli):
    arguments = "resnet50", "--device", "rtx4090", "--limit"
    cli("check", *arguments, "latency=200ms", "--batch", "256")
    cli("check", *arguments, "latency=20ms", "--batch", "256", code=1)
    assert "holds for batch 256 to 1024" in cli("check", *arguments, "latency=0.5ms", code=2).text
    assert "holds for batch 256" in cli("sweep", *arguments, "latency=0.5ms", "--vary", "width=8,16", code=2).text


def test_a_sweep_never_mixes_times_per_image_and_per_batch():
    sweep = convcost.sweep("lenet5", {"input": "1x1x32x32,8x1x32x32,256x1x32x32"}, device="rtx4090")
    assert [design["vars"] for design in sweep.designs] == [{"input": "256x1x32x32"}]
    assert sum(each["designs"] for each in sweep.to_dict()["invalid"]) == 2


@pytest.mark.parametrize(
    ("step", "shape", "kind"),
    [
        ("conv(64, 3, groups=2)", "[64, 9, 9]", "grouped conv"),
        ("conv(64, 3, stride=2, groups=depthwise)", "[64, 9, 9]", "strided depthwise"),
        ("conv(64, 3)", "[64, 9]", "1-D convolutions"),
    ],
)
def test_a_layer_with_no_price_never_passes(spec, cli, step, shape, kind):
    path, options = spec(step, input=shape), ("--device", str(FIRST_FORMAT), "--limit", "latency=9s")
    assert f"not fitted on {kind}" in cli("check", path, *options, code=2).text
    assert f"not fitted on {kind}" in cli("sweep", path, *options, "--vary", "batch=1", code=2).text
    assert convcost.analyze(path, device=FIRST_FORMAT).certainty()["latency_ms"] == "unknown"


def test_a_product_in_place_has_its_price():
    net = Net(lambda s, x: x.clone().addmm_(x, s.w), w=(64, 64))
    layer = convcost.analyze(net, ["1x64"], device=FIRST_FORMAT).layers[-1]
    assert layer.time.milliseconds == pytest.approx((1000 + 0.5 * 64 * 64) / 1e6)


def test_each_kind_of_convolution_has_its_own_price(spec, write):
    profile = json.loads(FIRST_FORMAT.read_text())
    profile["nanoseconds"].append({"kind": "grouped_conv", "macs": 3})
    device = write(json.dumps(profile), "cpu.json")
    for groups, price in ((1, 0.25), (2, 3), (16, 1)):
        report = convcost.analyze(spec(f"conv(16, 3, groups={groups})", input="[16, 12, 12]"), device=device)
        assert report.latency_ms == pytest.approx(price * 100 * 16 * 9 * 16 / groups / 1e6)


def test_a_first_design_with_no_layers_does_not_round_the_times(spec):
    path = spec("conv(8, 3, padding=1, repeat=n)", head="vars: {n: 1}", input="[8, 10, 10]")
    sweep = convcost.sweep(path, {"n": "0:3"}, {"latency": "20us"}, device=FIRST_FORMAT)
    each = 0.25 * 100 * 8 * 72 / 1e6
    assert [design["totals"]["latency_ms"] for design in sweep.designs] == pytest.approx([0, each])


def test_what_a_profile_was_not_fitted_on_is_flagged(cli):
    assert "not fitted on 1-D convolutions" in cli("count", "tcn", "--device", "rtx3090").stderr


def test_the_fit_recovers_known_prices():
    works = [{("conv", "macs"): macs, ("conv", "calls"): 1} for macs in (1e3, 1e4, 1e5, 1e6)]
    prices = fit_prices(works, [(2 * work["conv", "macs"] + 5000) / 1e6 for work in works], [1] * 4)
    assert prices["conv"] == pytest.approx({"macs": 2, "calls": 5000}, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": 3}, "Upgrade convcost"),
        ({"engine": "tensorrt"}, "engine or its channel block is not known"),
        ({"engine": "eager_cuda"}, "a peak rate"),
        ({"batch": None}, "damaged"),
        ({"nanoseconds": []}, "damaged"),
        ({"precison": "int8"}, "Did you mean 'precision'?"),
    ],
)
def test_bad_profiles(write, cli, change, message):
    write(json.dumps(json.loads(FIRST_FORMAT.read_text()) | change), "cpu.json")
    assert message in cli("count", "lenet5", "--device", "cpu.json", code=2).text


@pytest.mark.parametrize(
    ("text", "message"), [("{", "not valid JSON"), ('{"macs_per_second": "1G"}', 'lacks "bytes_per_second"')]
)
def test_bad_rooflines(write, cli, text, message):
    assert message in cli("count", "lenet5", "--device", write(text, "chip.json"), code=2).text


def test_an_unknown_time_does_not_win_a_sweep(spec):
    net = spec("conv(64, 3, groups=n)", input="[64, 56, 56]", head="vars: {n: 1}")
    result = convcost.sweep(net, {"n": [1, 2]}, minimize="latency", device=FIRST_FORMAT)
    assert [design["vars"] for design in result.designs] == [{"n": 1}]
    assert ",unknown" in convcost.sweep(net, {"n": [1, 2]}, device=FIRST_FORMAT).render("csv")


def test_the_images_of_a_batch_share_the_cost_of_a_call(spec, write):
    profile = json.loads(FIRST_FORMAT.read_text()) | {"batch": {"least": 8, "usual": 10, "most": 16}}
    net = spec("conv(16, 1, bias=false)", input="[8, 10, 10]")
    report = convcost.analyze(net, device=write(json.dumps(profile), "gpu.json"))
    assert report.latency_ms == pytest.approx((1000 / 10 + 0.5 * 100 * 8 * 16) / 1e6)


def test_under_mixed_precision_a_float32_tensor_moves_twice_the_bytes(spec, write):
    device = write(json.dumps(json.loads(FIRST_FORMAT.read_text()) | {"precision": "mixed"}), "gpu.json")
    layers = convcost.analyze(spec("relu -> softmax -> relu"), device=device).layers
    assert layers[2].time.milliseconds == pytest.approx(2 * layers[0].time.milliseconds)


def test_a_limit_in_seconds():
    result = convcost.check("lenet5", {"latency": "1.5s"}, device="rtx3090", batch=256)
    assert result.to_dict()["models"][0]["findings"][0]["limit"] == 1500


@pytest.mark.parametrize("device", ["rtx3090", "rtx4090", "rtx5090", "rtxpro6000"])
@pytest.mark.parametrize("model", ["lenet5", "vgg16", "mobilenet_v2", "efficientnet_b0"])
def test_no_layer_passes_the_roof_and_its_bound_is_its_side_of_the_ridge(device, model):
    table = convcost.analyze(model, device=device).to_dict()
    peak, bandwidth = table["device"]["peak"].values()
    for layer in (layer for layer in table["layers"] if layer["macs"]):
        assert 1000 * layer["macs"] / layer["latency_ms"] <= min(peak, layer["intensity"] * bandwidth) * (1 + 1e-9)
        assert layer["bound"] == ("compute" if layer["intensity"] > peak / bandwidth else "memory")


@pytest.mark.parametrize(
    ("device", "batch", "milliseconds"),
    # From timm's published results for resnet50 at 160x160.
    [("rtx3090", 1024, 169.7), ("rtx4090", 1024, 125.8), ("rtx5090", 1024, 88.2), ("rtxpro6000", 2048, 171.6)],
)
def test_resnet50_is_near_its_published_time(device, batch, milliseconds):
    report = convcost.analyze("resnet50", "3x160x160", batch=batch, device=device)
    assert report.latency_ms == pytest.approx(milliseconds, rel=0.15)


def test_with_no_batch_it_leads_with_images_a_second_at_a_batch_that_fits(cli, spec):
    text = cli("count", "resnet50", "--device", "rtx4090").text
    assert "images a second at batch 1024" in text and "batch 1 " not in text
    # Two maps of 16 x 512 x 512 in float16, and as much again for cuDNN, are 32 MiB for each image.
    net = spec("conv(16, 3, padding=1, repeat=2)", input="[3, 512, 512]")
    assert convcost.analyze(net, device="rtx4090").to_dict()["device"]["at_batch"] == 512
    text = cli("count", net, "--input", "3x4096x4096", "--device", "rtx4090").text
    assert "A batch of 256 does not fit" in text and "at batch" not in text and "images a second" not in text


@pytest.mark.parametrize(
    ("device", "dtype"), [(FIRST_FORMAT, "int8"), (FIRST_FORMAT, "float16"), ("rtx4090", "float32")]
)
def test_a_profile_of_another_precision_is_flagged(spec, device, dtype):
    net = spec("conv(16, 1)", input="[8, 10, 10]")
    assert convcost.analyze(net, device=device).certainty()["latency_ms"] == "estimate"
    report = convcost.analyze(net, device=device, dtype=dtype)
    assert report.certainty()["latency_ms"] == "unknown" and f"not fitted on {dtype} models" in report.warnings[0]


def test_a_gpu_profile_of_the_first_format_gives_the_same_time():
    device = FIRST_FORMAT.with_name("device-1-gpu.json")
    assert convcost.analyze("efficientnet_b0", device=device).latency_ms == pytest.approx(0.11739867)  # by 0.1.0


def test_weights_larger_than_the_card_leave_no_batch(spec):
    net = spec("flatten -> linear(3000000)")  # 34 GiB in float32
    assert convcost.analyze(net, device="rtx4090").to_dict()["device"]["at_batch"] is None


def test_a_comparison_gives_each_model_its_own_batch(cli):
    text = cli("compare", "resnet18", "vgg16", "--device", "rtx3090").text
    assert "images a second at batch 1024" in text and "images a second at batch 512" in text


def test_a_profile_with_a_null_name_takes_that_of_its_file(write):
    device = write('{"name": null, "macs_per_second": "2T", "bytes_per_second": "25GB"}', "npu.json")
    assert convcost.analyze("lenet5", device=device).to_dict()["device"]["name"] == "npu"
