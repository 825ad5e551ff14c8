"""What a result shows, free of any format: tables of cells, and notes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

CONVENTION = "One MAC is one multiply-add (2 FLOPs). Bias, norms, activations and pooling are not counted."


class View(NamedTuple):
    depth: int | None = None
    explain: bool = False
    nested: bool = False  # rows may be indented under subtotals; otherwise each column sums to the total
    brief: bool = False  # for a paper: only what is asked for
    width: int = 80
    color: bool = False
    ascii: bool = False


class Cell(NamedTuple):
    text: str
    tone: str = ""  # good, bad, warn, dim, strong or bar


class Column(NamedTuple):
    title: str
    align: str = "right"
    least: int = 0  # a column of names may be cut down to this width; 0: never cut
    wraps: int = 0  # prose may take several lines of at least this width; 0: it may not
    optional: int = 0  # where the terminal is narrow, the highest goes first; above 1, even before names are cut


class Row(NamedTuple):
    cells: Sequence[Cell | str]
    indent: int = 0
    tone: str = ""
    is_total: bool = False
    details: Sequence[str] = ()  # lines under the row

    def as_cells(self) -> list[Cell]:
        return [Cell(cell) if isinstance(cell, str) else cell for cell in self.cells]


class Table(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[Row]

    def for_print(self) -> "Table":
        """Without the terminal's bars."""
        first = self.rows[0].as_cells() if self.rows else [Cell("")] * len(self.columns)
        return self.only([number for number, cell in enumerate(first) if cell.tone != "bar"])

    def without(self, *titles: str) -> "Table":
        return self.only([number for number, column in enumerate(self.columns) if column.title not in titles])

    def only(self, kept: Sequence[int]) -> "Table":
        return Table(
            [self.columns[n] for n in kept], [row._replace(cells=[row.cells[n] for n in kept]) for row in self.rows]
        )


class Sheet(NamedTuple):
    """Exact figures for a spreadsheet."""

    titles: Sequence[str]
    rows: Iterable[Sequence[Any]]


class Facts(NamedTuple):
    """Labelled lines."""

    lines: Sequence[tuple[str, str]]


class Note(NamedTuple):
    text: str
    tone: str = ""


class Heading(NamedTuple):
    text: str
    detail: str = ""
    tone: str = ""


class Command(NamedTuple):
    """A line to paste into a shell: it is never wrapped."""

    text: str


Part = Heading | Table | Facts | Note | Command
Page = list[Part]


def names_column(title: str, least: int = 24) -> Column:
    return Column(title, "left", least)
