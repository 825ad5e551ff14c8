import json
import os
import re
import shutil
import subprocess
import zlib
from html import unescape
from pathlib import Path

import pytest
from matplotlib.image import imread

import convcost
from convcost.render.pictures import charts

HOSTILE = """
    description: "</title><script>document.title='run'</script>"
    input: [3, 8, 8]
    layers:
      - "<img src=x>$a_$": conv(4, 1)
      - "</svg><b>": conv(4, 1)
"""
COMMANDS = {
    "module": ["count", "bottleneck", "--device", "rtx3090"],
    "deep": ["count", "densenet121"],
    "compare": ["compare", "naive-inception", "bottleneck"],
    "sweep": ["sweep", "mobilenet_v2", "--vary", "width=0.25:2:0.25", "--vary", "size=96,224", "--limit", "macs=300M"],
}
# Loads the report in a frame as wide as a phone, and writes what the browser made of it.
PROBE = """<iframe src="report.html" style="width:375px;height:700px"></iframe><pre></pre><script>
onload = () => { const page = frames[0].document; document.querySelector("pre").textContent = JSON.stringify({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  charts: [...page.querySelectorAll(".chart svg")].map(svg => svg.getBoundingClientRect().width),
  injected: page.querySelectorAll("script, img, svg b, .tree b").length,
  background: frames[0].getComputedStyle(page.body).backgroundColor, text: page.body.textContent }) }</script>"""


def in_browser(*flags):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs Chromium on PATH")
    Path("probe.html").write_text(PROBE)
    quiet = [
        "--disable-gpu",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        "--headless",
        *quiet,
        *as_root,
        *flags,
        "--allow-file-access-from-files",
        f"--user-data-dir={Path.cwd() / 'profile'}",
    ]
    page = subprocess.run(
        [*command, "--dump-dom", Path("probe.html").resolve().as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(unescape(re.search(r"<pre>(.*?)</pre>", page.stdout, re.S)[1]))


@pytest.mark.parametrize("name", COMMANDS)
def test_a_report_is_self_contained_and_fits_a_phone(cli, name):
    cli(*COMMANDS[name], "-o", "report.html")
    html = Path("report.html").read_text()
    assert len(html) < 2_000_000 and "http" not in html.replace("http-equiv", "")
    page = in_browser()
    assert page["overflow"] == 0 and page["charts"] and min(page["charts"]) > 280


def test_user_text_stays_text_and_the_theme_follows_the_system(cli, write):
    cli("count", write(HOSTILE), "-o", "report.html")
    page = in_browser("--force-dark-mode")
    assert page["injected"] == 0 and "<img src=x>$a_$" in page["text"] and "<script>" in page["text"]
    assert max(map(int, re.findall(r"\d+", page["background"]))) < 60


def test_a_models_report_has_every_part(cli):
    cli("count", "resnet50", "--device", "rtx4090", "-o", "report.html")
    headings = re.findall(r"<h2>(.*?)</h2>", Path("report.html").read_text())
    assert headings[:5] == [
        "Parameters against MACs",
        "Receptive field",
        "Live memory at inference",
        "Roofline",
        "Graph",
    ]
    assert headings[5].startswith("Inside layer") and headings[6] == "Layers"


def bars_of(axes):
    return [bar.get_width() for bar in axes.patches]


def test_a_models_bars_are_its_shares(spec):
    report = convcost.analyze(spec("a: conv(4, 1, bias=false)", "b: conv(9, 1, stride=2, bias=false)"))
    (axes,) = charts.costs(report, None).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "b"]
    assert bars_of(axes) == pytest.approx([100 * share for share in (12 / 48, 36 / 48, 12 / 21, 9 / 21)])


def test_a_comparisons_bars_are_its_totals():
    params, macs, _ = charts.totals(convcost.compare("conv5x5", "two-3x3")).axes
    assert (bars_of(params), bars_of(macs)) == tuple([n * 64 * 64 * each for n in (25, 18)] for each in (1, 56 * 56))


def test_a_sweeps_points_are_its_designs():
    (axes,) = charts.designs(convcost.sweep("conv5x5", {"C": "1:3"}, {"params": 100})).axes
    points = {each.get_label(): each.get_offsets().tolist() for each in axes.collections}
    assert points == {"fits": [[25, 1], [100, 2]], "past a limit": [[225, 3]]}


def test_the_curves_are_the_field_and_the_memory(spec):
    report = convcost.analyze(spec("conv(6, 3) -> maxpool(2)"), dtype="int8")
    assert list(charts.field_growth(report).axes[0].lines[0].get_ydata()) == [1, 3, 4]
    kibibytes = charts.live_memory(report).axes[0].patches[0].get_data().values
    assert list(1024 * kibibytes) == [3 * 32 * 32 + 6 * 30 * 30, 6 * (30 * 30 + 15 * 15)]


def test_each_kind_of_file_holds_the_chart(cli):
    for suffix in ("svg", "png", "pdf"):
        cli(*COMMANDS["compare"], "-o", f"figure.{suffix}")
    assert "<!-- 308.3M -->" in Path("figure.svg").read_text()
    pixels = (255 * imread("figure.png")[..., :3]).round()
    assert 0.1 < (pixels == (0x00, 0x72, 0xB2)).all(-1).mean() < 0.6  # the bars' blue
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
