import os
import textwrap

import pytest
from click.testing import CliRunner

from convcost.cli import main

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run in parallel already


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def write(tmp_path):
    def write(text, name="net.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return name

    return write


@pytest.fixture
def spec(write):
    """A spec file from its steps, with any other keys in `head`."""

    def spec(*steps, input="[3, 32, 32]", head="", name="net.yaml"):
        return write(f"input: {input}\nlayers:\n" + "".join(f"  - {step}\n" for step in steps) + head, name)

    return spec


@pytest.fixture
def cli():
    def cli(*arguments, code=0, input=None):
        result = CliRunner().invoke(main, list(arguments), input=input, catch_exceptions=False)
        assert result.exit_code == code, result.output
        result.text = " ".join(result.output.split())  # both streams, with line breaks undone
        return result

    return cli
