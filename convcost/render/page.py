"""What a result shows, free of any format: tables of cells, and notes."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from convcost.commands.presentation import Presentation
from convcost.errors import ConvcostError

_LEFT_OUT = "Bias, norms, activations and pooling are not counted."
CONVENTION = f"One MAC is one multiply-add (2 FLOPs). {_LEFT_OUT}"
_CONVENTION_IN_FLOPS = f"FLOPs count a multiply-add as two (2 x MACs); many papers count it as one. {_LEFT_OUT}"


class View(NamedTuple):
    depth: int | None = None
    explain: bool = False
    asked: Presentation = Presentation()
    nested: bool = False  # rows may be indented under subtotals; otherwise each column sums to the total
    brief: bool = False  # for a paper: only what is asked for
    is_interactive: bool = False  # the HTML report, which has room for more
    width: int = 80
    color: bool = False
    ascii: bool = False

    @property
    def convention(self) -> str:
        return _CONVENTION_IN_FLOPS if self.asked.unit == "flops" else CONVENTION


class Cell(NamedTuple):
    text: str
    tone: str = ""  # good, bad, warn, dim, strong or bar
    value: Any = None  # the number to sort by


class Column(NamedTuple):
    title: str
    align: str = "right"
    least: int = 0  # a column of names may be cut down to this width; 0: never cut
    wraps: int = 0  # prose may take several lines of at least this width; 0: it may not
    optional: int = 0  # where the terminal is narrow, the highest goes first; above 1, even before names are cut
    is_remark: bool = False  # on the column before it, such as a ratio


class Row(NamedTuple):
    cells: Sequence[Cell | str]
    indent: int = 0
    tone: str = ""
    is_total: bool = False
    details: Sequence[str] = ()  # lines under the row
    anchor: str = ""  # by which a chart points at it

    def as_cells(self) -> list[Cell]:
        return [Cell(cell) if isinstance(cell, str) else cell for cell in self.cells]


class Table(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[Row]
    is_whole: bool = False  # it is never split in two, however wide

    def for_print(self) -> "Table":
        """Without the terminal's bars."""
        first = self.rows[0].as_cells() if self.rows else [Cell("")] * len(self.columns)
        return self.only([number for number, cell in enumerate(first) if cell.tone != "bar"])

    def without(self, *titles: str) -> "Table":
        return self.only([number for number, column in enumerate(self.columns) if column.title not in titles])

    def only(self, kept: Sequence[int]) -> "Table":
        rows = [row._replace(cells=[row.cells[n] for n in kept]) for row in self.rows]
        return self._replace(columns=[self.columns[n] for n in kept], rows=rows)


class Sheet(NamedTuple):
    """Exact figures for a spreadsheet."""

    titles: Sequence[str]
    rows: Iterable[Sequence[Any]]

    def only(self, leading: int, columns: Sequence[str]) -> "Sheet":
        """The first so many columns, then those that were asked for, if any were."""
        if not columns:
            return self
        places = {title: place for place, title in enumerate(self.titles)}
        places |= {"output": places["output_shape"]} if "output_shape" in places else {}
        places |= {"macs": places["flops"]} if "macs" not in places else {}
        for name in (name for name in columns if name not in places):
            advice = "Give --unit flops." if name == "flops" else f"It has {', '.join(self.titles[leading:])}."
            raise ConvcostError(f"This sheet has no column '{name}'. {advice}")
        kept = [*range(leading), *(places[name] for name in columns)]
        return Sheet([self.titles[place] for place in kept], ([row[place] for place in kept] for row in self.rows))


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
