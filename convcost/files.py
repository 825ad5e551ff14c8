"""Reading and writing the user's files, with errors that name the cause."""

import os
import sys
from pathlib import Path

from convcost.errors import ConvcostError


def decode(data: bytes, name: str, limit: int) -> str:
    if len(data) > limit:
        raise ConvcostError(f"{name} is larger than the limit of {limit // 10**6} MB.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConvcostError(f"{name}:{line}: this is not UTF-8 text. Save the file with the UTF-8 encoding.") from None


def read_text(path: Path, limit: int = 10**6) -> str:
    try:
        with path.open("rb") as file:
            return decode(file.read(limit + 1), str(path), limit)
    except (OSError, ValueError) as error:
        raise ConvcostError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def read_standard_input(limit: int) -> str:
    return decode(sys.stdin.buffer.read(limit + 1), "<stdin>", limit)


def locate(name: "str | os.PathLike[str]", folder: Path = Path()) -> Path:
    """A path as the user typed it, from `folder`."""
    return folder / os.path.expanduser(name)


def read_start(path: Path) -> bytes:
    """The first bytes of a model file, which say what it is."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise ConvcostError(f"Cannot read {path}: {error.strerror}.") from None
    if start.startswith(b"version https://git-lfs"):
        raise ConvcostError(f"{path} is a Git LFS pointer, not the model. Fetch it with: git lfs pull")
    return start


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that a failure leaves the old file whole."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # a pipe or a device cannot be replaced
            return
        target = path.resolve()
        draft = target.with_name(f".{target.name}.{os.getpid()}.tmp")
        try:
            draft.write_bytes(data)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ConvcostError(f"Cannot write {path}: {error.strerror}.") from None
