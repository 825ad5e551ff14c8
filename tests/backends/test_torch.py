import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch_models import Net, rebuilt

import convcost


def with_statistics(norm):
    norm.running_mean.uniform_(), norm.running_var.uniform_(1, 2), norm.weight.data.uniform_()
    return norm


LAYERS = {
    "ceil_mode": lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
    "dilated pool": lambda: nn.MaxPool2d(2, 1, dilation=2),
    "padding left out of the average": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "divisor": lambda: nn.AvgPool2d(2, divisor_override=3),
    "output_padding": lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, output_padding=1, groups=2),
    "reflected": lambda: nn.Conv2d(4, 4, 4, padding="same", padding_mode="reflect"),
    "groups of a norm": lambda: nn.GroupNorm(2, 4, eps=0.1),
    "running statistics": lambda: with_statistics(nn.BatchNorm2d(4, eps=0.1)),
    "slope": lambda: nn.LeakyReLU(0.3),
    "tanh gelu": lambda: nn.GELU("tanh"),
    "limits": lambda: nn.Hardtanh(-0.2, 0.3),
    "elu": lambda: nn.ELU(0.5),
    "softplus": lambda: nn.Softplus(3),
    "fill": lambda: nn.ConstantPad2d((1, 0, 2, 3), 7),
    "corners": lambda: nn.Upsample(scale_factor=1.5, mode="bicubic", align_corners=True),
    "unfold": lambda: nn.Unfold(3, 2, 1, 2),
    "arithmetic": lambda: Net(lambda s, x: torch.add(2 - x, x.abs() ** 0.5, alpha=3).clamp(max=2) / s.w, w=(8,)),
    "moves": lambda: Net(lambda s, x: torch.stack([x.roll(3, 2).flip(1), x.mT])[1:, 0, ::2].repeat(1, 2, 1, 1)),
    "reductions": lambda: Net(lambda s, x: x.amax(1).var(-1, correction=0) + x.topk(3, 1)[0].norm(1, (1, 2))),
    "products": lambda: Net(lambda s, x: torch.baddbmm(s.b, x[0], x[1], alpha=2, beta=3) @ s.b, b=(8, 8)),
    "attention": lambda: Net(lambda s, x: F.scaled_dot_product_attention(x, x, x, is_causal=True, scale=2)),
    "lstm": lambda: Net(lambda s, x: s.rnn(x[0])[0], rnn=nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_the_graph_keeps_every_setting(name):
    module, x = LAYERS[name]().eval(), torch.randn(2, 4, 8, 8)
    torch.testing.assert_close(rebuilt(module, x)(x.clone()), module(x.clone()))


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "shufflenet_v2_x0_5", "convnext_tiny", "swin_t"])
def test_a_real_network_is_rebuilt_from_its_graph(name):
    module, x = torchvision.models.get_model(name).eval(), torch.randn(1, 3, 64, 64)
    with torch.no_grad():
        torch.testing.assert_close(rebuilt(module, x)(x), module(x))


@pytest.mark.parametrize(("kind", "expected"), [("add", 3.0), ("sub", -7.0), ("mul", -10.0)])
def test_a_built_merge_is_the_one_in_the_spec(spec, kind, expected):
    built = convcost.build(spec(f"{kind}(a, b)", input="{a: [1], b: [1]}"))
    assert built(torch.tensor([[-2.0]]), torch.tensor([[5.0]])).item() == expected


def test_a_built_activation_has_its_settings(spec):
    assert convcost.build(spec("leaky_relu(0.25)", input="[1]"))(torch.tensor([[-8.0]])).item() == -2
