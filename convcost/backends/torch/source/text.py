"""Python text, laid out as black and ruff leave it, and names that are safe in it."""

import re
import unicodedata
from collections.abc import Iterable
from keyword import iskeyword
from math import inf
from typing import Any, NamedTuple, TypeAlias

from convcost.graph import UniqueNames

WIDTH = 88
INDENT = "    "
_LONGEST_NAME = 24
# What `nn.Module` already has, and what the file itself uses.
_TAKEN = """add_module apply bfloat16 buffers call_super_init children compile cpu cuda double dump_patches eval
    extra_repr float forward get_buffer get_parameter get_submodule half ipu load_state_dict modules mtia named_buffers
    named_children named_modules named_parameters parameters register_buffer register_module register_parameter
    set_submodule share_memory state_dict to to_empty train training type xpu zero_grad
    self torch nn math tie sum range super""".split()


class Brackets(NamedTuple):
    """A call or a list."""

    opening: str
    items: "tuple[Code, ...]"
    closing: str = ")"


Code: TypeAlias = str | Brackets


def call(function: str, *arguments: Code) -> Brackets:
    return Brackets(f"{function}(", arguments)


def listing(items: Iterable[Code]) -> Brackets:
    return Brackets("[", tuple(items), "]")


def literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    return f'"{value}"' if isinstance(value, str) else "-math.inf" if value == -inf else repr(value)


def after(prefix: str, code: Code) -> Code:
    return prefix + code if isinstance(code, str) else code._replace(opening=prefix + code.opening)


def filled(code: Code, values: dict[str, str]) -> Code:
    """With its `{names}` replaced."""
    if isinstance(code, str):
        return code.format_map(values)
    return Brackets(code.opening.format_map(values), tuple(filled(item, values) for item in code.items), code.closing)


def flat(code: Code) -> str:
    return code if isinstance(code, str) else code.opening + ", ".join(map(flat, code.items)) + code.closing


def fits(code: Code, depth: int) -> bool:
    return len(INDENT * depth + flat(code)) <= WIDTH


def lines(code: Code, depth: int, end: str = "") -> list[str]:
    """One line if it fits. Otherwise an item on each, with a comma at the end, which formatters keep."""
    indent = INDENT * depth
    if isinstance(code, str) or not code.items or fits(flat(code) + end, depth):
        return [indent + flat(code) + end]
    inner = [line for item in code.items for line in lines(item, depth + 1, ",")]
    return [indent + code.opening, *inner, indent + code.closing + end]


def _words(text: str) -> str:
    words = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text)).strip("_")[:_LONGEST_NAME].rstrip("_")
    return words if f"_{words}".isidentifier() else ""


class Names(UniqueNames):
    """For variables and attributes. A label can be any text."""

    def claim(self, wish: str) -> str:
        name = _words(wish.lower()) or "step"
        name = name if name.isidentifier() else f"step_{name}"
        return super().claim(f"{name}_" if iskeyword(name) or name in _TAKEN else name)


def class_name(text: str) -> str:
    name = "".join(word[:1].upper() + word[1:] for word in _words(text).split("_"))
    return name if name[:1].isupper() and not iskeyword(name) and name != "F" else f"Net{name}"
