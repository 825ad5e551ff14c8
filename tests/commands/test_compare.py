import json

import convcost


def test_the_bottleneck_saves_tenfold_in_one_branch_only(cli):
    text = cli("compare", "naive-inception", "bottleneck").text
    assert "branch5x5 120.4M 12.4M 9.68x fewer" in text
    assert "total 308.3M 128.0M 2.41x fewer" in text
    assert "308,281,344" in text and "128,049,152" in text


def test_the_verdict_is_in_words(cli):
    text = cli("compare", "conv5x5", "two-3x3").text
    assert "28% fewer parameters" in text and "the same 5x5 field and one more activation function" in text
    assert "27 for every 49" in cli("compare", "conv7x7", "three-3x3").text
    assert "19.8x fewer parameters" in cli("compare", "vgg16", "googlenet").text


def test_unrelated_models_have_no_rows():
    assert convcost.compare("vgg16", "googlenet").to_dict()["rows"] == []


def test_an_inserted_layer_does_not_shift_the_rest(spec):
    steps = ["conv(8, 3, padding=1)", "conv(16, 3, padding=1)", "conv(32, 3, padding=1)", "conv(4, 1)"]
    longer = spec(steps[0], "conv(8, 5, padding=2)", *steps[1:], name="longer.yaml")
    rows = convcost.compare(spec(*steps), longer).to_dict()["rows"]
    assert [row["macs"] for row in rows if row["macs"][0] != row["macs"][1]] == [[None, 32 * 32 * 8 * 25 * 8]]


def test_a_variable_goes_to_the_models_that_have_it(cli):
    data = json.loads(cli("compare", "conv5x5", "bottleneck", "two-3x3@C=2", "--set", "C=8", "--format", "json").stdout)
    assert [model["totals"]["params"] for model in data["models"]] == [25 * 8 * 8, 163_696, 18 * 2 * 2]
    assert "no variable 'D'" in cli("compare", "conv5x5", "bottleneck", "--set", "D=8", code=2).text


def test_five_models_fit_80_columns(cli):
    result = cli("compare", "resnet18", "resnet34", "resnet50", "resnet101", "resnext50_32x4d", "--device", "rtx4090")
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "7,801,405,440" in result.stdout


def test_ratios_are_over_the_first_model():
    assert convcost.compare("conv5x5", "two-3x3").to_dict()["ratios"][1] == {"params": 18 / 25, "macs": 18 / 25}


def test_a_variable_goes_to_a_library_model_only_if_it_has_it():
    models = "conv5x5", "torchvision:squeezenet1_1"
    spec, library = convcost.compare(*models, variables={"C": 8, "num_classes": 10}).models
    assert (spec.params, library.params) == (25 * 8 * 8, 1_235_496 - 990 * (512 + 1))


def test_a_global_field_is_never_given_as_its_local_size():
    text = " ".join(str(convcost.compare("resnet50", "torchvision:vit_b_32")).split())
    assert "a global field against 427x427" in text


def test_a_norm_that_both_have_is_in_no_added_row(spec):
    one = spec("stem: conv(8, 1)", "body: conv(8, 3) -> batchnorm -> relu", "head: conv(4, 1)", name="one.yaml")
    two = spec("stem: conv(8, 1)", "body: conv(8, 3) -> conv(8, 1) -> batchnorm -> relu", "head: conv(4, 1)")
    changed = [row["params"] for row in convcost.compare(one, two).to_dict()["rows"] if len(set(row["params"])) > 1]
    assert changed == [[None, 8 * 8 + 8]]
