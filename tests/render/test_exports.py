import csv
import io
import re
import shutil
import subprocess

import pytest

from convcost.render.formats import csv as csv_format
from convcost.render.page import Sheet

HOSTILE = r"""
    description: "[bold]<script>a|b_c 5% $x$ \\input{x} \e[31m @you"
    input: [3, 8, 8]
    layers:
      - "=1+1": conv(4, 1)
      - "[red]a|b_<i>%\"#&": conv(4, 1)
"""


@pytest.mark.parametrize("format", ["table", "csv", "markdown", "latex", "mermaid", "json"])
@pytest.mark.parametrize("command", [["count"], ["compare", "net.yaml"]])
def test_no_format_passes_on_a_terminal_escape(write, cli, format, command):
    assert "\x1b" not in cli(*command, write(HOSTILE), "--format", format).stdout


def test_the_terminal_shows_markup_as_text(write, cli):
    assert "[red]a|b_<i>%" in cli("count", write(HOSTILE)).stdout


def test_csv_has_exact_figures_and_no_formula(write, cli):
    rows = list(csv.DictReader(io.StringIO(cli("count", "vgg16", "--format", "csv").stdout)))
    assert sum(int(row["macs"]) for row in rows) == 15_470_264_320
    assert "\n'=1+1,conv," in cli("count", write(HOSTILE), "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(cli("compare", "conv5x5", "two-3x3", "--format", "csv").stdout)))
    assert [(row["block"], int(row["params"])) for row in rows] == [("total", 25 * 64**2), ("total", 18 * 64**2)]


def test_markdown_keeps_its_columns(write, cli):
    text = cli("count", write(HOSTILE), "--format", "markdown").stdout
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in text.splitlines() if line.startswith("|")}) == 1
    assert "<script>" not in text and "<i>" not in text and "@you" not in text
    assert "3x8x8" in text and "multiply-add" in text


def test_mermaid_draws_the_branches(write, cli):
    text = cli("count", "bottleneck", "--format", "mermaid", "--depth", "1").stdout
    assert text.count("m0n0 -->") == 4 and text.count("--> m0n5") == 4
    assert '"branch5x5<br>2 conv#58; 1x1, 5x5<br>32x28x28<br>15.9K params, 12.4M MACs"' in text
    assert "#60;i#62;#37;#34;" in cli("count", write(HOSTILE), "--format", "mermaid").stdout


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv", "layer,"), ("a.MD", "###"), ("a.tex", "% Needs"), ("a.mmd", "flowchart"), ("a.json", "{")],
)
def test_the_extension_picks_the_format(cli, tmp_path, name, start):
    assert cli("count", "lenet5", "-o", name).stdout == ""
    assert (tmp_path / name).read_text().startswith(start)


def test_latex_escapes(write, cli):
    text = cli("count", write(HOSTILE), "--format", "latex").stdout
    assert r"{[}red]a\textbar{}b\_\textless{}i\textgreater{}\%" in text and r"\input" not in text
    assert r"\toprule" in text and "multiply-add" in text


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(write, cli):
    cli("count", write(HOSTILE), "-o", "a.tex")
    cli("compare", "resnet18", "resnet50", "--symbolic", "size", "-o", "b.tex")
    cli("count", "efficientnet_b0", "--depth", "9", "-o", "c.tex")
    write(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{a}\input{b}\input{c}\end{document}",
        "paper.tex",
    )
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"], capture_output=True
    )
    assert result.returncode == 0, result.stdout[-800:]
    assert b"too large" not in result.stdout


@pytest.mark.parametrize("format", ["latex", "csv", "markdown"])
@pytest.mark.parametrize("command", [["count"], ["compare", "alexnet"]])
def test_a_prediction_names_its_conditions_in_every_format(cli, format, command):
    text = cli(*command, "lenet5", "--device", "rtx3090", "--format", format).stdout
    assert "per image" in text and "batch 256 to 1024" in text and "PyTorch 2.4 eager" in text


@pytest.mark.parametrize("start", "=+-@")
def test_every_start_of_a_formula_stays_text_in_a_spreadsheet(start):
    assert csv_format.render(Sheet(["name"], [[f"{start}A1"]])) == f"name\n'{start}A1\n"
