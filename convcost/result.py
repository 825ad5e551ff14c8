"""What every command's result can do."""

from os import PathLike
from typing import Any

SCHEMA = 1


class Result:
    """`to_dict()` is the command's JSON, and printing it gives the command's table."""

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
        from convcost.render import View, render_text

        return render_text(self, format, View(depth, explain))

    def save(self, path: "str | PathLike[str]", depth: int | None = None, explain: bool = False) -> None:
        """Write the result to a file, in the format that its extension names."""
        from convcost.render import View, save

        save(self, path, None, View(depth, explain))

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    __repr__ = __str__
