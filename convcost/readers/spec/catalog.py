"""The built-in specs."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
# The wheel carries specs/ inside the package; a clone keeps it at the top.
FOLDER = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"


def _folded(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


@cache
def _paths() -> dict[str, Path]:
    return {_folded(path.stem): path for path in FOLDER.glob("*.yaml")}


def builtin_names() -> list[str]:
    """In reading order, so that resnet50 comes before resnet101."""
    names = [path.stem for path in _paths().values()]
    return sorted(names, key=lambda name: (name.rstrip("0123456789"), len(name), name))


def find_builtin(name: str) -> Path | None:
    return _paths().get(_folded(name))
