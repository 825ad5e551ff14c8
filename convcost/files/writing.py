"""Writes files, under one rule.

No command writes over a file that it read, or over one that people keep with something of another kind.
"""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from convcost.errors import ConvcostError
from convcost.files.reading import FileId, file_id

BASELINE_NAME = "convcost-baseline.json"


class Kind(StrEnum):
    RESULT = "a result"
    SPEC = "a spec"
    MODEL = "a model"
    CONFIG = "a config"
    BASELINE = "a baseline"
    PROFILE = "a device profile"


_KINDS_BY_SUFFIX = {
    **dict.fromkeys((".yaml", ".yml"), Kind.SPEC),
    **dict.fromkeys((".py", ".onnx", ".tflite", ".h5", ".keras", ".pt", ".pt2", ".pth"), Kind.MODEL),
    ".toml": Kind.CONFIG,
}
_RULE = "Output never replaces an input of this command, or a file of another kind. Choose another name"
_TELLING_BYTES = 2**16
# No result has these. That of `measure` has `macs_per_second`, but inside its `models`.
_AS_A_BASELINE = re.compile(rb'"(models|configs)"\s*:\s*\{')
_AS_A_PROFILE = re.compile(rb'"(nanoseconds|bytes_per_second)"\s*:')
_PEAK = re.compile(rb'"peak"\s*:\s*\{[^{}]*\}')  # of a device, which a result quotes
_AS_A_RESULT = re.compile(rb'\{\s*"schema"')


def write_file(path: Path, content: str | bytes, kind: Kind = Kind.RESULT, read: Collection[FileId] = ()) -> None:
    """`read` are the files that the command has read. A failure leaves the old file whole."""
    check_writable(path, kind, read)
    data = content.encode() if isinstance(content, str) else content
    try:
        if is_stream(path):
            _write_in_place(path, data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except BrokenPipeError:  # as under `| head`
        pass
    except OSError as error:
        raise ConvcostError(f"Cannot write {path}: {error.strerror}.") from None


def check_writable(path: Path, kind: Kind = Kind.RESULT, read: Collection[FileId] = ()) -> None:
    if path.name == BASELINE_NAME and kind is not Kind.BASELINE:  # even if it is damaged, or not there yet
        raise ConvcostError(f"Cannot write {path}: it is {Kind.BASELINE}. {_RULE}.")
    try:
        objection = _objection(path, kind, read)
    except FileNotFoundError:
        objection = "" if os.path.isdir(path.parent) else f"there is no folder {path.parent}"
    except (OSError, ValueError) as error:
        objection = getattr(error, "strerror", None) or str(error)
    if objection:
        raise ConvcostError(f"Cannot write {path}: {objection}.")


def _objection(path: Path, kind: Kind, read: Collection[FileId]) -> str:
    identity = file_id(path)
    if path.is_dir():
        return "it is a folder"
    if is_stream(path):
        return ""
    if identity in read:
        return f"this command read it. {_RULE}"
    if (held := _kind_of(path)) not in (kind, Kind.RESULT):
        return f"it is {held}. {_RULE}"
    return "" if os.access(path, os.W_OK) else "it is read-only"


def _kind_of(path: Path) -> Kind:
    names = path, Path(os.path.realpath(path))
    if any(name.name == BASELINE_NAME for name in names):
        return Kind.BASELINE
    with path.open("rb") as file:
        start = file.read(_TELLING_BYTES).replace(b"\0", b"")  # which makes UTF-16 readable
    if _AS_A_BASELINE.search(start):
        return Kind.BASELINE
    if _AS_A_PROFILE.search(_PEAK.sub(b"", start)):
        return Kind.PROFILE
    if not start or _AS_A_RESULT.match(start):
        return Kind.RESULT
    return next(filter(None, (_KINDS_BY_SUFFIX.get(name.suffix.lower()) for name in names)), Kind.RESULT)


def is_stream(path: Path) -> bool:
    """A pipe, a device, or whatever one of our own descriptors leads to, as /dev/stdout does."""
    return os.path.exists(path) and (not path.is_file() or _descriptor_of(path) is not None)


def _descriptor_of(path: Path) -> int | None:
    numbered = [int(path.name)] if path.parent.name == "fd" and path.name.isdecimal() else []
    for descriptor in (*numbered, 1, 2):
        with suppress(OSError):  # it is closed
            if file_id(descriptor) == file_id(path):
                return descriptor
    return None


def _write_in_place(path: Path, data: bytes) -> None:
    """Through our own descriptor where there is one, so that it goes on from where the shell left off."""
    descriptor = _descriptor_of(path)
    with open(path if descriptor is None else descriptor, "ab", closefd=descriptor is None) as file:
        file.write(data)


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".convcost-{os.urandom(6).hex()}.tmp")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
