"""What every reader gives for a MODEL. Nothing else asks what kind a model is."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from convcost.errors import ConvcostError
from convcost.graph import Graph
from convcost.readers.request import Request, make_request, split_commas

if TYPE_CHECKING:
    from convcost.readers.pytorch.tracing import Traced
    from convcost.readers.spec.runs import BlockRun

MOST_BYTES_FOR_REAL = 16 * 2**30  # that a model may take when it is run with values


class Model(ABC):
    """Found and parsed, ready to be read with any inputs and variables."""

    can_be_built: ClassVar[bool] = False  # as a torch module, from its graph alone
    takes_any_number: ClassVar[bool] = False  # its variables may be symbols, or the columns of a sweep
    has_modes: ClassVar[bool] = False  # it may run other layers in training
    has_its_own_input: ClassVar[bool] = False  # whose size is for its own variables to set

    def __init__(self, name: str) -> None:
        self.name = name
        self.settings: dict[str, str] = {}  # from MODEL@name=value, which win over those of a request

    @classmethod
    @abstractmethod
    def find(cls, target: str, folder: Path) -> "Model | None":
        """None if `target` is not for this reader. A relative path starts at `folder`."""

    @abstractmethod
    def read(self, request: Request) -> Graph:
        """`request` has been through `settle`."""

    def read_with_blocks(self, request: Request) -> "tuple[Graph, BlockRun]":
        """For a model that `can_be_built`: also the blocks that it is written in."""
        raise NotImplementedError

    def variables(self) -> Collection[str]:
        return ()

    def may_have(self, variable: str) -> bool:
        return variable in self.variables()

    def check_variables(self, names: Iterable[str], request: Request) -> None:
        for name in names:
            if not self.may_have(name):
                raise ConvcostError(f"{self.name} has no variable '{name}'. Set its sizes with --input or --batch.")

    def trace(self, request: Request) -> "Traced | None":
        """For a model that has code of its own to run."""
        return None

    def settle(self, request: Request) -> Request:
        """`input` and `batch` are the model's own inputs, where it has no variable of that name."""
        settings: dict[str, Any] = dict(self.settings)
        if "input" in settings and "input" not in self.variables():
            text = settings.pop("input")
            is_list = text.startswith("[") and not text.strip("[]").replace(",", "").replace(" ", "").isdigit()
            request = request._replace(inputs=make_request(split_commas(text[1:-1]) if is_list else text).inputs)
        if "batch" in settings and "batch" not in self.variables():
            text = settings.pop("batch")
            request = request._replace(batch=make_request(batch=int(text) if text.isdecimal() else text).batch)
        return request._replace(variables={**request.variables, **settings})
