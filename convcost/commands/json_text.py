"""JSON with one line for each layer, row or design, so that it reads and diffs well."""

from json import JSONEncoder
from typing import Any

_one_line = JSONEncoder().encode


def json_text(data: dict[str, Any]) -> str:
    return _text(data, "") + "\n"


def _holds_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _has_records(table: dict[str, Any]) -> bool:
    return any(_holds_records(item) or (isinstance(item, dict) and _has_records(item)) for item in table.values())


def _text(value: Any, margin: str) -> str:
    inner = margin + "  "
    if _holds_records(value):
        write = (lambda item: _text(item, inner)) if _has_records(value[0]) else _one_line
        return "[\n" + ",\n".join([inner + write(item) for item in value]) + f"\n{margin}]"
    if isinstance(value, dict) and (not margin or _has_records(value)):
        lines = [f"{inner}{_one_line(key)}: {_text(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
    return _one_line(value)
