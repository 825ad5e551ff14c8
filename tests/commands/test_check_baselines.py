import json
import shutil
import subprocess
from pathlib import Path

import numpy
import onnx
import pytest

DATA = Path(__file__).parents[1] / "data"
BASELINE = Path("convcost-baseline.json")
CONFIG = '[models.net]\nmodel = "net.yaml"\n'


@pytest.fixture
def net(spec):
    def net(width=8, name="net.yaml"):
        steps = f"stem: conv({width}, 3, stride=2, bias=false)", "head: conv(c, 1, bias=false)"
        return spec(*steps, head="vars: {c: 4}", name=name)

    return net


@pytest.fixture
def project(net, write, cli):
    net()
    write(CONFIG, "convcost.toml")
    cli("check", "--update")


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *arguments], check=True)


def test_each_config_has_its_own_baseline(net, write, cli):
    for name, width in (("edge", 2), ("server", 128)):
        write(CONFIG.replace("net.yaml", net(width, f"{name}.yaml")), f"{name}.toml")
        cli("check", "--update", "--config", f"{name}.toml")
    net(64, "edge.yaml")
    assert "32x MACs above the baseline" in cli("check", "--config", "edge.toml", code=1).text
    cli("check", "--config", "server.toml")
    write(CONFIG.replace("net.yaml", "edge.yaml"), "third.toml")
    assert "has no model 'net' for third.toml" in cli("check", "--config", "third.toml", code=2).text
    BASELINE.write_text("<<<<<<< HEAD")
    assert "also serves" in cli("check", "--update", "--config", "edge.toml", code=2).text


def test_a_config_that_moves_keeps_its_baseline(project, net, write, cli):
    Path("convcost.toml").unlink()
    write(CONFIG.replace("[models", "[tool.convcost.models"), "pyproject.toml")
    net(9)
    cli("check", code=1)
    cli("check", "--update")
    assert list(json.loads(BASELINE.read_text())["configs"]) == ["pyproject.toml"]


@pytest.mark.parametrize(
    ("before", "after", "cause"),
    [
        ("", 'input = "3x16x16"', "The input changed from 1x3x32x32 to 1x3x16x16"),
        ("batch = 4", "", "The batch of the input changed from 4x3x32x32 to 1x3x32x32"),
        ("", 'dtype = "int8"', "dtype changed from float32 to int8"),
        ("set = { c = 4 }", "set = { c = 2 }", "`set` changed from c=4 to c=2"),
        ("", 'until = "stem"', "`until` changed from nothing to stem"),
    ],
)
def test_figures_under_other_settings_are_not_compared(net, write, cli, before, after, cause):
    net()
    write(CONFIG + before, "convcost.toml")
    cli("check", "--update")
    write(CONFIG + after, "convcost.toml")
    text = cli("check", code=1).text
    assert cause in text and "convcost check --update" in text and "saved" not in text
    assert cause in cli("check", "--update").text
    cli("check")


def test_one_setting_spelt_another_way_is_no_change(net, write, cli):
    net()
    write(CONFIG + "set = { c = 2.0 }", "convcost.toml")
    cli("check", "--update")
    write(CONFIG.replace(".yaml", ".yaml@c=2") + 'dtype = "float32"\ninput = "3x32x32"\nbatch = 1', "convcost.toml")
    cli("check")


def test_a_model_that_left_the_config_is_named(net, write, cli):
    net()
    write(CONFIG + '[models.other]\nmodel = "lenet5"', "convcost.toml")
    cli("check", "--update")
    write(CONFIG, "convcost.toml")
    assert "no longer in the config: other" in cli("check", code=1).text
    assert "Left the config since the last baseline: other" in cli("check", "--update").text
    cli("check")


def save_dense(*dtypes):
    """A chain of 16x16 dense layers, each stored in its own type."""
    nodes, weights = [], [onnx.numpy_helper.from_array(numpy.array(0.1, "f4"), "scale")]
    for n, dtype in enumerate(dtypes):
        weights.append(onnx.numpy_helper.from_array(numpy.ones((16, 16), dtype), f"w{n}"))
        unpack = ("DequantizeLinear", [f"w{n}", "scale"]) if dtype == "int8" else ("Identity", [f"w{n}"])
        nodes.append(onnx.helper.make_node(*unpack, [f"f{n}"]))
        nodes.append(onnx.helper.make_node("MatMul", [f"x{n}", f"f{n}"], [f"x{n + 1}"]))
    ports = [[onnx.helper.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, 16])] for n in (0, len(dtypes))]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "net", *ports, weights)), "net.onnx")


@pytest.mark.parametrize("setting", ["", 'dtype = "int8"'])
def test_a_float_file_cannot_stand_in_for_a_quantized_one(write, cli, setting):
    save_dense("int8", "int8", "int8")
    write(f'[models.net]\nmodel = "net.onnx"\n{setting}', "convcost.toml")
    cli("check", "--update")
    save_dense("float32", "float32", "float32")
    assert "weights were stored as int8, and are now float32" in cli("check", code=1).text
    save_dense("int8", "float32", "int8")
    assert "768 B 768 B 1.50 KiB FAILED" in cli("check", code=1).text


def test_update_shows_what_it_accepts(project, net, cli):
    net(800)
    text = cli("check", "--update").text
    assert "1 changed since the last baseline" in text
    assert "MACs 55.8K 5.58M 100x" in text and "stem 8x15x15 -> 800x15x15" in text  # 15 * 15 * width * (27 + 4)


def test_against_shows_what_a_new_baseline_accepted(net, write, cli, monkeypatch):
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "empty")
    net(name="sub/net.yaml")
    write(CONFIG, "sub/convcost.toml")
    monkeypatch.chdir("sub")
    cli("check", "--update")
    assert "every model is new" in cli("check", "--against", "HEAD").text
    git("add", ".")
    git("commit", "-q", "-m", "first")
    net(12, "sub/net.yaml")
    cli("check", "--against", "HEAD", code=1)
    cli("check", "--update")
    text = cli("check", "--against", "HEAD").text
    assert "+50.0% MACs ok" in text and "stem 8x15x15 -> 12x15x15 +24.3K" in text  # 15 * 15 * 4 * 27
    (model,) = json.loads(cli("check", "--against", "HEAD", "--format", "json").stdout)["models"]
    assert (model["changes"], model["since"]["changes"][0]["macs"]) == ([], 24_300)
    for ref in ("origin/main", "--output=x"):
        assert f"no commit '{ref}'" in cli("check", f"--against={ref}", code=2).text


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_opens_and_gates(write, cli, version):
    shutil.copy(DATA / f"baseline-{version}.json", BASELINE)
    write('[models.lenet5]\nmodel = "lenet5"\n', "convcost.toml")
    (model,) = json.loads(cli("check", "--format", "json").stdout)["models"]
    assert (model["changes"], model["causes"]) == ([], [])
    write("extends: lenet5\nvars: {classes: 11}")
    write('[models.lenet5]\nmodel = "net.yaml"\n', "convcost.toml")
    text = cli("check", code=1).text
    assert "FAILED, 85 over" in text and "counting rule" not in text  # 84 weights and a bias


def test_format_1_is_shared_out_among_the_configs(write, cli):
    shutil.copy(DATA / "baseline-1.json", BASELINE)
    write('[models.lenet5]\nmodel = "lenet5@classes=2"\n', "edge.toml")
    write('[models.lenet5]\nmodel = "lenet5"\n', "server.toml")
    assert "may hold that one" in cli("check", "--config", "edge.toml", code=1).text
    cli("check", "--update", "--config", "edge.toml")
    cli("check", "--config", "server.toml")


def test_a_failure_says_when_a_counting_rule_has_changed(spec, write, cli):
    totals = {"params": 0, "macs": 0, "peak_memory_bytes": 10**6, "receptive_field": None}
    entry = {"inputs": ["1x3x32x32"], "dtype": "float32", "totals": totals, "blocks": []}
    write(json.dumps({"schema": 1, "models": {"net": entry}}), BASELINE.name)
    write(CONFIG, "convcost.toml")
    spec("a: tanh", "mul(a, input) -> global_avgpool")
    assert "A counting rule has changed" in cli("check", code=1).text


def test_a_field_that_is_no_longer_global_fails(write, cli):
    code = """
        import torch
        class Net(torch.nn.Conv1d):
            def forward(self, x):
                x = super().forward(x).mT
                return {}
        net = Net(2, 2, 3)
    """
    write(code.format("torch.nn.functional.scaled_dot_product_attention(x, x, x)"), "net.py")
    write('[models.net]\nmodel = "net.py:net"\ninput = "1x2x9"\n', "convcost.toml")
    cli("check", "--update")
    write(code.format("x"), "net.py")
    assert "receptive field global global 3 FAILED" in cli("check", code=1).text


def test_one_configs_update_does_not_hand_a_doubtful_entry_to_the_other(net, write, cli):
    write(CONFIG.replace("net.yaml", net(128, "server.yaml")), "server.toml")
    cli("check", "--update", "--config", "server.toml")
    entry = json.loads(BASELINE.read_text())["configs"]["server.toml"]["net"]
    old = {"inputs": ["1x3x32x32"], "dtype": "float32", "totals": entry["totals"], "blocks": entry["blocks"]}
    BASELINE.write_text(json.dumps({"schema": 1, "models": {"net": old}}))
    write(CONFIG.replace("net.yaml", net(64, "edge.yaml")), "edge.toml")
    cli("check", "--update", "--config", "server.toml")
    assert "may hold that one" in cli("check", "--config", "edge.toml", code=1).text


def test_a_config_with_a_typo_keeps_its_part(project, write, cli):
    write("limits = {macs=300M}", "convcost.toml")
    write(CONFIG, "server.toml")
    cli("check", "--update", "--config", "server.toml")
    assert list(json.loads(BASELINE.read_text())["configs"]) == ["convcost.toml", "server.toml"]


def test_counting_one_method_is_no_saving(write, cli):
    code = """
        from torch import nn
        class Net(nn.Sequential):
            def __init__(self): super().__init__(nn.Linear(4, 4), nn.Linear(4, 4))
            def encode(self, x): return self[0](x)
    """
    write(code, "model.py")
    write('[models.net]\nmodel = "model.py:Net"\ninput = "1x4"', "convcost.toml")
    cli("check", "--update")
    write('[models.net]\nmodel = "model.py:Net.encode"\ninput = "1x4"', "convcost.toml")
    assert "The part that runs changed from nothing to encode" in cli("check", code=1).text


def test_what_the_baseline_no_longer_holds_is_named(project, write, cli):
    write('[models.other]\nmodel = "net.yaml"\nbaseline = false\nlimits = { macs = "1G" }', "convcost.toml")
    assert "no longer holds net" in cli("check").text


@pytest.mark.parametrize("config", [CONFIG.replace("models.net", "models.renamed"), CONFIG + "set = { c = 5 }"])
def test_a_new_name_or_setting_hides_no_growth_from_the_reviewer(config, project, net, write, cli):
    net(800)
    write(config, "convcost.toml")
    text = cli("check", "--update").text
    assert "x MACs ok" in text and "stem 8x15x15 -> 800x15x15" in text


def _qdq_file(stored):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21]>
        net (float[1, 4] x) => (float[1, 4] y) {
            q = QuantizeLinear(x, scale, zero)
            d = DequantizeLinear(q, scale, zero)
            y = MatMul(d, w)
        }"""
    )
    arrays = {"scale": numpy.float32(1), "zero": numpy.zeros((), stored), "w": numpy.ones((4, 4), "float32")}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(numpy.array(a), name) for name, a in arrays.items())
    onnx.save(model, "net.onnx")


def test_wider_activations_in_a_qdq_file_fail(write, cli):
    write(CONFIG.replace("yaml", "onnx"), "convcost.toml")
    _qdq_file("int8")
    cli("check", "--update")
    _qdq_file("int16")
    assert "activations were stored as int8, and are now int16" in cli("check", code=1).text


def test_a_wider_type_fails_even_where_dtype_and_tolerance_hide_the_bytes(write, cli):
    write(CONFIG.replace("yaml", "onnx") + 'tolerance = "900%"', "convcost.toml")
    _qdq_file("int8")
    cli("check", "--update")
    _qdq_file("int16")
    assert "needs --update" in cli("check", code=1).text


def test_the_tolerance_also_lets_the_field_shrink(spec, write, cli):
    write(CONFIG + 'tolerance = "20%"', "convcost.toml")
    spec("conv(4, 10)")
    cli("check", "--update")
    spec("conv(4, 8, padding=0) -> crop(23)")
    cli("check")
    spec("conv(4, 7) -> crop(23)")
    assert "narrower field" in cli("check", code=1).text
