"""The `__init__` of a class: a module for each run of calls, and the numbers that `forward` needs."""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from convcost.backends.torch.source.parameters import REQUIRED, Parameters, Sample, Verbatim
from convcost.backends.torch.source.plans import ACTIVATION, Form, Group, Place, Plan, Use
from convcost.backends.torch.source.text import Code, Names, after, call, fits, flat, lines, listing
from convcost.readers.request import split_commas

_BODY = 2  # the depth of a method's statements
_LONGEST_ARGUMENT = 52
_MOST_UNNAMED = 4


class Written(NamedTuple):
    """A class that has been written."""

    name: str
    parameters: Parameters
    addresses: dict[Place, str]  # of each call's module, as `.main[2]`


@dataclass
class Unit:
    """Calls that `forward` makes as one."""

    places: list[Place]
    form: Form
    attribute: str = ""
    is_one_call: bool = True  # otherwise `forward` loops over it
    condition: str = ""  # under which `forward` runs it
    settings: dict[str, str] = field(default_factory=dict)  # of an expression


class ConstructorWriter:
    def __init__(self, group: Group, written: dict[Group, Written]) -> None:
        self._group = group
        self._written = written
        self._locals = Names(["index"])
        self._attributes = Names()
        self._kept: dict[str, str] = {}  # the attribute that holds each expression
        self.parameters = Parameters(group.plans, self._locals)
        self.addresses: dict[Place, str] = {}
        self.body: list[str] = []
        self._uses: dict[Place, dict[Plan, list[Use]]] = {}
        for plan in group.plans:
            for place, uses in plan.uses.items():
                self._uses.setdefault(place, {})[plan] = uses
        self._modules = {place: self._module(place) for place in sorted(self._uses) if group.facts[place].modules}
        self._originals = self._find_shared()
        self.units = self._find_units()
        for unit in self.units:
            (self._write_modules if unit.form.modules else self._write_settings)(unit)
        for place, original in self._originals.items():
            self.addresses[place] = self.addresses[original]

    def _read_at(self, place: Place) -> set[str]:
        return self._group.plans[0].run.steps[place[0]].step.names

    def _first_use(self, place: Place) -> Use:
        return next(iter(self._uses[place].values()))[0]

    def _express(self, place: Place, setting: str, value_of: Any, default: Any = REQUIRED) -> str | None:
        """None where every use can leave it out."""
        uses = ((plan, use, copy) for plan, each in self._uses[place].items() for copy, use in enumerate(each))
        samples = [Sample(plan, value, copy) for plan, use, copy in uses if (value := value_of(use)) is not REQUIRED]
        if all(repr(sample.value) == repr(default) for sample in samples):
            return None
        self.parameters.current_call = self._first_use(place).run.call.callee
        return self.parameters.express(setting, samples, self._read_at(place), default)

    def _module(self, place: Place) -> Code:
        modules = self._group.facts[place].modules
        if isinstance(modules, Group):
            return self._block(place, self._written[modules])
        if modules is ACTIVATION:
            return call(str(self._express(place, "activation", lambda use: Verbatim(use.constructors[0].name))))
        layers = [self._layer(place, number) for number in range(len(modules))]
        return call("nn.Sequential", *layers) if layers[1:] else layers[0]

    def _layer(self, place: Place, number: int) -> Code:
        name, ordered, optional = self._first_use(place).constructors[number]
        arguments = [
            str(self._express(place, key, lambda use, key=key: use.constructors[number].ordered[key]))
            for key in ordered
        ]
        for key, (_, default) in optional.items():
            text = self._express(place, key, lambda use, key=key: use.constructors[number].optional[key][0], default)
            arguments += [f"{key}={text}"] if text else []
        return call(name, *arguments)

    def _block(self, place: Place, inner: Written) -> Code:
        """The first few numbers go without their names, as in torch's own layers."""
        ordered: list[str] = []
        named: list[str] = []
        for name, default in inner.parameters.declared().items():
            values = inner.parameters.values[name]
            text = self._express(place, name, lambda use, values=values: values.get(use.plan, REQUIRED), default)
            is_flag = any(isinstance(value, bool) for value in values.values())
            if text and default is REQUIRED and not (named or is_flag or ordered[_MOST_UNNAMED - 1 :]):
                ordered.append(text)
            elif text:
                named.append(f"{name}={text}")
        return call(inner.name, *ordered, *named)

    def _find_shared(self) -> dict[Place, Place]:
        """The calls that are another call's module again."""
        first_with: dict[Any, Place] = {}
        originals: dict[Place, Place] = {}
        for place, module in self._modules.items():
            nodes = [node for uses in self._uses[place].values() for use in uses for node in use.nodes]
            weights = tuple(weight for node in nodes for tensor in node.inputs for weight in tensor.parameters)
            is_everywhere = len(self._uses[place]) == len(self._group.plans) and not self._group.facts[place].is_loop
            if weights and is_everywhere:
                original = first_with.setdefault((module, weights), place)
                originals |= {place: original} if original != place else {}
        for original in dict.fromkeys(originals.values()):
            name = self._locals.claim(self._first_use(original).run.name)
            self.body += lines(after(f"{name} = ", self._modules[original]), _BODY)
            self._modules |= {place: name for place in self._modules if originals.get(place, place) == original}
        return originals

    def _is_plain(self, place: Place) -> bool:
        """A module of one tensor in and one out."""
        form = self._group.facts[place]
        has_parts = isinstance(form.modules, Group) and form.modules.facts["parts"]
        return bool(form.modules) and form.code == ("{x}",) and not has_parts

    def _find_units(self) -> list[Unit]:
        steps = self._group.plans[0].run.steps

        def chain(place: Place) -> Any:
            """Only a labelled step's modules are chained: the others are named after what they are."""
            is_chained = steps[place[0]].step.label and self._is_plain(place) and not self._group.facts[place].is_loop
            breaks = sum(("is read", place[0], earlier) in self._group.facts for earlier in range(place[1]))
            return (place[0], breaks, frozenset(self._uses[place])) if is_chained else place

        runs = [list(places) for _, places in groupby(sorted(self._uses), chain)]
        return [Unit(places, self._group.facts[places[0]]) for places in runs]

    def _name_of(self, unit: Unit) -> str:
        step = unit.places[0][0]
        label, callee = self._group.plans[0].run.steps[step].step.label, self._first_use(unit.places[0]).run.call.callee
        if callee == "include":
            callee = self._first_use(unit.places[0]).run.name
        if label is None:
            return f"{callee.removesuffix('s')}s" if unit.form.is_loop else callee
        siblings = [other for other in self.units if other.places[0][0] == step and other.form.modules]
        return label.value if siblings == [unit] else f"{label.value}_{callee}"

    def _presence(self, unit: Unit, name: str) -> str:
        """The condition under which it exists. Empty if it always does."""
        place = unit.places[0]
        samples = [Sample(plan, plan in self._uses[place]) for plan in self._group.plans]
        if all(sample.value for sample in samples):
            return ""
        return self.parameters.express(f"has_{name}", samples, self._read_at(place))

    def _write_modules(self, unit: Unit) -> None:
        unit.attribute = self._attributes.claim(self._name_of(unit))
        target, first = f"self.{unit.attribute}", unit.places[0]
        modules = [self._modules[place] for place in unit.places]
        for number, place in enumerate(unit.places):
            self.addresses[place] = f".{unit.attribute}" + (f"[{number}]" if modules[1:] else "")
        if unit.form.is_loop:
            self._write_loop(unit, target, modules[0])
            return
        module = self._shortened(call("nn.Sequential", *modules) if modules[1:] else modules[0], _BODY)
        assignment = after(f"{target} = ", module)
        if not (condition := self._presence(unit, unit.attribute)):
            self.body += lines(assignment, _BODY)
            return
        absent = "nn.Identity()" if self._is_plain(first) else "None"
        unit.condition = "" if self._is_plain(first) else f"{target} is not None"
        if fits(one_line := f"{flat(assignment)} if {condition} else {absent}", _BODY):
            self.body += lines(one_line, _BODY)
        else:
            self.body += [*lines(f"{target} = {absent}", _BODY), *lines(f"if {condition}:", _BODY)]
            self.body += lines(assignment, _BODY + 1)

    def _write_loop(self, unit: Unit, target: str, module: Code) -> None:
        place = unit.places[0]
        samples = [Sample(plan, len(self._uses[place].get(plan, ()))) for plan in self._group.plans]
        count = self.parameters.express("depth", samples, self._read_at(place))
        unit.is_one_call = self._is_plain(place)
        module = self._shortened(module, _BODY)
        self.body += lines(f"{target} = nn.{'Sequential' if unit.is_one_call else 'ModuleList'}()", _BODY)
        self.body += lines(f"for {'index' if 'index' in flat(module) else '_'} in range({count}):", _BODY)
        self.body += lines(call(f"{target}.append", module), _BODY + 1)

    def _shortened(self, code: Code, depth: int) -> Code:
        """A long list gets a name, on a line of its own."""
        if not isinstance(code, str):
            return code._replace(items=tuple(self._shortened(item, depth) for item in code.items))
        keyword, bracket, rest = code.partition("[")
        if len(code) <= _LONGEST_ARGUMENT or not bracket or (keyword and not keyword.endswith("=")):
            return code
        items, _, suffix = rest.removesuffix("[index]").rpartition("]")
        name = self._locals.claim(f"{keyword.removesuffix('=') or 'value'}s")
        self.body += lines(after(f"{name} = ", listing(each.strip() for each in split_commas(items))), depth)
        return keyword + name + ("[index]" if rest.endswith("[index]") else suffix)

    def _write_settings(self, unit: Unit) -> None:
        place = unit.places[0]
        name = self._first_use(place).run.call.callee
        for key in self._first_use(place).settings:
            text = str(self._express(place, key, lambda use, key=key: use.settings[key]))
            is_constant = len({repr(uses[0].settings[key]) for uses in self._uses[place].values()}) == 1
            unit.settings[key] = text if is_constant else self._keep(text, key)
        if condition := self._presence(unit, name):
            unit.condition = self._keep(condition, f"has_{name}")

    def _keep(self, text: str, wish: str) -> str:
        """As an attribute, for `forward`."""
        if text not in self._kept:
            self._kept[text] = f"self.{self._attributes.claim(text if text.isidentifier() else wish)}"
            self.body += lines(f"{self._kept[text]} = {text}", _BODY)
        return self._kept[text]
