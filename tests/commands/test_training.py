import json
from pathlib import Path

import pytest
import sympy
import torch

import convcost
from convcost.commands.measure import steps
from convcost.graph import ops
from convcost.graph.backward import KEEPS_NOTHING

GIB = 2**30
ON_THE_CARD = {"optimizer": "sgd", "dtype": "mixed", "device": "rtx3090"}


def totals(model="resnet50", **options):
    return convcost.analyze(model, **options).totals()


def test_the_answer_in_a_few_lines(cli):
    text = cli(*"count resnet50 --train --batch 256 --dtype mixed --device rtx3090 --samples 115M".split()).text
    for words in ("1.05T forward, 2.06T backward", "Fits yes, on rtx3090", "images a second", "hours", "PyTorch 1.12"):
        assert words in text


@pytest.mark.parametrize(
    ("model", "ran", "milliseconds", "failed"),
    [("resnet34", 512, 315.0, None), ("densenet121", 256, 348.8, 384), ("resnet101", 256, 448.3, 384)],
)
def test_published_runs_on_an_rtx_3090(model, ran, milliseconds, failed):
    """From timm's benchmarks of training."""
    figures = totals(model, batch=ran, **ON_THE_CARD)
    assert ran <= figures["max_batch"] < (failed or 10**6)
    assert figures["step_ms"] == pytest.approx(milliseconds, rel=0.1)


@pytest.mark.parametrize("model", ["unet", "torchvision:resnet18"])
def test_the_largest_batch_fits_and_the_next_does_not(model):
    batch = totals(model, batch=2, limits={"train_memory": "8GB"})["max_batch"]
    peaks = [totals(model, batch=size, train=True)["train_memory_bytes"] for size in (batch, batch + 1)]
    assert peaks[0] <= 8 * 10**9 < peaks[1]


@pytest.mark.parametrize("device", ["rtx3090", "rtx4090"])
def test_a_card_gives_its_verdict_at_any_batch(device):
    report = convcost.analyze("resnet50", batch=8, train=True, device=device)
    data = report.to_dict()
    assert data["training"]["fits"] and data["totals"].get("step_ms") is data["totals"]["latency_ms"] is None
    assert 200 < data["totals"]["max_batch"] < totals(limits={"train_memory": "24GiB"})["max_batch"]
    assert "Time unknown" in " ".join(str(report).split())


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"batch": 4}, "keeps the card busy"), ({"dtype": "float32"}, "--dtype mixed"), ({"batch": 1024}, "does not fit")],
)
def test_a_time_that_does_not_hold_passes_no_limit(options, cause):
    with pytest.raises(convcost.ConvcostError, match=cause):
        convcost.check("resnet50", {"step_time": "9s"}, **ON_THE_CARD | {"batch": 128} | options)


def test_freezing_saves_time_and_checkpoints_cost_it():
    frozen, plain, again = (
        totals(batch=256, **ON_THE_CARD, **options)["step_ms"]
        for options in ({"freeze": ["stem", "layer*"]}, {}, {"checkpoint": "*"})
    )
    assert (frozen / plain, again / plain) == pytest.approx((1 / 3, 4 / 3), rel=0.08)


def test_the_whole_run():
    figures = totals(batch=256, samples="1M", **ON_THE_CARD)
    assert figures["run_flops"] == 2 * (figures["macs"] + figures["backward_macs"]) * 10**6 // 256
    assert figures["run_hours"] == pytest.approx(10**6 / 256 * figures["step_ms"] / 1000 / 3600)


def test_each_remedy_has_the_figure_that_its_command_gives(cli):
    command = "count resnet50 --batch 400 --train --device rtx4090 --format json".split()
    remedies = json.loads(cli(*command).stdout)["training"]["remedies"]
    assert [remedy["options"][0] for remedy in remedies] == ["--dtype", "--checkpoint", "--batch"]
    for remedy in remedies:
        data = json.loads(cli(*command, *remedy["options"]).stdout)
        assert data["training"]["fits"] and data["totals"]["train_memory_bytes"] == remedy["train_memory_bytes"]


def test_without_train_everything_is_labelled_as_inference(cli):
    for command in (
        "count lenet5",
        "compare lenet5 conv5x5",
        "sweep conv5x5 --vary C=4,8",
        "check lenet5 --limit macs=1G",
    ):
        assert "for inference" in cli(*command.split()).text
    assert "backward_macs" not in totals()


def test_trainable_parameters_are_shown_where_they_differ(cli):
    assert (
        "of which 2,049,000 (2.05M) are trainable" in cli(*"count resnet50 --freeze stem --freeze layer*".split()).text
    )
    assert "trainable" not in cli("count", "resnet50").text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--freeze layr1", "Did you mean 'layer1'"),
        ("--checkpoint x*", "no layer or group 'x*' to checkpoint"),
        ("--freeze *", "nothing to train"),
        ("--optimizer adam", "Did you mean 'adamw'"),
        ("--samples 1.5", "whole number"),
        ("--train --dtype int8", "cannot be trained in int8"),
        ("--limit macs=1G", "use `convcost check`"),
        ("--limit train_memory=1GB --symbolic width", "needs numbers"),
    ],
)
def test_bad_options_name_their_cause(options, cause, cli):
    assert cause in cli("count", "resnet18", *options.split(), code=2).text


def test_formulas_give_the_figures():
    formulas = totals("resnet18", batch=4, train=True, symbolic="width")
    for width in (8, 200):
        figures = totals("resnet18", batch=4, train=True, variables={"width": width})
        for key in ("backward_macs", "saved_bytes", "train_memory_bytes"):
            assert sympy.sympify(formulas[key], locals={"width": sympy.Integer(width)}) == figures[key]


def test_every_design_of_a_sweep_has_the_figures_of_count():
    options = ON_THE_CARD | {"samples": "1M", "checkpoint": "layer1", "limits": {"train_memory": "999GB"}}
    designs = convcost.sweep("resnet18", {"width": [12, 32, 64], "batch": [1, 64, 300, 512, 9000]}, **options).designs
    assert len(designs) == 15 and {design["totals"]["step_ms"] is None for design in designs} == {False, True}
    for design in designs:
        width, batch = design["vars"].values()
        expected = totals("resnet18", batch=batch, variables={"width": width}, **options)
        assert design["totals"] == {key: pytest.approx(value) for key, value in expected.items()}


def test_a_training_limit_or_goal_implies_training(cli):
    text = cli(
        *"sweep unet --vary size=256:1024:256 --vary batch=1:32 --limit train_memory=24GiB --maximize macs".split()
    ).text
    assert "training memory" in text and "--train --limit train_memory=25769803776" in text
    best = convcost.sweep("lenet5", {"batch": [4, 2]}, minimize="train_memory").designs[0]
    assert best["vars"] == {"batch": 2}


def test_the_gate_holds_training_to_its_baseline(spec, write, cli):
    config = '[models.net]\nmodel = "net.yaml"\nbatch = 8\n'
    spec("conv(8, 1) -> relu -> conv(8, 1)")
    write(config + "train = true", "convcost.toml")
    cli("check", "--update")
    spec("conv(8, 1) -> gelu -> conv(8, 1)")  # the same at inference, but autograd keeps its input too
    assert "training memory" in cli("check", code=1).text
    for change in ('optimizer = "none"', 'checkpoint = ["*"]', ""):
        write(config + change, "convcost.toml")
        assert "The training step changed" in cli("check", code=1).text


@pytest.mark.parametrize("format", ["table", "markdown", "latex", "csv", "json"])
def test_compare_and_count_show_a_step_in_every_format(format):
    comparison = convcost.compare("resnet18", "resnet18@batch=300", train=True, dtype="fp16", device="rtx3090")
    for result in (comparison, comparison.models[0]):
        assert ("Training memory" if (format, result) == ("latex", comparison) else "saved") in result.render(format)


def test_the_layers_add_up():
    data = convcost.analyze("torchvision:googlenet", batch=2, train=True).to_dict()
    for key in ("saved_bytes", "backward_macs"):
        assert sum(layer[key] for layer in data["layers"]) == data["totals"][key]


def test_a_profile_of_ones_own_can_state_its_memory(write):
    write('{"macs_per_second": "1T", "bytes_per_second": "1TB", "memory": "80GB"}', "card.json")
    assert (
        0.8
        < totals(train=True, device="card.json")["max_batch"] / totals(limits={"train_memory": "80GB"})["max_batch"]
        < 1
    )
    Path("card.json").write_text('{"macs_per_second": "1T", "bytes_per_second": "1TB", "memory": "80G"}')
    with pytest.raises(convcost.ConvcostError, match="memory"):
        totals(device="card.json")


def test_verify_can_fail(monkeypatch, cli):
    monkeypatch.setattr(ops.Pool, "backward", lambda *_: KEEPS_NOTHING)
    assert "saved bytes" in cli("verify", "vgg11", "--train", code=1).text


def test_measure_times_steps_on_a_copy():
    net = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.BatchNorm1d(4))
    before = {name: tensor.clone() for name, tensor in net.state_dict().items()}
    model = convcost.measure(net, inputs=["8x4"], checkpoint="0", on="cpu", seconds=0.01).to_dict()["models"][0]
    assert model["step_ms"] > 0 and model["steps"] >= 3 and model["train_memory_bytes"] is None
    torch.testing.assert_close(net.state_dict(), before)


def test_on_a_gpu_the_peak_leaves_out_the_rest_of_the_process(monkeypatch, spec):
    monkeypatch.setattr(steps, "is_on_cuda", lambda copy: True)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: None)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: GIB)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: GIB + 1000)
    result = convcost.measure(spec("conv(2, 1, bias=false)"), optimizer="sgd", on="cpu", seconds=0.01)
    assert result.models[0].steps.peak_bytes == 1000 + 4 * (2 * 6 + 3 * 32 * 32)  # weights, momentum and the input


@pytest.mark.parametrize(("name", "is_quantized"), [("dense_hybrid", True), ("dense_float16", False)])
def test_a_file_says_that_its_quantized_weights_are_not_trained(name, is_quantized):
    report = convcost.analyze(Path(__file__).parents[1] / "data" / "tflite" / f"{name}.tflite", train=True)
    assert any("counted as frozen" in warning for warning in report.warnings) == is_quantized
    assert (report.trainable_params < report.params) == is_quantized
