"""What names mean at one place in a spec."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.readers.spec.catalog import builtin_names
from convcost.readers.spec.values import ATTRIBUTES, WORDS, Value, ValueList, Word


class Scope(dict[str, Value]):
    """Names that hide those of a parent."""

    __slots__ = ("home", "insides", "later", "parent", "picked")

    def __init__(self, parent: "Scope", later: "frozenset[str]" = frozenset()) -> None:
        self.parent: dict[str, Value] = parent
        self.home: Home = parent.home
        self.later = later  # labels, for telling a forward reference from a misspelling
        self.insides: dict[str, Inside] = {}  # of the labelled steps
        self.picked: tuple[tuple[str, ...], ...] = ()  # the paths of its labels that are read from outside

    def __missing__(self, name: str) -> Value:
        return self.parent[name]

    def chain(self) -> Iterator[dict[str, Value]]:
        scope: dict[str, Value] = self
        while isinstance(scope, Scope):
            yield scope
            scope = scope.parent
        yield scope

    def is_later_label(self, name: str) -> bool:
        return any(name in scope.later for scope in self.chain() if isinstance(scope, Scope))

    def part(self, path: Sequence[str]) -> Value:
        """`backbone.layer2` is the step `layer2` inside the step `backbone`. Under a repeat it is a list."""
        label, name, *_ = path
        owner: Any = next(scope for scope in self.chain() if label in scope)
        inside = getattr(owner, "insides", {}).get(label) or Inside([], range(0), {})
        found = next((called for called in reversed(inside.calls) if name in called.labels), None)
        if found is None and name in inside.results and len(path) == 2:
            inside.is_opened = True
            inside.tapped.add(name)
            return inside.results[name]
        if found is None:
            labels = sorted({*inside.results, *(each for called in inside.calls for each in called.labels)})
            known = f"It has {', '.join(labels[:12])}." if labels else "The blocks that it ran, if any, have no labels."
            advice = suggestion(name, [*labels, *ATTRIBUTES], f"{known} A tensor has .{', .'.join(ATTRIBUTES)}.")
            raise ConvcostError(f"'{label}' has no '.{name}'.{advice}")
        inside.is_opened = True
        values = [copy._pick(tuple(path[1:])) for copy in found.copies]
        if not found.is_repeated:
            return values[0]
        return ValueList(each for value in values for each in (value if isinstance(value, list) else [value]))

    def _pick(self, path: tuple[str, ...]) -> Value:
        if path not in self.picked:
            self.picked += (path,)
        return self.part(path) if path[1:] else self[path[0]]

    def explain_unknown(self, name: str) -> str:
        if self.is_later_label(name):
            return f"'{name}' is not defined yet: a label can be used only below its step."
        if name == "index":
            return "`index` exists only in the arguments of a call that has `repeat`. Pass it on as an argument."
        if name.lower() in ("yes", "on", "no", "off"):
            return f"Unknown name '{name}'. Write {str(name.lower() in ('yes', 'on')).lower()}."
        known = [known for scope in self.chain() for known in scope]
        sizes = re.fullmatch(r"(\w+?)x(\w+)", name)
        if sizes and all(part.isdigit() or part in known for part in sizes.groups()):
            return f"Unknown name '{name}'. With a variable, write per-axis sizes as ({sizes[1]}, {sizes[2]})."
        if hyphenated := [each for each in builtin_names() if each.startswith(f"{name}-")]:
            return f"Unknown name '{name}'. A name with a hyphen goes in quotes, as in '{hyphenated[0]}'."
        if any(isinstance(value, Word) for scope in self.chain() for value in scope.values()):
            return f"Unknown name '{name}'.{suggestion(name, known[:2000])} A word goes in quotes, as in '{name}'."
        otherwise = f"Define it as a variable or a label, or write '{name}' in quotes if it is a word."
        return f"Unknown name '{name}'.{suggestion(name, [*known[:2000], *builtin_names()], otherwise)}"


class Home(Scope):
    """The variables of one spec, over its ops and blocks. A spec that is included has a home of its own."""

    __slots__ = ("definitions",)

    def __init__(self, definitions: dict[str, Any]) -> None:
        self.home = self
        super().__init__(self)
        self.parent = {word: word for word in WORDS} | definitions
        self.definitions = definitions


class Called(NamedTuple):
    """A call of a block, once it has run."""

    labels: frozenset[str]
    copies: list[Scope]
    is_repeated: bool


class Inside:
    """What a labelled step ran."""

    __slots__ = ("calls", "is_opened", "nodes", "results", "tapped")

    def __init__(self, calls: list[Called], nodes: range, results: dict[str, Value]) -> None:
        self.calls = calls
        self.nodes = nodes  # their places in the graph
        self.results = results  # of its calls, by their names, where it has several
        self.tapped: set[str] = set()  # those of them that are read
        self.is_opened = False  # a part of it is read, so the rest need not be
