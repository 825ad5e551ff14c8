"""Sorts the runs of a spec's blocks into those that one class can serve.

A run gives facts about its structure, such as "the second call of the first step is a `Conv2d`", or "its operand is
called `main`". A call that was skipped gives none. Runs whose facts agree share a class. Their numbers may differ.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convcost.backends.torch.constructors import Constructor, constructors_for
from convcost.backends.torch.source.formulas import formula_for, resized_like
from convcost.backends.torch.source.text import Code, listing
from convcost.errors import ConvcostError
from convcost.graph import Graph, Node, Tensor, ops
from convcost.readers.spec.runs import BlockRun, CallRun
from convcost.readers.spec.values import SizeOf, Value

Path = tuple[str, ...]  # of a tensor: `input`, an argument or a label, then the labels inside it
Place = tuple[int, int, int]  # of a call: its step, its number there, and its copy if they are written one by one
SO_FAR: Path = ()  # the result of the step above


class Name(NamedTuple):
    """One way to refer to a tensor. Of several, the one that was defined first is used."""

    order: int
    path: Path
    item: str = ""  # as `[2]`, in a list


class Form(NamedTuple):
    """What a call is, without its numbers."""

    modules: "tuple[str, ...] | Group"  # empty for an expression
    code: tuple[Code, ...]  # the expression, or what the module is called with. `{read_0}` is a tensor that it reads.
    is_loop: bool = False


ACTIVATION = ("an activation",)  # whichever: its class can be an argument


@dataclass(eq=False)
class Use:
    """One copy of a call, in one run."""

    run: CallRun
    nodes: list[Node]
    constructors: Sequence[Constructor] = ()
    settings: dict[str, Any] = field(default_factory=dict)  # of an expression
    plan: "Plan | None" = None
    reads: list[frozenset[Name] | None] = field(default_factory=list)  # None: any tensor will do
    form: Form = field(init=False)


@dataclass(eq=False)
class Plan:
    """One run of a block."""

    run: BlockRun
    uses: dict[Place, list[Use]]
    group: "Group"


@dataclass(eq=False)
class Group:
    """The runs that one class serves."""

    facts: dict[Hashable, Any]
    plans: list[Plan]

    def inner_groups(self) -> Iterator["Group"]:
        return _groups_in(self.facts)

    def holds(self, other: "Group") -> bool:
        return self is other or any(inner.holds(other) for inner in set(self.inner_groups()))


def _groups_in(facts: dict[Hashable, Any]) -> Iterator[Group]:
    return (form.modules for form in facts.values() if isinstance(form, Form) and isinstance(form.modules, Group))


def tensor_arguments(run: BlockRun) -> dict[str, Value]:
    """An included spec's first input has a name of its own, which is no further argument."""
    arguments = {name: value for name, value in run.arguments.items() if _has_tensors(value)}
    first = next(iter(run.arguments), None)
    if run.is_a_spec and first in arguments and arguments[first] is run.scope["input"]:
        del arguments[first]
    return arguments


def _has_tensors(value: Value) -> bool:
    return isinstance(value, Tensor) or (isinstance(value, list) and any(map(_has_tensors, value)))


class Planner:
    def __init__(self, graph: Graph) -> None:
        self.nodes = set(graph.nodes)
        self.tensors = {node.output for node in graph.nodes} | {port.tensor for port in graph.inputs}
        self._groups: dict[tuple[str, int], list[Group]] = {}

    def plan(self, run: BlockRun) -> Plan:
        reader = _RunReader(self, run)
        groups = self._groups.setdefault((run.name, id(run.body.steps[0])), [])
        group = next((group for group in groups if _merge_into(group, reader.facts)), None)
        if group is None:
            groups.append(group := Group(reader.facts, []))
        group.plans.append(Plan(run, reader.uses, group))
        return group.plans[-1]


def _merge_into(group: Group, facts: dict[Hashable, Any]) -> bool:
    merged = {}
    for key, fact in facts.items():
        known = group.facts.get(key, fact)
        if isinstance(fact, frozenset):
            fact &= known
        if fact == frozenset() or (not isinstance(fact, frozenset) and fact != known):
            return False
        merged[key] = fact
    new = {key: fact for key, fact in facts.items() if key not in group.facts}
    if any(inner.holds(group) for inner in _groups_in(new)):  # a block that was passed to itself
        return False
    group.facts |= merged
    return True


class _RunReader:
    def __init__(self, planner: Planner, run: BlockRun) -> None:
        self._planner = planner
        self.facts: dict[Hashable, Any] = {}
        self.uses: dict[Place, list[Use]] = {}
        self._names: dict[Hashable, set[Name]] = {}  # by tensor, or by the tuple of a list
        arguments, scope = tensor_arguments(run), run.scope
        for order, (name, value) in enumerate({"input": scope["input"], **arguments}.items(), -1 - len(arguments)):
            self._define(Name(order, (name,)), value)
        for number, step in enumerate(run.steps):
            if step.source is not None:
                self._note(("source", number), self._names_of(step.source))
            for position, copies in enumerate(step.calls):
                self._read_call(number, position, copies)
            if label := step.step.label:
                self._define(Name(number, (label.value,)), step.result)
                for path in {path for copies in step.calls for each in copies[:1] for path in _picked(each)}:
                    self._define(Name(number, (label.value, *path)), scope.part((label.value, *path)))
                for name in scope.insides[label.value].tapped if label.value in scope.insides else ():
                    self.facts["is read", number, step.names.index(name)] = label.value, name
                    self._define(Name(number, (label.value, name)), scope.part((label.value, name)))
        self._define(Name(len(run.steps), SO_FAR), run.steps[-1].result)
        for number, result in enumerate(run.results):
            self._note(("result", number), self._names_of(result))
        parts = {path: scope.part(path) if path[1:] else scope[path[0]] for path in scope.picked}
        self.facts["parts"] = tuple((path, isinstance(value, list)) for path, value in sorted(parts.items()))
        self.facts["arguments"] = tuple(arguments)

    def _define(self, name: Name, value: Value) -> None:
        if isinstance(value, list):
            for number, item in enumerate(value):
                self._define(name._replace(item=f"{name.item}[{number}]"), item)
        if (key := _key(value)) is not None:
            self._names.setdefault(key, set()).add(name)

    def _names_of(self, tensor: Tensor) -> frozenset[Name] | None:
        if tensor not in self._planner.tensors:
            return None
        if tensor not in self._names:
            raise ConvcostError("export can stop only at a whole step of `layers`. Give its label to --until.")
        return frozenset(self._names[tensor])

    def _note(self, key: Hashable, names: frozenset[Name] | None) -> None:
        if names is not None:
            self.facts[key] = names

    def _read_call(self, step: int, position: int, copies: list[CallRun]) -> None:
        uses = [use for run in copies if (use := self._read_copy(run))]
        if not uses:
            return
        first = uses[0]
        is_loop = bool(first.run.call.repeat and first.form.modules) and all(
            use.form == first.form and use.reads == first.reads for use in uses
        )
        if first.run.call.repeat:
            self.facts["is repeated", step, position] = "as a loop" if is_loop else "copy by copy"
        for copy, together in enumerate([uses] if is_loop else [[use] for use in uses]):
            place = step, position, copy
            self.uses[place] = together
            self.facts[place] = together[0].form._replace(is_loop=is_loop)
            for number, names in enumerate(together[0].reads):
                self._note((place, number), names)

    def _read_copy(self, run: CallRun) -> Use | None:
        use = Use(run, [node for node in run.nodes if node in self._planner.nodes])
        if not (use.nodes or _picked(run)):
            passes_its_input_on = not run.block or run.block.results[0] is run.block.scope["input"]
            if passes_its_input_on or run.block.results[0] not in self._planner.tensors:  # type: ignore[union-attr]
                return None
        if run.block:
            use.plan = self._planner.plan(run.block)
            arguments = [self._reference(use, value) for value in tensor_arguments(run.block).values()]
            use.form = Form(use.plan.group, ("{x}", *arguments))
            return use
        return self._read_layer(use, use.nodes[0])

    def _read_layer(self, use: Use, node: Node) -> Use | None:
        op, arguments = node.op, use.run.arguments
        like = next((value.tensor for value in arguments if isinstance(value, SizeOf)), None)
        if op.kind == "upsample" and like in self._names and like in self._planner.tensors and not op.scales:  # type: ignore[attr-defined]
            formula = resized_like(op, self._reference(use, like))  # type: ignore[arg-type]
        elif isinstance(op, ops.Resize | ops.Pad) and op.changes_nothing(node):
            return None
        elif use.run.name not in ("add", "mul") and (constructors := constructors_for(node)):
            use.constructors = constructors
            names = tuple(constructor.name for constructor in constructors)
            is_plain = op.is_activation and not (constructors[0].ordered or getattr(op, "settings", None))
            called_with: Sequence[Code] = ["{x}.shape[0]" if isinstance(op, ops.Learned) else "{x}"]
            if isinstance(op, ops.MapAttention):
                called_with = [self._reference(use, tensor) for tensor in node.inputs[:3]]
            use.form = Form(ACTIVATION if is_plain else names, tuple(called_with))
            return use
        else:
            formula = formula_for(node, lambda keeps_lists: self._operands(use, keeps_lists))
        use.form, use.settings = Form((), (formula.code,)), formula.settings
        return use

    def _operands(self, use: Use, keeps_lists: bool) -> list[Code]:
        operands: list[Code] = []
        for value in filter(_has_tensors, use.run.arguments):
            if isinstance(value, list) and keeps_lists and _key(value) in self._names:
                operands.append(f"*{self._reference(use, value)}")
            else:
                operands += [self._reference(use, each) for each in (value if isinstance(value, list) else [value])]
        return operands

    def _reference(self, use: Use, value: Value) -> Code:
        if isinstance(value, list) and _key(value) not in self._names:
            return listing(self._reference(use, item) if _has_tensors(item) else "None" for item in value)
        use.reads.append(frozenset(self._names[_key(value)]) if isinstance(value, list) else self._names_of(value))
        return f"{{read_{len(use.reads) - 1}}}"


def _key(value: Value) -> Hashable:
    if isinstance(value, list):
        return tuple(value) if value and all(isinstance(item, Tensor) for item in value) else None
    return value if isinstance(value, Tensor) else None


def _picked(run: CallRun) -> tuple[Path, ...]:
    return run.block.scope.picked if run.block else ()
