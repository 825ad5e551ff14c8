from pathlib import Path

import pytest

import convcost


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_text_as_windows_saves_it(cli, encoding):
    mark = "\ufeff" if encoding == "utf-16-be" else ""
    Path("net.yaml").write_bytes(f"{mark}description: é\r\ninput: [3]\r\nlayers: [linear(2)]\r\n".encode(encoding))
    config = '[models.net]\r\nmodel = "net.yaml"\r\n'
    Path("convcost.toml").write_bytes(f"{mark}{config}".encode(encoding))
    report = convcost.analyze("net.yaml")
    assert (report.macs, report.graph.description) == (6, "é")
    cli("check", "--update")


def test_another_encoding_names_the_line(cli):
    Path("net.yaml").write_bytes("input: [3]\ndescription: é".encode("cp1252"))
    assert "net.yaml:2: this is not UTF-8" in cli("count", "net.yaml", code=2).text


@pytest.mark.parametrize("model", ["net.yaml", "net.onnx", "net.pt2", "net.py:Net"])
def test_a_git_lfs_pointer_is_named(cli, write, model):
    write("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", model.partition(":")[0])
    assert "is a Git LFS pointer" in cli("count", model, code=2).text
