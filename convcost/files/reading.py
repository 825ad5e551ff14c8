"""Reads files, with errors that name the cause, and keeps track of which a command has read."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from convcost.errors import ConvcostError

FileId = tuple[int, int]  # its device and inode, which every name of a file shares

_LFS_POINTER = b"version https://git-lfs"
_read_so_far: ContextVar[set[FileId] | None] = ContextVar("read_so_far", default=None)


@contextmanager
def noting_reads() -> Iterator[set[FileId]]:
    files: set[FileId] = set()
    token = _read_so_far.set(files)
    try:
        yield files
    finally:
        _read_so_far.reset(token)


def file_id(file: "str | os.PathLike[str] | int") -> FileId:
    status = os.stat(file)
    return status.st_dev, status.st_ino


def note_read(file: "str | os.PathLike[str] | int") -> None:
    """`file` is a path or a descriptor."""
    if (files := _read_so_far.get()) is not None:
        with suppress(OSError, ValueError):
            files.add(file_id(file))


def locate(name: "str | os.PathLike[str]", folder: Path = Path()) -> Path:
    """A path as the user typed it, from `folder`."""
    return folder / os.path.expanduser(name)


def read_start(path: Path, length: int = 64) -> bytes:
    """The first bytes of a file."""
    try:
        with path.open("rb") as file:
            note_read(file.fileno())
            start = file.read(length)
    except (OSError, ValueError) as error:
        raise ConvcostError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
    if start.startswith(_LFS_POINTER):
        raise ConvcostError(
            f"{path} is a Git LFS pointer, not the file itself. Fetch it with `git lfs pull`, "
            "or in GitHub Actions give the checkout `lfs: true`."
        )
    return start


def read_text(path: Path, limit: int = 10**6) -> str:
    return _decode(read_start(path, limit + 1), str(path), limit)


def read_standard_input(limit: int) -> str:
    if sys.stdin is None:
        raise ConvcostError("Cannot read standard input: it is closed.")
    try:
        data = sys.stdin.buffer.read(limit + 1)
    except OSError as error:
        raise ConvcostError(f"Cannot read standard input: {error.strerror}.") from None
    with suppress(OSError):  # under a test runner it is no file
        note_read(sys.stdin.fileno())
    return _decode(data, "<stdin>", limit)


def _decode(data: bytes, name: str, limit: int) -> str:
    """UTF-8, or UTF-16 as PowerShell writes it."""
    if len(data) > limit:
        raise ConvcostError(f"{name} is larger than the limit of {limit // 10**6} MB.")
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConvcostError(f"{name}:{line}: this is not UTF-8 text. Save the file with the UTF-8 encoding.") from None
