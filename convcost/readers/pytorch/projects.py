"""Imports the user's code, apart from that of other projects and of the caller.

Python has one table of modules, in which `small/blocks.py` and `big/blocks.py` are both `blocks`. So a project's
modules and folders are in `sys.modules` and `sys.path` only while its own code runs.
"""

import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from convcost.files import note_read

_INSTALLED = ("site-packages", "dist-packages")
_NEVER_HIDDEN = {*sys.stdlib_module_names, "__main__", "convcost", "torch", "numpy"}


class Project:
    """`folders` are searched before the installed packages, and `last_folders` after them."""

    def __init__(self, folders: Sequence[Path], last_folders: Sequence[Path], reloads: bool) -> None:
        self._folders = list(map(str, folders))
        self._last_folders = list(map(str, last_folders))
        self._reloads = reloads  # modules that the caller has imported from these same folders
        self._modules: dict[str, ModuleType] = {}
        self._names: set[str] = set()
        self._callers_path: list[str] | None = None  # while it is active
        self.sources: dict[Path, bytes] = {}

    def is_edited(self) -> bool:
        return any(not path.is_file() or path.read_bytes() != text for path, text in self.sources.items())

    @contextmanager
    def active(self) -> Iterator[None]:
        if self._callers_path is not None:
            yield
            return
        self._callers_path, callers_arguments = list(sys.path), sys.argv
        hidden = {name: sys.modules.pop(name) for name in self._names_in_the_way()}
        sys.modules.update(self._modules)
        sys.path[:] = [*self._folders, *sys.path, *self._last_folders]
        sys.argv = sys.argv[:1]  # a script may parse its arguments as it is imported
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)  # type: ignore[arg-type]
        try:
            yield
        finally:
            sys.meta_path.remove(self)  # type: ignore[arg-type]
            for source in self.sources:
                note_read(source)
            self._modules = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
            sys.modules.update(hidden)
            added = [folder for folder in sys.path if folder not in self._callers_path]  # by its own code too
            self._folders = [
                folder for folder in dict.fromkeys(self._folders + added) if folder not in self._last_folders
            ]
            sys.path[:], sys.argv, self._callers_path = self._callers_path, callers_arguments, None

    def _names_in_the_way(self) -> list[str]:
        """The caller's modules that have the name of one of the project's."""
        tops = {name for name in self._modules if "." not in name}
        for folder in (*self._folders, *self._last_folders):
            entries = os.listdir(folder) if os.path.isdir(folder) else []
            for name in {entry.removesuffix(".py") for entry in entries} & sys.modules.keys() - _NEVER_HIDDEN:
                place = _place_of(getattr(sys.modules[name], "__spec__", None))
                is_code = f"{name}.py" in entries or any(Path(folder, name).glob("*.py"))
                if is_code and place and not _is_installed(place) and (self._reloads or place != folder):
                    tops.add(name)
        return [name for name in list(sys.modules) if name.partition(".")[0] in tops] if tops else []

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        """Python asks this for every import. It takes those that the project's folders hold."""
        if path is not None:
            spec = PathFinder.find_spec(name, path) if name.rpartition(".")[0] in self._names else None
        else:
            spec = PathFinder.find_spec(name)
            place = _place_of(spec)
            is_ours = place in (*self._folders, *self._last_folders) or not any(
                os.path.abspath(folder) == place for folder in self._callers_path or ()
            )
            spec = spec if place and is_ours and not _is_installed(place) else None
        if spec is None or not (spec.origin is None or isinstance(spec.loader, SourceFileLoader)):
            return None  # a compiled extension cannot be loaded twice
        self._names.add(name)
        if spec.origin is not None:
            spec.loader = _FromSource(name, spec.origin, self.sources)
        return spec

    def import_file(self, path: Path, package: Sequence[str]) -> ModuleType:
        # A name of its own, so that a file called random.py or my-net.py can be a model.
        name = ".".join([*package, f"{path.stem.replace('.', '_')}_{abs(hash(path)):x}"])
        if name not in sys.modules:
            spec = importlib.util.spec_from_loader(name, _FromSource(name, str(path), self.sources))
            assert spec is not None and spec.loader is not None
            self._names.add(name)
            sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                spec.loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


class _FromSource(SourceFileLoader):
    """Never a .pyc: one would be left in the user's folder, and an edit within the same second leaves it stale."""

    def __init__(self, name: str, path: str, sources: dict[Path, bytes]) -> None:
        super().__init__(name, path)
        self._sources = sources

    def get_code(self, fullname: str) -> CodeType:
        text = self._sources[Path(self.path)] = Path(self.path).read_bytes()
        return self.source_to_code(text, self.path)


def _place_of(spec: ModuleSpec | None) -> str:
    """The folder in which a top-level module was found."""
    if spec is None:
        return ""
    location = next(iter(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None)
    return os.path.dirname(os.path.abspath(location)) if location else ""


def _is_installed(folder: str) -> bool:
    return any(part in _INSTALLED for part in Path(folder).parts)


@lru_cache(16)
def _projects(folders: tuple[Path, ...], last_folders: tuple[Path, ...], reloads: bool) -> list[Project]:
    """Room for one. It is kept until a file is edited, since code that registers itself cannot be imported twice."""
    return []


def _project(folders: Sequence[Path], last_folders: Sequence[Path], reloads: bool) -> Project:
    kept = _projects(tuple(folders), tuple(last_folders), reloads)
    if not kept or kept[0].is_edited():
        kept[:] = [Project(folders, last_folders, reloads)]
    importlib.invalidate_caches()  # a helper may be newer than Python's listing of its folder
    return kept[0]


def project_of_file(path: Path, start: Path) -> tuple[Project, list[str]]:
    """The project, and the packages that the file is in. `start` is the folder that the model was named from."""
    root = path.parent
    package: list[str] = []
    while (root / "__init__.py").is_file() and root != root.parent:
        root, package = root.parent, [root.name, *package]
    # A file in a package may still be written as a script, which imports its siblings by their bare names.
    return _project([root, start], [path.parent] if package else [], reloads=True), package


def project_of_folder(start: Path) -> Project:
    return _project([start], [], reloads=False)
