"""A page as booktabs tables, to \\input into a paper."""

import re
from collections.abc import Iterator, Sequence

from convcost.numbers.formatting import printable
from convcost.render.formats.fitting import fit, width_of
from convcost.render.page import Facts, Heading, Note, Page, Row, Table, View

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_MOST_LINES = 44  # a float cannot break over pages
_LINE_WIDTH = 82  # characters that fit the text of `article` at this size
_FACTS_IN_FOOTNOTE = ("Parameters", "MACs", "FLOPs", "Latency")
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after \\ or a rule, LaTeX would read an argument
        "*": "{*}",
        "`": r"\textasciigrave{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "µ": r"$\mu$",
        "·": r"$\cdot$",
        "⌈": r"$\lceil$",
        "⌉": r"$\rceil$",
        "⌊": r"$\lfloor$",
        "⌋": r"$\rfloor$",
    }
)


def escape(text: str) -> str:
    text = printable(text).translate(_ESCAPES).replace("-" + r"\textgreater{}", r"$\to$").replace("--", "-{}-")
    digits = str.maketrans(_SUPERSCRIPTS, "0123456789")
    text = re.sub(f"[{_SUPERSCRIPTS}]+", lambda power: f"$^{{{power[0].translate(digits)}}}$", text)
    # Only in shapes and ratios, not in names such as branch3x3.
    return re.sub(r"(?<![\w.-])[\d.,]+(x\d+)*x\d*(?![\w\\])", lambda m: m[0].replace("x", r"$\times$"), text)


def render(page: Page, view: View) -> str:
    heading = next((f"{part.text}: {part.detail}" for part in page if isinstance(part, Heading)), "").rstrip(".: ")
    facts = [line for part in page if isinstance(part, Facts) for line in part.lines if line[0] in _FACTS_IN_FOOTNOTE]
    notes = [part.text for part in page if isinstance(part, Note) and part.tone]
    caption = view.asked.caption or f"{heading}."
    given = [part.detail for part in page if isinstance(part, Heading) and view.asked.caption][:1]
    footnote = " ".join(
        [*(f"{each.rstrip('.')}." for each in given), *(f"{label}: {text}." for label, text in facts), *notes]
    )
    floats: list[str] = []
    for table in (part.for_print() for part in page if isinstance(part, Table)):
        needs = [
            max((width_of(row.as_cells()[n].text) for row in table.rows), default=0) for n in range(len(table.columns))
        ]
        for widths in fit(table.columns, needs, 10**6 if table.is_whole else _LINE_WIDTH):
            for rows in _pages(table.rows):
                floats.append(
                    _float(Table(table.columns, rows), widths, *(("", "") if floats else (caption, footnote)))
                )
    text = ("\\clearpage\n" if len(floats) > 12 else "\n").join(floats)  # LaTeX holds only so many floats back
    if max(text, default="") > "\u017f":
        text = "% Some names are not in Latin script: compile with XeLaTeX or LuaLaTeX\n" + text
    return "% Needs \\usepackage{booktabs}\n" + text


def _pages(rows: Sequence[Row]) -> Iterator[list[Row]]:
    taken: list[Row] = []
    for row in rows:
        if sum(1 + len(each.details) for each in [*taken, row]) > _MOST_LINES and taken:
            yield taken
            taken = []
        taken.append(row)
    yield taken


def _float(table: Table, widths: dict[int, int], caption: str, footnote: str) -> str:
    """Only the first has a caption and a footnote. The others continue it."""

    def column(number: int) -> str:
        longest = max(width_of(row.as_cells()[number].text) for row in table.rows) if table.rows else 0
        wraps = longest > widths[number] and not table.columns[number].least
        return f"p{{{widths[number] / 2}em}}" if wraps else table.columns[number].align[0]

    def line(texts: Sequence[str]) -> str:
        return " & ".join(escape(texts[number]) for number in widths) + r" \\"

    lines = [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{3pt}"]
    if caption:
        lines.append(rf"\caption{{{escape(caption)}}}\smallskip")
    lines += [rf"\begin{{tabular}}{{@{{}}{''.join(map(column, widths))}@{{}}}}", r"\toprule"]
    lines += [line([each.title for each in table.columns]), r"\midrule"]
    for row in table.rows:
        if row.is_total:
            lines.append(r"\midrule")
        lines.append(line([cell.text for cell in row.as_cells()]))
        lines += [rf"\multicolumn{{{len(widths)}}}{{l}}{{\quad {escape(detail)}}} \\" for detail in row.details]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if footnote:
        lines.append(rf"\par\smallskip\parbox{{0.9\linewidth}}{{\centering\scriptsize {escape(footnote)}}}")
    return "\n".join([*lines, r"\end{table}", ""])
