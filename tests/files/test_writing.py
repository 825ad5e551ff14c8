import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import convcost

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and a POSIX shell")
FIRST_FORMAT = Path(__file__).parents[1] / "data" / "device-1.json"


def shell(line):
    line = line.replace("convcost ", f"{sys.executable} -m convcost ")
    return subprocess.run(["sh", "-c", line], capture_output=True, text=True)


@pytest.fixture
def files(spec, write, cli):
    spec("relu", name="parent.yaml")
    write("extends: parent.yaml")
    write('[models.net]\nmodel = "net.yaml"', "convcost.toml")
    write('[models.net]\nmodel = "net.yaml"\nbaseline = false\nlimits = { macs = 1 }', "gate.txt")
    write('{"macs_per_second": "1G", "bytes_per_second": "1GB"}', "chip.json")
    shutil.copy(FIRST_FORMAT, "cpu.json")
    os.symlink("parent.yaml", "link.json")
    cli("check", "--update")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    yield
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "line",
    [
        "count net.yaml -o convcost-baseline.json",
        "count net.yaml -o parent.yaml --format json",
        "count lenet5 -o link.json",
        "count lenet5 -o convcost.toml --format table",
        "count lenet5 -o chip.json",
        "count lenet5 --device cpu.json -o cpu.json",
        "check -o net.yaml --format json",
        "check --update -o convcost-baseline.json",
        "check --config gate.txt -o gate.txt",
        "list -o cpu.json",
        "calibrate -o net.yaml",
        "calibrate -o convcost-baseline.json",
    ],
)
def test_what_people_keep_is_never_written_over(files, cli, line):
    assert "Cannot write" in cli(*line.split(), code=2).text


def test_the_rule_holds_in_python_too(files):
    with pytest.raises(convcost.ConvcostError, match="it is a baseline"):
        convcost.analyze("lenet5").save("convcost-baseline.json")
    with pytest.raises(convcost.ConvcostError, match="this command read it"):
        convcost.check(config="gate.txt").save("gate.txt")
    with pytest.raises(convcost.ConvcostError, match="it is a spec"):
        convcost.calibrate("net.yaml")


@pytest.mark.parametrize("line", ["count lenet5", "compare lenet5 lenet5 --device rtx3090", "list"])
def test_a_result_replaces_an_earlier_one(cli, line):
    cli(*line.split(), "-o", "out.json")
    Path("out.json").chmod(0o600)
    cli("count", "conv5x5", "-o", "out.json")
    assert '"model": "conv5x5"' in Path("out.json").read_text()
    assert (os.listdir(), Path("out.json").stat().st_mode & 0o777) == (["out.json"], 0o600)


@pytest.mark.parametrize(
    "line",
    [
        "echo first > all.md; convcost count lenet5 -o /dev/stdout >> all.md; echo last >> all.md",
        "{ echo first; convcost count lenet5 --format markdown -o /dev/stdout; echo last; } > all.md",
        "echo first > all.md; convcost count lenet5 -o /dev/fd/3 3>> all.md; echo last >> all.md",
    ],
)
def test_a_stream_is_written_in_place(line):
    shell(line)
    text = Path("all.md").read_text()
    assert text.startswith("first\n") and "61,706" in text and text.endswith("\nlast\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("convcost count '~net.yaml'", "Cannot read ~net.yaml"),
        ("ln -s loop.json loop.json; convcost count lenet5 -o loop.json", "symbolic links"),
        ("convcost count - <&-", "standard input: it is closed"),
        ("convcost count lenet5 >&-", "standard output is closed"),
        ("convcost count nothing 2>&-", ""),
        (f"convcost check --config {'a' * 300}.toml", "too long"),
        ("echo '{input: [3], layers: [relu]}' > net.txt; convcost count - -o net.txt < net.txt", "read it"),
    ],
)
def test_trouble_with_a_file_is_exit_2(line, cause):
    result = shell(line)
    assert result.returncode == 2 and cause in result.stderr and "Traceback" not in result.stderr


def test_a_file_that_the_model_reads_is_never_written_over(write):
    write('{"width": 4}', "settings.json")
    write("import json, torch\nnet = torch.nn.Linear(4, json.load(open('settings.json'))['width'])", "model.py")
    assert "this command read it" in shell("convcost count model.py:net -o settings.json").stderr
    assert Path("settings.json").read_text() == '{"width": 4}'


@pytest.mark.filterwarnings("ignore")
def test_the_weights_beside_an_onnx_file_are_part_of_it():
    import onnx
    from torch import nn, rand
    from torch_models import exported

    model = onnx.load(exported(nn.Linear(64, 64), rand(1, 64)))
    onnx.save(model, "net.onnx", save_as_external_data=True, location="weights.json")
    with pytest.raises(convcost.ConvcostError, match="this command read it"):
        convcost.analyze("net.onnx").save("weights.json")


def test_a_result_cannot_take_the_name_of_a_baseline(cli):
    cli("count", "lenet5", "-o", "convcost-baseline.json", code=2)
    assert not Path("convcost-baseline.json").exists()
