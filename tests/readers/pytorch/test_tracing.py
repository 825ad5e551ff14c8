import copy
import dataclasses
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_models import Net

import convcost


def tied():
    net = nn.Sequential(nn.Embedding(20, 6), nn.Linear(6, 20, bias=False))
    net[1].weight = net[0].weight
    return net


def packed(self, x):
    return self.rnn(nn.utils.rnn.pack_padded_sequence(x, [5, 3]))[0].data


def cell_loop(self, x):
    state = None
    for step in x:
        state = self.cell(step, state)
    return state


def filled_buffer(self, x):
    out = torch.zeros(1, 8, 6, 6)
    out[:, :4], out[:, 4:] = self.a(x), self.a(x)
    return self.b(out)


def on_a_gpu(self, x):
    return self.fc(x.cuda().to("cuda:0") + torch.zeros(1, device="cuda")).type(torch.cuda.FloatTensor)


def force(self, x):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(self.energy(x).sum(), x)[0]


def flexibly(self, x):
    from torch.nn.attention.flex_attention import flex_attention

    return flex_attention(x, x, x, score_mod=lambda score, batch, head, query, key: score + query - key)


def causally(self, query, key):
    from torch.nn.attention.bias import causal_lower_right

    return F.scaled_dot_product_attention(query, key, key, causal_lower_right(3, 5))


def one_dnn():
    from torch.utils.mkldnn import to_mkldnn

    body = to_mkldnn(
        nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 2)).eval()
    )
    return Net(lambda s, x: s.body(x.to_mkldnn()).to_dense(), body=body)


def sparse(convert):
    return Net(lambda s, x: s.links @ s.fc(x), fc=nn.Linear(3, 2), links=convert(torch.eye(9)))


def deformable():
    from torchvision.ops import DeformConv2d

    return Net(lambda s, x: s.conv(x, x.new_zeros(1, 18, 6, 6)), conv=DeformConv2d(4, 6, 3, groups=2))


# name: the model, its inputs, its parameters, its MACs
CASES = {
    "conv3d": (lambda: nn.Conv3d(2, 4, (1, 3, 3), stride=2), ["1x2x5x9x9"], 4 * 18 + 4, 3 * 4 * 4 * 4 * 18),
    "unbatched": (lambda: Net(lambda s, x: F.conv2d(x, s.w), w=(4, 2, 3, 3)), ["2x5x5"], 72, 9 * 72),
    "grouped transposed": (lambda: nn.ConvTranspose1d(6, 4, 3, 2, groups=2), ["2x6x7"], 6 * 2 * 3 + 4, 2 * 7 * 36),
    "same, reflected": (lambda: nn.Conv2d(2, 2, 4, padding="same", padding_mode="reflect"), ["1x2x7x7"], 66, 49 * 64),
    "deformable": (deformable, ["1x4x8x8"], 6 * 18 + 6, 36 * 6 * 18),
    "spectral norm": (lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(3, 5)), ["1x3"], 20, 15 + 15 + 5),
    "old weight norm": (lambda: nn.utils.weight_norm(nn.Linear(3, 5)), ["2x3"], 25, 30),
    "lazy": (lambda: nn.Sequential(nn.LazyConv1d(4, 3), nn.LazyBatchNorm1d()), ["1x2x9"], 28 + 8, 7 * 24),
    "vector products": (
        lambda: Net(lambda s, x: torch.dot(s.w @ x, torch.mv(s.w, x)), w=(5, 3)),
        ["3"],
        15,
        15 + 15 + 5,
    ),
    "addbmm": (lambda: Net(lambda s, x: torch.addbmm(s.b, x, s.w), w=(2, 4, 5), b=(5,)), ["2x3x4"], 45, 2 * 3 * 4 * 5),
    "broadcast": (lambda: Net(lambda s, x: s.w @ x, w=(2, 1, 5, 7)), ["3x7x4"], 70, 2 * 3 * 5 * 7 * 4),
    "tensordot": (lambda: Net(lambda s, x: torch.tensordot(x, s.w, 2), w=(3, 4, 5)), ["2x3x4"], 60, 2 * 60),
    "implicit einsum": (lambda: Net(lambda s, x: torch.einsum("...j,kj", x, s.w), w=(5, 4)), ["2x3x4"], 20, 6 * 20),
    "einsum of three": (lambda: Net(lambda s, x: torch.einsum("ij,jk,kl->il", x, s.w, s.w), w=(4, 4)), ["2x4"], 16, 64),
    "bilinear": (lambda: nn.Bilinear(3, 4, 5), ["2x3", "2x4"], 65, 2 * (60 + 20)),
    "unfold": (lambda: Net(lambda s, x: s.w @ F.unfold(x, 3), w=(4, 18)), ["1x2x5x5"], 72, 9 * 72),
    "cross attention": (
        lambda: nn.MultiheadAttention(8, 2, kdim=3, vdim=3),
        ["5x1x8", "7x1x3", "7x1x3"],
        2 * 64 + 2 * 24 + 4 * 8,
        2 * 5 * 64 + 2 * 7 * 24 + 2 * 5 * 7 * 8,
    ),
    "grouped queries": (
        lambda: Net(lambda s, q, k: F.scaled_dot_product_attention(q, k, k, enable_gqa=True)),
        ["1x4x5x8", "1x2x7x8"],
        0,
        2 * 4 * 5 * 7 * 8,
    ),
    "encoder": (
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval(),
        ["1x5x8"],
        2 * (4 * 72 + 2 * 128 + 24 + 32),
        2 * (5 * 4 * 64 + 2 * 25 * 8 + 5 * 2 * 128),
    ),
    "projected lstm": (lambda: nn.LSTM(3, 6, proj_size=2, bias=False), ["900x2x3"], 24 * 5 + 12, 1800 * (24 * 5 + 12)),
    "rnn": (lambda: nn.RNN(3, 4, 2, batch_first=True, bias=False), ["2x5x3"], 28 + 32, 10 * 60),
    "packed gru": (lambda: Net(packed, rnn=nn.GRU(3, 4, bias=False)), ["5x2x3"], 12 * 7, 8 * 12 * 7),
    "cells": (lambda: Net(cell_loop, cell=nn.LSTMCell(3, 4, bias=False)), ["5x2x3"], 16 * 7, 10 * 16 * 7),
    "tied": (tied, ["2x5:int64"], 120, 10 * 120),
    "keywords": (lambda: Net(lambda s, *, a, b: s.fc(a + b), fc=nn.Linear(3, 2)), {"a": (4, 3), "b": (1, 3)}, 8, 24),
    "data parallel": (lambda: nn.DataParallel(nn.Linear(3, 2)), ["4x3"], 8, 24),
    "compiled": (lambda: torch.compile(nn.Sequential(torch.compile(nn.Linear(3, 2)))), ["4x3"], 8, 24),
    "scripted": (lambda: torch.jit.script(nn.Sequential(nn.Linear(3, 2), nn.Dropout())), ["4x3"], 8, 24),
    "checkpointed": (
        lambda: Net(lambda s, x: checkpoint(s.fc, x, use_reentrant=False), fc=nn.Linear(3, 2)),
        ["4x3"],
        8,
        24,
    ),
    "half": (lambda: nn.Linear(3, 2).half(), ["4x3"], 8, 24),
    "on meta": (lambda: nn.Linear(3, 2, device="meta"), ["4x3"], 8, 24),
    "through .data": (lambda: Net(lambda s, x: x.cpu() @ s.w.data.t(), w=(2, 3)), ["4x3"], 6, 24),
    "buffer filled in place": (
        lambda: Net(filled_buffer, a=nn.Conv2d(1, 4, 1), b=nn.Conv2d(8, 1, 1)),
        ["1x1x6x6"],
        17,
        36 * 16,
    ),
    "hard-coded GPU": (lambda: Net(on_a_gpu, fc=nn.Linear(3, 2)), ["4x3"], 8, 24),
    "gradient": (lambda: Net(force, energy=nn.Sequential(nn.Linear(3, 8), nn.Tanh())), ["5x3"], 32, 2 * 5 * 24),
    "gradient of a conv": (lambda: Net(force, energy=nn.Conv1d(2, 4, 3, 2)), ["1x2x9"], 28, 2 * 4 * 24),
    "functional gradient": (
        lambda: Net(lambda s, x: torch.func.grad(lambda y: s.fc(y).tanh().sum())(x), fc=nn.Linear(3, 2)),
        ["4x3"],
        8,
        2 * 24,
    ),
    "jagged": (
        lambda: nn.Sequential(nn.Linear(6, 4), nn.LayerNorm(4)),
        [torch.nested.nested_tensor([torch.rand(3, 6), torch.rand(5, 6)], layout=torch.jagged)],
        28 + 8,
        8 * 24,
    ),
    "oneDNN": (one_dnn, ["1x3x8x8"], 112 + 74, 36 * 108 + 72),
    "flex attention": (lambda: Net(flexibly), ["1x2x8x16"], 0, 2 * 2 * 8 * 8 * 16),
    "causal bias": (lambda: Net(causally), ["1x2x3x4", "1x2x5x4"], 0, 2 * 2 * 3 * 5 * 4),
    "distances": (lambda: Net(lambda s, x: torch.cdist(x, s.w) + torch.cdist(x, s.w, 1), w=(5, 3)), ["2x4x3"], 15, 120),
    "sparse": (lambda: sparse(torch.Tensor.to_sparse), ["9x3"], 8, 9 * 6 + 9 * 2),
    "sparse rows": (lambda: sparse(torch.Tensor.to_sparse_csr), ["9x3"], 8, 9 * 6 + 9 * 2),
    "complex": (lambda: nn.Linear(3, 2, dtype=torch.cfloat), ["4x3:complex64"], 2 * 8, 4 * 24),
    "in place": (lambda: Net(lambda s, x: x.new_zeros(2, 3, 5).baddbmm_(x, s.w), w=(2, 4, 5)), ["2x3x4"], 40, 120),
    "scripted child": (lambda: nn.Sequential(torch.jit.script(tied()), nn.Linear(20, 2)), ["5:int64"], 162, 5 * 160),
    "copies itself": (lambda: Net(lambda s, x: copy.deepcopy(s.fc)(x), fc=nn.Linear(100, 50)), ["1x100"], 5050, 5000),
    "a number as a tensor": (
        lambda: Net(lambda s, t: s.fc(t.expand(4, 3)), fc=nn.Linear(3, 2)),
        [torch.tensor(2.0)],
        8,
        24,
    ),
    "vmap": (lambda: Net(lambda s, x: torch.vmap(lambda row: s.w @ row)(x), w=(2, 3)), ["4x3"], 6, 24),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", CASES)
def test_hard_models(name):
    make, inputs, params, macs = CASES[name]
    report = convcost.analyze(make(), inputs)
    assert (report.params, report.macs, report.uncounted, report.graph.data_dependent) == (
        params,
        macs,
        [],
        "packed" in name,
    )
    assert len({layer.name for layer in report.layers}) == len(report.layers)
    assert "unused" not in [layer.op for layer in report.layers]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"compiled", "on meta"}))
def test_verify_explains_every_difference(name):
    make, inputs, *_ = CASES[name]
    result = convcost.verify(make(), inputs=inputs)
    assert result.passed, result


def test_an_unknown_op_is_flagged(cli, write):
    code = """
        import torch

        @torch.library.custom_op("mine::mix", mutates_args=())
        def mix(x: torch.Tensor) -> torch.Tensor:
            return x @ x.T

        class Net(torch.nn.Linear):
            def forward(self, x):
                return mix(super().forward(x))

        net = Net(3, 2)
    """
    text = cli("count", write(code, "custom.py") + ":net", "--input", "4x3").text
    assert "MACs at least 24" in text and "mine::mix" in text


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Beta"])
def test_drawing_from_a_distribution_holds_no_products(name):
    draw = getattr(torch.distributions, name)
    report = convcost.analyze(Net(lambda s, x: draw(*s.fc(x).exp().chunk(2, 1)).rsample(), fc=nn.Linear(4, 6)), ["2x4"])
    assert (report.macs, report.uncounted) == (2 * 4 * 6, [])


def test_the_user_can_give_the_macs_of_an_op(cli, write):
    code = """
        import convcost, torch

        @torch.library.custom_op("mine::gram", mutates_args=())
        def gram(x: torch.Tensor, times: int = 1) -> torch.Tensor:
            return x @ x.T

        convcost.register_macs(gram, lambda x, times: times * len(x) * x.numel())

        class Net(torch.nn.Module):
            def forward(self, x):
                return gram(x)
    """
    model = write(code, "custom.py") + ":Net"
    cli("check", model, "--input", "4x3", "--limit", "macs=48")
    cli("check", model, "--input", "4x3", "--limit", "macs=47", code=1)
    assert "no witness can count mine::gram" in cli("verify", model, "--input", "4x3", code=1).text


def by_device(self, x):
    return self.big(x) if x.device.type == "cpu" and x.is_cpu and x.type() == "torch.FloatTensor" else x


def by_value(self, x):
    try:
        return self.big(x) if x.sum().item() > 0 else x
    except:  # noqa: E722
        return x


def by_size(self, x):
    try:
        return self.big(x) if len(x.nonzero()) and x.numpy().any() else x
    except Exception:
        return x


@pytest.mark.parametrize("forward", [by_device, by_value, by_size])
def test_the_path_is_the_one_that_really_runs(forward):
    report = convcost.analyze(Net(forward, big=nn.Linear(3, 100)), ["2x3"])
    assert (report.macs, report.graph.data_dependent) == (2 * 300, forward is not by_device)


def test_a_call_belongs_to_the_module_that_made_it():
    act = nn.SiLU()
    blocks = [nn.Sequential(nn.Conv2d(2, 2, 3, 2), act, nn.Conv2d(2, 2, 1), act) for _ in range(2)]
    net = nn.Sequential(*blocks)
    assert [layer.name for layer in convcost.analyze(net, ["1x2x15x15"]).layers] == [
        f"{block}.{layer}" for block in range(2) for layer in range(4)
    ]
    assert convcost.analyze(net, ["1x2x15x15"], until="0").macs == 7 * 7 * 2 * (18 + 2)
    assert convcost.verify(net, inputs=["1x2x15x15"]).passed


def test_an_input_in_a_dataclass_with_slots():
    sample = dataclasses.make_dataclass("Sample", ["image"], slots=True, frozen=True)(torch.rand(4, 3))
    report = convcost.analyze(Net(lambda s, sample: s.fc(sample.image), fc=nn.Linear(3, 2)), [sample])
    assert report.peak_memory_bytes == 4 * (12 + 8)


@pytest.mark.skipif(not hasattr(torch, "_grouped_mm"), reason="this torch has no grouped product")
def test_a_failure_names_the_tensors_inside_an_input():
    with pytest.raises(convcost.ConvcostError, match="on the input 2x3: KeyError"):
        convcost.analyze(Net(lambda s, batch: batch["depth"]), [{"image": torch.rand(2, 3)}])


@pytest.mark.skipif(not hasattr(torch, "_grouped_mm"), reason="this torch has no _grouped_mm")
def test_each_row_meets_one_expert():
    ends = torch.tensor([1, 3, 8], dtype=torch.int32)
    net = Net(lambda s, x: torch._grouped_mm(x, s.experts, ends), experts=(3, 16, 32))
    assert convcost.analyze(net, ["8x16"]).macs == 8 * 16 * 32
    assert convcost.verify(net, inputs=["8x16"]).passed


@pytest.mark.skipif(not hasattr(torch, "_foreach_mm"), reason="this torch has no _foreach_mm")
def test_products_over_lists():
    net = Net(lambda s, x: torch._foreach_mm([x, x], [s.a, s.b]), a=(3, 2), b=(3, 5))
    assert convcost.analyze(net, ["4x3"]).macs == 4 * 3 * (2 + 5)
    assert convcost.verify(net, inputs=["4x3"]).passed


@pytest.mark.skipif(not hasattr(torch.ops.aten, "_upsample_lanczos2d_aa"), reason="this torch has no lanczos")
def test_lanczos_upsampling():
    net = Net(lambda s, x: s.conv(F.interpolate(x, (8, 8), mode="lanczos", antialias=True)), conv=nn.Conv2d(1, 2, 1))
    report = convcost.analyze(net, ["1x1x4x4"])
    assert (report.macs, report.complete) == (64 * 2, True)


def test_data_dependent_models_run_with_a_seed_and_say_so():
    net = Net(lambda s, x: s.fc(x[x[:, 0] > 0.5]), fc=nn.Linear(3, 2))
    first, second = (convcost.analyze(net, ["100x3"]) for _ in range(2))
    assert first.macs == second.macs and "depends on the data" in str(first)
    assert convcost.analyze(net, [torch.ones(7, 3)]).macs == 7 * 6


class Functional(Net):
    def forward(self, x):
        return F.conv2d(x, self.w, self.b, (1, 1), (0, 0), (1, 1), 1)


@pytest.mark.filterwarnings("ignore")
def test_packed_weights_count_without_their_module():
    from torch.ao.quantization import get_default_qconfig_mapping, quantize_dynamic, quantize_fx

    assert convcost.analyze(torch.jit.script(quantize_dynamic(nn.Sequential(nn.Linear(8, 5)))), ["1x8"]).params == 45
    x = torch.rand(1, 3, 8, 8)
    prepared = quantize_fx.prepare_fx(
        Functional(None, w=(4, 3, 3, 3), b=(4,)).eval(), get_default_qconfig_mapping(), (x,)
    )
    prepared(x)
    report = convcost.analyze(quantize_fx.convert_fx(prepared), [x])
    assert (report.params, report.macs) == (108 + 4, 36 * 108)


def test_a_parameter_that_is_written_counts_once():
    assert convcost.analyze(nn.Embedding(10, 8, max_norm=0.1), ["1x3:int64"]).params == 80


def test_data_that_passes_outside_the_operators():
    def through(middle):
        net = Net(lambda s, x: s.conv(middle(s.conv(x))), conv=nn.Conv2d(1, 1, 3, padding=1))
        return convcost.analyze(net, ["1x1x8x8"])

    assert through(lambda x: x.as_subclass(torch.Tensor)).field.size == (5, 5)
    report = through(lambda x: torch.from_numpy(x.numpy()))
    assert (report.macs, report.field.size) == (2 * 64 * 9, None) and "leaves torch" in report.warnings[0]


@pytest.mark.parametrize("work", [lambda s, x: s.conv(x), lambda s, x: F.conv2d(x, s.conv.weight)])
@pytest.mark.parametrize("after", [lambda y: y, lambda y: y + 1])
def test_work_in_another_thread_is_flagged(work, after):
    with ThreadPoolExecutor(1) as pool:
        net = Net(lambda s, x: after(pool.submit(work, s, x).result()), conv=nn.Conv2d(2, 2, 1))
        assert convcost.analyze(net, ["1x2x3x3"]).uncounted == ["another thread"]


def test_a_pool_along_the_channels_does_not_make_them_spatial():
    net = nn.Sequential(nn.LocalResponseNorm(3), nn.Conv2d(4, 4, 5))
    assert convcost.analyze(net, ["1x4x8x8"]).field[:4] == ((5, 5), (1, 1), "", True)


def test_a_model_that_does_nothing():
    assert convcost.analyze(Net(lambda s, x: None), ["1x2"]).to_dict()["layers"] == []


def test_the_answer_does_not_depend_on_the_mode():
    net = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    expected = convcost.analyze(net, ["1x5x8"]).to_dict()
    with torch.no_grad():
        assert convcost.analyze(net.eval(), ["1x5x8"]).to_dict() == expected
    with torch.inference_mode():
        assert convcost.analyze(net.to("meta"), ["1x5x8"]).to_dict() == expected


def test_attention_holds_its_scores():
    report = convcost.analyze(Net(lambda s, x: F.scaled_dot_product_attention(x, x, x)), ["1x2x10x4"], dtype="int8")
    assert (report.activations, report.peak_memory_bytes) == (200 + 80, 80 + 200 + 80)


def test_rows_carry_module_names_and_idle_parameters_have_their_own():
    report = convcost.analyze("torchvision:googlenet")
    assert [layer.name for layer in report.layers[:4]] == ["conv1.conv", "conv1.bn", "conv1.relu", "maxpool1"]
    assert sum(layer.params for layer in report.layers if layer.op != "unused") == 6_624_904
    assert convcost.analyze("torchvision:googlenet", until="conv1").params == 64 * 147 + 128


# From torchvision's and timm's own constructors, by sum(p.numel()) and FlopCounterMode.
@pytest.mark.parametrize(
    ("model", "params", "macs"),
    [
        ("torchvision:vit_b_16", 86_567_656, 17_563_828_224),
        ("torchvision:swin_v2_t", 28_351_570, 5_939_690_496),
        ("torchvision:regnet_y_400mf", 4_344_144, 401_842_848),
        ("timm:levit_128s", 7_777_058, 304_660_832),
        ("timm:nf_regnet_b0", 8_764_288, 351_345_536),
    ],
)
def test_library_models(model, params, macs):
    report = convcost.analyze(model)
    assert (report.params, report.macs, report.complete) == (params, macs, True)


def test_quantized_resnet18_has_the_macs_of_the_float_one():
    report = convcost.analyze("torchvision:quantized_resnet18@quantize=true")
    assert (report.macs, report.complete, report.field.size) == (1_814_073_344, True, (435, 435))
    assert report.params == 11_689_512 - 4800  # each batch norm's two vectors have folded into one bias


def test_dynamic_quantization():
    with warnings.catch_warnings(action="ignore"):
        net = torch.ao.quantization.quantize_dynamic(
            Net(lambda s, x: s.fc(s.rnn(x)[0]), rnn=nn.LSTM(3, 4), fc=nn.Linear(4, 2))
        )
    report = convcost.analyze(net, ["5x1x3"])
    assert (report.params, report.macs, report.complete) == (16 * 7 + 32 + 10, 5 * (16 * 7 + 8), True)


@pytest.mark.parametrize("model", ["lraspp_mobilenet_v3_large", "ssdlite320_mobilenet_v3_large", "raft_small", "s3d"])
def test_other_families_run_whole(model):
    report = convcost.analyze(f"torchvision:{model}", "1x3x128x128" if model == "raft_small" else None)
    assert report.complete and report.macs > 10**8


def test_fields_known_by_gradient():
    from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

    assert convcost.analyze("torchvision:resnet50@replace_stride_with_dilation=[false,true,true]").field.size == (
        427,
        427,
    )
    assert convcost.analyze("torchvision:r3d_18").field.size == (109, 219, 219)
    pyramid = convcost.analyze(resnet_fpn_backbone(backbone_name="resnet18", weights=None), ["1x3x256x256"])
    assert [field.size[0] for field in pyramid.output_fields[:4]] == [467, 467, 467, 499]
    assert "16x16 at stride 16, global through attention" in str(convcost.analyze("torchvision:vit_b_16"))


@pytest.mark.parametrize(
    "middle",
    [
        lambda x: x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
        lambda x: x.transpose(2, 3),
        lambda x: x.flatten(2).transpose(1, 2).reshape(1, 24, 24, 4).movedim(3, 1),
        lambda x: x.repeat_interleave(2, 2).repeat_interleave(3, 3),
        lambda x: x[:, :, 1::2, ::3],
        lambda x: x + x.roll(2, 3),
        lambda x: x.view(1, 1, 2, 2, 24, 24).permute(0, 1, 4, 2, 5, 3).reshape(1, 1, 48, 48).expand(1, 4, 48, 48),
        lambda x: x[:, :1].reshape(1, 1, 12, 2, 12, 2).permute(0, 1, 3, 5, 2, 4).reshape(1, 4, 12, 12),
        lambda x: F.interpolate(x, scale_factor=0.5, mode="bilinear"),
        lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
        lambda x: torch.stack([x, F.avg_pool2d(x, 3, 1, 1)]).sum(0),
        lambda x: x.clone().add_(F.avg_pool2d(x, 5, 1, 2)),
    ],
)
def test_fields_follow_the_axes(middle):
    net = Net(lambda s, x: s.b(middle(s.a(x))), a=nn.Conv2d(1, 4, (3, 1), padding="same"), b=nn.Conv2d(4, 1, (2, 3)))
    x = torch.rand(1, 1, 24, 24, requires_grad=True)
    y = net(x)[0, 0]
    seen = [
        torch.autograd.grad(y[i + len(y) // 3, i + y.shape[1] // 3], x, retain_graph=True)[0][0, 0].nonzero()
        for i in range(3)
    ]
    by_gradient = tuple(max(int(each[:, axis].max() - each[:, axis].min()) + 1 for each in seen) for axis in (0, 1))
    field = convcost.analyze(net, [x]).field
    assert (field.size, field.exact) == (by_gradient, True)


def test_a_field_that_cannot_be_followed_is_null():
    net = Net(lambda s, x: s.conv(s.conv(x) + x.flip(3)), conv=nn.Conv2d(1, 1, 3, padding=1))
    assert convcost.analyze(net, ["1x1x9x9"]).totals()["receptive_field"] is None


def test_wrong_channels_are_not_counted_in_silence():
    with pytest.raises(convcost.ConvcostError, match="1x5x8x8"):
        convcost.analyze(nn.Conv2d(3, 4, 3), ["1x5x8x8"])
