import csv
import io
import json

import numpy
import pytest

import convcost
from convcost.commands.sweep import pareto

BRANCHY = """
    vars: {c: 8, k: 3, size: 30, n: 1, up: 2}
    input: [4, size, size]
    layers:
      - a: conv(c, k, stride=2, padding=same, groups=2) -> relu
      - b: maxpool(3, stride=2, ceil_mode=true) -> conv(c^2 // 4 if c > 6 else c, 1, repeat=n) -> upsample(size=a.size)
      - concat(a, b) -> slice(1, -1) -> conv_transpose(3, k, stride=up) -> crop(9) -> flatten -> linear(ceil(c * 1.1))
"""


@pytest.mark.parametrize(
    ("model", "vary", "options"),
    [
        ("mobilenet_v2", {"width": "0.25:2:0.25", "size": "95:224:43"}, {"dtype": "int8", "device": "rtx3090"}),
        ("efficientnet_b0", {"depth": "1,1.2", "width": "0.5:1.1:0.1"}, {}),
        ("shufflenet_v2_x1_0", {"channels": "20:31", "size": "64,65"}, {"batch": 2}),
        ("unet", {"size": "24:64:4", "width": "4,5"}, {}),
        ("tcn", {"kernel": "2:9", "levels": "1,3"}, {"device": "roofline.json"}),
        ("net.yaml", {"c": "4:10", "k": "1:4", "size": "6:34:7", "n": "0,2"}, {}),
        ("net.yaml", {"k": "3,1x3", "up": "1:7"}, {}),
        ("conv5x5", {"C": "1e9:9e9:1e9", "size": "1000,3e9"}, {}),  # far past 2^63
    ],
)
def test_every_row_equals_count(write, model, vary, options):
    write(BRANCHY)
    write('{"macs_per_second": "1G", "bytes_per_second": "1GB"}', "roofline.json")
    sweep = convcost.sweep(model, vary, **options)
    rows = {json.dumps(design["vars"]): design["totals"] for design in sweep.designs}
    expected = {}
    for design in range(sweep.grid.size):
        variables = {k: v if isinstance(v, int | str) else float(v) for k, v in sweep.grid.variables(design).items()}
        try:
            expected[json.dumps(variables)] = convcost.analyze(model, variables=variables, **options).totals()
        except convcost.ConvcostError:
            continue
    assert rows and rows.keys() == expected.keys()
    for key, totals in rows.items():
        assert totals.pop("latency_ms", 0) == pytest.approx(expected[key].pop("latency_ms", 0))
        assert totals == expected[key], key
    assert sum(each["designs"] for each in sweep.to_dict()["invalid"]) == sweep.grid.size - len(rows)


def test_decimals_are_exact_even_from_arange(spec):
    path = spec("conv(divisible(80*width, 8), 1, bias=false)", input="[1, 1]", head="vars: {width: 1}")
    designs = convcost.sweep(path, {"width": numpy.arange(0.25, 2.01, 0.05)}).designs
    assert [design["totals"]["params"] for design in designs if design["vars"]["width"] == 0.75] == [64]


def test_limits_and_the_best_designs_command(cli):
    text = cli("sweep", "conv5x5", "--vary", "C=1:100", "--limit", "params=10K", "--maximize", "C").text
    assert "20 of 100 designs fit" in text and "convcost count conv5x5 --set C=20" in text  # 25 * 20^2


def test_cost_need_not_be_monotonic(spec):
    path = spec("conv(1 + c * 7 % 10, 1)", head="vars: {c: 1}")
    assert convcost.sweep(path, {"c": "1:19"}, {"params": 4}, maximize="c").to_dict()["best"]["vars"] == {"c": 10}


@pytest.mark.parametrize(
    "goals", ["size,macs", "size,C,macs", "min:size,params", "min:C,size,macs", "size,C,macs,params"]
)
def test_the_pareto_front_is_what_nothing_beats(goals):
    vary = {"C": "1:6", "size": "1:6"}

    def score(design):
        figures = design["vars"] | {key: -design["totals"][key] for key in ("macs", "params")}
        return [-figures[name[4:]] if ":" in name else figures[name] for name in goals.split(",")]

    scores = [score(design) for design in convcost.sweep("conv5x5", vary, {"macs": 9000}).designs]
    unbeaten = [a for a in scores if not any(b != a and all(x >= y for x, y in zip(b, a)) for b in scores)]
    assert sorted(map(score, convcost.sweep("conv5x5", vary, {"macs": 9000}, pareto=goals).designs)) == sorted(unbeaten)


def test_if_nothing_fits_the_nearest_miss_is_shown(cli):
    text = cli("sweep", "conv5x5", "--vary", "C=4,2,8", "--limit", "params=99", code=1).text
    assert "nearest miss is C=2, with parameters 100 against 99" in text


def test_invalid_designs_are_reported(cli):
    text = cli("sweep", "lenet5", "--vary", "size=2,3,32").text
    assert "2 designs are invalid" in text and "kernel is larger" in text


def test_the_terminal_shows_a_screenful_and_csv_everything(cli):
    arguments = "sweep", "conv5x5", "--vary", "C=1:300"
    assert len(cli(*arguments).stdout.splitlines()) < 35
    rows = list(csv.DictReader(io.StringIO(cli(*arguments, "--format", "csv").stdout)))
    assert [int(row["params"]) for row in rows] == [25 * c * c for c in range(1, 301)]


def test_a_torch_model_varies_by_size_and_argument(write):
    write("from torch import nn\ndef make(c=4): return nn.Conv2d(3, c, 1)", "net.py")
    result = convcost.sweep("net.py:make", {"size": [8, 16], "c": "2,5"}, maximize="macs")
    assert [design["totals"]["macs"] for design in result.designs] == [s * s * 3 * c for s in (16, 8) for c in (5, 2)]
    assert result.to_dict()["best"]["command"] == "convcost count net.py:make --set c=5 --input 1x3x16x16"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--vary", "width=1:1e12"], "pass the limit"),
        (["--vary", "width=5:1"], "never reaches its end"),
        (["--vary", "width=1:5:0"], "never reaches its end"),
        (["--vary", "widht=1,2"], "Did you mean 'width'?"),
        (["--vary", "width=1,2", "--maximize", "mac"], "Did you mean 'macs'?"),
        (["--vary", "width=1,2", "--limit", "latency=1ms"], "needs a device"),
        (["--vary", "width=1,2", "--device", "rtx3090", "--batch", "2"], "batch 256 to 1024"),
        (["--vary", "size=96,128", "--input", "3x64x64"], "--input replaces that"),
        (["--vary", "width=0.5:1"], "start:stop:step"),
        (["--vary", "width=1,2", "--until", "layr1"], "Did you mean 'layer1'?"),
        (["--vary", "width=1,2", "--input", "3x64"], "has 2 axes"),
        ([], "Vary 1 to 16 variables"),
    ],
)
def test_bad_sweeps(cli, arguments, message):
    assert message in cli("sweep", "resnet18", *arguments, code=2).text


@pytest.mark.parametrize("model", ["gone.yaml", "gone.onnx", "gone.pt2", "gone.py:Net"])
def test_a_missing_file_is_not_a_failed_sweep(cli, model):
    assert "Cannot read gone" in cli("sweep", model, "--vary", "batch=1,2", code=2).text


def test_fewer_macs_break_a_tie(spec):
    net = spec("conv(c, k)", head="vars: {c: 4, k: 3}")
    assert convcost.sweep(net, {"c": [4, 8], "k": [5, 1, 3]}, maximize="c").designs[0]["vars"] == {"c": 8, "k": 1}


@pytest.mark.parametrize("goals", [2, 3, 4, 5])
@pytest.mark.parametrize("levels", [3, 40, 10**6])
def test_the_front_of_many_designs_is_that_of_comparing_every_pair(goals, levels):
    points = numpy.random.default_rng(0).integers(levels, size=(1500, goals))
    points[:, -1] = points[:, -1] // 4 - points[:, :-1].sum(1)  # so that the goals conflict
    beats = (points[:, None] <= points).all(2) & (points[:, None] < points).any(2)
    assert (pareto.unbeaten(list(points.T)) == ~beats.any(0)).all()
