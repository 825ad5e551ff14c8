"""Fitting a table's columns into a width."""

from collections.abc import Sequence

from convcost.render.page import Column

GAP = 2
_OUR_SIGNS = "━╸≤≥"  # each is one cell wide, so a plain table need not import rich


def width_of(text: str) -> int:
    if text.strip(_OUR_SIGNS).isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def fit(columns: Sequence[Column], needs: list[int], room: int) -> list[dict[int, int]]:
    """Widths by column number. Names give way, numbers never do: what is still too wide goes to a second table."""
    widths = {n: max(need, width_of(column.title)) for n, (column, need) in enumerate(zip(columns, needs))}

    def excess(chosen: dict[int, int]) -> int:
        return sum(chosen.values()) + GAP * (len(chosen) - 1) - room

    def tightened(chosen: dict[int, int]) -> dict[int, int]:
        chosen = dict(chosen)
        floors = {n: columns[n].least or columns[n].wraps or max(needs[n], 16) for n in chosen}
        while excess(chosen) > 0 and (slack := [n for n in chosen if chosen[n] > floors[n]]):
            widest = max(slack, key=lambda n: chosen[n] - floors[n])
            chosen[widest] = max(floors[widest], chosen[widest] - max(1, excess(chosen) // len(slack)))
        return chosen

    for optional in sorted({column.optional for column in columns} - {0}, reverse=True):
        if excess(widths if optional > 1 else tightened(widths)) > 0:
            widths = {n: width for n, width in widths.items() if columns[n].optional != optional}
    tables = [{0: widths[0]}]
    for number in list(widths)[1:]:
        if len(tables[-1]) > 1 and excess(tightened(tables[-1] | {number: widths[number]})) > 0:
            tables.append({0: widths[0]})
        tables[-1][number] = widths[number]
    tables = list(map(tightened, tables))
    for chosen in tables:  # a formula or a list that is wider than the screen wraps at its spaces
        last = max(chosen)
        chosen[last] = max(min(chosen[last], 20), chosen[last] - max(0, excess(chosen)))
    return tables
