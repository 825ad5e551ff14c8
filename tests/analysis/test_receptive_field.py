import pytest

import convcost


def field(path, **options):
    return convcost.analyze(path, **options).to_dict()["outputs"][0]["receptive_field"]


@pytest.mark.parametrize(("name", "size"), [("vgg16", 212), ("resnet50", 427), ("unet", 204), ("tcn", 61)])
def test_fields_known_by_gradient(name, size):
    report = convcost.analyze(name)
    assert set(report.field.size) == {size}
    assert report.field.exact and not report.field.global_through


# From RECEPTIVE_FIELD_TABLE.md in google-research/receptive_field (Araujo et al., Apache-2.0).
@pytest.mark.parametrize(
    ("name", "layer", "size", "stride"),
    [
        ("alexnet", "conv2", 51, 8),
        ("alexnet", "pool5.maxpool", 195, 32),
        ("vgg16", "stage3", 44, 8),
        ("vgg16", "stage5.1", 164, 16),
        ("mobilenet_v1", "stage4.1", 91, 16),
        ("mobilenet_v1", "stage5", 315, 32),
    ],
)
def test_published_fields(name, layer, size, stride):
    assert field(name, until=layer) == {"size": [size] * 2, "stride": [stride] * 2, "global": False, "exact": True}


def test_a_gate_is_global_but_keeps_the_local_field(spec):
    path = spec("a: conv(4, 5)", "g: global_avgpool -> conv(4, 1)", "mul(a, g) -> conv(4, 3)")
    assert field(path) == {"size": [7, 7], "stride": [1, 1], "global": True, "exact": True}


def test_global_ops(spec):
    assert field(spec("conv(4, 3) -> flatten -> linear(2)")) == {
        "size": None,
        "stride": None,
        "global": True,
        "exact": True,
    }
    assert field(spec("conv(4, 3) -> groupnorm(2)")) == {
        "size": [3, 3],
        "stride": [1, 1],
        "global": True,
        "exact": True,
    }
    assert not field(spec("conv(4, 3) -> layernorm -> batchnorm"))["global"]


def test_an_odd_resize_is_only_a_bound(spec, cli):
    path = spec("upsample(size=25) -> conv(4, 3)", input="[3, 13, 13]")
    assert not field(path)["exact"]
    assert "at most" in cli("count", path).text


def test_branches_of_different_strides_are_only_a_bound(spec):
    path = spec("a: conv(3, 1, stride=2)", "b: input -> crop(16)", "add(a, b)")
    result = field(path)
    assert not result["exact"] and result["size"][0] >= 8 + 1  # position 0 reads pixels 0 and 8


def test_a_slice_of_a_concat_has_only_its_own_branchs_field(spec):
    steps = "a: conv(4, 3, padding=1)", "b: input -> conv(4, 7, padding=3)", "concat(a, b) -> relu -> slice(0, 4)"
    assert field(spec(*steps)) == {"size": [3, 3], "stride": [1, 1], "global": False, "exact": True}


@pytest.mark.parametrize(("width", "stop", "is_exact"), [(4, 4, True), (4, 1, False), (12, 4, False)])
def test_a_slice_after_a_shuffle_is_exact_only_if_it_holds_every_branch(spec, width, stop, is_exact):
    steps = (
        f"a: conv({width}, 3, padding=1)",
        "b: input -> conv(4, 7, padding=3)",
        f"concat(a, b) -> shuffle(2) -> slice(0, {stop})",
    )
    assert field(spec(*steps)) == {"size": [7, 7], "stride": [1, 1], "global": False, "exact": is_exact}


def test_a_reshape_that_mixes_the_axes_loses_the_field(spec):
    report = convcost.analyze(spec("reshape(3, 16x64) -> conv(4, 3) -> global_avgpool"))
    assert report.totals()["receptive_field"] is None


def test_off_centre_branches_are_noted_only_under_explain(spec, cli):
    path = spec("a: conv(3, 3) -> pad(0, 2)", "add(a, input)")
    assert "off-centre from each other at add (by 1 px)" in cli("count", path, "--explain").text
    assert "off-centre" not in cli("count", path).text


def test_the_table_says_where_the_field_covers_the_input(spec, cli):
    text = cli("count", spec("a: conv(4, 5, padding=2)", "b: conv(4, 5, padding=2)", input="[3, 8, 8]")).text
    assert "first covers the input at b" in text


def test_several_inputs_give_the_widest(spec):
    path = spec(
        "a: conv(4, 3x7, padding=same)",
        "b: y -> conv(4, 5, padding=same)",
        "add(a, b)",
        input="{x: [1, 9, 9], y: [1, 9, 9]}",
    )
    assert field(path)["size"] == [5, 7]
