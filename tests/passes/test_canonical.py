import math

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch_models import Net, exported, figures

import convcost

pytestmark = pytest.mark.filterwarnings("ignore")


def traced(function, *inputs, **parts):
    return convcost.analyze(Net(function, **parts), list(inputs))


def by_hand_layer_norm(x):
    centred = x - x.mean(1, keepdim=True)
    return centred / torch.sqrt(centred.pow(2).mean(1, keepdim=True) + 1e-6)


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: x * x.sigmoid(), "silu"),
        (lambda x: x * F.relu6(x + 3) / 6, "hardswish"),
        (lambda x: x * F.softplus(x).tanh(), "mish"),
        (lambda x: x * 0.5 * (1 + torch.erf(x / math.sqrt(2))), "gelu"),
        (lambda x: 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))), "gelu"),
        (by_hand_layer_norm, "layernorm"),
        (lambda x: F.local_response_norm(x, 3), "lrn"),
        (lambda x: x.view(1, 2, 3, 4, 4).transpose(1, 2).reshape(1, 6, 4, 4), "shuffle"),
        (lambda x: torch.cat([x[:, :, 1:], x[:, :, :1]], 2), "roll"),
    ],
)
def test_what_is_written_out_is_one_op(function, op):
    assert [layer.op for layer in traced(lambda s, x: function(x), "1x6x4x4").layers] == [op]


def test_a_look_alike_is_left_as_it_is():
    assert [layer.op for layer in traced(lambda s, x: x * (2 * x).sigmoid(), "1x4").layers] == ["mul", "sigmoid", "mul"]
    shared = traced(lambda s, x: (x * (gate := x.sigmoid()), gate), "1x4")
    assert [layer.op for layer in shared.layers] == ["sigmoid", "mul"]


def test_padding_before_a_window_takes_no_memory(spec):
    apart = convcost.analyze(spec("pad(1) -> conv(3, 3)"))
    assert figures(apart) == figures(convcost.analyze(spec("conv(3, 3, padding=1)")))
    assert convcost.analyze(spec("pad(1) -> relu")).peak_memory_bytes == 4 * 3 * (32 * 32 + 34 * 34)


@pytest.mark.parametrize(
    ("function", "macs"),
    [
        (lambda s, x: (x[:, None] * s.w).sum(-1), 2 * 5 * 3),  # a dense layer
        (lambda s, x: (x.t()[:, :, None] * s.w.t()[:, None]).mean(0), 2 * 5 * 3),
        (lambda s, x: (x[:, None] * s.w).reshape(10, 3).sum(1), 2 * 5 * 3),
        (lambda s, x: (x * s.w[0]).sum(0), 0),  # a gate before a pool
        (lambda s, x: (x * x.amax(0).expand(2, 3)).sum(), 0),
        (lambda s, x: (x * x).sum(1), 0),  # a square
        (lambda s, x: (y := x * s.w[0]).sum(1, keepdim=True) + y, 0),  # the products are used too
    ],
)
def test_a_contraction_counts_however_it_is_spelt(function, macs):
    report = traced(function, "2x3", w=(5, 3))
    assert (report.macs, [layer.op for layer in report.layers if layer.macs]) == (macs, ["contraction"] if macs else [])


def test_a_contraction_fails_the_gate_and_passes_verify():
    net = Net(lambda s, x: (x[:, None] * s.w).sum(-1), w=(5, 3))
    assert not convcost.check(net, {"macs": 1}, inputs=["2x3"])
    (verdict,) = convcost.verify(net, inputs=["2x3"]).to_dict()["models"]
    assert verdict["passed"] and [each["terms"] for each in verdict["witnesses"]] == [{"contractions": -30}] * 2
    assert convcost.analyze(exported(net, torch.rand(2, 3))).macs == 30


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 8, 3)
        self.parts = nn.ModuleList(nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        x = self.conv(x).transpose(1, 2)
        return F.scaled_dot_product_attention(*(part(x).view(1, -1, 2, 4).transpose(1, 2) for part in self.parts))


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize(
    ("make", "shape", "field"),
    [
        (lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveMaxPool2d(1)), (1, 3, 32, 32), (3, 3)),
        (lambda: nn.Sequential(nn.LocalResponseNorm(3), nn.Conv3d(4, 4, (3, 5, 7))), (1, 4, 9, 9, 9), (3, 5, 7)),
        (lambda: nn.Sequential(nn.Conv2d(3, 8, 3), nn.GroupNorm(2, 8), nn.GELU(), nn.Mish()), (1, 3, 9, 9), (3, 3)),
        (Attention, (1, 4, 30), (3,)),
    ],
)
def test_an_export_has_the_figures_of_its_module(make, shape, field, dynamo):
    module = make()
    if dynamo and torch.__version__ < "2.7" and "AdaptiveMaxPool" in repr(module):
        pytest.skip("this torch cannot export it")
    expected = figures(convcost.analyze(module, [shape]))
    assert figures(convcost.analyze(exported(module, torch.rand(shape), dynamo=dynamo))) == expected
    assert (expected["field"], expected["exact"]) == (field, True)


def test_a_real_network_is_the_same_from_every_reader():
    module, x = torchvision.models.efficientnet_b0(), torch.rand(1, 3, 224, 224)
    each = [figures(convcost.analyze(model, [x])) for model in ("efficientnet_b0", module, exported(module, x))]
    assert each == [each[0]] * 3 and each[0]["peak"] == 4 * 96 * (112 * 112 + 56 * 56)


@pytest.mark.parametrize(("mode", "elements"), [("constant", 8 * 8 + 8 * 8), ("reflect", 8 * 8 + 10 * 10)])
def test_only_constant_padding_is_a_windows_own(mode, elements):
    report = traced(lambda s, x: s.conv(F.pad(x, [1] * 4, mode)), "1x1x8x8", conv=nn.Conv2d(1, 1, 3))
    assert report.peak_memory_bytes == 4 * elements


def test_a_result_cannot_overwrite_a_view_that_repeats_its_elements():
    assert traced(lambda s, x: x.expand(100, 8).relu(), "1x8").peak_memory_bytes == 4 * (8 + 100 * 8)


@pytest.mark.parametrize(
    ("function", "macs"),
    [
        (lambda s, x: (x[:, None] * s.w / 4).sum(-1), 5 * 8 * 16),
        (lambda s, x: (x[:, None] * x[None]).sum(-1), 5 * 5 * 16),
        (lambda s, x: ((x - x.mean(1, True)) * (x - x.mean(1, True))).mean(1), 0),
        (lambda s, x: (x * x.amax(1, True).repeat(1, 16)).mean(1), 0),
    ],
)
def test_what_lies_around_a_multiply_does_not_decide_whether_it_counts(function, macs):
    assert traced(function, "5x16", w=(8, 16)).macs == macs


def test_a_layer_on_noise_needs_memory_too():
    report = traced(lambda s, x: s.up(torch.randn(1, 8, 4, 4)).mean() * x, "1x1", up=nn.ConvTranspose2d(8, 3, 4, 4))
    assert report.peak_memory_bytes == 4 * (1 + 8 * 4 * 4 + 3 * 16 * 16)
