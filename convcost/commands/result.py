"""What every command's result can do."""

from collections.abc import Collection
from os import PathLike
from typing import Any, ClassVar, Protocol

from convcost.files import FileId, Kind

SCHEMA = 1


class Printer(Protocol):
    def text(self, result: Any, format: str, depth: int | None, explain: bool) -> str: ...

    def save(self, result: Any, path: "str | PathLike[str]", depth: int | None, explain: bool) -> None: ...


class Result:
    """`to_dict()` is the command's JSON, and printing it gives the command's table."""

    command: ClassVar[str]  # the one that gives it
    printer: ClassVar[Printer]  # set by `api`, since results know nothing of pages and formats

    files_read: Collection[FileId] = ()  # by the command, which may therefore not write over them
    kind: ClassVar[Kind] = Kind.RESULT  # of a file that holds its JSON

    @property
    def passed(self) -> bool:
        return True

    def __bool__(self) -> bool:
        """So that `assert convcost.check(...)` cannot pass by accident."""
        return self.passed

    @property
    def warnings(self) -> list[str]:
        return []

    def to_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def render(self, format: str = "table", depth: int | None = None, explain: bool = False) -> str:
        """The result as text, in any text format of its command."""
        return self.printer.text(self, format, depth, explain)

    def save(self, path: "str | PathLike[str]", depth: int | None = None, explain: bool = False) -> None:
        """Write the result to a file, in the format that its extension names."""
        self.printer.save(self, path, depth, explain)

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    __repr__ = __str__
