"""Every backward rule, held against autograd."""

import numpy
import pytest
import torch
import torch.nn.functional as F
import torchvision
from real_steps import real_peak
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_models import Net, exported

import convcost

pytestmark = pytest.mark.filterwarnings("ignore")
SHAPE = (2, 4, 6, 6)
INDEX = torch.tensor([0, 2, 2])


def against_autograd(model, **options):
    verdict = convcost.verify(model, train=True, **options).models[0]
    assert not verdict.report.training.unknown
    assert [each for each in verdict.mismatches if each.witness == "autograd"] == []
    assert {"backward MACs", "saved bytes"} <= {finding.subject for finding in verdict.findings}
    return verdict.report.totals()


UNARY = """neg floor ceil round trunc frac sign tril triu relu sigmoid tanh exp exp2 expm1 sqrt rsqrt reciprocal tan abs
    log log2 log10 log1p logit sin cos asin acos atan sinh cosh asinh acosh atanh erf erfc erfinv nan_to_num clone
    deg2rad rad2deg sinc"""
ACTIVATIONS = "relu relu6 hardtanh silu mish hardswish hardsigmoid leaky_relu elu selu celu"
REDUCTIONS = "sum nansum nanmean mean var std amax amin logsumexp prod"
FUNCTIONS = {
    **{name: lambda a, b, name=name: getattr(torch, name)(a) for name in UNARY.split()},
    **{f"F.{name}": lambda a, b, name=name: getattr(F, name)(a) for name in ACTIVATIONS.split()},
    **{f"{name}_": lambda a, b, name=name: getattr(F, name)(a, inplace=True) for name in ACTIVATIONS.split()},
    **{
        name: lambda a, b, name=name: getattr(F, name)(a)
        for name in "gelu softplus hardshrink softshrink logsigmoid".split()
    },
    **{name: lambda a, b, name=name: getattr(torch, name)(a, 2) for name in REDUCTIONS.split()},
    **{name: getattr(torch, name) for name in "add sub mul div pow maximum minimum atan2 matmul".split()},
    "times a number": lambda a, b: a * 2,
    "a square": lambda a, b: a**2,
    "over a constant": lambda a, b: a / torch.full(SHAPE, 2.0),
    "mul_": lambda a, b: a.mul_(b),
    "addcmul": lambda a, b: torch.addcmul(a, a, b),
    **{name: getattr(torch, name) for name in "remainder fmod fmax fmin logaddexp".split()},
    "remainder of a number": lambda a, b: a % 2,
    "remainder of a constant": lambda a, b: a % b.detach(),
    "complex": lambda a, b: torch.complex(a, b).real,
    "complex with a constant": lambda a, b: torch.complex(a, b.detach()).real,
    "polar": lambda a, b: torch.polar(a, b).angle(),
    "pixel_shuffle with no batch": lambda a, b: F.pixel_shuffle(a[0], 2),
    "lerp": lambda a, b: a.lerp(b, 0.5),
    "lerp by a constant": lambda a, b: a.lerp(b, torch.full(SHAPE, 0.5)),
    "lerp by a weight": lambda a, b: a.lerp(b, a + b),
    "index_add": lambda a, b: a.index_add(1, INDEX + 0, b[:, :3]),
    "index_add of a constant": lambda a, b: a.index_add(1, INDEX + 0, b[:, :3].detach()),
    "index_copy": lambda a, b: a.index_copy(1, torch.arange(4), b),
    "index_copy of a constant": lambda a, b: a.index_copy(1, torch.arange(4), b.detach()),
    "clamp": lambda a, b: a.clamp(0, 1),
    "where": lambda a, b: torch.where(a > 0, a, b),
    "masked_fill": lambda a, b: a.masked_fill(b > 0, 0),
    "detach": lambda a, b: a * b.detach(),
    "data": lambda a, b: a * b.data,
    "no_grad": lambda a, b: a * torch.no_grad()(torch.exp)(b),
    "dropout": lambda a, b: F.dropout(a),
    "dropout_": lambda a, b: F.dropout(a, inplace=True),
    "dropout of everything": lambda a, b: F.dropout(a, 1.0),
    "times its conjugate": lambda a, b: (lambda z: z * z.conj())(torch.complex(a, b)).real,
    "dropout2d": lambda a, b: F.dropout2d(a),
    "max": lambda a, b: a.max(2).values,
    "topk": lambda a, b: a.topk(2).values,
    "cumsum": lambda a, b: a.cumsum(2),
    "normalize": lambda a, b: F.normalize(a),
    "softmax": lambda a, b: a.softmax(1),
    "layer_norm": lambda a, b: F.layer_norm(a, (6,)),
    "rms_norm": lambda a, b: F.rms_norm(a, (6,)),
    "group_norm": lambda a, b: F.group_norm(a, 2),
    "instance_norm": lambda a, b: F.instance_norm(a),
    "instance_norm of a slice": lambda a, b: F.instance_norm(a[..., 1:]),
    "max_pool": lambda a, b: F.max_pool2d(a, 2),
    "avg_pool": lambda a, b: F.avg_pool2d(a, 2),
    "adaptive_avg_pool": lambda a, b: F.adaptive_avg_pool2d(a, 4),
    "adaptive_max_pool": lambda a, b: F.adaptive_max_pool2d(a, 1),
    "interpolate": lambda a, b: F.interpolate(a, scale_factor=2, mode="bilinear"),
    "grid_sample": lambda a, b: F.grid_sample(a, b[..., :2], align_corners=False),
    "unfold": lambda a, b: F.unfold(a, 3),
    "fold": lambda a, b: F.fold(F.unfold(a, 3), 6, 3).sin(),
    "fold with gaps": lambda a, b: F.fold(a.flatten(2), 17, 2, stride=3).sin(),
    "reflect": lambda a, b: F.pad(a, [1] * 4, "reflect"),
    "circular": lambda a, b: F.pad(a, [1] * 4, "circular"),
    "glu": lambda a, b: F.glu(a, 1),
    "index": lambda a, b: a[:, INDEX + 0],
    "gather": lambda a, b: a.gather(1, b.argmax(1, True)),
    "a slice of more": lambda a, b: a[:, :1].sin(),
    "einsum": lambda a, b: torch.einsum("bchw,bcvw->bhv", a, b),
    "transposed factors": lambda a, b: a.transpose(1, 2) @ b.permute(0, 2, 3, 1),
    "attention": lambda a, b: F.scaled_dot_product_attention(a, b, b),
    "masked attention": lambda a, b: F.scaled_dot_product_attention(a, b, b, torch.eye(6) > 0),
    "attention with dropout": lambda a, b: F.scaled_dot_product_attention(a, b, b, dropout_p=0.1),
    "checkpoint": lambda a, b: checkpoint(lambda x: x.sin().exp(), a, use_reentrant=False),
    "re-entering checkpoint": lambda a, b: checkpoint(lambda x: x.sin().exp(), a, use_reentrant=True),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_keeps_what_autograd_keeps(name):
    net = Net(lambda s, x: FUNCTIONS[name](s.a(x), s.b(x)), a=nn.Conv2d(4, 4, 1), b=nn.Conv2d(4, 4, 1))
    against_autograd(net, inputs=[SHAPE])


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.BatchNorm2d(4),
        lambda: nn.InstanceNorm2d(4, affine=True),
        lambda: nn.RMSNorm(6),
        lambda: nn.PReLU(4),
        lambda: nn.Conv2d(4, 4, 4, padding="same", groups=2),
        lambda: nn.ConvTranspose2d(4, 2, 3, 2),
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(144, 8), nn.BatchNorm1d(8)),
        lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 3)),
        lambda: nn.Sequential(nn.Flatten(1, 2), nn.TransformerEncoderLayer(6, 2, 16, batch_first=True)),
    ],
)
def test_each_layer_keeps_what_autograd_keeps(make):
    against_autograd(nn.Sequential(nn.Conv2d(4, 4, 1), make()), inputs=[SHAPE])


@pytest.mark.parametrize(
    ("function", "kept"),
    [
        (lambda x: x[:, [2, 1, 0]], 3 * 8),
        (lambda x: x[numpy.array([1, 0])], 2 * 8),
        (lambda x: x * torch.tensor([1.0, 2, 3, 4]), 4 * 4),
    ],
)
def test_a_tensor_made_from_pythons_numbers_is_kept(function, kept):
    net = Net(lambda s, x: function(s.fc(x)).sum(), fc=nn.Linear(4, 4))
    assert against_autograd(net, inputs=["2x4"])["saved_bytes"] == kept


def test_a_weight_that_is_given_new_memory_is_no_saved_activation():
    def masked(self, x):
        self.b.weight.data = self.b.weight.data * torch.ones(4, 4).tril()
        return self.b(self.a(x)).sum()

    totals = against_autograd(Net(masked, a=nn.Linear(4, 4), b=nn.Linear(4, 4)), inputs=["2x4"])
    assert totals["saved_bytes"] == 2 * 4 * 4


def test_resnet18_by_the_figures_of_autograd():
    """From following torch 2.14's autograd on a CPU, with AdamW."""
    for model in ("resnet18", "torchvision:resnet18"):
        totals = convcost.analyze(model, batch=32, train=True).totals()
        assert (totals["backward_macs"], totals["saved_bytes"]) == (112_324_247_552, 690_653_956)
        assert totals["train_memory_bytes"] == pytest.approx(876_013_344, rel=0.005)
        assert totals["optimizer_bytes"] == 2 * totals["gradient_bytes"] == 2 * 4 * 11_689_512


def test_neither_the_input_nor_a_frozen_weight_gets_a_gradient(spec):
    net = spec("a: conv(8, 1, bias=false)", "b: conv(4, 1, bias=false)", "c: conv(2, 1, bias=false)")
    a, b, c = (32 * 32 * products for products in (3 * 8, 8 * 4, 4 * 2))

    def backward_macs(**options):
        return against_autograd(net, **options)["backward_macs"]

    assert backward_macs() == a + 2 * b + 2 * c
    assert backward_macs(freeze="a") == b + 2 * c
    assert backward_macs(freeze="b") == a + b + 2 * c
    assert backward_macs(freeze="[ab]") == c
    assert backward_macs(checkpoint="b") == a + 3 * b + 2 * c


@pytest.mark.parametrize("trained", ["", "fc", "bn"])
def test_the_peak_is_that_of_a_real_step(trained):
    model, x = torchvision.models.resnet18(), torch.rand(16, 3, 96, 96)
    for name, weight in model.named_parameters():
        weight.requires_grad_(trained in name)
    peak = convcost.analyze(model, [x], train=True).totals()["train_memory_bytes"]
    assert peak == pytest.approx(real_peak(model, x), rel=0.01)


def test_the_peak_under_checkpoints_is_that_of_a_real_step():
    module = convcost.build("unet")
    module.checkpoint_groups({name: name.partition(".")[0] for name, _ in module.named_modules()})
    peak = convcost.analyze("unet", "2x3x256x256", checkpoint="*").totals()["train_memory_bytes"]
    assert peak == pytest.approx(real_peak(module.to("meta"), torch.empty(2, 3, 256, 256, device="meta")), rel=0.02)


def test_a_model_is_followed_in_training_mode_and_left_as_it_was():
    net = Net(lambda s, x: (s.a(x), s.b(x)) if s.training else s.a(x), a=nn.Linear(4, 8), b=nn.Linear(4, 2)).eval()
    report = convcost.analyze(net, ["3x4"], train=True)
    totals = report.totals()
    assert (totals["macs"], totals["forward_macs"], totals["backward_macs"]) == (3 * 4 * 8, 3 * 4 * 10, 3 * 4 * 8)
    assert "first output alone" in " ".join(str(report).split())
    assert not net.training and all(weight.grad is None and weight.requires_grad for weight in net.parameters())


def test_a_contraction_has_a_backward_pass_too():
    net = Net(lambda s, x: (s.fc(x)[:, None] * s.w).sum(-1), fc=nn.Linear(4, 6), w=(5, 6))
    assert against_autograd(net, inputs=["3x4"])["backward_macs"] == 3 * 4 * 6 + 2 * 3 * 5 * 6


def test_a_file_with_its_norms_costs_what_its_module_does():
    module, x = torchvision.models.resnet18(), torch.rand(2, 3, 64, 64)
    ours, file = (
        convcost.analyze(m, [x], train=True) for m in (module, exported(module, x, do_constant_folding=False))
    )
    assert file.totals()["backward_macs"] == ours.totals()["backward_macs"]
    assert file.totals()["saved_bytes"] == pytest.approx(ours.totals()["saved_bytes"], rel=0.02)
    assert "folded batch norms" in file.warnings[0] and file.certainty()["saved_bytes"] == "estimate"


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.detach() * x.sigmoid()


@pytest.mark.parametrize(
    ("function", "name"), [(Swish.apply, "Swish"), (torch.lgamma, "lgamma"), (nn.GRU(4, 4), "gru")]
)
def test_an_unknown_backward_pass_makes_a_bound_that_passes_no_limit(function, name):
    net = Net(lambda s, x: s.last(s.fc(x)), fc=nn.Linear(4, 4), last=function)
    report = convcost.analyze(net, ["3x4"], train=True)
    assert report.training.unknown == [name] and report.certainty()["train_memory_bytes"] == "at_least"
    assert report.totals()["gradient_bytes"] == 4 * report.params
    with pytest.raises(convcost.ConvcostError, match=name):
        convcost.check(net, {"train_memory": "1GB"}, inputs=["3x4"])


def test_a_bilinear_layer_keeps_only_its_operands():
    net = Net(lambda s, x: s.pair(s.fc(x), s.fc(x)).sum(), fc=nn.Linear(4, 4), pair=nn.Bilinear(4, 4, 16))
    report = convcost.analyze(net, ["3x4"], train=True)
    assert (report.totals()["saved_bytes"], report.training.unknown) == (2 * 3 * 4 * 4, ["bilinear"])


def test_the_bound_for_an_inverse_stft_is_not_above_autograd():
    def waves(self, x):
        return torch.istft(torch.view_as_complex(self.fc(x)), 8, window=torch.ones(8)).sum()

    report = convcost.analyze(Net(waves, fc=nn.Linear(2, 2)), ["16x5x11x2"], train=True)
    window, envelope = 8, 8 + 10 * 2  # one for the whole batch
    assert report.totals()["saved_bytes"] == 4 * (window + envelope)
    assert report.uncounted == ["_fft_c2r"]


def test_a_layer_that_was_dropped_at_random_makes_a_bound():
    net = Net(
        lambda s, x: s.a(x) if s.training and torch.rand(()) < 1 else s.b(s.a(x)), a=nn.Linear(4, 4), b=nn.Linear(4, 4)
    )
    assert convcost.analyze(net, ["3x4"], train=True).certainty()["backward_macs"] == "at_least"


def saved_by_layer(net, **options):
    return {
        layer["name"]: layer["saved_bytes"]
        for layer in convcost.analyze(net, train=True, **options).to_dict()["layers"]
    }


def test_mixed_precision_follows_the_lists_of_autocast(spec):
    steps = "a: conv(4, 1)", "bn: batchnorm", "gn: groupnorm(2)", "act: gelu", "b: conv(4, 1)", "drop: dropout"
    saved, elements = saved_by_layer(spec(*steps, "pool: global_avgpool"), dtype="amp"), 4 * 32 * 32
    assert saved["a"] == 2 * (3 * 32 * 32 + 4 * 3)  # copies of the input and of the weight
    assert saved["bn"] == 2 * elements + 4 * 2 * 4  # it keeps the type of its data
    assert saved["gn"] == 4 * elements + 4 * 2 * 2  # a copy in float32
    assert saved["act"] == 4 * elements
    assert saved["b"] == 2 * (elements + 4 * 4)
    assert saved["drop"] == elements  # CUDA's mask


def test_autocast_copies_a_shared_weight_once(spec):
    saved = saved_by_layer(spec("a: conv(3, 1, share=w)", "b: conv(3, 1, share=w)", "c: global_avgpool"), dtype="mixed")
    assert saved["a"] - saved["b"] == 2 * 3 * 3


@pytest.mark.parametrize("first", [lambda: torch.jit.script(nn.Conv2d(4, 4, 3)), lambda: nn.LazyConv2d(4, 3)])
def test_scripted_and_lazy_weights_are_trained(first):
    totals = convcost.analyze(nn.Sequential(first(), nn.Conv2d(4, 2, 1)), [SHAPE], train=True).totals()
    assert totals["backward_macs"] == 2 * 4 * 4 * (4 * 4 * 9 + 2 * 4 * 2)


def test_a_weight_or_a_result_that_is_changed_past_autograd_keeps_its_gradient():
    def forward(s, x):
        s.a.weight.data.clamp_(-1, 1)
        return F.cosine_similarity(s.a(x), s.b(x))

    totals = against_autograd(Net(forward, a=nn.Conv2d(4, 4, 1), b=nn.Conv2d(4, 4, 1)), inputs=[SHAPE])
    assert totals["gradient_bytes"] == 4 * totals["params"]


@pytest.mark.parametrize("freeze", ["body", ["body.shift", "*.fc.*"]])
def test_freezing_takes_a_groups_own_parameters_however_it_is_entered(freeze):
    body = Net(None, fc=nn.Linear(4, 4), shift=(4,))
    net = Net(lambda s, x: s.head(s.body.fc(x + s.body.shift)), body=body, head=nn.Linear(4, 2))
    totals = against_autograd(net, inputs=["3x4"], freeze=freeze)
    assert (totals["trainable_params"], totals["backward_macs"]) == (4 * 2 + 2, 3 * 4 * 2)


@pytest.mark.parametrize("batch", [1, 50, 1000])
def test_learned_queries_grow_with_the_batch(batch):
    net = Net(lambda s, x: s.fc(s.q.expand(len(x), -1, -1)).relu() + x[:, None], q=(1, 500, 64), fc=nn.Linear(64, 64))
    largest = convcost.analyze(net, [(batch, 64)], limits={"train_memory": "100MB"}).totals()["max_batch"]
    peak = convcost.analyze(net, [(largest, 64)], train=True).totals()["train_memory_bytes"]
    assert peak == pytest.approx(10**8, rel=0.01)


def test_pairs_of_samples_make_the_largest_batch_a_bound():
    net = Net(lambda s, x: s.fc(x) @ s.fc(x).T, fc=nn.Linear(4, 8))
    assert convcost.analyze(net, ["3x4"], limits={"train_memory": "1MB"}).certainty()["max_batch"] == "at_most"


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda s, x: (s.a(x), s.b(s.a(x).relu())), {}),
        (lambda s, x: F.cross_entropy(s.a(x), x.argmax(1)) + F.smooth_l1_loss(s.b(x), x), {}),
        (lambda s, x: s.b(s.b(s.a(x))), {"checkpoint": "b"}),
    ],
)
def test_more_outputs_own_losses_and_repeated_calls(function, options):
    net = Net(function, a=nn.Conv2d(4, 4, 1), b=nn.Sequential(nn.Conv2d(4, 4, 1), nn.Tanh()))
    net.a.register_full_backward_hook(lambda *_: None)
    with torch.inference_mode():
        against_autograd(net, inputs=[SHAPE], **options)


def test_a_bfloat16_module_keeps_bfloat16():
    against_autograd(nn.Sequential(nn.Conv2d(4, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).bfloat16(), inputs=[SHAPE])


@pytest.mark.parametrize(
    "function",
    [
        FUNCTIONS["grid_sample"],
        FUNCTIONS["gather"],
        lambda a, b: a.scatter(1, b.argmax(1, True), b[:, :1]),
    ],
)
def test_a_file_that_picks_elements_keeps_what_autograd_keeps(function):
    net, x = Net(lambda s, x: function(s.a(x), s.b(x)), a=nn.Conv2d(4, 4, 1), b=nn.Conv2d(4, 4, 1)), torch.rand(SHAPE)
    file = convcost.analyze(exported(net, x), train=True)
    assert not file.training.unknown
    assert file.totals()["saved_bytes"] == against_autograd(net, inputs=[x])["saved_bytes"]
