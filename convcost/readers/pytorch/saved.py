"""Programs that torch has saved: those of torch.export, and TorchScript archives. A pickle is never loaded."""

import pickletools
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import torch
from torch import nn

from convcost.errors import ConvcostError
from convcost.files import read_start
from convcost.readers.pytorch.failures import explain
from convcost.readers.pytorch.subject import Subject
from convcost.readers.request import Input

_FACTORY = """write a factory that builds it, and count factory.py:make:
    from my_model import Net
    def make(): return Net()"""
_OLD_PICKLES = 4  # before zip files, torch wrote three small pickles and then the contents


def from_file(path: Path) -> Subject:
    start = read_start(path)
    if not zipfile.is_zipfile(path):
        if start[8:9] == b"{":
            raise ConvcostError(f"{path} is a checkpoint: it holds weights, not a design. To count it, {_FACTORY}")
        if not start.startswith(b"\x80"):
            raise ConvcostError(f"{path} is truncated, or was not saved by torch. Download or save it again.")
        with path.open("rb") as file:
            raise _refusal(path, file, _OLD_PICKLES)
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2]: name for name in archive.namelist()}
            if "constants.pkl" not in names and "data.pkl" in names:
                with archive.open(names["data.pkl"]) as file:
                    raise _refusal(path, file, 1)
        if "constants.pkl" in names:
            script = torch.jit.load(path, map_location="cpu")
            return Subject(str(path), lambda: script, is_built=True)
        with path.open("rb") as file:  # by its name, torch would insist on the ending .pt2
            return _exported(torch.export.load(file), str(path))  # type: ignore[arg-type]
    except ConvcostError:
        raise
    except Exception as error:
        raise explain(error, f"torch {torch.__version__} cannot load {path}") from error


def _refusal(path: Path, file: IO[bytes], pickles: int) -> ConvcostError:
    """From the pickle's words alone. Loading it would run whatever code it names."""
    is_module = False
    with suppress(ValueError):  # it is cut short
        for _ in range(pickles):
            is_module |= "_forward_hooks" in [word for _, word, _ in pickletools.genops(file)]
    if is_module:
        return ConvcostError(f"{path} holds a pickled module, and loading that runs its code. To count it, {_FACTORY}")
    return ConvcostError(f"{path} is a checkpoint: it holds weights, not a design. To count it, {_FACTORY}")


def _exported(program: torch.export.ExportedProgram, name: str) -> Subject:
    """Unflattened, it has the modules that it was exported from, and so their names."""
    module: nn.Module = program.module()
    with suppress(Exception):  # not every program can be
        module = torch.export.unflatten(program)
    ordered, named = program.example_inputs or ((), {})
    usual = [_as_input(None, value) for value in ordered] + [_as_input(key, value) for key, value in named.items()]
    return Subject(name, lambda: module, usual_inputs=lambda _: usual, is_built=True)


def _as_input(name: str | None, value: Any) -> Input:
    if isinstance(value, torch.Tensor):
        return Input(tuple(value.shape), str(value.dtype).removeprefix("torch."), name, value)
    return Input((), None, name, value, is_shape=False)
