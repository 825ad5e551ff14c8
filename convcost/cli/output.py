"""Results go to standard output; warnings and progress go to standard error."""

import os
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from convcost.commands.result import Result
from convcost.errors import ConvcostError
from convcost.files import check_writable, note_read
from convcost.numbers.formatting import printable
from convcost.render import View, choose_format, render, save

_NARROWEST = 40


class Output:
    """Where a result goes. It is settled before the work starts, so that a bad name fails at once."""

    def __init__(self, command: str, format: str | None, path: str | None = None) -> None:
        self.path = None if path == "-" else path
        if self.path is not None:
            check_writable(Path(self.path))
            if os.path.isfile(self.path):
                _note_what_models_open()
        elif sys.stdout is None:
            raise ConvcostError("Cannot write the result: standard output is closed.")
        self.format = choose_format(command, format, self.path)

    def show(self, result: Result, depth: int | None = None, explain: bool = False) -> None:
        sys.set_int_max_str_digits(0)  # counts have no limit
        for warning in result.warnings:
            note(f"Warning: {warning}")
        if self.path is not None:
            save(result, self.path, self.format, View(depth, explain, result.presentation))
            note(f"Wrote {self.path}")
        else:
            view = _for_the_terminal(View(depth, explain, result.presentation))
            _write(str(render(result, self.format, view)), self.format == "table")
        if not result.passed:
            sys.exit(1)


@cache
def _note_what_models_open() -> None:
    """A model's own code may read the very file that we are to write. Only our own process may be watched so."""

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & os.O_WRONLY:
            note_read(arguments[0])

    sys.addaudithook(listen)


def note(text: str) -> None:
    sys.stderr.write(printable(text) + "\n")


def _for_the_terminal(view: View) -> View:
    color = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    is_ascii = not (sys.stdout.encoding or "").lower().startswith("utf") or os.environ.get("LC_ALL") in ("C", "POSIX")
    return view._replace(width=max(_NARROWEST, shutil.get_terminal_size().columns), color=color, ascii=is_ascii)


def _write(text: str, is_for_screen: bool) -> None:
    try:
        sys.stdout.buffer.write(text.encode(sys.stdout.encoding if is_for_screen else "utf-8", "replace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would complain again as it exits
        if not isinstance(error, BrokenPipeError):  # as under `| head`
            raise ConvcostError(f"Cannot write the result: {error.strerror}.") from None


@contextmanager
def models_kept_quiet() -> Iterator[None]:
    """What a model prints goes to standard error, and Python's warnings nowhere. Only our own process may do this."""
    with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, float], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Drawn only when told to: a refreshing thread would disturb timings.
    console = Console(file=sys.stderr)
    with Progress(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        bar.refresh()
        yield lambda done, total: bar.update(task, completed=done, total=total, refresh=True)
