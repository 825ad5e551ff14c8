import json
from pathlib import Path

import pytest

import convcost

STEPS = [
    "conv(8, 3, padding=1) -> relu",
    "conv(16, 3, padding=1) -> relu",
    "conv(16, 3, padding=1)",
    "head: conv(4, 1)",
]
CONFIG = '[models.net]\nmodel = "net.yaml"\n'
BASELINE = Path("convcost-baseline.json")


@pytest.fixture
def project(spec, write, cli):
    spec(*STEPS)
    write(CONFIG, "convcost.toml")
    cli("check", "--update")


def changes(cli, code):
    (model,) = json.loads(cli("check", "--format", "json", code=code).stdout)["models"]
    return [(change["name"], change["change"], change["macs"]) for change in model["changes"]]


def test_an_unchanged_model_passes_and_the_baseline_is_stable(project, cli):
    before = BASELINE.read_text()
    assert "one model passed" in cli("check").text
    cli("check", "--update")
    assert BASELINE.read_text() == before
    assert sum('"op"' in line for line in before.splitlines()) == 4


def test_growth_fails_with_its_cause_and_the_way_to_accept_it(project, spec, cli):
    spec(STEPS[0], "conv(8, 5, padding=2) -> relu", *STEPS[1:])
    assert changes(cli, 1) == [("conv_2", "added", 32 * 32 * 8 * 25 * 8)]
    text = cli("check", code=1).text
    assert "MACs 3.83M 3.83M 5.46M FAILED, 1.64M over" in text and "convcost check --update" in text
    cli("check", "--update")
    cli("check")


def test_a_rename_is_one_change(project, spec, cli):
    spec(*STEPS[:3], "tail: conv(4, 1)")
    assert changes(cli, 0) == [("tail", "renamed", 0)]


def test_one_insertion_in_thousands_of_like_layers(spec, write, cli):
    steps = ["conv(3, 1)"] * 2000
    spec(*steps)
    write(CONFIG, "convcost.toml")
    cli("check", "--update")
    spec(*steps[:700], "conv(3, 3, padding=1)", *steps[700:])
    assert changes(cli, 1) == [("conv_701", "added", 32 * 32 * 81)]


def test_savings_pass_and_are_reported(project, spec, cli):
    spec(*STEPS[:3], "head: conv(2, 1)")
    assert "32.8K saved" in cli("check").text


def test_tolerance(project, spec, write, cli):
    spec(*STEPS[:3], "head: conv(5, 1)")  # 17 parameters on 3,780
    write('tolerance = "0.4%"\n' + CONFIG, "convcost.toml")
    cli("check", code=1)
    write('tolerance = "0.4%"\n' + CONFIG + 'tolerance = "0.5%"', "convcost.toml")
    cli("check")


def test_a_shrinking_field_fails(project, spec, cli):
    spec("conv(8, 1) -> relu", *STEPS[1:])
    assert "receptive field 7 7 5 FAILED, 2 short" in cli("check", code=1).text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("", "no models"),
        ("tolerence = 0\n" + CONFIG, "Did you mean 'tolerance'?"),
        ("tolerance = 2\n" + CONFIG, "Write a percentage"),
        (CONFIG + "limits = { mac = 3 }", "Did you mean 'macs'?"),
        (CONFIG + 'limits = { macs = "300MB" }', "Cannot read the limit"),
        (CONFIG + 'limits = { peak_memory = "2M" }', "2MiB"),
        (CONFIG + "limits = { macs = nan }", "Cannot read the limit"),
        (CONFIG + "limits = { macs = 300M }", "in quotes"),
        (CONFIG + 'limits = { latency = "5ms" }', "needs a device"),
        (CONFIG + "baseline = false", "nothing to check"),
        (CONFIG + '[tool.convcost.models.a]\nmodel = "lenet5"', "`models` outside [tool.convcost]"),
        (CONFIG + '[models.other]\nmodel = "vgg16"', "has no model 'other'"),
    ],
)
def test_a_bad_config_is_exit_2(project, write, cli, config, message):
    write(config, "convcost.toml")
    assert message in cli("check", code=2).text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[]", "damaged"),
        (lambda text: text.replace('"params": 224', '"params": 225'), "do not add up"),
        (lambda text: text.replace('"schema": 2', '"schema": 3'), "Upgrade convcost"),
    ],
)
def test_a_bad_baseline_is_exit_2(project, cli, damage, message):
    BASELINE.write_text(damage(BASELINE.read_text()))
    assert message in cli("check", code=2).text


def test_a_missing_baseline_is_exit_2_unless_it_is_switched_off(spec, write, cli):
    spec(*STEPS)
    write(CONFIG + 'limits = { macs = "4M" }', "convcost.toml")
    assert "no baseline" in cli("check", code=2).text
    write("baseline = false\n" + CONFIG + 'limits = { macs = "4M" }', "convcost.toml")
    cli("check")


def test_a_failed_update_leaves_the_baseline_whole(project, spec, write, cli):
    before = BASELINE.read_text()
    spec("rleu")
    cli("check", "--update", code=2)
    spec("conv(64, 3)")
    write(CONFIG + "limits = { params = 10 }", "convcost.toml")
    cli("check", "--update", code=1)
    assert BASELINE.read_text() == before


def test_pyproject_from_a_subfolder_with_paths_relative_to_it(spec, write, cli, monkeypatch):
    spec(*STEPS, name="models/net.yaml")
    write('\ufeff[tool.convcost.models.net]\r\nmodel = "models/net.yaml"\r\n', "pyproject.toml")
    monkeypatch.chdir("models")
    cli("check", "--update")
    assert Path("..", BASELINE).is_file()


@pytest.mark.parametrize("amount", ["300M", "300m", "3e8", "300_000_000", "0.3G", "300,000,000", "300 M"])
def test_limits_as_people_type_them(amount):
    (finding,) = convcost.check("mobilenet_v2", {"MACs": amount}).to_dict()["models"][0]["findings"]
    assert (finding["limit"], finding["excess"], finding["passed"]) == (300_000_000, 774_272, False)


def test_figures_that_round_alike_are_shown_exactly(cli):
    assert "102,399 102,400" in cli("check", "conv5x5", "--limit", "params=102399", code=1).text
    cli(
        "check",
        "conv5x5",
        "--limit",
        "params=102400",
        "--limit",
        "min_receptive_field=5",
        "--limit",
        "peak_memory=2MiB",
    )


def test_a_limit_on_an_unknown_figure_is_exit_2(spec, cli):
    assert "unknown" in cli("check", spec("linear(2)", input="[3]"), "--limit", "min_receptive_field=1", code=2).text
    assert "upper bound" in cli("check", spec("upsample(size=45)"), "--limit", "min_receptive_field=1", code=2).text
    assert "nothing to check" in cli("check", "vgg16", code=2).text


def test_uncounted_ops_never_pass(write, cli):
    write("import torch\nclass Net(torch.nn.Module):\n    def forward(self, x): return torch.fft.fft(x)", "net.py")
    assert "Not counted" in cli("check", "net.py:Net", "--input", "1x8", "--limit", "params=1", code=1).text
    assert "lower bound" in cli("check", "net.py:Net", "--input", "1x8", "--limit", "macs=1G", code=2).text


def test_a_guessed_input_or_a_repeated_limit_never_passes(write, cli):
    write("from torch import nn\nnet = nn.Conv2d(3, 4, 1)", "net.py")
    assert "a guess cannot be checked" in cli("check", "net.py:net", "--limit", "macs=1G", code=2).text
    assert "given twice" in cli("check", "vgg16", "--limit", "macs=1G", "--limit", "macs=99G", code=2).text


def test_from_pytest():
    from torch import nn

    assert convcost.assert_within(nn.Conv2d(3, 8, 3), inputs=[(1, 3, 10, 10)], macs="14K").macs == 8 * 8 * 8 * 27
    with pytest.raises(AssertionError, match=r"MACs +13.0K +13.8K +FAILED, 824 over"):
        convcost.assert_within(nn.Conv2d(3, 8, 3), inputs=[(1, 3, 10, 10)], macs="13K")
    assert not convcost.check("vgg16", {"macs": 1})


def test_markdown(project, spec, cli):
    spec(*STEPS, "conv(9, 1)")
    text = cli("check", "--format", "markdown", code=1).stdout
    assert "| net |" in text and "```sh\nconvcost check --update\n```" in text


def test_memory_may_not_grow(spec, write, cli):
    spec("a: conv(3, 1)", "b: conv(3, 1)", "c: conv(3, 1)")
    write(CONFIG, "convcost.toml")
    cli("check", "--update")
    spec("a: conv(3, 1)", "b: conv(3, 1)", "c: conv(3, 1)", "add(c, input)")
    (model,) = json.loads(cli("check", "--format", "json", code=1).stdout)["models"]
    failed = [(each["metric"], each["actual"]) for each in model["findings"] if not each["passed"]]
    assert failed == [("peak_memory", 3 * 4 * 3 * 32 * 32)]


@pytest.mark.parametrize(("amount", "expected"), [("2MiB", 2 * 2**20), ("2MB", 2 * 10**6), ("1.5 kib", 1536)])
def test_amounts_of_memory(amount, expected):
    (finding,) = convcost.check("lenet5", {"peak_memory": amount}).to_dict()["models"][0]["findings"]
    assert finding["limit"] == expected


def test_flops_are_twice_the_macs():
    assert convcost.check("lenet5", {"flops": 2 * 416_520}) and not convcost.check("lenet5", {"flops": 833_039})


def test_the_summary_keeps_limits_apart_from_the_baseline(spec, write, cli):
    config = '[models.a]\nmodel = "net.yaml"\n[models.b]\nmodel = "lenet5"\n'
    spec("conv(8, 1, bias=false)")
    write(config, "convcost.toml")
    cli("check", "--update")
    spec("conv(10, 1, bias=false)")
    write(config + "limits = { macs = 9 }", "convcost.toml")
    text = cli("check", code=1).text
    assert "a 30 30.7K 120 B 52.0 KiB +25.0% MACs above the baseline" in text and "same over the limit" in text


def test_a_factory_is_found_from_the_configs_folder(write, cli, monkeypatch):
    for folder, width in ((".", 50), ("experiments", 2)):
        write(f"from torch import nn\ndef make(): return nn.Linear(1, {width}, bias=False)", f"{folder}/model.py")
    write('[models.net]\nmodel = "model:make"\nbaseline = false\nlimits = { params = 10 }', "convcost.toml")
    monkeypatch.chdir("experiments")
    monkeypatch.syspath_prepend(".")
    assert "parameters 10 50 FAILED" in cli("check", code=1).text


def test_only_a_pyproject_that_is_about_us_has_to_be_valid(project, write, cli):
    write("[project\nname = ", "pyproject.toml")
    cli("check")
    write("[tool.convcost]\ntolerance = 2%", "pyproject.toml")
    assert "not valid TOML" in cli("check", code=2).text


def test_a_warning_of_count_is_one_of_check_too(cli):
    assert "not fitted on 1-D" in cli("check", "tcn", "--device", "rtx3090", "--limit", "macs=1G").stderr


SPLIT = """
    from torch import nn

    def make(split={}):
        conv = nn.Conv2d(8, 8, 3, padding=1)
        if split:
            conv = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.Conv2d(8, 8, 1))
        rest = [nn.Conv2d(8, 8 + n, 1) if n == 0 else nn.Conv2d(7 + n, 8 + n, 1) for n in range(4)]
        return nn.Sequential(conv, nn.BatchNorm2d(8), nn.ReLU(), *rest)
"""


def test_a_norm_that_both_have_is_never_blamed(write, cli):
    write(SPLIT.format(False), "net.py")
    write('[models.net]\nmodel = "net.py:make"\ninput = "1x8x4x4"', "convcost.toml")
    cli("check", "--update")
    write(SPLIT.format(True), "net.py")
    (model,) = json.loads(cli("check", "--format", "json").stdout)["models"]
    assert {change["name"] for change in model["changes"]} == {"0.0", "0.1"}
    assert sum(change["params"] for change in model["changes"]) == (72 + 8) + (64 + 8) - (576 + 8)
    rows = convcost.compare("net.py:make@split=false", "net.py:make", inputs="1x8x4x4").to_dict()["rows"]
    assert [row["names"] for row in rows if row["params"][0] != row["params"][1]] == [["0", "0"]]
