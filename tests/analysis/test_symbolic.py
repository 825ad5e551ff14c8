import pytest
import sympy

import convcost


def substituted(data, values):
    if isinstance(data, dict):
        return {key: substituted(item, values) for key, item in data.items()}
    if isinstance(data, list):
        return [substituted(item, values) for item in data]
    if isinstance(data, str):
        return sympy.sympify(data, {name: sympy.Rational(str(value)) for name, value in values.items()})
    return data


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("resnet50", {"width": 24, "size": 97}),
        ("vgg16", {"size": 75}),
        ("googlenet", {"size": 131}),
        ("mobilenet_v2", {"width": 0.35}),
        ("mobilenet_v1", {"width": 0.75, "size": 100}),
        ("efficientnet_b0", {"width": 1.1}),
        ("densenet121", {"growth": 12}),
        ("unet", {"size": 48, "width": 5}),
        ("tcn", {"kernel": 4, "length": 50}),
        ("convnext_tiny", {"kernel": 4}),
        ("shufflenet_v2_x1_0", {"channels": 48}),
    ],
)
def test_substituting_a_value_gives_the_numeric_result(name, values):
    symbolic = convcost.analyze(name, symbolic=list(values)).to_dict()
    numeric = convcost.analyze(name, variables=values).to_dict()
    assert symbolic["symbols"] == list(values)
    assert substituted(symbolic["totals"], values) == numeric["totals"]
    for key in ("output_shape", "params", "macs"):
        assert substituted([layer[key] for layer in symbolic["layers"]], values) == [
            layer[key] for layer in numeric["layers"]
        ]


def test_formulas_read_as_in_a_textbook(cli):
    text = cli("compare", "conv5x5", "two-3x3", "--symbolic", "C").text
    assert "25C²" in text and "18C²" in text and "18 for every 25" in text
    assert "5724·width² + 32977·width + 1000" in cli("count", "resnet50", "--symbolic", "width").text
    assert "⌈size/32⌉" in cli("count", "resnet50", "--symbolic", "size").text


def test_a_variable_may_have_a_name_that_sympy_knows(spec):
    data = convcost.analyze(
        spec("conv(E, 1, bias=false)", input="[N, 2]", head="vars: {N: 2, E: 3}"), symbolic=["N", "E"]
    ).to_dict()
    assert substituted(data["totals"]["macs"], {"N": 5, "E": 7}) == 2 * 5 * 7


def test_what_cannot_be_decided_is_an_error(cli):
    assert (
        "cannot be decided while depth is symbolic"
        in cli("count", "efficientnet_b0", "--symbolic", "depth", code=2).text
    )


def test_a_peak_that_depends_on_an_overwrite_is_a_bound(spec, cli):
    path = spec("conv(c, 1) -> slice(0, 64) -> relu", input="[1, 32, 32]", head="vars: {c: 64}")
    data = convcost.analyze(path, symbolic="c").to_dict()
    assert data["certainty"]["peak_memory_bytes"] in ("exact", "at_most")
    for c in (8, 64, 100):
        real = convcost.analyze(path, variables={"c": c}).peak_memory_bytes
        formula = substituted(data["totals"]["peak_memory_bytes"], {"c": c})
        assert formula == real or (formula > real and data["certainty"]["peak_memory_bytes"] == "at_most")


def test_a_layer_that_may_change_nothing_makes_the_peak_a_bound(spec):
    net = spec("adaptive_avgpool(7)", input="[4, n, n]", head="vars: {n: 9}")
    assert convcost.analyze(net, symbolic="n").certainty()["peak_memory_bytes"] == "at_most"


def test_a_deep_residual_network_has_a_short_formula_for_its_field(spec):
    head = (
        "vars: {k: 3, p: 1}\nblocks:\n  unit:\n    - main: conv(3, k, padding=%s, repeat=2)\n    - add(input, main)\n"
    )
    assert (
        convcost.analyze(spec("unit(repeat=100)", head=head % "k//2"), symbolic="k").totals()["receptive_field"]
        == ["200*k - 199"] * 2
    )
    assert "Parameters" in str(convcost.analyze(spec("unit(repeat=30)", head=head % "p"), symbolic=["k", "p"]))
