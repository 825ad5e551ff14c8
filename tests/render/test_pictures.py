import re
import zlib
from pathlib import Path

import pytest
from matplotlib.image import imread

import convcost
from convcost.render.page import View
from convcost.render.pictures import comparison_charts, model_charts
from convcost.render.pictures.sweep_chart import designs


def bars_of(axes):
    return [bar.get_width() for bar in axes.patches]


def lines_of(report):
    steps = model_charts.field_growth(report, View()).axes[0].patches
    return [list(each.get_data().values) for each in steps if hasattr(each, "get_data")]


def test_a_models_bars_are_its_shares(spec):
    report = convcost.analyze(spec("a: conv(4, 1, bias=false)", "b: conv(9, 1, stride=2, bias=false)"))
    (axes,) = model_charts.costs(report, View()).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b"]
    assert bars_of(axes) == pytest.approx([100 * share for share in (12 / 48, 36 / 48, 12 / 21, 9 / 21)])


def test_a_comparisons_bars_are_its_totals():
    params, macs, field, _ = comparison_charts.overview(convcost.compare("conv5x5", "two-3x3"), View()).axes
    assert bars_of(field) == [5, 5]
    assert (bars_of(params), bars_of(macs)) == tuple([n * 64 * 64 * each for n in (25, 18)] for each in (1, 56 * 56))


def test_a_sweeps_points_are_its_designs():
    (axes,) = designs(convcost.sweep("conv5x5", {"C": "1:3"}, {"params": 100}), View()).axes
    points = {each.get_label(): each.get_offsets().tolist() for each in axes.collections}
    assert points == {"Pareto front": [[25, 1], [100, 2]], "past a limit": [[225, 3]]}


def test_the_curves_are_the_field_and_the_memory(spec):
    report = convcost.analyze(spec("conv(6, 3) -> maxpool(2)"), dtype="int8")
    assert lines_of(report) == [[3, 4]]
    kibibytes = model_charts.live_memory(report, View()).axes[0].patches[0].get_data().values
    assert list(1024 * kibibytes) == [3 * 32 * 32 + 6 * 30 * 30, 6 * (30 * 30 + 15 * 15)]


def test_each_kind_of_file_holds_the_chart(cli):
    for suffix in ("svg", "png", "pdf"):
        cli("compare", "naive-inception", "bottleneck", "-o", f"figure.{suffix}")
    assert "<!-- 308.3M -->" in Path("figure.svg").read_text()
    pixels = (255 * imread("figure.png")[..., :3]).round()
    assert 0.05 < (pixels == (0x00, 0x72, 0xB2)).all(-1).mean() < 0.6  # the bars' blue
    streams = re.findall(rb"stream\n(.*?)\nendstream", Path("figure.pdf").read_bytes(), re.S)
    assert b"0 0.4470588235 0.6980392157 rg" in zlib.decompress(streams[0])


@pytest.mark.parametrize("steps", [["relu"], ["input"], ["flatten -> linear(1)"]])
def test_models_with_little_to_draw(cli, spec, steps):
    cli("count", spec(*steps), "--device", "rtx3090", "-o", "report.html")
    assert "Parameters" in Path("report.html").read_text()


def test_a_sweep_where_nothing_fits_or_is_valid(cli):
    cli("sweep", "lenet5", "--vary", "size=1,2", "-o", "report.html", code=1)
    assert "invalid" in Path("report.html").read_text()


@pytest.mark.parametrize("command", [["compare", "lenet5", "alexnet"], ["sweep", "lenet5", "--vary", "size=32,40"]])
def test_a_figure_says_what_its_times_hold_for(cli, write, command):
    write('{"macs_per_second": "1G", "bytes_per_second": "1GB"}', "chip.json")
    assert "Latency is a lower bound" in cli(*command, "--device", "chip.json", "--format", "svg").stdout


def test_each_axis_of_a_field_has_its_own_line_and_attention_reaches_the_input(spec):
    assert lines_of(convcost.analyze(spec("conv(3, 63x5)", input="[3, 100, 20]"))) == [[63], [5]]
    assert lines_of(convcost.analyze("vit_b_16"))[0][-1] == 224


def test_the_lessons_figure_has_its_ratio(cli):
    assert "12.4M, 9.68x fewer" in cli("compare", "naive-inception", "bottleneck", "--format", "svg").stdout


@pytest.mark.parametrize(
    ("chart", "options", "text"),
    [
        ("costs", ["--unit", "flops"], "FLOPs (25.0M)"),
        ("field", [], "widest so far"),
        ("memory", [], "peak: 192.0 KiB"),
        ("roofline", ["--device", "rtx3090"], "roof"),
        ("training", ["--train"], "backward"),
        ("arena", ["--device", "tflite-micro", "--dtype", "int8"], "planned: 48.0 KiB"),  # as TFLite Micro plans it
        ("diagram", ["--caption", "My $net$"], "conv 3x3"),
    ],
)
def test_every_chart_can_be_saved(cli, chart, options, text):
    for suffix in ("svg", "png", "pdf"):
        cli("count", "resnet8", "--chart", chart, *options, "-o", f"figure.{suffix}")
    assert text in Path("figure.svg").read_text() and "mark:" not in Path("figure.svg").read_text()


def test_a_chart_that_cannot_be_drawn_says_why(cli):
    assert "needs --train" in cli("count", "lenet5", "--chart", "training", "-o", "a.png", code=2).text
    assert "too few blocks" in cli("compare", "lenet5", "tcn", "--chart", "blocks", "-o", "a.png", code=2).text
    assert "write an svg" in cli("count", "lenet5", "--chart", "field", code=2).text


def test_arrows_that_cannot_be_followed_are_left_out_and_counted(spec, cli):
    steps = [f"c{n}: concat(input{''.join(f', c{m}' for m in range(n))}) -> conv(2, 1)" for n in range(40)]
    text = cli("count", spec(*steps), "--depth", "1", "--format", "mermaid").stdout
    hidden = int(re.search(r"The (\d+) longest skip connections", text)[1])
    assert text.count("-->") + hidden == 40 * 41 // 2 and text.count("-->") < 200
