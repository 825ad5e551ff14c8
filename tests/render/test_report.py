"""The HTML report, in a real browser."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from pypdf import PdfReader

FIVE = ["compare", "resnet18", "resnet34", "resnet50", "resnet101", "resnet152"]
SWEEP = ["sweep", "mobilenet_v2", "--vary", "width=0.25:2:0.05", "--vary", "size=96:320:32"]
COMMANDS = {
    "module": ["count", "bottleneck", "--device", "rtx3090", "--explain"],
    "deep": ["count", "densenet121", "--train"],
    "five": FIVE,
    "sweep": [*SWEEP, "--limit", "macs=300M"],
}
HOSTILE = """
    description: "</title><script>document.title='run'</script>"
    input: [3, 8, 8]
    layers:
      - "<img src=x>$a_$": conv(4, 1)
      - "</svg><b>": conv(4, 1)
"""
VISIBLE_ROWS = ".explorer tbody tr:visible"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def report(browser, cli):
    """Opens a command's report. No page may fetch anything, or log an error."""
    trouble = []

    def report(*command, width=1200, **settings):
        cli(*command, "-o", "report.html")
        page = browser.new_page(viewport={"width": width, "height": 800}, **settings)
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message))
        page.on("request", lambda request: request.url.endswith("report.html") or trouble.append(request.url))
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield report
    for context in browser.contexts:
        context.close()
    assert not trouble


def cells(row):
    return row.locator("td").all_inner_texts()


@pytest.mark.parametrize("name", COMMANDS)
def test_it_fits_a_phone(report, name):
    page = report(*COMMANDS[name], width=390)
    assert Path("report.html").stat().st_size < 2_000_000
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.evaluate(
        "[...document.querySelectorAll('td small')].every(e => e.getBoundingClientRect().right <= 390)"
    )
    assert page.evaluate("[...document.querySelectorAll('.whole')].every(svg => svg.getScreenCTM().a > 0.99)")


def test_user_text_stays_text_and_the_theme_follows_the_system(report, write):
    page = report("count", write(HOSTILE), color_scheme="dark")
    assert (page.locator("script").count(), page.locator("img, svg b, td b").count()) == (1, 0)
    assert "<img src=x>$a_$" in page.inner_text("body") and "<script>" in page.inner_text("body")
    assert max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor")))) < 60


def test_layers_are_opened_sorted_and_searched_by_keyboard(report):
    page = report("count", "densenet121")
    rows = page.locator(VISIBLE_ROWS)
    assert rows.count() == 9
    page.get_by_role("button", name="block1", exact=False).first.press("Enter")
    assert rows.count() == 9 + 6
    page.get_by_role("button", name="Open all").press("Enter")
    assert page.locator(f"{VISIBLE_ROWS}:not(.group)").count() == 427
    page.get_by_role("button", name="MACs").press("Enter")
    assert cells(rows.first)[0] == "stem.conv" and f"{112 * 112 * 64 * 7 * 7 * 3:,}" in cells(rows.first)
    page.get_by_role("searchbox").press_sequentially("transition conv")
    assert rows.locator("td:first-child").all_inner_texts()[0].startswith("transition1")


def test_it_reads_without_scripts(report):
    page = report("count", "resnet18", "--explain", "--device", "rtx3090", java_script_enabled=False)
    text = page.inner_text("body")
    assert "layer4.1.main.conv_bn_2.conv" in text and "112x112x64 outputs x 7x7x3 = 118,013,952" in text
    assert "Time by block" in text and "Roofline" in text


def test_what_was_asked_for_is_shown(report):
    page = report("count", "resnet18_fpn", "--train", "--device", "tflite-micro")
    titles = " ".join(page.locator("h2").all_inner_texts())
    assert all(title in titles for title in ("Memory through a training step", "The arena", "Outputs", "TFLite Micro"))


def test_the_most_expensive_stage_is_the_darkest(report):
    boxes = report("count", "resnet152").locator("#graph-1 g")
    shades = {
        box.locator("text").first.text_content(): float(box.locator(".cost").get_attribute("opacity"))
        for box in boxes.all()
    }
    assert max(shades, key=shades.get) == "layer3" and shades["layer3"] > 4 * shades["layer2"]


def test_a_comparison_has_its_totals_first_and_one_scale(report):
    page = report(*FIVE)
    assert page.locator("h2").first.inner_text() == "Totals"
    assert "2.02x more" in page.locator("tbody tr").nth(1).inner_text()  # 3.66G against 1.81G
    assert len(set(page.locator(".key").all_inner_texts())) == 1


def test_a_missing_chart_has_a_reason(report):
    assert "too few blocks in common" in report("compare", "lenet5", "tcn").locator(".chart").last.inner_text()


def test_a_point_of_a_sweep_names_its_design_and_finds_its_row(report):
    page = report(*SWEEP, "--pareto", "size,macs,width")
    assert page.locator(VISIBLE_ROWS).count() > 200
    assert "width" in page.locator("figure text").all_text_contents()  # the colour bar
    page.locator(".mark").first.hover()
    assert page.inner_text("figcaption").startswith("width=0.")
    for key in ("ArrowRight", "Enter"):
        page.locator("figure").press(key)
    width, size, *_ = cells(page.locator(".picked"))
    assert page.inner_text("figcaption").startswith(f"width={width}, size={size}: MACs")


@pytest.mark.parametrize(
    ("command", "words"), [(["count", "unet"], ["up1.grown", "up1.unit.1.conv"]), (FIVE, ["19.5x", "11,513,626,624"])]
)
def test_print_has_everything(report, command, words):
    page = report(*command, width=700)
    page.pdf(path="report.pdf", format="A4")
    text = " ".join(each.extract_text() for each in PdfReader("report.pdf").pages)
    assert all(word in text for word in words)
    page.emulate_media(media="print")
    assert page.evaluate("[...document.querySelectorAll('.scroll')].every(e => e.scrollWidth <= e.clientWidth + 1)")
    assert page.evaluate("[...document.querySelectorAll('.page')].every(e => e.getBoundingClientRect().height < 1000)")
