"""Steps, calls and block definitions: `label: source -> call -> call if condition`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from convcost.graph import UniqueNames
from convcost.readers.spec.document import Entries, Items, Tree, with_equals
from convcost.readers.spec.expressions import KEYWORDS, Expression, Parser
from convcost.readers.spec.scope import Home
from convcost.readers.spec.source import Text

CALL_OPTIONS = ("repeat", "share")
_STEP_ADVICE = {
    ":": "Put a space after a label's colon: a plain one, not a no-break space.",
    "-": "Start each step with '- ', indented like the others.",
    "+": "To add tensors, write add(a, b).",
    "*": "To multiply tensors, write mul(a, b); to stack copies, repeat=n.",
    ",": "Join calls with '->'.",
}


class Argument(NamedTuple):
    keyword: str | None
    value: Expression
    offset: int
    bare_name: str = ""  # the whole of its text, if that is one name


class Call(NamedTuple):
    callee: str
    text: Text
    offset: int
    is_bare: bool = True  # no brackets, so at the start of a step it may be a tensor
    arguments: tuple[Argument, ...] = ()
    repeat: Argument | None = None
    share: str | None = None  # `self.word` for a word that holds in one call of its block
    work: int = 1  # of evaluating its arguments
    tensor: Expression | None = None  # where it is no call, but a source such as `backbone.layer2`


class Step(NamedTuple):
    label: Text | None
    calls: tuple[Call, ...]
    condition: Expression | None
    work: int
    names: set[str]  # that its expressions read


class Body(NamedTuple):
    """The steps of `layers` or of one block."""

    steps: tuple[Step, ...]
    labels: frozenset[str]


@dataclass(eq=False, repr=False)
class BlockDefinition:
    name: str
    parameters: dict[str, Expression | None]  # with their defaults
    body: Body
    work: int  # of evaluating its defaults
    names: set[str]  # that they read
    home: Home | None = None  # where it is not that of its caller

    @cached_property
    def fewest_arguments(self) -> int:
        """That may go without their names."""
        return max((n for n, default in enumerate(self.parameters.values(), 1) if default is None), default=0)


def parse_body(tree: Tree) -> Body:
    trees = tree.values if isinstance(tree, Items) else [tree]
    if not trees:
        raise tree.error("This needs at least one step.")
    known: dict[str, Step] = {}
    steps = tuple([_parse_step(each, known) for each in trees])
    labels: dict[str, Text] = {}
    for label in (step.label for step in steps if step.label):
        if label.value in labels:
            line = label.source.line_number(labels[label.value].start)
            raise label.error(f"The label '{label.value}' is repeated: it is already on line {line}. Rename one.")
        labels[label.value] = label
    return Body(steps, frozenset(labels))


def _parse_step(tree: Tree, known: dict[str, Step]) -> Step:
    """`known` has the steps of plain numbers so far, by their text: a generated spec repeats a few of them."""
    label = None
    if isinstance(tree, Entries) and tree.pairs:
        if len(tree.pairs) > 1:
            raise tree.pairs[1][0].error("Each step needs its own '- ' at the start of the line.")
        label, tree = tree.pairs[0]
        _check_label(label, tree)
    if not isinstance(tree, Text):
        raise tree.error("A step is one line, such as `conv(64, 3) -> relu`. Put a list of steps under `blocks`.")
    if not tree.value:
        raise (label or tree).error("This step is empty. Write a call, such as `conv(64, 3)`.")
    if same := known.get(tree.value):
        return Step(label, tuple([Call(call.callee, tree, *call[2:]) for call in same.calls]), *same[2:])
    parser = Parser(tree)
    calls = [_parse_call(parser, is_first=True)]
    while parser.skip("->"):
        calls.append(_parse_call(parser))
    start = parser.work
    condition = parser.condition() if parser.skip("if") else None
    if parser.next.text == "else":
        raise tree.error("A step has no `else`. Write a second step with the opposite condition.", parser.next.offset)
    if condition and parser.next.text == "->":
        raise tree.error(
            "A condition ends its step. Put the calls after it in a step of their own.", parser.next.offset
        )
    parser.finish("'->', 'if' or the end of the step", _STEP_ADVICE.get(parser.next.text, ""))
    step = Step(label, tuple(calls), condition, parser.work - start, parser.names)
    if not parser.may_fail:
        known[tree.value] = step
    return step


def _check_label(label: Text, value: Tree) -> None:
    name = label.value
    if "(" in name and isinstance(value, Text):
        if name.count("(") > name.count(")"):
            call = with_equals(f"{name}: {value.value}")
            raise label.error(f"Arguments are written with '=', not ':'. Write: {call}", len(name))
        raise label.error("A label takes no arguments. Define a block under `blocks`, then call it here.")
    if isinstance(value, Entries):
        arguments = ", ".join(f"{k.value}={v.value if isinstance(v, Text) else '...'}" for k, v in value.pairs)
        raise label.error(f"A step is written as a call, not as a mapping. Write: {name}({arguments})")
    if isinstance(value, Items) and all(isinstance(v, Text) and v.value[:1].isdigit() for v in value.values):
        arguments = ", ".join(v.value for v in value.values if isinstance(v, Text))
        raise label.error(f"A step is written as a call, not as a list. Write: {name}({arguments})")
    if isinstance(value, Text) and value.value.replace(".", "").isdigit():
        raise label.error(f"A step is written as a call. Write: {name}({value.value})")
    if not name or "." in name or name == "input" or name in KEYWORDS:
        raise label.error(f"'{name}' cannot be a label: a label has no dot, and is not `input` or a keyword.")


def _parse_call(parser: Parser, is_first: bool = False) -> Call:
    start = parser.work
    if parser.next.text == "-":
        raise parser.unexpected("an op, a block or a label", _STEP_ADVICE["-"])
    name = parser.name("an op, a block or a label")
    while name.text in ("torch", "nn", "F") and parser.skip("."):  # the error for `Conv2d` then shows our spelling
        name = parser.name("an op")
    if is_first and parser.next.text in (".", "["):
        return Call(name.text, parser.text, name.offset, tensor=parser.tensor(name))
    if not parser.skip("("):
        return Call(name.text, parser.text, name.offset)
    arguments: list[Argument] = []
    keywords: dict[str, Argument] = {}
    share = None
    for _ in parser.separated(")"):
        token = parser.next
        if token.kind != "name" or parser.tokens[parser.at + 1].text != "=":
            arguments.append(Argument(None, parser.expression(), token.offset))
            if keywords:
                raise parser.text.error("Arguments without a name come before named ones.", token.offset)
            continue
        parser.take()
        parser.take()
        if token.text in keywords:
            raise parser.text.error(f"'{token.text}' is given twice.", token.offset)
        if token.text == "share":
            share = _parse_share(parser)
            keywords["share"] = Argument("share", lambda scope: None, token.offset)
            continue
        bare_name = parser.next.text if parser.tokens[parser.at + 1].text in (",", ")") else ""
        keywords[token.text] = Argument(token.text, parser.expression(), token.offset, bare_name)
    arguments += [argument for keyword, argument in keywords.items() if keyword not in CALL_OPTIONS]
    repeat = keywords.get("repeat")
    return Call(name.text, parser.text, name.offset, False, tuple(arguments), repeat, share, parser.work - start)


def _parse_share(parser: Parser) -> str:
    if parser.next.kind not in ("name", "word", "number"):
        raise parser.unexpected("a word, as in share=head")
    word = parser.take().text.strip("'\"")
    return f"self.{parser.name('a word, as in share=self.mlp').text}" if word == "self" and parser.skip(".") else word


def parse_block(signature: Text, tree: Tree) -> BlockDefinition:
    parser = Parser(signature)
    name = parser.name("a block's name").text
    parameters: dict[str, Expression | None] = {}
    for _ in parser.separated(")") if parser.skip("(") else ():
        token = parser.name("an argument's name")
        if token.text in parameters or token.text in ("input", *CALL_OPTIONS):
            reason = "is repeated" if token.text in parameters else "is reserved"
            raise signature.error(f"The argument name '{token.text}' {reason}. Choose another.", token.offset)
        parameters[token.text] = parser.expression() if parser.skip("=") else None
    parser.finish("'(' or the end of the block's name")
    return BlockDefinition(name, parameters, parse_body(tree), parser.work, parser.names)


def name_calls(body: Body, has_source: Sequence[bool], is_top: bool) -> list[list[str]]:
    """The part of the path that each call adds. It depends on the text alone, never on a condition."""
    called = [step.calls[1:] if sourced else step.calls for step, sourced in zip(body.steps, has_source)]
    loose = [call for step, calls in zip(body.steps, called) if not step.label for call in calls]
    loose_names = iter(_name_group(loose, UniqueNames(body.labels), in_group=not is_top, alone=not body.labels))
    names = []
    for step, calls in zip(body.steps, called):
        if step.label:
            inner = _name_group(calls, UniqueNames(), in_group=True, alone=True)
            names.append([f"{step.label.value}.{name}" if name else step.label.value for name in inner])
        else:
            names.append([next(loose_names) for _ in calls])
    return names


def _name_group(calls: Sequence[Call], names: UniqueNames, in_group: bool, alone: bool) -> list[str]:
    if in_group and alone and len(calls) == 1:
        return [""]
    numbers_suffice = in_group and alone and sum(call.repeat is not None for call in calls) == 1
    return ["" if numbers_suffice and call.repeat else names.claim(call.callee) for call in calls]
