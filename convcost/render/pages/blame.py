"""The table of the layers that changed, on the page of `check`."""

from convcost.analysis.matching import without_numbering
from convcost.commands.check.blame import Change
from convcost.numbers import formatting
from convcost.render.page import Cell, Column, Row, Table, names_column

_MOST_LAYERS = 8


def changes_table(changes: list[Change]) -> Table:
    # A pool whose only change is the size that it is handed would bury the causes.
    changes = [c for c in changes if c.kind != "changed" or c.growth("macs") or c.growth("params")] or changes
    rows = [
        Row([change.name, _describe(change), _signed(change.growth("macs")), _signed(change.growth("params"))])
        for change in changes[:_MOST_LAYERS]
    ]
    if rest := changes[_MOST_LAYERS:]:
        sums = (_signed(sum(change.growth(figure) for change in rest)) for figure in ("macs", "params"))
        rows.append(Row([f"{len(rest):,} more", "", *sums], tone="dim"))
    return Table([names_column("layer"), Column("change", "left", 26), Column("MACs"), Column("params")], rows)


def _signed(growth: int) -> Cell:
    if growth > 0:
        return Cell(f"+{formatting.short(growth)}", "bad")
    return Cell(f"-{formatting.short(-growth)}", "good") if growth else Cell("")


def _describe(change: Change) -> str:
    old, new = change.old, change.new
    if old is None or new is None:
        block = new or old
        return f"{change.kind} {block.op}" if block else ""
    if without_numbering(old.name) != without_numbering(new.name):
        return f"was {old.name}"
    if old.shape != new.shape:
        return " -> ".join(shape.partition("x")[2] or shape for shape in (old.shape, new.shape))
    return f"field {old.field} -> {new.field}" if old.fingerprint[1:] == new.fingerprint[1:] else f"changed {new.op}"
