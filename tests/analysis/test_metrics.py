import pytest
import torch
from torch import nn
from torch_models import Net

import convcost
from convcost.analysis.figures import Certainty, Figure


def test_every_total_has_its_certainty():
    data = convcost.analyze("lenet5", device="rtx3090").to_dict()
    assert data["certainty"] == dict.fromkeys(data["totals"], "exact") | {"latency_ms": "estimate"}


def test_an_uncounted_op_makes_lower_bounds():
    certainty = convcost.analyze(Net(lambda s, x: torch.fft.fft(x)), ["1x8"]).certainty()
    assert [key for key in certainty if certainty[key] == "at_least"] == [
        "macs",
        "activations",
        "peak_memory_bytes",
        "flops",
    ]


def test_frozen_parameters_are_not_trainable():
    net = nn.Sequential(nn.Linear(3, 5).requires_grad_(False), nn.Linear(5, 2))
    totals = convcost.analyze(net, ["1x3"], dtype="int8").totals()
    assert (totals["params"], totals["trainable_params"], totals["flops"]) == (20 + 12, 12, 2 * 25)


def test_insights_reach_the_json():
    dense = convcost.analyze("vgg16").to_dict()["insights"][0]
    assert (dense["subject"], dense["macs"]) == ("dense layer", 25088 * 4096 + 4096 * 4096 + 4096 * 1000)


@pytest.mark.parametrize(
    ("function", "option"),
    [
        (convcost.measure, "device"),
        (convcost.verify, "symbolic"),
        (convcost.verify, "device"),
        (convcost.check, "symbolic"),
    ],
)
def test_a_command_refuses_an_option_that_it_cannot_honour(function, option):
    with pytest.raises(convcost.ConvcostError, match=f"has no option '{option}'"):
        function("lenet5", **{option: "int8"})


def test_a_minimum_field_must_be_reached_on_every_axis(spec):
    net = spec("conv(4, 3x9)")
    assert [convcost.check(net, {"min_receptive_field": size}).passed for size in (3, 4)] == [True, False]


def test_a_figure_that_may_be_too_low_and_too_high_is_unknown():
    figure = Figure(5).weakened(Certainty.AT_MOST, "one").weakened(Certainty.AT_LEAST, "two")
    assert (figure.certainty, figure.reasons) == ("unknown", ("one", "two"))
