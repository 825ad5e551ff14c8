"""Renderers format and never compute. A page module says what a result shows; a format module writes it."""

from importlib import import_module
from os import PathLike
from pathlib import Path

from convcost.errors import ConvcostError, require_extra, suggestion
from convcost.files import write_atomically
from convcost.render.page import View
from convcost.result import Result

__all__ = ["FORMATS", "View", "choose_format", "render", "render_text", "save"]

_PICTURES = ("html", "svg", "png", "pdf")
_EXPORTS = ("table", "json", "csv", "markdown", "latex")
# By result class: its page module, and its formats.
_RESULTS = {
    "Report": ("count", (*_EXPORTS, "mermaid", *_PICTURES)),
    "Comparison": ("compare", (*_EXPORTS, "mermaid", *_PICTURES)),
    "Sweep": ("sweep", (*_EXPORTS, *_PICTURES)),
    "Check": ("check", ("table", "json", "markdown")),
    "Verification": ("verify", ("table", "json", "markdown")),
    "Measurement": ("measure", ("table", "json", "markdown")),
    "Calibration": ("calibrate", ("table", "json")),
    "Listing": ("listing", ("table", "json", "markdown")),
}
FORMATS = dict(_RESULTS.values())
_EXTENSIONS = {".txt": "table", ".md": "markdown", ".tex": "latex", ".mmd": "mermaid", ".htm": "html"}


def choose_format(page: str, format: str | None, path: "str | PathLike[str] | None") -> str:
    """The format asked for, or else the one that the file's extension names."""
    allowed = FORMATS[page]
    if format is None and path is not None:
        extensions = {key: name for key, name in _EXTENSIONS.items() if name in allowed}
        extensions |= {f".{name}": name for name in allowed if name != "table"}
        format = extensions.get(Path(path).suffix.lower())
        if format is None:
            raise ConvcostError(
                f"Cannot tell a format from '{path}'. Give --format, or end it in {' '.join(extensions)}."
            )
    format = format or "table"
    if format not in allowed:
        raise ConvcostError(
            f"Unknown format '{format}'.{suggestion(format, allowed, 'Use ' + ', '.join(allowed) + '.')}"
        )
    if format in ("png", "pdf") and path is None:
        raise ConvcostError(f"A {format} is not text. Write it to a file, as in -o figure.{format}.")
    if format in _PICTURES:
        require_extra("report", f"Writing {format}", "matplotlib", "jinja2", "pygraphviz")
    return format


def render(result: Result, format: str, view: View) -> str | bytes:
    name = _RESULTS[type(result).__name__][0]
    if format == "json":
        return import_module("convcost.json_text").json_text(result.to_dict())
    if format == "mermaid":
        return import_module("convcost.render.mermaid").render(result, view)
    if format in _PICTURES:
        return import_module("convcost.render.pictures").render(result, format, view)
    pages = import_module(f"convcost.render.{name}")
    if format == "csv":
        return import_module("convcost.render.csv").render(pages.sheet(result, view))
    view = view._replace(nested=format == "table", brief=format == "latex")
    writer = import_module(f"convcost.render.{'terminal' if format == 'table' else format}")
    return writer.render(pages.page(result, view), view)


def render_text(result: Result, format: str, view: View) -> str:
    return str(render(result, choose_format(_RESULTS[type(result).__name__][0], format, None), view))


def save(result: Result, path: "str | PathLike[str]", format: str | None, view: View) -> None:
    format = choose_format(_RESULTS[type(result).__name__][0], format, path)
    write_atomically(Path(path), render(result, format, view))
