"""Backbones, the labels inside a step, and shared weights."""

import pytest
import torch
import torchvision

import convcost

RESNET18_BODY = 11_689_512 - 512 * 1000 - 1000  # torchvision's, without its head


def shapes(path):
    return {port["name"]: port["shape"][1:] for port in convcost.analyze(path).to_dict()["outputs"]}


def test_a_backbone_gives_its_stages_and_loses_its_head(spec):
    path = spec("net: include(resnet18)", "head: net.layer4 -> conv(5, 1)", head="outputs: [net.layer2, head]")
    assert shapes(path) == {"net.layer2": [128, 4, 4], "head": [5, 1, 1]}
    assert convcost.analyze(path).params == RESNET18_BODY + 512 * 5 + 5


def test_a_call_of_a_step_is_a_tensor_too(spec):
    assert shapes(spec("net: include(resnet18)", "skip: net.stem.relu")) == {"skip": [64, 16, 16]}  # before the pool


def test_a_spec_that_extends_another_may_pick_its_stages(write):
    assert shapes(write("extends: resnet50\noutputs: [layer2, layer3]")) == {
        "layer2": [512, 28, 28],
        "layer3": [1024, 14, 14],
    }


def test_a_file_is_found_from_the_spec_and_keeps_its_own_names(spec):
    head = "vars: {c: %d, act: relu}\nblocks: {u: 'conv(c, 1)'}"
    spec("a: u -> act", "b: conv(1, 99)", head=head % 4, name="m/sub/enc-1.yaml")
    path = spec("include(sub/enc-1.yaml, c=c - 1, act=u, until=a)", input="[2, 5]", head=head % 7, name="m/net.yaml")
    assert convcost.analyze(path).params == (2 * 6 + 6) + (6 * 7 + 7)


def test_a_backbone_can_be_a_variable(spec):
    path = spec("include(net, until=layer4)", head="vars: {net: resnet50}")
    designs = convcost.sweep(path, {"net": "resnet18,resnet50"}).designs
    assert [each["totals"]["params"] for each in designs] == [RESNET18_BODY, 25_557_032 - 2048 * 1000 - 1000]


def test_an_output_stride_dilates_as_torchvision_does(spec):
    built = convcost.build(spec("include(resnet50, output_stride=8, until=layer4)")).eval()
    theirs = torchvision.models.resnet50(replace_stride_with_dilation=[False, True, True])
    theirs = torch.nn.Sequential(*list(theirs.children())[:-2]).eval()
    built.load_state_dict(dict(zip(built.state_dict(), theirs.state_dict().values(), strict=True)))
    x = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(built(x), theirs(x))


def test_two_copies_of_a_network_share_only_when_told(spec, write):
    write("input: [3, 9]\nlayers: ['conv(3, 1, share=w)', 'conv(3, 1, share=w)']", "tied.yaml")
    assert convcost.analyze(spec("include(tied.yaml)", "include(tied.yaml)")).params == 2 * 12
    assert convcost.analyze(spec("include(tied.yaml, share=a)", "include(tied.yaml, share=a)")).params == 12


@pytest.mark.parametrize("copies", [0, 1, 3])
def test_a_label_under_a_repeat_is_a_list(spec, copies):
    head = "blocks:\n  u:\n    - side: conv(2, 1)\n    - input -> relu\n"
    path = spec(f"chain: u(repeat={copies})", "concat(chain, chain.side)", head=head)
    assert convcost.analyze(path).layers[-1].output_shape[1] == 3 + 2 * copies


def test_labels_nest_and_take_an_index(spec):
    head = "blocks:\n  u(c):\n    - a: conv(c, 1)\n  v:\n    - row: u(index + 1, repeat=3)\n"
    assert shapes(spec("top: v", "last: top.row.a[1] -> relu", head=head)) == {"last": [2, 32, 32]}


def test_sharing_inside_one_call_of_a_block(spec):
    head = "blocks:\n  twice: conv(3, 1, share=self.w) -> conv(3, 1, share=self.w)\n"
    assert convcost.analyze(spec("twice(repeat=5)", head=head)).params == 5 * 12
    assert convcost.analyze(spec("twice(share=all)", "twice(share=all)", head=head)).params == 12


@pytest.mark.parametrize("words", [("'a'", "'b'", "'a'"), (1, 2, 1)])
def test_a_word_to_share_by_may_be_an_argument(spec, words):
    path = spec(*(f"u({word})" for word in words), head="blocks:\n  u(tag): conv(3, 1, share=tag)\n")
    assert convcost.analyze(path).params == 2 * 12


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["resnet18"], "write include(resnet18)"),
        (["include(resnet19)"], "Did you mean 'resnet18'?"),
        (["include(resnet18, widht=3)"], "Did you mean 'width'?"),
        (["include(missing.yaml)"], "There is no file missing.yaml"),
        (["include(net.yaml)"], "includes itself"),
        (["a: include(resnet18)", "a.layer5"], "Did you mean 'layer4'?"),
        (["a: relu", "conv(a.chanels, 1)"], "Did you mean 'channels'?"),
        (["include(resnet18, until=layer5)"], "Did you mean 'layer4'?"),
        (["include(naive-inception)"], "goes in quotes"),
        (["include(resnet18, output_stride=12)"], "from a stride of 8 to 16"),
        (["include(swin_t, output_stride=8)"], "cannot dilate a pixel_unshuffle"),
        (["include(unet, output_stride=2)"], "dilate a pool"),
    ],
)
def test_mistakes(spec, cli, steps, message):
    assert message in cli("count", spec(*steps), code=2).text
