"""A page as GitHub-flavoured Markdown."""

import re

from convcost.numbers.formatting import printable
from convcost.render.page import Column, Command, Facts, Heading, Note, Page, Table, View

# An underscore inside a word is no emphasis, so layer names stay readable in the source too.
_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=www)\.|:(?=//|\w+:)")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def escape(text: str) -> str:
    text = _SPECIAL.sub(r"\\\g<0>", printable(text))
    text = re.sub("[&<>]", lambda match: _ENTITIES[match[0]], text)
    # GitHub notifies whoever @name is, even when it is escaped, unless something parts the two.
    return re.sub(r"(?<!\w)@(?=\w)", "@&#8203;", text)


def render(page: Page, view: View) -> str:
    blocks: list[str] = []
    for part in page:
        match part:
            case Heading():
                title = view.asked.caption if view.asked.caption and not blocks else part.text
                blocks += filter(None, [f"### {escape(title)}", escape(part.detail)])
            case Table():
                blocks.append(_table(part))
            case Facts():
                blocks.append("\n".join(f"- **{escape(label)}:** {escape(text)}" for label, text in part.lines))
            case Note():
                blocks.append(f"<sub>{escape(part.text)}</sub>" if part.tone == "dim" else escape(part.text))
            case Command():
                fence = "`" * max(3, 1 + max(map(len, re.findall("`+", part.text)), default=0))
                blocks.append(f"{fence}sh\n{printable(part.text)}\n{fence}")
    return "\n\n".join(blocks) + "\n"


def _table(table: Table) -> str:
    table = table.for_print()
    columns = list(table.columns)
    if any(row.details for row in table.rows):
        columns.append(Column("arithmetic", "left"))
    lines = [[escape(column.title) for column in columns], [":--" if c.align == "left" else "--:" for c in columns]]
    for row in table.rows:
        texts = [*(escape(cell.text) for cell in row.as_cells()), "<br>".join(map(escape, row.details))]
        lines.append([f"**{text}**" if row.is_total and text else text for text in texts[: len(columns)]])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
