"""The ways of naming a PyTorch model."""

import json
import os
import pickle
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import convcost

pytestmark = pytest.mark.filterwarnings("ignore")

CODE = """
    from torch import nn

    print("importing")

    class Net(nn.Module):
        def __init__(self, classes=10):
            super().__init__()
            self.conv = nn.Conv2d(1, 2, 3)
            self.fc = nn.Linear(2 * 6 * 6, classes)

        def forward(self, x):
            print("running")
            return self.fc(self.conv(x).flatten(1))

        def encode(self, x, times=1, step=None):
            return [self.conv(x if step is None else x * step) for _ in range(times)]

    class Configured(nn.Linear):
        def __init__(self, config):
            super().__init__(config.width, 2)

    model = Net()
"""


def macs_of(cli, *arguments):
    return json.loads(cli("count", *arguments, "--format", "json").stdout)["totals"]["macs"]


def test_the_users_code_by_file_and_by_module(write, cli):
    write("", "their_package/__init__.py")
    write(CODE, "their_package/model.py")
    for model in ("their_package/model.py:Net@classes=3", "their_package.model:Net@classes=3"):
        result = cli("count", model, "--input", "1x8x8", "--format", "json")
        assert json.loads(result.stdout)["totals"]["macs"] == 36 * 18 + 72 * 3 and "running" in result.stderr


def test_an_error_shows_the_users_line_and_the_input(write, cli):
    text = cli("count", write(CODE, "net.py") + ":Net", code=2).text
    assert "failed in fc on the input 1x1x224x224" in text and "--input" in text
    assert "net.py:14, in forward return self.fc(self.conv(x).flatten(1))" in text


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("net.py:Nett", "Did you mean 'Net'?"),
        ("net.py:Net@clases=3", "Did you mean 'classes'?"),
        ("net.py:model.encod", "Did you mean 'encode'?"),
        ("net.py", "as in net.py:Net"),
        ("net.py:Configured", "write a factory, and count factory.py:make: from net import Configured def make():"),
        ("net.py:Configured@config=small", "return Configured(config=...)"),
        ("broken.py:Net", "broken.py:1"),
        ("torchvision:resnet5", "Did you mean 'resnet50'?"),
        ("torchvison:resnet50", "Did you mean 'torchvision'?"),
    ],
)
def test_models_that_cannot_be_found(write, cli, model, message):
    write(CODE, "net.py")
    write("def (", "broken.py")
    assert message in cli("count", model, code=2).text


@pytest.mark.parametrize("model", ["net.py:model.encode", "net.py:Net.encode"])
def test_another_method_with_scalar_inputs(write, cli, model):
    write(CODE, "net.py")
    inputs = "--input", "1x1x8x8", "--input", "value:3", "--input", "step=scalar"
    assert macs_of(cli, model, *inputs) == 3 * 36 * 18


def test_a_method_of_a_live_model():
    class Codec(nn.Sequential):
        def encode(self, x):
            return self[0](x)

    report = convcost.analyze(Codec(nn.Linear(3, 2), nn.Linear(2, 3)).encode, ["5x3"])
    assert (report.model, report.macs) == ("Codec.encode", 5 * 6)


def project(write, folder, width):
    write(f"from torch import nn\ndef block(): return nn.Linear(4, {width})\n", f"{folder}/blocks.py")
    return write("def make():\n    import blocks\n    return blocks.block()\n", f"{folder}/net.py") + ":make"


@pytest.mark.parametrize("is_package", [False, True])
def test_each_project_has_its_own_helpers(write, is_package):
    models = project(write, "small", 2), project(write, "big", 9)
    for folder in ("small", "big") if is_package else ():
        write("", f"{folder}/__init__.py")
    path, modules = list(sys.path), set(sys.modules)
    assert [report.macs for report in convcost.compare(*models, inputs="1x4").models] == [4 * 2, 4 * 9]
    assert [timing.report.macs for timing in convcost.measure(*models, inputs="1x4", seconds=0.001).models] == [8, 36]
    assert sys.path == path and not {"blocks", "small", "big"} & (sys.modules.keys() - modules)
    assert not list(Path().rglob("__pycache__"))


def test_an_edited_helper_is_read_again(write):
    model = project(write, "ours", 2)
    assert convcost.analyze(model, "1x4").macs == 4 * 2
    written = os.stat("ours/blocks.py")
    project(write, "ours", 7)
    os.utime("ours/blocks.py", ns=(written.st_atime_ns, written.st_mtime_ns))
    assert convcost.analyze(model, "1x4").macs == 4 * 7


def test_the_callers_module_of_the_same_name_is_neither_used_nor_lost(write, monkeypatch):
    project(write, "callers", 5)
    monkeypatch.syspath_prepend("callers")
    import blocks

    try:
        assert convcost.analyze(project(write, "other", 2), "1x4").macs == 4 * 2
        assert sys.modules["blocks"] is blocks
    finally:
        del sys.modules["blocks"]


def pair():
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 2, 3, padding=1)).eval()


@pytest.mark.parametrize(
    ("name", "save", "inputs"),
    [
        ("net.pt2", lambda x, name: torch.export.save(torch.export.export(pair(), (x,)), name), None),
        ("scripted.pt", lambda x, name: torch.jit.script(pair()).save(name), "3x10x10"),
        ("traced.torchscript", lambda x, name: torch.jit.trace(pair(), x).save(name), "1x3x10x10"),
    ],
)
def test_saved_programs(name, save, inputs):
    save(torch.rand(1, 3, 10, 10), name)
    report = convcost.analyze(name, inputs)
    assert (report.params, report.macs, report.field.size) == (112 + 74, 100 * 9 * (12 + 8), (5, 5))
    assert convcost.verify(name, inputs=inputs).passed


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("is_zip", [True, False])
def test_pickles_are_named_and_never_loaded(cli, is_zip):
    module = pair()
    module.trap = Trap()
    torch.save(module, "module.pt", _use_new_zipfile_serialization=is_zip)
    torch.save({"weights": module.state_dict(), "trap": Trap()}, "state.pth", _use_new_zipfile_serialization=is_zip)
    Path("plain.pkl").write_bytes(pickle.dumps(module))
    Path("cut.pt").write_bytes(Path("module.pt").read_bytes()[1:200])
    assert "holds a pickled module" in cli("count", "module.pt", code=2).text
    assert "holds a pickled module" in cli("count", "plain.pkl", code=2).text
    assert "is a checkpoint" in (text := cli("count", "state.pth", code=2).text) and "def make(): return" in text
    assert "truncated" in cli("count", "cut.pt", code=2).text
    assert not Path("unpickled").exists()


def torchs_count(model, **inputs):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.eval()(**inputs)
    return sum(weight.numel() for weight in model.parameters()), counter.get_total_flops() // 2


def test_a_transformers_folder_at_its_usual_input():
    from transformers import ViTConfig, ViTForImageClassification

    model = ViTForImageClassification(ViTConfig(hidden_size=24, num_hidden_layers=1, image_size=48))
    model.save_pretrained("vit")
    Path("vit/model.safetensors").unlink()
    report = convcost.analyze("hf:./vit")
    assert (report.params, report.macs) == torchs_count(model, pixel_values=torch.rand(1, 3, 48, 48))
    assert convcost.analyze("hf:./vit", batch=2).macs == 2 * report.macs
    assert convcost.analyze("hf:./vit@num_hidden_layers=0").macs == 9 * 24 * 16 * 16 * 3 + 24 * 2


def test_a_diffusers_folder_at_its_usual_input():
    from diffusers import UNet2DConditionModel

    blocks = {"down_block_types": ["CrossAttnDownBlock2D"], "up_block_types": ["CrossAttnUpBlock2D"]}
    model = UNet2DConditionModel(8, block_out_channels=[32], cross_attention_dim=12, **blocks)
    model.save_config("unet")
    report = convcost.analyze("hf:./unet")
    inputs = {"sample": torch.rand(1, 4, 8, 8), "timestep": 1, "encoder_hidden_states": torch.rand(1, 77, 12)}
    assert (report.params, report.macs) == torchs_count(model, **inputs)


def test_a_mixture_of_experts_is_counted_without_its_weights(write):
    config = {"model_type": "mixtral", "num_hidden_layers": 1, "hidden_size": 64, "intermediate_size": 48}
    write(json.dumps(config | {"num_attention_heads": 8, "vocab_size": 50}), "moe/config.json")
    report = convcost.analyze("hf:./moe", "1x10")
    attention, router, experts = 4 * 64 * 64 + 2 * 10 * 64, 64 * 8, 2 * 3 * 64 * 48
    rotary = sum(layer.macs for layer in report.layers if "rotary" in layer.name)
    mix = sum(layer.macs for layer in report.layers if layer.op == "contraction")
    assert mix in (10 * 2 * 64, 0)  # older versions mix the experts with index_add
    assert (report.macs - rotary - mix, report.complete) == (10 * (attention + router + experts), True)


def test_a_repositorys_own_code_is_never_run(write, cli):
    write("open('ran', 'w')", "theirs/modeling.py")
    for kind in ("theirs", "vit"):
        config = {"model_type": kind, "architectures": ["Theirs"], "auto_map": {"AutoModel": "modeling.Theirs"}}
        write(json.dumps(config), "theirs/config.json")
        assert "own code is never run" in cli("count", "hf:./theirs", code=2).text
    assert not Path("ran").exists()


def test_ultralytics():
    pytest.importorskip("ultralytics")
    for model, inputs in (("ultralytics:yolo11n", None), ("ultralytics:YOLO@model=yolo11n.yaml", "1x3x640x640")):
        report = convcost.analyze(model, inputs)
        assert (report.params, report.macs) == (2_624_080, 3_271_251_200)  # by FlopCounterMode
    assert convcost.analyze("ultralytics:yolo11n", until="model.0").macs == 320 * 320 * 16 * 27


def test_a_batch_can_come_with_the_model(spec):
    assert convcost.analyze(spec("conv(4, 1)") + "@batch=8").macs == 8 * 32 * 32 * 4 * 3
