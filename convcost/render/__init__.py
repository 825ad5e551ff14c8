"""Renderers format and never compute. A page module says what a result shows; a format module writes it."""

from importlib import import_module
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from convcost.commands.presentation import Presentation
from convcost.commands.result import Result
from convcost.errors import ConvcostError, require_extra, suggestion
from convcost.files import Kind, is_stream, write_file
from convcost.render.page import Note, View

__all__ = ["FORMATS", "FormatPrinter", "View", "choose_format", "render", "save"]

_PICTURES = ("html", "svg", "png", "pdf")
_EXPORTS = ("table", "json", "csv", "markdown", "latex")
# By command, whose page is the module of that name.
FORMATS = {
    "count": (*_EXPORTS, "mermaid", *_PICTURES),
    "compare": (*_EXPORTS, "mermaid", *_PICTURES),
    "sweep": (*_EXPORTS, *_PICTURES),
    "check": ("table", "json", "markdown"),
    "verify": ("table", "json", "markdown"),
    "measure": ("table", "json", "markdown"),
    "calibrate": ("table", "json"),
    "export": ("table", "json"),
    "list": ("table", "json", "markdown"),
}
_EXTENSIONS = {".txt": "table", ".md": "markdown", ".tex": "latex", ".mmd": "mermaid", ".htm": "html"}


def choose_format(command: str, format: str | None, path: "str | PathLike[str] | None") -> str:
    """The format asked for, or else the one that the file's extension names."""
    allowed = FORMATS[command]
    if format is None and path is not None:
        extensions = {key: name for key, name in _EXTENSIONS.items() if name in allowed}
        extensions |= {f".{name}": name for name in allowed if name != "table"}
        format = extensions.get(Path(path).suffix.lower())
        if format is None and not is_stream(Path(path)):
            raise ConvcostError(
                f"Cannot tell a format from '{path}'. Give --format, or end it in {' '.join(extensions)}."
            )
    format = format or "table"
    if format not in allowed:
        advice = suggestion(format, allowed, f"Use {', '.join(allowed)}.")
        raise ConvcostError(f"Unknown format '{format}'.{advice}")
    if format in ("png", "pdf") and path is None:
        raise ConvcostError(f"A {format} is not text. Write it to a file, as in -o figure.{format}.")
    if format in _PICTURES:
        require_extra("report", f"Writing {format}", "matplotlib", "jinja2", "pygraphviz")
    return format


def render(result: Result, format: str, view: View) -> str | bytes:
    """Only the page and the format that are asked for are imported."""
    if view.asked.chart and format not in ("svg", "png", "pdf"):
        raise ConvcostError("--chart picks a figure, so write an svg, a png or a pdf, as in -o figure.png.")
    if format == "json":
        return import_module("convcost.commands.json_text").json_text(result.to_dict())
    if format in _PICTURES:
        return import_module("convcost.render.pictures").render(result, format, view)
    writer = import_module(f"convcost.render.formats.{'terminal' if format == 'table' else format}")
    if format == "mermaid":
        return writer.render(result, view)
    pages = _pages_of(result)
    if format == "csv":
        return writer.render(pages.sheet(result, view))
    view = view._replace(nested=format == "table", brief=format == "latex" or _is_for_a_paper(format, view))
    return writer.render(pages.page(result, view), view)


def _is_for_a_paper(format: str, view: View) -> bool:
    return format == "markdown" and bool(view.asked.columns or view.asked.caption)


def _pages_of(result: Result) -> Any:
    return import_module(f"convcost.render.pages.{result.command}")


def save(result: Result, path: "str | PathLike[str]", format: str | None, view: View) -> None:
    format = choose_format(result.command, format, path)
    write_file(
        Path(path), render(result, format, view), result.kind if format == "json" else Kind.RESULT, result.files_read
    )


class FormatPrinter:
    """What a result's own `render` and `save` call."""

    def text(self, result: Result, format: str, depth: int | None, explain: bool, asked: Presentation) -> str:
        return str(render(result, choose_format(result.command, format, None), View(depth, explain, asked)))

    def save(
        self, result: Result, path: "str | PathLike[str]", depth: int | None, explain: bool, asked: Presentation
    ) -> None:
        save(result, path, None, View(depth, explain, asked))

    def notebook_html(self, result: Result) -> str:
        from convcost.render.formats.html import for_a_notebook

        page = _pages_of(result).page(result, View(asked=result.presentation, nested=True))
        return for_a_notebook([*page, *(Note(warning, "warn") for warning in result.warnings)])

    def data_frame(self, result: Result, depth: int | None) -> Any:
        if find_spec("pandas") is None:
            raise ConvcostError("to_pandas needs pandas, which is not installed. Run: pip install pandas")
        from convcost.render.formats.pandas import data_frame

        return data_frame(result, _pages_of(result), View(depth, asked=result.presentation))
