"""A page as booktabs tables, to \\input into a paper."""

import re

from convcost.phrases import printable
from convcost.render.page import Facts, Heading, Note, Page, Table, View

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_MOST_ROWS = 48  # a float cannot break over pages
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
    heading = next((f"{part.text}. {part.detail}" for part in page if isinstance(part, Heading)), "").rstrip(". ")
    facts = [f"{label}: {text}." for part in page if isinstance(part, Facts) for label, text in part.lines[:2]]
    notes = [part.text for part in page if isinstance(part, Note) and part.tone]
    tables = [part.for_print() for part in page if isinstance(part, Table)]
    captions = [" ".join([f"{heading}.", *facts, *notes])]
    captions += [
        f"{heading}. By {'block: ' if table.rows[-1].is_total else ''}{table.columns[0].title}." for table in tables[1:]
    ]
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(map(_table, tables, captions))


def _table(table: Table, caption: str) -> str:
    header = " & ".join(escape(column.title) for column in table.columns) + r" \\"
    floats = []
    for start in range(0, len(table.rows), _MOST_ROWS):
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\small",
            rf"\caption{{{'Continued.' if start else escape(caption)}}}",
        ]
        lines += [rf"\begin{{tabular}}{{{''.join(column.align[0] for column in table.columns)}}}"]
        lines += [r"\toprule", header, r"\midrule"]
        for row in table.rows[start : start + _MOST_ROWS]:
            lines += [*[r"\midrule"] * row.is_total, " & ".join(escape(cell.text) for cell in row.as_cells()) + r" \\"]
        floats.append("\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""]))
    return "\\clearpage\n".join(floats)
