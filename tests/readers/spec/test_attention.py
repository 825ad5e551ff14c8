import pytest
import torch
import torchvision
from torch import nn

import convcost


def give(layer, weight, bias):
    layer.weight.data, layer.bias.data = weight.view_as(layer.weight), bias


def give_attention(ours, weights, biases, out):
    for name, weight, bias in zip(("query", "key", "value"), weights, biases.chunk(3)):
        give(ours.get_submodule(name), weight, bias)
    give(ours.out, out.weight.data, out.bias.data)


@pytest.mark.parametrize("is_causal", [False, True])
def test_self_attention_has_the_values_of_torchs(spec, is_causal):
    built, theirs = (
        convcost.build(spec(f"attention(2, causal={is_causal})", input="[8, 5]")),
        nn.MultiheadAttention(8, 2),
    )
    give_attention(
        built.attention, theirs.in_proj_weight.data.chunk(3), theirs.in_proj_bias.data.normal_(), theirs.out_proj
    )
    x, mask = torch.randn(5, 3, 8), torch.ones(5, 5).triu(1).bool() if is_causal else None
    torch.testing.assert_close(built(x.permute(1, 2, 0)).permute(2, 0, 1), theirs(x, x, x, attn_mask=mask)[0])


@pytest.mark.parametrize("size", [(8, 8), (9, 6), (3, 10)])
def test_shifted_windows_have_the_values_of_torchvisions(spec, size):
    built = convcost.build(spec("attention(2, window=4, shift=2, relative=true)", input=f"[8, {size[0]}, {size[1]}]"))
    theirs = torchvision.models.swin_transformer.ShiftedWindowAttention(8, [4, 4], [2, 2], 2)
    give_attention(built.attention, theirs.qkv.weight.data.chunk(3), theirs.qkv.bias.data, theirs.proj)
    built.attention.attend.weight.data = theirs.relative_position_bias_table.data.normal_()
    x = torch.randn(2, *size, 8)
    torch.testing.assert_close(built(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1), theirs(x))


def test_cross_attention_as_in_a_diffusion_model(spec):
    steps = (
        "text: words -> embedding(100, 6)",
        "image -> attention(2, context=text, head_size=5, bias=false, out_bias=true)",
    )
    report = convcost.analyze(spec(*steps, input="{image: [4, 3, 3], words: [7]}"))
    assert report.params == 100 * 6 + (4 + 6 + 6) * 10 + 10 * 4 + 4
    assert report.macs == 9 * 4 * 10 + 2 * 7 * 6 * 10 + 2 * 9 * 7 * 10 + 9 * 10 * 4
    assert [port.tensor.dtype for port in report.graph.inputs] == ["float32", "int64"]
    assert convcost.verify("net.yaml", train=True).passed


@pytest.mark.parametrize(
    ("steps", "size", "is_global"),
    [
        (["attention(1, window=4)"], (4, 4), False),
        (["attention(1, window=4)", "attention(1, window=4, shift=2)"], (8, 8), False),
        (["attention(1, window=(1, 32))"], (1, 32), False),
        (["conv(3, 3, padding=1)", "attention(1)"], (3, 3), True),
    ],
)
def test_the_field_of_attention_is_its_window(spec, steps, size, is_global):
    field = convcost.analyze(spec(*steps)).field
    assert (field.size, bool(field.global_through), field.exact) == (size, is_global, True)
    assert convcost.verify("net.yaml").passed


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("attention(2)", "heads=2 does not divide the 3 channels"),
        ("attention(1, shift=2)", "need a `window`"),
        ("attention(1, window=2, shift=2)", "smaller than the window"),
        ("attention(1, causal=true)", "for a sequence"),
        ("attention(1, context=3)", "`context` is a label"),
        ("MultiheadAttention(3)", "Did you mean 'attention'?"),
        ("linear(8)", "write conv(8, 1)"),
        ("mean(axis=0)", "The batch is 0, the channels are 1"),
        ("concat(input, input, 2)", "write axis=2"),
        ("permute(1, 1, 2)", "each axis of a 3x32x32 tensor once"),
        ("reshape(5, -1)", "does not divide the 3072 elements"),
        ("relu -> embedding(9, 4)", "it reads an input"),
    ],
)
def test_mistakes(spec, cli, step, message):
    assert message in cli("count", spec(step), code=2).text
