import os
import pickle
import runpy
import subprocess
import sys

import onnx
import onnxruntime
import pytest
import torch
from random_blocks import random_spec
from random_graphs import Net
from random_tokens import TokenNet

import convcost
from convcost.backends.torch.layers import held_operands

pytestmark = pytest.mark.filterwarnings("ignore")
SEEDS = range(int(os.environ.get("CONVCOST_TEST_GRAPHS", "60")))
NO_ATTRIBUTES = {"class", "train", "_modules", "self"}  # labels that fx cannot write as `self.label`
# Small, so that the tests are quick. CONVCOST_TEST_GRAPHS also brings in every built-in at its own size.
CATALOG = """bottleneck convnext_tiny@size=32,width=8 deeplabv3_resnet50@size=33 densenet121@size=32,growth=4 ds_cnn
    efficientnet_b0@size=32 googlenet@size=64 inception_v3@size=75 lenet5 mobilenet_v3_large@size=32
    mobilevit_s@size=96 resnet18_fpn@size=64,width=8 resnet50_cbam@size=32,width=8 resnet8 shufflenet_v2_x1_0@size=32
    swin_t@size=100,width=12 tcn unet3d@size=8,width=2 vit_b_16@size=48,width=24,depth=2 wavenet@length=64,width=4
    yolov8n@size=64""".split()
if "CONVCOST_TEST_GRAPHS" in os.environ:
    CATALOG += [report.model for report in convcost.list_builtins().models]


def inputs_of(result):
    ports = result.report.graph.inputs
    shapes = [(2, *port.tensor.shape[1:]) for port in ports]  # it was exported for one
    return [torch.randint(5, s) if "int" in port.tensor.dtype else torch.randn(s) for port, s in zip(ports, shapes)]


def listed(result):
    return list(result) if isinstance(result, tuple | list) else [result]


def assert_equal(ours, built):
    for got, expected in zip(listed(ours), listed(built), strict=True):
        torch.testing.assert_close(
            torch.as_tensor(got), expected, rtol=0, atol=2e-4 * float(expected.abs().max()) + 1e-5
        )


def with_the_weights_of(file, model):
    """`build`'s module, given the file's weights by their names."""
    built, stored = convcost.build(model).eval(), {each.name: each for each in onnx.load(file).graph.initializer}
    modules, loaded = dict(built.named_modules()), set()
    for layer in convcost.analyze(model).as_read.nodes:
        for module, name in held_operands(modules[layer.name]).values():
            if f"{layer.name}.{name}" in stored:
                own = getattr(module, name)
                own.data = torch.tensor(onnx.numpy_helper.to_array(stored[f"{layer.name}.{name}"]))
                loaded.add(own)
    assert loaded >= set(built.parameters())
    return built


def assert_exports_equal_build(model):
    torch.manual_seed(0)
    inputs = inputs_of(convcost.export(model, "net.onnx"))
    built = with_the_weights_of("net.onnx", model)
    session = onnxruntime.InferenceSession("net.onnx")
    result = convcost.export(model, "net.py")
    written = runpy.run_path("net.py")[result.class_name]().eval()
    assert [p.shape for p in written.parameters()] == [p.shape for p in built.parameters()]
    written.load_state_dict(dict(zip(written.state_dict(), built.state_dict().values(), strict=True)))
    with torch.no_grad():
        expected = built(*inputs)
        assert_equal(written(*inputs), expected)
        if not {part for name, _ in built.named_modules() for part in name.split(".")} & NO_ATTRIBUTES:
            assert_equal(torch.fx.symbolic_trace(built)(*inputs), expected)
    assert_equal(session.run(None, {each.name: x.numpy() for each, x in zip(session.get_inputs(), inputs)}), expected)
    for arguments in (["format", "--diff"], ["check", "--select", "E9,F,I"]):
        ruff = subprocess.run([sys.executable, "-m", "ruff", *arguments, "--isolated", "net.py"], capture_output=True)
        assert ruff.returncode == 0, ruff.stdout.decode()


@pytest.mark.parametrize("model", CATALOG)
def test_the_catalog(model):
    assert_exports_equal_build(model)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [Net, TokenNet])
def test_random_layers(kind, seed, write):
    assert_exports_equal_build(write(kind(seed).spec()))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_blocks(seed, write):
    assert_exports_equal_build(write(random_spec(seed)))


@pytest.mark.parametrize(
    "steps",
    [
        ["adaptive_avgpool(5x3)"],
        ["adaptive_avgpool(20)"],
        ["lrn(4)"],
        ["conv(4, 1) -> pad(3) -> maxpool(2)"],
        ["upsample(size=17x7)"],
        ["upsample(1.7, bilinear)"],
        ["upsample(0.7)"],
        ["upsample(size=5x31, mode=bilinear)"],
        ["avgpool(2, stride=1, padding=same) -> maxpool(2, 1, same)"],
        ["reshape(4, -1) -> attention(2, causal=true, head_size=3, bias=false, out_bias=true)"],
        ["a: global_avgpool -> flatten", "mul(input, a, input, a)"],
        ["conv(4, 1, repeat=0)"],
        ["a: conv(4, 1) -> relu -> maxpool(1) -> tanh -> gelu", "b: mul(a, 0.5)", "add(a.relu, a.tanh, b)"],
        ["a b-c: conv(4, 1)", "1: batchnorm(share=n)", "_modules: batchnorm(share=n)"],
    ],
    ids=str,
)
def test_corners(spec, steps):
    assert_exports_equal_build(spec(*steps, input="[4, 13, 10]"))


def test_several_inputs_and_outputs(spec):
    steps = "text: words -> embedding(9, 6)", "a: image -> conv(4, 1) -> attention(2, context=text)"
    assert_exports_equal_build(spec(*steps, input="{image: [3, 4, 4], words: [7]}", head="outputs: [a, text, image]"))
    assert [each.name for each in onnx.load("net.onnx").graph.output] == ["a", "text", "image_2"]


def test_a_call_inside_a_backbone(spec):
    assert_exports_equal_build(
        spec("e: include(resnet18, width=4)", "a: e.layer1 -> upsample(2)", "add(a, e.stem.relu)")
    )


def test_a_block_that_is_passed_to_itself(spec):
    head = "blocks:\n  twice(f, g): f(g, g) -> f(g, g)\n  unit(a, b): conv(3, 1)\n"
    assert_exports_equal_build(spec("twice(twice, unit)", "twice(unit, unit)", head=head))


def test_the_file_has_a_class_for_each_block_and_no_convcost(cli, tmp_path):
    assert "the class Resnet50: 25.6M parameters" in cli("export", "resnet50", "-o", "net.py").text
    text = (tmp_path / "net.py").read_text()
    classes = [line.split()[1].partition("(")[0] for line in text.splitlines() if line.startswith("class ")]
    assert classes == ["ConvBn", "Branch", "Residual", "Stage", "Resnet50"]
    assert "convcost" not in text and "ConvBn(c, 4 * c, 1)" in text
    assert convcost.analyze("net.py:Resnet50", "1x3x224x224").macs == 4_089_184_256  # torchvision's


def test_a_resize_to_a_label_follows_the_input():
    net = runpy.run_path(str(convcost.export("deeplabv3_resnet50@backbone=resnet18", "net.py").path))[
        "Deeplabv3Resnet50"
    ]()
    assert net.eval()(torch.rand(1, 3, 40, 56)).shape == (1, 21, 40, 56)


def test_a_description_stays_text(spec):
    convcost.export(spec("relu", head='description: \'a """ ; raise SystemExit ; """ \\N\''), "net.py")
    assert "raise SystemExit" in runpy.run_path("net.py")["__doc__"]


def test_a_file_is_replaced_only_when_asked(cli, write, tmp_path):
    assert "--force" in cli("export", "lenet5", "-o", write("mine = 1", "net.py"), code=2).text
    assert (tmp_path / "net.py").read_text() == "mine = 1"
    cli("export", "lenet5", "-o", "net.py", "--force")
    assert "class Lenet5" in (tmp_path / "net.py").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["torchvision:resnet18", "-o", "net.py"], "takes a spec"),
        (["lenet5", "-o", "net.tflite"], "End it in .py or .onnx"),
        (["resnet18", "--until", "layer1.0", "-o", "net.py"], "whole step"),
        (["vgg16@classes=200000", "-o", "net.onnx"], "2 GB"),
    ],
)
def test_refusals(cli, arguments, message):
    assert message in cli("export", *arguments, code=2).text


def test_a_built_module_is_pickled_and_takes_its_inputs_by_name(spec):
    built = pickle.loads(pickle.dumps(convcost.build(spec("sub(a, b)", input="{a: [1], b: [1]}"))))
    assert built(b=torch.ones(1, 1), a=torch.zeros(1, 1)).item() == -1


def test_shared_batch_norms_share_their_statistics(spec):
    head = "blocks:\n  tower: conv(2, 1) -> batchnorm\n"
    path = spec(
        "a: l -> tower(share=s)", "b: r -> tower(share=s)", "sub(a, b)", input="{l: [2, 3], r: [2, 3]}", head=head
    )
    x = torch.rand(4, 2, 3)
    convcost.export(path, "net.py")
    for net in (convcost.build(path), runpy.run_path("net.py")["Net"]()):
        net.double()(x.double(), 9 + x.double())
        assert not net.eval()(x.double(), x.double()).any()


@pytest.mark.parametrize(
    "step", ["attention(2, window=4, shift=2, relative=true)", "reshape(8, -1) -> attention(2, causal=true)"]
)
def test_an_exported_file_has_the_same_counts(spec, step):
    report = convcost.export(spec(step, input="[8, 8, 8]"), "net.onnx").report
    again = convcost.analyze("net.onnx")
    assert (again.params, again.macs) == (report.params, report.macs)
