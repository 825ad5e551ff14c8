import json
from pathlib import Path

import pytest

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


def test_a_latency_limit(cli):
    cli("check", "resnet50", "--device", "rtx4090", "--limit", "latency=1ms")
    cli("check", "resnet50", "--device", "rtx4090", "--limit", "latency=10us", code=1)


def test_what_a_profile_was_not_fitted_on_is_flagged(cli):
    assert "not fitted on 1-D convolutions" in cli("count", "tcn", "--device", "rtx3090").stderr


def test_the_fit_recovers_known_prices():
    works = [{("conv", "macs"): macs, ("conv", "calls"): 1} for macs in (1e3, 1e4, 1e5, 1e6)]
    prices = fit_prices(works, [(2 * work["conv", "macs"] + 5000) / 1e6 for work in works], [1] * 4)
    assert prices["conv"] == pytest.approx({"macs": 2, "calls": 5000}, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"schema": 2}, "Upgrade convcost"),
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
