"""A spec as a Python file that needs only torch. Writing it does not.

`plans` decides which runs of a block share a class, `parameters` what its arguments are, and `constructor` and
`forward` write its two methods.
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

from convcost.backends.torch.source.constructor import ConstructorWriter, Written
from convcost.backends.torch.source.forward import forward_of
from convcost.backends.torch.source.parameters import REQUIRED, text_of
from convcost.backends.torch.source.plans import Group, Plan, Planner
from convcost.backends.torch.source.text import INDENT, WIDTH, Brackets, call, class_name, fits, lines
from convcost.graph import Graph, Node, Tensor, UniqueNames
from convcost.numbers.formatting import printable
from convcost.readers.spec.runs import BlockRun

_TIE = '''def tie(layer, to):
    """Make `layer` use the weights of `to`."""
    for name, weight in to.named_parameters():
        setattr(layer, name, weight)'''


def python_source(graph: Graph, network: BlockRun, name: str, about: list[str]) -> tuple[str, str]:
    """The text, and the name of its last class. `about` are the paragraphs of its docstring."""
    network.results = [port.tensor for port in graph.outputs]
    top = Planner(graph).plan(network)
    parts = _parts()
    names = UniqueNames(parts)
    groups = list(_inner_first(top.group, set()))
    is_taken = any(class_name(group.plans[0].run.name) == class_name(name) for group in groups[:-1])
    own_name = _claim(names, class_name(name) + ("Network" if is_taken else ""))
    written: dict[Group, Written] = {}
    classes = []
    for group in groups:
        is_top = group is top.group
        writer = ConstructorWriter(group, written)
        title = own_name if is_top else _claim(names, class_name(group.plans[0].run.name))
        written[group] = Written(title, writer.parameters, writer.addresses)
        parameters = [
            each if default is REQUIRED else f"{each}={text_of(default)}"
            for each, default in writer.parameters.declared().items()
        ]
        body = writer.body + (list(_ties(top, written)) if is_top else [])
        signature = lines(Brackets("def __init__(", ("self", *parameters), "):"), 1)
        constructor = [*signature, f"{INDENT * 2}super().__init__()", *body, ""] if body else []
        first = next(iter(network.arguments), "x") if is_top else "x"
        classes.append("\n".join([f"class {title}(nn.Module):", *constructor, *forward_of(group, writer.units, first)]))
    text = "\n".join(classes)
    helpers = [source for part, source in (parts | {"tie": _TIE}).items() if re.search(rf"(?<![\w.]){part}\(", text)]
    code = "\n\n\n".join([*helpers, *classes])
    return f"{_docstring(about)}\n\n{_imports(code)}\n\n\n{code}\n", own_name


def _claim(names: UniqueNames, wish: str) -> str:
    """`Unit`, `UnitV2`, `UnitV3`."""
    name = names.claim(wish)
    return name if name == wish else _claim(names, name.replace("_", "V"))


def _parts() -> dict[str, str]:
    text = (Path(__file__).parents[1] / "parts.py").read_text(encoding="utf-8")
    classes = [each for each in ast.parse(text).body if isinstance(each, ast.ClassDef)]
    return {each.name: ast.get_source_segment(text, each) or "" for each in classes}


def _inner_first(group: Group, seen: set[Group]) -> Iterator[Group]:
    if group not in seen:
        seen.add(group)
        for inner in group.inner_groups():
            yield from _inner_first(inner, seen)
        yield group


def _ties(top: Plan, written: dict[Group, Written]) -> Iterator[str]:
    """For shared weights that are not one module called twice."""
    first: dict[Tensor, str] = {}
    for node, address in _addresses(top, "self", written):
        weight = next((tensor for tensor in node.inputs if tensor.parameters), None)
        if weight and first.setdefault(weight, address) != address:
            if node.op.kind != "batchnorm":
                yield from lines(call("tie", address, f"to={first[weight]}"), 2)
            elif fits(same_module := f"{address} = {first[weight]}", 2):  # so that they share their statistics too
                yield from lines(same_module, 2)
            else:
                yield from (*lines(f"norm = {first[weight]}", 2), *lines(f"{address} = norm", 2))


def _addresses(plan: Plan, owner: str, written: dict[Group, Written]) -> Iterator[tuple[Node, str]]:
    for place, address in written[plan.group].addresses.items():
        for copy, use in enumerate(plan.uses.get(place, ())):
            own = owner + address + (f"[{copy}]" if plan.group.facts[place].is_loop else "")
            if use.plan:
                yield from _addresses(use.plan, own, written)
            elif use.constructors[1:]:  # a layer and its padding
                yield use.nodes[0], f"{own}[{int('Pad' in use.constructors[0].name)}]"
            else:
                yield use.nodes[0], own


def _docstring(paragraphs: list[str]) -> str:
    safe = (printable(each).replace("\\", "\\\\").replace('"', "'") for each in paragraphs if each)
    return '"""' + "\n\n".join(textwrap.fill(each, WIDTH - 3, break_long_words=False) for each in safe) + '\n"""'


def _imports(code: str) -> str:
    def needed(name: str, line: str) -> str:
        return line if re.search(rf"(?<![\w.]){name}\.", code) else ""

    torch = needed("torch", "import torch\n") + needed("F", "import torch.nn.functional as F\n")
    return needed("math", "import math\n\n") + torch + "from torch import nn"
