"""Runs the manual. A `console` block's output lines must appear in what its command prints."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import convcost
from convcost.cli import COMMANDS, main
from convcost.readers.spec.library import LIBRARY

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def squeezed(text):
    return " ".join(text.split())


def run_console(block):
    for command, shown in re.findall(r"^\$ convcost (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
        result = CliRunner().invoke(main, shlex.split(command), catch_exceptions=False)
        assert result.exit_code == (" over " in shown), result.output
        for line in shown.splitlines():
            assert squeezed(line) in squeezed(result.output), (command, line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, write):
    text = page.read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language in ("yaml", "toml"):
            write(block, block.splitlines()[0].removeprefix("# "))
        elif language == "json":
            assert convcost.analyze("lenet5", device=write(block, "device.json")).latency_ms > 0
        elif language == "console":
            run_console(block)
        elif language == "python":
            names = {}
            exec(block, names)
            for name in (name for name in names if name.startswith("test_")):
                names[name]()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in linked.read_text(encoding="utf-8").lower(), anchor


def test_every_command_option_op_and_function_is_documented():
    commands, language, api = (
        (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8") for name in ("commands", "spec-language", "api")
    )
    for name in COMMANDS:
        assert f"## {name}\n" in commands
        flags = [flag for parameter in main.get_command(None, name).params for flag in parameter.opts if flag[0] == "-"]
        assert [flag for flag in flags if f"`{flag}" not in commands] == []
    assert [op for op in LIBRARY if f"`{op}" not in language] == []
    assert [name for name in convcost.__all__ if name not in api] == []


def test_the_tutorials_claim_about_mobilenet():
    small, mobile = (convcost.analyze(name, device="rtx3090") for name in ("resnet18", "mobilenet_v2"))
    assert round(small.macs / mobile.macs) == 6 and mobile.latency_ms > small.latency_ms


def test_the_readmes_gate_fails_as_it_shows(write, cli):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", PAGES[0].read_text(encoding="utf-8"), re.M | re.S))
    write(blocks["yaml"], "net.yaml")
    write(blocks["toml"], "convcost.toml")
    cli("check", "--update")
    write(blocks["yaml"].replace("repeat=3", "repeat=4"), "net.yaml")
    run_console(blocks["text"])
