import copy
import json

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_models import Net

import convcost
from convcost.graph import Products, ops
from convcost.graph.fields import windows


def test_fvcores_total_is_reconciled_exactly(cli):
    result = cli("verify", "resnet50")
    assert "fvcore 4,111,512,576 = ours + batch norm + pooling" in result.text
    assert "gradients give 427x427" in result.text and "torchvision:resnet50 has the same" in result.text
    assert not result.stderr


@pytest.mark.parametrize(
    "model",
    [
        "bottleneck",
        "tcn",
        "unet@width=4,size=32",
        "resnet18_fpn@width=4,size=64,features=8",
        "shufflenet_v2_x1_0@size=64",
        "mobilenet_v3_large@size=64",
    ],
)
def test_all_witnesses_agree(model):
    (verdict,) = convcost.verify(model).to_dict()["models"]
    assert verdict["passed"] and all(finding["passed"] for finding in verdict["findings"])
    assert [each["total"] - sum(each["terms"].values()) for each in verdict["witnesses"]] == [
        verdict["totals"]["macs"]
    ] * 2
    assert "field" in [finding["subject"] for finding in verdict["findings"]]


def test_same_padding_and_shared_weights(spec):
    steps = (
        "conv(3, 4, stride=2, padding=same, share=w)",
        "conv(3, 4, padding=same, share=w)",
        "conv_transpose(2, 3, 2, same)",
    )
    (verdict,) = convcost.verify(spec(*steps)).to_dict()["models"]
    assert verdict["passed"] and verdict["witnesses"][0]["total"] == 2 * 16 * 16 * 3 * 48 + 16 * 16 * 3 * 18


def test_a_wrong_mac_formula_is_caught_and_the_layer_named(cli, monkeypatch):
    right = ops.Conv.products
    monkeypatch.setattr(
        ops.Conv, "products", lambda op, node: [*right(op, node), *[Products((1,), (1,))] * (op.kernel == (5, 5))]
    )
    text = cli("verify", "bottleneck", code=1).text
    assert "branch5x5.filter.conv MACs 10,035,201 10,035,200 fvcore" in text


@pytest.mark.parametrize(
    ("owner", "name", "wrong", "figure"),
    [
        (ops.Conv, "output_sizes", lambda op, sizes: tuple(size - 1 for size in sizes), "shape"),
        (ops.Conv, "weight_shape", lambda op, given: (op.channels, given, 4, 4), "parameters"),
        (windows.Sliding, "taps", lambda window, position: (0, 1, 4), "receptive field"),
    ],
)
def test_other_wrong_formulas_are_caught(cli, monkeypatch, owner, name, wrong, figure):
    monkeypatch.setattr(owner, name, wrong)
    (verdict,) = json.loads(cli("verify", "conv5x5", "--format", "json", code=1).stdout)["models"]
    assert ("conv.conv", figure) in [(each["layer"], each["figure"]) for each in verdict["mismatches"]]


def test_a_wrong_reference_fails_unless_a_variable_is_overridden(write, cli):
    write("extends: alexnet\nreference: torchvision:squeezenet1_1")
    assert "has other parameters and MACs" in cli("verify", "net.yaml", code=1).text
    assert "reference" not in cli("verify", "net.yaml@size=100").text


def test_the_known_gaps_of_fvcore_are_explained():
    class Gaps(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv = nn.Conv1d(4, 4, 3, padding="same")
            self.lstm = nn.LSTM(8, 2)

        def forward(self, x):
            x = self.conv(x)
            return self.lstm(F.scaled_dot_product_attention(x, x, x))[0]

    (verdict,) = convcost.verify(Gaps(), inputs=[(1, 4, 8)]).to_dict()["models"]
    assert verdict["passed"]
    assert sorted(verdict["witnesses"][0]["terms"].values()) == sorted([-8 * 4 * 12, -2 * 4 * 4 * 8, -4 * 8 * (8 + 2)])


def test_a_built_network_trains_and_can_be_copied():
    network = convcost.build("resnet18@width=4,size=32,classes=3")
    network(torch.rand(2, 3, 32, 32)).sum().backward()
    assert all(weight.grad is not None for weight in network.parameters())
    assert "layer1.0.main.conv_bn.conv.weight" in copy.deepcopy(network).state_dict()


def quantized(dynamically):
    quantization = torch.ao.quantization
    if dynamically:
        return quantization.quantize_dynamic(Net(lambda s, x: s.fc(s.rnn(x)[0]), rnn=nn.GRU(5, 5), fc=nn.Linear(5, 4)))
    net = nn.Sequential(
        quantization.QuantStub(), nn.Conv1d(2, 2, 1), nn.Linear(5, 4), quantization.DeQuantStub()
    ).eval()
    net.qconfig = quantization.default_qconfig
    return quantization.convert(quantization.prepare(net))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamically", [False, True])
def test_a_quantized_layer_has_a_witness_of_its_own(monkeypatch, dynamically):
    assert convcost.verify(quantized(dynamically), inputs=["7x2x5"]).passed
    right = ops.MatMul.products
    monkeypatch.setattr(ops.MatMul, "products", lambda op, node: list(right(op, node)) * 7)
    (verdict,) = convcost.verify(quantized(dynamically), inputs=["7x2x5"]).models
    assert [(each.ours, each.theirs) for each in verdict.mismatches] == [(7 * 280, 280)]


def test_fvcore_must_agree_even_where_torch_does(monkeypatch):
    from fvcore.nn.flop_count import _DEFAULT_SUPPORTED_OPS

    monkeypatch.setitem(_DEFAULT_SUPPORTED_OPS, "aten::linear", lambda inputs, outputs: 25)
    (verdict,) = convcost.verify(nn.Sequential(nn.Linear(3, 2)), inputs=["4x3"]).models
    assert verdict.mismatches == [("0", "MACs", 24, 25, "fvcore")]


def test_it_is_not_called_verified_without_fvcore():
    def forward(self, x):
        assert not torch.jit.is_tracing()
        return self.fc(x)

    text = str(convcost.verify(Net(forward, fc=nn.Linear(3, 2)), inputs=["4x3"]))
    assert "confirmed by torch alone" in text and "verified" not in text.lower()


def test_a_layer_that_no_witness_counts_fails_by_itself():
    verdict = convcost.verify("lenet5").models[0]
    assert verdict.passed and not verdict._replace(unconfirmed=["conv1"]).passed


def test_a_module_that_is_only_within_reach_raises_no_alarm():
    hidden = nn.Linear(4, 4)
    net = Net(lambda s, x: s.helpers[0](s.fc(x)), fc=nn.Linear(4, 4), helpers=[hidden, nn.Linear(100, 100)])
    assert convcost.verify(net, inputs=["1x4"]).passed
