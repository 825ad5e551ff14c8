"""What the caller asked for, parsed: a MODEL string, its variables and its inputs."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from os import PathLike, fspath
from os.path import isfile
from typing import Any, NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.graph import BITS
from convcost.numbers import formatting
from convcost.numbers.exact import LARGEST_VALUE, Number, Shape, exported

_BRACKETS = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}
_MOST_COLOURS = 4  # an axis no longer than this holds channels or a batch, and no height or width
_DTYPE_SPELLINGS = {"long": "int64", "int": "int32", "float": "float32", "half": "float16", "double": "float64"}


class Input(NamedTuple):
    shape: Shape
    dtype: str | None = None
    name: str | None = None
    value: Any = None  # the tensor, or any other argument, that the caller gave
    is_shape: bool = True

    def as_typed(self) -> str:
        """As --input takes it."""
        text = formatting.shape(self.shape) if self.is_shape else f"value:{self.value!r}"
        if self.dtype not in (None, "float32"):
            text += f":{self.dtype}"
        return f"{self.name}={text}" if self.name else text

    def as_sizes_of(self, usual: Sequence[Any]) -> "Input":
        """`512` or `480x640` for an image model: its usual batch and channels, at that size."""
        sizes, rank = self.shape, len(usual) - 2
        if self.value is not None or not 1 <= len(sizes) <= rank or (sizes[1:] and min(sizes) <= _MOST_COLOURS):
            return self
        is_last = [type(usual[axis]) is int and usual[axis] <= _MOST_COLOURS for axis in (1, -1)] == [False, True]
        channels, own = (usual[-1], usual[1:-1]) if is_last else (usual[1], usual[2:])
        if len(sizes) == 1:  # a clip keeps its frames
            sizes *= rank if len(set(own)) == 1 else min(rank, 2)
        sizes = (*own[: rank - len(sizes)], *sizes)
        shape = (*sizes, channels) if is_last else (channels, *sizes)
        return self._replace(shape=shape) if all(type(size) is int for size in shape) else self

    def with_batch(self, rank: int | None, batch: Number | None, may_be_empty: bool = False) -> Shape:
        """The full shape. `rank` counts the batch axis; None if the model's rank is unknown."""
        if 0 in self.shape and self.value is None and not may_be_empty:
            raise ConvcostError(f"Each size of an input must be at least 1: {formatting.shape(self.shape)}.")
        if rank is not None and len(self.shape) == rank - 1:
            return (1 if batch is None else batch, *self.shape)
        if rank is not None and len(self.shape) != rank:
            raise ConvcostError(
                f"The input {formatting.shape(self.shape)} has {len(self.shape)} axes, "
                f"but the model takes {rank} (or {rank - 1} without the batch)."
            )
        return self.shape if batch is None else (batch, *self.shape[1:])


class Request(NamedTuple):
    inputs: tuple[Input, ...]
    batch: Number | None
    variables: Mapping[str, Any]
    open_size: int | None = None  # for the sizes that an ONNX file leaves open, where no input is given
    in_training: bool = False  # for a model that has modes

    def inputs_for(self, names: Iterable[str]) -> dict[str, Input]:
        """The given inputs by the model's own names: unnamed ones fill them in order."""
        names = list(names)
        if len(self.inputs) > len(names):
            raise ConvcostError(
                f"Got {len(self.inputs)} inputs, but the model has {len(names)}: {formatting.listed(names)}."
            )
        given = {item.name: item for item in self.inputs if item.name}
        for name in given:
            if name not in names:
                raise ConvcostError(f"The model has no input '{name}'.{suggestion(name, names)}")
        free = [name for name in names if name not in given]
        return given | dict(zip(free, (item for item in self.inputs if not item.name)))


def make_request(inputs: Any = None, batch: Any = None, variables: Mapping[str, Any] | None = None) -> Request:
    if batch is not None and not (_is_size(batch) and 1 <= batch <= LARGEST_VALUE):
        raise ConvcostError(f"The batch must be a whole number of at least 1, not {batch!r}.")
    if not isinstance(variables, Mapping | None):
        raise ConvcostError("`variables` must be a dict of name to value.")
    return Request(_parse_inputs(inputs), batch and int(batch), dict(variables or {}))


def _is_size(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _is_shape(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(map(_is_size, value))


def _parse_inputs(inputs: Any) -> tuple[Input, ...]:
    if inputs is None:
        return ()
    if isinstance(inputs, Mapping):
        return tuple(_parse_input(item)._replace(name=name) for name, item in inputs.items())
    if (_is_shape(inputs) and inputs) or not isinstance(inputs, list | tuple):
        inputs = [inputs]
    return tuple(map(_parse_input, inputs))


def _parse_input(item: Any) -> Input:
    if isinstance(item, str):
        return _parse_input_text(item)
    if hasattr(item, "dtype") and hasattr(type(item), "shape") and not isinstance(item, Real):
        if getattr(item, "is_nested", False):  # its sequences have no one length
            return Input((), value=item, is_shape=False)
        return Input(tuple(item.shape), str(item.dtype).removeprefix("torch."), value=item)
    if not _is_shape(item):
        return Input((), value=item, is_shape=False)
    if not all(0 <= size <= LARGEST_VALUE for size in item):
        raise ConvcostError(f"Each size of an input must be at least 1 and below 2^63: {formatting.shape(item)}.")
    return Input(tuple(map(int, item)))


def _parse_input_text(text: str) -> Input:
    name, _, rest = (part.strip() for part in text.partition("=")) if "=" in text else ("", "", text.strip())
    if rest.startswith("value:") or re.fullmatch(r"(?i)true|false|none|-?\d*\.\d+", rest):
        return Input((), None, name or None, python_value(rest.removeprefix("value:")), is_shape=False)
    match = re.fullmatch(r"(?:scalar|\(\)|[(\[]?\s*(\d{1,30}(?:\s*[xX×,]\s*\d{1,30})*)\s*[)\]]?)(?::(\w+))?", rest)
    if not match:
        forms = "1x3x224x224, 1x128:int64, mask=1x128, scalar (a tensor with no axes) or value:4 (a Python value)"
        raise ConvcostError(f"Cannot read the input '{text}'. Write it like {forms}.")
    sizes, dtype = match.groups()
    if dtype:
        dtype = _DTYPE_SPELLINGS.get(dtype.lower(), dtype.lower())
        if dtype not in BITS:
            raise ConvcostError(f"Unknown type '{dtype}' in the input '{text}'.{suggestion(dtype, BITS)}")
    shape = _parse_input([int(size) for size in re.findall(r"\d+", sizes or "")]).shape
    return Input(shape, dtype, name or None)


def python_value(value: Any) -> Any:
    """Text is read as Python reads a literal, and stays text if it is none."""
    from ast import literal_eval

    if not isinstance(value, str):
        return exported(value)
    words = {"true": "True", "false": "False", "none": "None", "null": "None"}
    parts = re.split(r"""('[^']*'|"[^"]*"|\w+)""", value)
    try:
        return literal_eval("".join(words.get(part.lower(), part) for part in parts))
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return value


def split_commas(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    pieces, start, depth = [], 0, 0
    for position, character in enumerate(text):
        depth += _BRACKETS.get(character, 0)
        if character == "," and depth == 0:
            pieces.append(text[start:position])
            start = position + 1
    return [*pieces, text[start:]]


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = (part.strip() for part in assignment.partition("="))
        if not name or not value:
            raise ConvcostError(f"Cannot read '{assignment}'. Write it as NAME=VALUE.")
        if values.setdefault(name, value) != value:
            raise ConvcostError(f"{name} is given twice, as {values[name]} and as {value}. Keep one.")
    return values


def split_model(model: "str | PathLike[str]") -> tuple[str, dict[str, str]]:
    """`net.yaml@width=2` as its target and its variables. An @ that is part of a path stays in it."""
    text = fspath(model)
    match = re.search(r"@(?=\s*[\w.]+\s*=)", text)
    if match and not isfile(text):
        return text[: match.start()], parse_assignments(split_commas(text[match.end() :]))
    return text, {}
