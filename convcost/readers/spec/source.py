"""Spec text that knows where it came from, and errors that point there."""

from typing import NamedTuple

from convcost.errors import ConvcostError
from convcost.numbers.formatting import printable

MOST_NESTING = 100
_SHOWN_WIDTH = 72

SUFFIXES = (".yaml", ".yml")
MOST_BYTES = 10**6


class SpecError(ConvcostError):
    """An error that already shows its place."""


class Source(NamedTuple):
    name: str
    text: str
    is_file: bool = True

    def error(self, position: int, message: str) -> SpecError:
        start = self.text.rfind("\n", 0, position) + 1
        line = self.line_at(position)
        column = position - start
        skipped = max(0, column - _SHOWN_WIDTH + 24) if len(line) > _SHOWN_WIDTH else 0
        before, after = printable(line[skipped:column]), printable(line[column : skipped + _SHOWN_WIDTH])
        if skipped:
            before = f"...{before}"
        if len(line) > skipped + _SHOWN_WIDTH:
            after += "..."
        place = f"{self.name}:{self.line_number(position)}:{column + 1}" if self.is_file else self.name
        return SpecError(f"{place}: {message}\n    {before}{after}\n    {' ' * len(before)}^")

    def line_number(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def line_at(self, position: int) -> str:
        return self.text[self.text.rfind("\n", 0, position) + 1 :].partition("\n")[0]


class Text(NamedTuple):
    """A YAML scalar, left as text."""

    value: str
    source: Source
    start: int
    in_flow: bool = False  # unquoted inside [] or {}, where YAML cuts at commas

    def position(self, offset: int) -> int:
        """Where `value[offset]` is in the file, whatever quotes and line folding came between."""
        position = self.start - 1
        for character in self.value[: offset + 1]:
            if not character.isspace():
                position = max(position, self.source.text.find(character, position + 1))
        return max(self.start, position + 1 if offset >= len(self.value) else position)

    def error(self, message: str, offset: int = 0) -> SpecError:
        return self.source.error(self.position(offset), message)
