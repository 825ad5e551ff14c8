"""A page as HTML, for a notebook and inside the report. It needs no extra."""

from html import escape

from convcost.numbers.formatting import printable
from convcost.render.page import Cell, Column, Command, Facts, Heading, Note, Page, Part, Row, Table

_NOTEBOOK_STYLE = """<style>
.convcost table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin: .6em 0 }
.convcost th, .convcost td { padding: 2px 8px; text-align: right; white-space: nowrap }
.convcost td:first-child { padding-left: calc(8px + var(--level, 0) * 14px) }
.convcost .left { text-align: left }
.convcost .strong, .convcost .total { font-weight: 600 }
.convcost .dim, .convcost small { opacity: .7 }
.convcost small { display: block }
.convcost .warn, .convcost .bad { color: #c4560a }
.convcost .bar { color: #2b8cc4 }
.convcost dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1em }
.convcost dt, .convcost dd { float: none; width: auto; margin: 0; padding: 0 }
</style>"""


def text(value: str) -> str:
    return escape(printable(value))


def for_a_notebook(page: Page) -> str:
    """The last two classes keep Jupyter from reading a name with $ in it as mathematics."""
    parts = "\n".join(map(html_of, page))
    return f'<div class="convcost tex2jax_ignore mathjax_ignore">{_NOTEBOOK_STYLE}\n{parts}</div>'


def html_of(part: Part) -> str:
    match part:
        case Heading():
            return f'<p><b class="{part.tone}">{text(part.text)}</b> {text(part.detail)}</p>'
        case Table():
            return table_html(part)
        case Facts():
            return f"<dl>{''.join(f'<dt>{text(label)}</dt><dd>{text(each)}</dd>' for label, each in part.lines)}</dl>"
        case Note():
            return f'<p class="{part.tone}">{text(part.text)}</p>'
        case Command():
            return f"<pre><code>{text(part.text)}</code></pre>"


def table_html(table: Table, is_sortable: bool = False) -> str:
    """One that is not for sorting has its titles in its cells too, so that a narrow screen can stack them."""
    titles = [f'<th{_classes(c)} scope="col">{text(c.title)}</th>' for c in table.columns if not c.is_remark]
    rows = "\n".join(_row(row, table, is_sortable) for row in table.rows)
    return f"<table><thead><tr>{''.join(titles)}</tr></thead><tbody>\n{rows}</tbody></table>"


def _classes(column: Column, tone: str = "") -> str:
    names = [column.align == "left" and "left", column.optional and "optional", tone]
    return _attribute("class", " ".join(name for name in names if isinstance(name, str) and name))


def _attribute(name: str, value: object) -> str:
    return "" if value in (None, "") else f' {name}="{text(str(value))}"'


def _row(row: Row, table: Table, is_sortable: bool) -> str:
    """A remark, such as a ratio, goes under its figure, where a narrow screen cannot part them."""
    cells: list[str] = []
    for column, cell in zip(table.columns, row.as_cells()):
        if column.is_remark:
            cells[-1] += _small(cell)
            continue
        more = _attribute("data-value", cell.value) if is_sortable else _attribute("data-title", column.title)
        cells.append(f"<td{_classes(column, cell.tone)}{more}>{text(cell.text)}")
    cells[0] += "".join(_small(Cell(detail)) for detail in row.details)
    own = _attribute("class", "total" if row.is_total else row.tone) + _attribute(
        "id", row.anchor if is_sortable else ""
    )
    return (
        f"<tr{own}{_attribute('style', f'--level:{row.indent}' if row.indent else '')}>{'</td>'.join(cells)}</td></tr>"
    )


def _small(cell: Cell) -> str:
    return f' <small class="{cell.tone}">{text(cell.text)}</small>' if cell.text else ""
