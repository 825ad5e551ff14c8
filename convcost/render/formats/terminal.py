"""A page as fixed-width text. Laid out here, not by rich's tables, which take a millisecond a row."""

import re
import textwrap
from collections.abc import Iterator
from itertools import zip_longest

import click

from convcost.numbers.formatting import printable
from convcost.render.formats.fitting import GAP, fit, width_of
from convcost.render.names import cut, shortened
from convcost.render.page import Cell, Column, Command, Facts, Heading, Note, Page, Table, View

_STYLES: dict[str, dict] = {
    "good": {"fg": "green"},
    "bad": {"fg": "red"},
    "warn": {"fg": "yellow"},
    "bar": {"fg": "cyan"},
    "dim": {"dim": True},
    "strong": {"bold": True},
}
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_ASCII = str.maketrans(
    {"·": "*", "≤": "<=", "≥": ">=", "±": "+-", "⌈": "ceil(", "⌉": ")", "⌊": "floor(", "⌋": ")", "━": "#", "╸": ""}
    | dict(zip(_SUPERSCRIPTS, "0123456789"))
)


def render(page: Page, view: View) -> str:
    layout = _Layout(view)
    lines: list[str] = []
    previous = None
    for part in page:
        runs_on = isinstance(previous, Note | Command) and isinstance(part, Note | Command)
        starts_footnotes = _is_footnote(part) and not _is_footnote(previous)
        if previous is not None and (starts_footnotes or not runs_on):
            lines.append("")
        match part:
            case Heading():
                lines += layout.heading(part)
            case Table():
                lines += layout.table(part)
            case Facts():
                lines += layout.facts(part)
            case Note():
                lines += [layout.style(line, part.tone) for line in layout.wrap(part.text, " ", " ")]
            case Command():
                lines.append("   " + layout.clean(part.text))
        previous = part
    return "\n".join(lines) + "\n"


def _is_footnote(part: object) -> bool:
    return isinstance(part, Note) and part.tone == "dim"


def _names_within(grid: list[list[Cell]], columns: list[Column], widths: dict[int, int]) -> dict[int, dict[str, str]]:
    """For each column of names that is too narrow, how to write them."""
    texts = {n: [cells[n].text for cells in grid] for n in widths if columns[n].least}
    return {
        n: shortened(each, widths[n]) for n, each in texts.items() if max(map(width_of, each), default=0) > widths[n]
    }


def _titles_within(columns: list[Column], widths: dict[int, int]) -> list[Cell]:
    """They may be the names of models."""
    titles = [column.title for column in columns]
    return [
        Cell(shortened(titles, widths[n])[title] if width_of(title) > widths.get(n, 10**6) else title)
        for n, title in enumerate(titles)
    ]


def _wrap(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False, break_long_words=False
    )


class _Layout:
    def __init__(self, view: View) -> None:
        self.view = view

    def clean(self, text: str) -> str:
        text = printable(text)
        if self.view.ascii and not text.isascii():
            text = re.sub(f"[{_SUPERSCRIPTS}]+", r"^\g<0>", text).translate(_ASCII)
            return text.encode("ascii", "replace").decode()
        return text

    def style(self, text: str, tone: str) -> str:
        return click.style(text, **_STYLES[tone]) if self.view.color and tone and text else text

    def wrap(self, text: str, first: str, rest: str) -> list[str]:
        return _wrap(self.clean(text), self.view.width, first, rest)

    def heading(self, heading: Heading) -> list[str]:
        title = self.clean(heading.text)
        lines = self.wrap(f"{title}  {heading.detail}".strip(), " ", " ") or [""]
        return [lines[0].replace(title, self.style(title, heading.tone or "strong"), 1), *lines[1:]]

    def facts(self, facts: Facts) -> Iterator[str]:
        labels = [cut(self.clean(label), 30) for label, _ in facts.lines]
        margin = 1 + max(map(width_of, labels)) + GAP
        for label, (_, text) in zip(labels, facts.lines):
            first, *rest = self.wrap(text, " " * margin, " " * margin) or [""]
            yield f" {self.style(label, 'strong')}{first[1 + width_of(label) :]}"
            yield from rest

    def table(self, table: Table) -> Iterator[str]:
        grid = [[Cell(self.clean(cell.text), cell.tone) for cell in row.as_cells()] for row in table.rows]
        for row, cells in zip(table.rows, grid):
            cells[0] = cells[0]._replace(text="  " * row.indent + cells[0].text)
        columns = [column._replace(title=self.clean(column.title)) for column in table.columns]
        needs = [max([width_of(cells[n].text) for cells in grid], default=0) for n in range(len(columns))]
        for number, widths in enumerate(fit(columns, needs, self.view.width - 1)):
            if number:
                yield ""
            titles = _titles_within(columns, widths)
            names = _names_within(grid, columns, widths)
            yield from self._row(titles, columns, widths, "strong", is_header=True)
            rule = " " + ("-" if self.view.ascii else "─") * (sum(widths.values()) + GAP * (len(widths) - 1))
            yield self.style(rule, "dim")
            for row, cells in zip(table.rows, grid):
                if row.is_total:
                    yield self.style(rule, "dim")
                cells = (
                    [cell._replace(text=names[n][cell.text]) if n in names else cell for n, cell in enumerate(cells)]
                    if names
                    else cells
                )
                yield from self._row(cells, columns, widths, "strong" if row.is_total else row.tone)
                margin = "  " * row.indent + "     "
                for detail in row.details if number == 0 else ():
                    yield from (self.style(line, "dim") for line in self.wrap(detail, margin, margin + "  "))

    def _row(
        self, cells: list[Cell], columns: list[Column], widths: dict[int, int], tone: str, is_header: bool = False
    ) -> Iterator[str]:
        stacks = []
        for number, width in widths.items():
            text, column = cells[number].text, columns[number]
            lines = [text]
            if width_of(text) > width:
                lines = [cut(text, width)] if column.least or is_header else _wrap(text, width)
            padded = []
            for line in lines:
                padding = " " * (width - width_of(line))
                styled = self.style(line, cells[number].tone or tone)
                padded.append(styled + padding if column.align == "left" else padding + styled)
            stacks.append(padded)
        for pieces in zip_longest(*stacks):
            yield " " + (" " * GAP).join([p or " " * w for p, w in zip(pieces, widths.values())]).rstrip()
