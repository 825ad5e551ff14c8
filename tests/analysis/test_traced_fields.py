import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_models import Net, exported

import convcost


def by_gradient(net, x):
    """The widest extent that one of the middle positions sees."""
    x.requires_grad_()
    y = net(x)[0].sum(0)
    seen = [torch.autograd.grad(y[i, i], x, retain_graph=True)[0][0, 0].nonzero() for i in range(12, 20)]
    return tuple(max(int(each[:, axis].max() - each[:, axis].min()) + 1 for each in seen) for axis in (0, 1))


def in_windows(x, attend):
    tiles = x.view(4, 8, 4, 8, 4).permute(1, 3, 2, 4, 0).reshape(64, 16, 4)
    return attend(tiles).view(8, 8, 4, 4, 4).permute(4, 0, 2, 1, 3).reshape(x.shape)


@pytest.mark.parametrize(
    "attend", [lambda t: (t @ t.mT).softmax(-1) @ t, lambda t: F.scaled_dot_product_attention(t, t, t)]
)
def test_attentions_field_is_its_window(attend):
    def forward(self, x):
        return in_windows(in_windows(self.conv(x), attend).roll((2, 2), (2, 3)), attend)

    net, x = Net(forward, conv=nn.Conv2d(1, 4, 3, padding=1)), torch.rand(1, 1, 32, 32)
    field = convcost.analyze(net, [x]).field
    assert (field.size, field.exact, field.global_through) == (by_gradient(net, x), True, "")


def test_swins_first_stage_is_local():
    field = convcost.analyze("torchvision:swin_t", until="features.1").field
    assert (field.size, field.global_through) == ((2 * 7 * 4,) * 2, "")  # two windows of 7 patches of 4 pixels


def test_a_global_feature_map_meets_any_minimum_but_a_pooled_one_does_not(cli):
    assert (
        "receptive field 200 global ok "
        in cli("check", "torchvision:vit_b_32", "--limit", "min_receptive_field=200").text + " "
    )
    cli("check", "mobilenet_v3_large", "--limit", "min_receptive_field=596", code=1)


def test_a_masked_kernel_gives_a_bound():
    net = Net(lambda s, x: F.conv2d(x, s.w * s.mask), w=(1, 1, 5, 5), mask=torch.ones(5, 5).tril())
    report = convcost.analyze(net, ["1x1x9x9"])
    assert (report.field.size, report.certainty()["receptive_field"]) == ((5, 5), "at_most")


def test_a_field_that_is_lost_late_is_a_lower_bound(cli):
    body = nn.Sequential(nn.Conv2d(3, 16, 3), nn.Conv2d(16, 16, 3))
    net = Net(lambda s, x: s.decode(s.body(x).flip(3)), body=body, decode=nn.Conv2d(16, 1, 1))
    report = convcost.analyze(net, ["1x3x20x20"])
    assert (report.field.size, report.certainty()["receptive_field"]) == ((5, 5), "at_least")
    assert convcost.check(net, {"min_receptive_field": 5}, inputs=["1x3x20x20"])
    with pytest.raises(convcost.ConvcostError, match="only a lower bound"):
        convcost.check(net, {"min_receptive_field": 6}, inputs=["1x3x20x20"])


@pytest.mark.parametrize("masking", [{"is_causal": True}, {"attn_mask": torch.eye(16, dtype=torch.bool)}])
def test_a_mask_makes_the_window_of_attention_a_bound(masking):
    def attend(tokens):
        return F.scaled_dot_product_attention(tokens, tokens, tokens, **masking)

    report = convcost.analyze(Net(lambda s, x: in_windows(s.conv(x), attend), conv=nn.Conv2d(4, 4, 1)), ["1x4x32x32"])
    assert (report.field.size, report.certainty()["receptive_field"]) == ((4, 4), "at_most")


BAND = (torch.arange(32)[:, None] - torch.arange(32)).abs() > 1  # true where a key is hidden


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_exported", [False, True])
@pytest.mark.parametrize(
    "masked",
    [
        lambda scores: scores.masked_fill(BAND, -torch.inf),
        lambda scores: scores + BAND * -1e9,
        lambda scores: torch.where(BAND, -1e9, scores),
    ],
)
def test_masked_scores_are_not_surely_global(masked, is_exported):
    def forward(s, x):
        tokens = s.conv(x).transpose(1, 2)
        return masked(tokens @ tokens.transpose(1, 2)).softmax(-1) @ tokens

    net = Net(forward, conv=nn.Conv1d(4, 4, 3, padding=1))
    model, inputs = (exported(net, torch.rand(1, 4, 32)), None) if is_exported else (net, ["1x4x32"])
    assert convcost.analyze(model, inputs).certainty()["receptive_field"] == "at_least"
    with pytest.raises(convcost.ConvcostError, match="only a lower bound"):
        convcost.check(model, {"min_receptive_field": 20}, inputs=inputs)


def test_a_kernel_that_is_masked_by_assignment_is_a_bound():
    def forward(s, x):
        s.conv.weight.data = s.conv.weight.data * torch.ones(5, 5).tril()
        return s.conv(x)

    assert not convcost.analyze(Net(forward, conv=nn.Conv2d(1, 1, 5)), ["1x1x9x9"]).field.exact
