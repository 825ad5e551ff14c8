"""The parameters of a class, found from the numbers that differ between its uses.

Where a convolution has 256 channels when `c` is 64, and 512 when it is 128, it is written with `4 * c`. Every
expression is checked against every use, and a number that none explains becomes a parameter itself.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

from convcost.backends.torch.source.plans import Plan, tensor_arguments
from convcost.backends.torch.source.text import Names, literal
from convcost.graph import Tensor

REQUIRED: Any = object()  # as a default
_MOST_FOR_PAIRS = 8


class Verbatim(str):
    """Code, such as `nn.ReLU`."""


class Sample(NamedTuple):
    """What a setting is in one run, for one copy."""

    plan: Plan
    value: Any
    copy: int = 0


Guess = tuple[str, Callable[[Plan], Any], tuple[str, ...]]  # its text, its value in a run, and the parameters in it


def text_of(value: Any) -> str:
    return value if isinstance(value, Verbatim) else literal(value)


def _is_about_channels(name: str) -> bool:
    return "channels" in name or "features" in name


def _plain(value: Any) -> Any:
    """An argument of a block as torch would take it, or None."""
    if isinstance(value, tuple) and all(type(size) is int for size in value):
        return value[0] if len(set(value)) == 1 else tuple(value)
    return value if isinstance(value, int) else None


class Parameters:
    def __init__(self, plans: Sequence[Plan], names: Names) -> None:
        self._names = names
        self.values: dict[str, dict[Plan, Any]] = {}  # of every one that it could have; a run may need no value
        self._origins: dict[str, str] = {}  # the argument, or the setting, that each stands for
        self._used: set[str] = set()
        self._defaults: dict[str, Any] = {}
        self._plans = plans
        self.current_call = ""  # tells two parameters apart that would have one name
        first = plans[0].run
        for name in ("input", *tensor_arguments(first)):
            tensors = {plan: plan.run.scope["input"] if name == "input" else plan.run.arguments[name] for plan in plans}
            if all(isinstance(tensor, Tensor) for tensor in tensors.values()):
                channels = {plan: tensor.shape[1] for plan, tensor in tensors.items()}
                self._add("in_channels" if name == "input" else f"{name}_channels", channels)
        for name in first.arguments:
            values = {plan: _plain(plan.run.arguments.get(name)) for plan in plans}
            if None not in values.values():
                self._add(name, values)
        self._given = list(self.values)

    def _add(self, wish: str, values: dict[Plan, Any]) -> str:
        name = self._names.claim(f"{self.current_call}_{wish}" if wish in self.values else wish)
        self.values[name], self._origins[name] = values, wish
        return name

    def declared(self) -> dict[str, Any]:
        """Those that are used, with their defaults."""
        defaults = {
            name: self._defaults.get(name, REQUIRED if len(values) == len(self._plans) else None)
            for name, values in self.values.items()
            if name in self._used
        }
        return dict(sorted(defaults.items(), key=lambda pair: pair[1] is not REQUIRED))

    def express(self, setting: str, samples: Sequence[Sample], read: Collection[str], default: Any = REQUIRED) -> str:
        """`read` are the names in the spec's own step, which keeps a coincidence from passing as a formula."""
        by_plan: dict[Plan, list[Sample]] = {}
        for sample in samples:
            by_plan.setdefault(sample.plan, []).append(sample)
        if any(len({repr(each.value) for each in copies}) > 1 for copies in by_plan.values()):
            return self._by_index(setting, by_plan, read)
        values = {plan: copies[0].value for plan, copies in by_plan.items()}
        text = self._explained(setting, values, read) or self._widened(setting, values) or self._add(setting, values)
        if text in self.values:
            self._used.add(text)
            if any(repr(value) == repr(default) for value in values.values()) and not _is_about_channels(text):
                self._defaults.setdefault(text, default)
        return text

    def _explained(self, setting: str, values: dict[Plan, Any], read: Collection[str]) -> str | None:
        first = next(iter(values.values()))
        if len({repr(value) for value in values.values()}) == 1:
            return text_of(first)
        known = {
            name: each
            for name, each in self.values.items()
            if values.keys() <= each.keys() and self._may_explain(name, setting, read)
        }
        for text, value_in, used in _guesses(values, known, self._given):
            if all(repr(value_in(plan)) == repr(value) for plan, value in values.items()):
                self._used.update(used)
                return text
        if all(isinstance(value, tuple) and len(value) == len(first) > 1 for value in values.values()):
            used_before = set(self._used)
            items = [self._explained(setting, dict(zip(values, axis)), read) for axis in zip(*values.values())]
            if None not in items:
                return f"({', '.join(items)})"  # type: ignore[arg-type]
            self._used = used_before
        return None

    def _widened(self, setting: str, values: dict[Plan, Any]) -> str | None:
        """A parameter for the same setting, which so far only some of these runs have needed."""
        for name, known in self.values.items():
            shared = known.keys() & values.keys()
            if self._origins[name] == setting and shared and all(repr(known[p]) == repr(values[p]) for p in shared):
                known |= values
                return name
        return None

    def _may_explain(self, name: str, setting: str, read: Collection[str]) -> bool:
        origin = self._origins[name]
        if origin == setting or (origin.startswith("has_") and setting.startswith("has_")):
            return True
        if name in self._given and (origin in read or origin.removesuffix("_channels") in read):
            return True
        if _is_about_channels(origin):
            return _is_about_channels(setting) or setting in ("groups", "shape") or "input" in read
        return name in self._given and (_is_about_channels(setting) or setting == "groups")

    def _by_index(self, setting: str, by_plan: dict[Plan, list[Sample]], read: Collection[str]) -> str:
        """For a setting that differs between the copies of a repeat."""
        samples = [sample for copies in by_plan.values() for sample in copies]

        def of(chosen: Sequence[Sample]) -> str:
            return self.express(setting, chosen, read)

        def is_steady(chosen: Sequence[Sample]) -> bool:
            return len({(each.plan, repr(each.value)) for each in chosen}) == len({each.plan for each in chosen})

        firsts, later = [each for each in samples if not each.copy], [each for each in samples if each.copy]
        if is_steady(later):
            first, rest = of(firsts), of(later)
            tests = {("True", "False"): "index == 0", ("False", "True"): "index > 0"}
            return tests.get((first, rest)) or f"{first} if index == 0 else {rest}"
        even, odd = ([each for each in samples if each.copy % 2 == rest] for rest in (0, 1))
        if is_steady(even) and is_steady(odd):
            first, second = of(even), of(odd)
            return f"{second} if index % 2 else {first}"
        last = len(next(iter(by_plan.values()))) - 1
        if all([each.value for each in copies] == [True] * last + [False] for copies in by_plan.values()):
            return f"index < {last}"
        longest = [each.value for each in max(by_plan.values(), key=len)]
        for term, value_at in _terms_of_index(longest) if all(type(each.value) is int for each in samples) else ():
            factor = (longest[1] - longest[0]) // (value_at(1) - value_at(0))
            starts = [each._replace(value=each.value - factor * value_at(each.copy)) for each in samples]
            if factor > 0 and is_steady(starts):
                start, growth = of(starts), term if factor == 1 else f"{factor} * {term}"
                return growth if start == "0" else f"{start} + {growth}"
        lists = {plan: {each.copy: each.value for each in copies} for plan, copies in by_plan.items()}
        wholes = [Sample(plan, [each.get(copy) for copy in range(max(each) + 1)]) for plan, each in lists.items()]
        return f"{self.express(setting.removesuffix('s') + 's', wholes, ())}[index]"


def _terms_of_index(values: list[int]) -> Iterator[tuple[str, Callable[[int], int]]]:
    yield "index", lambda index: index
    yield "2**index", lambda index: 2**index
    if values[0] in values[2:]:
        period = values.index(values[0], 2)
        yield f"(index % {period})", lambda index: index % period
        yield f"2 ** (index % {period})", lambda index: 2 ** (index % period)


def _guesses(wanted: dict[Plan, Any], known: dict[str, dict[Plan, Any]], given: list[str]) -> Iterator[Guess]:
    """The simplest first."""
    for name, values in known.items():
        yield name, values.__getitem__, (name,)
    numbers = {name: each for name, each in known.items() if all(type(each[plan]) is int for plan in wanted)}
    pairs = list(combinations([name for name in numbers if name in given][:_MOST_FOR_PAIRS], 2))

    def guess(text: str, function: Callable[..., Any], *names: str) -> Guess:
        return text, lambda plan: function(*(numbers[name][plan] for name in names)), names

    if all(isinstance(value, bool) for value in wanted.values()):
        for name in numbers:
            yield guess(f"{name} > 1", lambda a: a > 1, name)
            yield guess(f"{name} == 1", lambda a: a == 1, name)
        for a, b in pairs:
            yield guess(f"{a} != {b}", lambda a, b: a != b, a, b)
            yield guess(f"{a} == {b}", lambda a, b: a == b, a, b)
    elif all(type(value) is int for value in wanted.values()):
        plan, largest = max(wanted.items(), key=lambda pair: pair[1])
        for a, b in pairs:
            if numbers[a] != numbers[b]:
                yield guess(f"{a} + {b}", int.__add__, a, b)
        for name, values in numbers.items():
            if (factor := largest // (values[plan] or 1)) > 1:
                yield guess(f"{factor} * {name}", factor.__mul__, name)
            if (divisor := values[plan] // (largest or 1)) > 1:
                for each in (2, divisor):
                    yield guess(f"{name} // {each}", each.__rfloordiv__, name)
        for a, b in pairs:
            yield guess(f"{a} * {b}", int.__mul__, a, b)
        for name, values in numbers.items():
            if (more := largest - values[plan]) > 0 and len(set(wanted.values())) > 2:
                yield guess(f"{name} + {more}", more.__add__, name)
