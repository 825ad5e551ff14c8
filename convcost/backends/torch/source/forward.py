"""The `forward` of a class: the spec's steps, in order."""

import re
from collections.abc import Hashable, Sequence

from convcost.backends.torch.source.constructor import Unit
from convcost.backends.torch.source.plans import SO_FAR, Group, Name, Path
from convcost.backends.torch.source.text import Brackets, Code, Names, after, call, filled, fits, flat, lines

_BODY = 2
_INPUT: Path = ("input",)


def forward_of(group: Group, units: Sequence[Unit], input_name: str) -> list[str]:
    return _ForwardWriter(group, units, input_name).write()


class _ForwardWriter:
    def __init__(self, group: Group, units: Sequence[Unit], input_name: str) -> None:
        self._facts = group.facts
        self._run = group.plans[0].run
        self._units: dict[int, list[Unit]] = {}
        for unit in units:
            self._units.setdefault(unit.places[0][0], []).append(unit)
        self._names = Names()
        self._variables = {_INPUT: self._names.claim(input_name)}
        self._arguments = [self._variable((name,)) for name in self._facts["arguments"]]
        self._last_reads: dict[Path, int] = {path: len(self._run.steps) for path, _ in self._facts["parts"]}
        for key, fact in self._facts.items():
            if isinstance(fact, frozenset):
                step = len(self._run.steps) if key[0] == "result" else key[1] if key[0] == "source" else key[0][0]  # type: ignore[index]
                self._last_reads[min(fact).path] = max(step, self._last_reads.get(min(fact).path, 0))
        self._statements: list[tuple[int, str, Code]] = []  # depth, target and value
        self._so_far = self._variables[_INPUT]
        self._spare = ""  # holds results that have no label, while the input is still needed

    def write(self) -> list[str]:
        for number, step in enumerate(self._run.steps):
            self._write_step(number, (step.step.label.value,) if step.step.label else SO_FAR)
        results = [self._tensor(("result", number)) for number in range(len(self._run.results))]
        results += [self._variables.get(path, "[]") for path, _ in self._facts["parts"]]
        if self._statements and self._statements[-1][:2] == (_BODY, ", ".join(results)):
            returned = self._statements.pop()[2]
        else:
            returned = ", ".join(results)
            returned = returned if fits(f"return {returned}", _BODY) or not results[1:] else call("", *results)
        text = lines(Brackets("def forward(", ("self", self._variables[_INPUT], *self._arguments), "):"), 1)
        for depth, target, value in self._statements:
            text += lines(after(f"{target} = " if target else "", value), depth)
        return text + lines(after("return ", returned), _BODY)

    def _variable(self, path: Path) -> str:
        if path not in self._variables:
            self._variables[path] = self._names.claim("_".join(path))
        return self._variables[path]

    def _tensor(self, key: Hashable) -> str:
        if key not in self._facts:  # nothing depends on it
            return self._so_far
        name: Name = min(self._facts[key])
        return self._so_far if name.path == SO_FAR else self._variable(name.path) + name.item

    def _write_step(self, number: int, label: Path) -> None:
        self._so_far = self._tensor(("source", number))
        is_read = label != SO_FAR and label in self._last_reads
        units = self._units.get(number, [])
        calls = range(len(self._run.steps[number].names))
        taps = [
            (call, self._facts["is read", number, call]) for call in calls if ("is read", number, call) in self._facts
        ]

        def keep_results_before(position: int) -> None:
            while taps and taps[0][0] < position:
                self._statements.append((_BODY, self._variable(taps.pop(0)[1]), self._so_far))

        for unit in units:
            keep_results_before(unit.places[0][1])
            is_last = unit is units[-1] and unit.is_one_call and not unit.condition
            target = self._variable(label) if is_read else self._scratch(number, is_last)
            self._write_unit(unit, target, label)
        keep_results_before(len(calls))
        if is_read:
            self._move_to(self._variable(label))

    def _scratch(self, step: int, is_last: bool) -> str:
        """`x`, once nothing else reads the input of that name."""
        if self._variables[_INPUT] == "x" and self._last_reads.get(_INPUT, -1) < step + is_last:
            return self._variables[_INPUT]
        self._spare = self._spare or self._names.claim("out")
        return self._spare

    def _move_to(self, target: str) -> None:
        if self._so_far != target:
            self._statements.append((_BODY, target, self._so_far))
        self._so_far = target

    def _write_unit(self, unit: Unit, target: str, label: Path) -> None:
        place, form, depth = unit.places[0], unit.form, _BODY
        parts = form.modules.facts["parts"] if isinstance(form.modules, Group) else ()
        is_repeated = bool(parts) and ("is repeated", *place[:2]) in self._facts
        if is_repeated and not place[2]:
            self._statements += [(depth, self._variable((*label, *path)), "[]") for path, _ in parts]
        if unit.condition or not unit.is_one_call:
            self._move_to(target)
        function = f"self.{unit.attribute}"
        if unit.condition:
            self._statements.append((depth, "", f"if {unit.condition}:"))
            depth += 1
        elif not unit.is_one_call:
            layer = self._variable(("", "layer"))
            self._statements.append((depth, "", f"for {layer} in {function}:"))
            function, depth = layer, depth + 1
        code = call(function, *form.code) if form.modules else form.code[0]
        reads = {f"read_{number}": self._tensor((place, number)) for number in range(flat(code).count("{read_"))}
        value = _tidied(filled(code, {"x": self._so_far, **reads, **unit.settings}))
        if not (unit.condition or parts) and unit.is_one_call and form.modules and form.code == ("{x}",):
            value = self._around_the_merge(function, target) or value
        results = [self._variable(("", *path) if is_repeated else (*label, *path)) for path, _ in parts]
        self._statements.append((depth, ", ".join([target, *results]), value))
        for (path, is_list), result in zip(parts if is_repeated else (), results):
            self._statements.append(
                (depth, "", f"{self._variable((*label, *path))}.{'extend' if is_list else 'append'}({result})")
            )
        self._so_far = target

    def _around_the_merge(self, function: str, target: str) -> Code | None:
        """`x = self.relu(main + skip)`, in place of two statements."""
        depth, made, value = self._statements[-1] if self._statements else (0, "", "")
        joined = f"{function}({value})"
        is_merge = isinstance(value, str) and re.fullmatch(r"\w+( [-+*] \w+)+", value)
        if (
            is_merge
            and (depth, made, self._so_far) == (_BODY, target, target)
            and fits(f"return {target}{joined}", depth)
        ):
            self._statements.pop()
            return call(function, value)
        return None


def _tidied(code: Code) -> Code:
    """`*(4, 8)` is `4, 8`. And formatters put spaces round a slice's colon where its ends are attributes."""
    if isinstance(code, Brackets):
        items = [each for item in code.items for each in _unpacked(item)]
        return code._replace(items=tuple(items))
    return re.sub(r"(?<=[\[ ])([\w.]*):([\w.]*)(?=[,\]])", _spaced, code)


def _unpacked(item: Code) -> list[Code]:
    if isinstance(item, str) and item.startswith("*("):
        return list(item[2:-1].rstrip(",").split(", "))
    return [item]


def _spaced(cut: re.Match[str]) -> str:
    return f"{cut[1]} : {cut[2]}".strip() if "." in cut[0] else cut[0]
