"""What every command's result can do."""

from collections.abc import Collection
from os import PathLike
from typing import Any, ClassVar, Protocol, Unpack

from convcost.commands.presentation import Presentation, PresentationOptions
from convcost.files import FileId, Kind

SCHEMA = 1


class Printer(Protocol):
    def text(self, result: Any, format: str, depth: int | None, explain: bool, asked: Presentation) -> str: ...

    def save(
        self, result: Any, path: "str | PathLike[str]", depth: int | None, explain: bool, asked: Presentation
    ) -> None: ...

    def notebook_html(self, result: Any) -> str: ...

    def data_frame(self, result: Any, depth: int | None) -> Any: ...


class Result:
    """`to_dict()` is the command's JSON, and printing it gives the command's table."""

    command: ClassVar[str]  # the one that gives it
    printer: ClassVar[Printer]  # set by `api`, since results know nothing of pages and formats

    files_read: Collection[FileId] = ()  # by the command, which may therefore not write over them
    kind: ClassVar[Kind] = Kind.RESULT  # of a file that holds its JSON
    presentation = Presentation()  # as its command was asked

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

    def render(
        self,
        format: str = "table",
        depth: int | None = None,
        explain: bool = False,
        **shown: Unpack[PresentationOptions],
    ) -> str:
        """The result as text, in any text format of its command."""
        return self.printer.text(self, format, depth, explain, self.presentation.changed(shown))

    def save(
        self,
        path: "str | PathLike[str]",
        depth: int | None = None,
        explain: bool = False,
        **shown: Unpack[PresentationOptions],
    ) -> None:
        """Write the result to a file, in the format that its extension names."""
        self.printer.save(self, path, depth, explain, self.presentation.changed(shown))

    def to_pandas(self, depth: int | None = None) -> Any:
        """Exact figures as a DataFrame, with a row for each layer, model or design."""
        return self.printer.data_frame(self, depth)

    def _repr_html_(self) -> str:
        """What Jupyter shows."""
        return self.printer.notebook_html(self)

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    __repr__ = __str__
