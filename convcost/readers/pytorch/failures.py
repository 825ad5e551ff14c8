"""Errors in the user's code, shown with their line."""

import inspect
import re
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from convcost.errors import ConvcostError
from convcost.numbers import formatting
from convcost.readers.pytorch.nesting import named_tensors
from convcost.readers.request import Input

USER_ERRORS = (Exception, SystemExit)  # a script may parse its arguments, or exit, as it is imported
_NOT_THE_USERS = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parents[2]) + "/", "<")
_ABOUT_INPUTS = re.compile(r"(?i)shape|size|dimension|channel|expected|height|width|argument|type|unpack|divisible")


def explain(error: BaseException, what: str, advice: str = "") -> ConvcostError:
    frames = traceback.extract_tb(error.__traceback__)
    prefixes = tuple(prefix.replace("\\", "/") for prefix in _NOT_THE_USERS)
    frames = [frame for frame in frames if not frame.filename.replace("\\", "/").startswith(prefixes)]  # type: ignore[assignment]
    own = [frame for frame in frames if "site-packages" not in frame.filename] or frames
    lines = [f"{what}: {type(error).__name__}: {str(error).strip()[:600]}"]
    if isinstance(error, SyntaxError) and error.text:
        lines += [f"  {error.filename}:{error.lineno}", f"    {error.text.strip()}"]
    elif own:
        lines += [f"  {own[-1].filename}:{own[-1].lineno}, in {own[-1].name}", f"    {own[-1].line}"]
    return ConvcostError("\n".join([*lines, advice]).rstrip())


def explain_build(error: BaseException, name: str, make: Callable[..., Any]) -> ConvcostError:
    missing = []
    with suppress(ValueError):  # a builtin has no signature
        parameters = inspect.signature(make).parameters.values()
        missing = [
            p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
    given = list(getattr(make, "keywords", ()))
    # A text or a number was set where the constructor reads attributes, or an argument was not set at all.
    needs_object = isinstance(error, AttributeError) and re.match(r"'(str|int|dict|NoneType)' object", str(error))
    advice = ""
    if missing or (given and needs_object):
        advice = _factory_advice(name, missing or given)
    elif isinstance(error, TypeError) and "argument" in str(error):
        advice = "Set its arguments with MODEL@name=value."
    return explain(error, f"Building {name} failed", advice)


def _factory_advice(name: str, arguments: Sequence[str]) -> str:
    place, _, attributes = name.rpartition(":")
    module = Path(place).stem if place.lower().endswith(".py") else place
    first = attributes.partition(".")[0]
    return (
        f"Set plain arguments with MODEL@{arguments[0]}=VALUE. For an object such as a config, write a factory, "
        "and count factory.py:make:\n"
        f"    from {module} import {first}\n"
        f"    def make(): return {first}({', '.join(f'{argument}=...' for argument in arguments)})"
    )


def explain_run(error: BaseException, name: str, layer: str, inputs: Sequence[Input]) -> ConvcostError:
    # An input that is no shape may be a dict or a record of tensors.
    inside = (
        tuple(tensor.shape) for item in inputs if not item.is_shape for _, tensor in named_tensors(item.value, "")
    )
    shapes = formatting.listed(map(formatting.shape, [*(item.shape for item in inputs if item.is_shape), *inside]))
    advice = ""
    if "more than 1 value per channel" in str(error):
        advice = "A batch norm cannot train on one value. Give --batch 2 or more."
    elif isinstance(error, AssertionError) or _ABOUT_INPUTS.search(str(error)):
        advice = "If it takes other inputs, give each with --input, as in --input 1x3x32x32 or --input 1x128:int64."
    return explain(error, f"{name} failed{f' in {layer}' if layer else ''} on the input {shapes}", advice)
