import json
import os
import subprocess
import sys

import pytest

import convcost
from convcost.cli import COMMANDS


def run(*arguments, code="", **environment):
    command = ["-c", code] if code else ["-m", "convcost"]
    return subprocess.run([sys.executable, *command, *arguments], capture_output=True, env=os.environ | environment)


def test_the_json_of_vgg16(cli):
    data = json.loads(cli("count", "vgg16", "--format", "json").stdout)
    assert data == convcost.analyze("vgg16").to_dict()
    assert (data["schema"], data["model"], data["complete"], data["uncounted"]) == (1, "vgg16", True, [])
    assert data["layers"][0] == {
        "name": "stage1.0.conv",
        "op": "conv",
        "output_shape": [1, 64, 224, 224],
        "params": 64 * 27 + 64,
        "macs": 224 * 224 * 64 * 27,
        "activations": 224 * 224 * 64,
        "receptive_field": {"size": [3, 3], "stride": [1, 1], "global": False, "exact": True},
    }
    for key in ("params", "macs", "activations"):
        assert data["totals"][key] == sum(layer[key] for layer in data["layers"])


def test_the_table_says_where_the_cost_sits(cli):
    result = cli("count", "vgg16")
    assert "three dense layers hold 89% of the parameters (123,642,856) and under 1% of the MACs" in result.text
    assert "15,470,264,320" in result.text and "212x212 at stride 32" in result.text
    assert result.stdout == f"{convcost.analyze('vgg16')}\n"


def test_explain(cli):
    assert "28x28x32 outputs x 5x5x192 = 120,422,400" in cli("count", "naive-inception", "--explain").stdout


def test_depth_opens_folded_rows(cli):
    assert "relu" not in cli("count", "vgg16").stdout
    assert "stage1.0.relu" in cli("count", "vgg16", "--depth", "3").stdout


def test_a_long_flat_network_folds_into_runs(spec, cli):
    lines = cli("count", spec(*["conv(3, 1)"] * 1000)).stdout.splitlines()
    assert len(lines) < 70 and any("conv to conv_23" in line for line in lines)


def test_standard_input(cli):
    assert (
        json.loads(cli("count", "-", "--format", "json", input="input: [3]\nlayers: [linear(2)]").stdout)["totals"][
            "macs"
        ]
        == 6
    )


def test_list(cli):
    data = json.loads(cli("list", "--format", "json").stdout)
    vgg = next(model for model in data["models"] if model["model"] == "vgg16")
    assert (vgg["vars"]["size"], vgg["totals"]["params"]) == (224, 138_357_544)
    text = cli("list").stdout
    assert "rtx4090" in text and max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_examples(cli, command):
    assert f"convcost {command}" in cli(command, "--help").stdout.partition("Examples:")[2]


def test_an_input_is_never_overwritten(spec, cli, tmp_path):
    before = (tmp_path / spec("relu")).read_text()
    assert "an input of this command" in cli("count", "net.yaml", "--format", "json", "-o", "net.yaml", code=2).text
    assert (tmp_path / "net.yaml").read_text() == before


def test_piped_output_is_plain_and_ascii_where_it_must_be():
    result = run("compare", "conv5x5", "two-3x3", "--symbolic", "C", PYTHONIOENCODING="ascii")
    assert b"25C^2" in result.stdout and result.stdout.isascii() and b"\x1b" not in result.stdout


def test_a_closed_pipe_is_no_error():
    command = [sys.executable, "-m", "convcost", "count", "efficientnet_b7", "--format", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal(no_color, is_coloured):
    code = "import pty, sys; pty.spawn([sys.executable, '-m', 'convcost', 'count', 'conv5x5'])"
    assert (b"\x1b[" in run(code=code, NO_COLOR=no_color, TERM="xterm").stdout) == is_coloured


def test_counting_a_spec_imports_nothing_heavy():
    code = (
        "import sys; from convcost.cli import main\n"
        "main(['count', 'resnet50', '--device', 'rtx3090'], standalone_mode=False)\n"
        "main(['check', 'resnet50', '--limit', 'macs=5G'], standalone_mode=False)\n"
        "sys.exit(sorted({'torch', 'numpy', 'sympy', 'onnx', 'matplotlib'} & set(sys.modules)) or 0)"
    )
    result = run(code=code)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setattr("convcost.errors.find_spec", lambda name: None)
    assert 'pip install ".[torch]"' in cli("verify", "vgg16", code=2).text
    assert 'pip install ".[onnx]"' in cli("count", "net.onnx", code=2).text
    assert 'pip install ".[report]"' in cli("count", "vgg16", "-o", "a.html", code=2).text


@pytest.mark.parametrize(("words", "expected"), [("convcost co", "compare"), ("convcost count goo", "googlenet")])
def test_shell_completion(words, expected):
    result = run(_CONVCOST_COMPLETE="bash_complete", COMP_WORDS=words, COMP_CWORD=str(words.count(" ")))
    assert f"plain,{expected}" in result.stdout.decode()
