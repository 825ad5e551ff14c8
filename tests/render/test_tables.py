"""Tables for papers, notebooks and the terminal."""

import json

import pytest
import torchvision
from torch import nn

import convcost

SPEC = {"input": [3, 8, 8], "layers": [{"a": "conv(4, 1)"}, "relu"]}


def test_a_papers_table(cli):
    text = cli(
        "compare", "resnet50", "vit_b_16", "--name", "ResNet-50", "--name", "ViT & co", "--format", "latex"
    ).stdout
    assert r"Model & Params (M) & MACs (G) \\" in text and text.count("begin{table}") == 1
    assert r"ResNet-50 & 25.6 & 4.1 \\" in text and r"ViT \& co & 86.6 & 17.6 \\" in text
    assert r"Both map 3$\times$224$\times$224" in text and "multiply-add" in text


def test_flops_columns_a_caption_and_inputs_of_their_own(cli):
    options = "--unit", "flops", "--columns", "input,macs,peak_memory", "--caption", "5% less", "--format", "latex"
    text = cli("compare", "resnet50", "resnet50@input=448", *options).stdout
    assert r"\caption{5\% less}" in text and "Input & FLOPs (G) & Peak memory (MiB)" in text
    assert r"448$\times$448 & 32.7 &" in text and "a multiply-add as two" in text


def test_a_small_model_does_not_round_to_nothing(cli):
    assert (
        "| lenet5 | 0.06 | 0.0004 |"
        in cli("compare", "lenet5", "resnet50", "--columns", "params,macs", "--format", "markdown").stdout
    )


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "mermaid", "latex"])
@pytest.mark.parametrize("command", [["count"], ["compare", "conv7x7"]])
def test_flops_are_twice_the_macs_in_every_format(cli, command, format):
    text = cli(*command, "conv5x5", "--unit", "flops", "--format", format).stdout
    flops = 2 * 56 * 56 * 25 * 64 * 64
    assert any(each in text for each in (f"{flops:,}", str(flops), "642.3M", "& 0.6")) and "321.1" not in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--name", "one"], "got 1 for 2 models"),
        (["--columns", "parms"], "Did you mean 'params'?"),
        (["--columns", "latency"], "needs --device"),
        (["--unit", "gflops"], "Did you mean 'flops'?"),
    ],
)
def test_mistakes(cli, arguments, message):
    assert message in cli("compare", "lenet5", "alexnet", *arguments, code=2).text


def test_the_top_layers_have_exact_figures_and_all_ties(cli):
    text = cli("count", "vgg16", "--top", "2").stdout
    assert text.count(f"{224 * 224 * 64 * 9 * 64:,}") == text.count(" 1= ") == 6
    top = json.loads(cli("count", "alexnet", "--top", "2", "--format", "json").stdout)["top"]
    assert [(each["rank"], each["macs"]) for each in top] == [
        (1, 27 * 27 * 192 * 25 * 64),
        (2, 13 * 13 * 256 * 9 * 384),
    ]


def test_parameters_have_a_bar_too(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "110")
    text = cli("count", "vgg16").text
    assert "params % share MACs % share" in text and "102.8M 74% ━━━━━━" in text


def test_a_groups_row_has_its_widest_field(cli, spec):
    assert (
        "body 2 conv 3x1x1"
        in cli("count", spec("body: conv(3, 3) -> conv(3, 3) -> global_avgpool"), "--depth", "1").text
    )
    assert " 5+ " in cli("count", "net.yaml", "--depth", "1").text


def test_shortened_names_keep_what_differs(cli):
    text = cli("compare", *(f"mobilenet_v2@width={width},size=128" for width in (0.5, 0.75, 1))).stdout
    titles = next(line for line in text.splitlines() if line.startswith(" MACs"))
    assert all(f"width={width}." in titles for width in (0.5, 0.75, 1))
    assert "The fields are the same in every block." in text and "widest" not in text


@pytest.mark.parametrize("model", ["resnet18", "torchvision:resnet18", nn.Conv2d(3, 8, 3)], ids=str)
@pytest.mark.parametrize(("given", "shape"), [("512", [1, 3, 512, 512]), ("480x640", [1, 3, 480, 640])])
def test_an_input_may_be_just_its_size(model, given, shape):
    assert convcost.analyze(model, given).to_dict()["inputs"][0]["shape"] == shape


def test_a_librarys_name_is_suggested(cli):
    assert "Did you mean 'torchvision:vit_b_32'?" in cli("count", "vit_b_32", code=2).text


def test_a_spec_may_be_text_or_a_dict():
    text = """
        input: [3, 8, 8]  # @ home
        layers:
          - conv(4, 1)
    """
    assert convcost.analyze(text).params == convcost.analyze(SPEC).params == 3 * 4 + 4


def test_compare_takes_names_and_reports():
    trained = convcost.analyze("resnet34", train=True, device="rtx3090")
    comparison = convcost.compare({"small": torchvision.models.resnet18(), "large": trained, "tiny": SPEC})
    frame = comparison.to_pandas()
    assert dict(zip(frame["model"], frame["params"])) == {"small": 11_689_512, "large": 21_797_672, "tiny": 16}
    assert trained.model == "resnet34" and "Against small, large has" in str(comparison)
    assert "large" in convcost.compare(trained, SPEC, name=["large", "tiny"]).render("html")
    with pytest.raises(convcost.ConvcostError, match="counted already"):
        convcost.compare(trained, "resnet18", batch=2)


def test_results_in_a_notebook():
    report = convcost.analyze({**SPEC, "description": "<b>$x$"})
    assert "<table>" in report._repr_html_() and "&lt;b&gt;" in report._repr_html_()
    assert report.to_pandas()["macs"].tolist() == [8 * 8 * 4 * 3, 0]
    sweep = convcost.sweep("conv5x5", {"C": [1, 2]})
    assert sweep.to_pandas()["params"].tolist() == [25, 100] and "<table>" in sweep._repr_html_()
    assert convcost.check("lenet5", {"macs": "1M"}).to_pandas()["passed"].tolist() == [True]
