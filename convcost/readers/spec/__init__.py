"""The YAML spec language: `document` reads the file, `expressions` and `steps` parse it, `expand` runs it."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from textwrap import dedent
from typing import TYPE_CHECKING

from convcost.errors import ConvcostError
from convcost.files import locate, read_standard_input, read_text
from convcost.graph import Graph
from convcost.readers.model import Model
from convcost.readers.request import Request
from convcost.readers.spec.catalog import find_builtin
from convcost.readers.spec.source import MOST_BYTES, SUFFIXES, Source

if TYPE_CHECKING:
    from convcost.readers.spec.runs import BlockRun


class SpecModel(Model):
    can_be_built = True
    takes_any_number = True
    has_its_own_input = True

    def __init__(self, name: str, source: Source, path: Path | None = None) -> None:
        super().__init__(name)
        from convcost.readers.spec.definition import load_spec  # and with it PyYAML, which no other reader needs

        self._spec = load_spec(source, path)

    @classmethod
    def find(cls, target: str, folder: Path) -> "SpecModel | None":
        if target == "-":
            return cls("stdin", Source("<stdin>", read_standard_input(MOST_BYTES)))
        if target.lower().endswith(SUFFIXES):
            path = locate(target, folder)
            return cls(target, Source(str(path), read_text(path, MOST_BYTES)), path)
        if builtin := find_builtin(target):
            return cls(builtin.stem, Source(builtin.name, read_text(builtin, MOST_BYTES)), builtin)
        return None

    @classmethod
    def of_text(cls, model: object) -> "SpecModel | None":
        """For a spec that is written out in Python, as text or as a dict."""
        if isinstance(model, Mapping):
            import yaml

            try:
                model = yaml.safe_dump(dict(model), sort_keys=False, allow_unicode=True, width=MOST_BYTES)
            except (yaml.YAMLError, RecursionError):
                raise ConvcostError("A spec as a dict holds only text, plain numbers, lists and dicts.") from None
        elif not (isinstance(model, str) and re.search(r"\b(layers|extends)[\"']?:[\s\[]", model)):
            return None
        assert isinstance(model, str)
        if len(model) > MOST_BYTES:
            raise ConvcostError("This spec is larger than the limit of 1 MB.")
        return cls("spec", Source("<spec>", dedent(model)))

    def variables(self) -> Collection[str]:
        return self._spec.variables

    def check_variables(self, names: Iterable[str], request: Request) -> None:
        from convcost.readers.spec.variables import check_variable_names

        check_variable_names(self._spec, names, self.name, has_inputs=len(request.inputs) >= len(self._spec.inputs))

    def read(self, request: Request) -> Graph:
        from convcost.readers.spec.expand import Expander

        self.check_variables(request.variables, request)
        return Expander(self._spec, request).expand(self.name)

    def read_with_blocks(self, request: Request) -> "tuple[Graph, BlockRun]":
        from convcost.readers.spec.runs import Recorder

        self.check_variables(request.variables, request)
        recorder = Recorder(self._spec, request)
        return recorder.expand(self.name), recorder.network
