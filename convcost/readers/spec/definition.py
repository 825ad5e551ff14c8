"""A spec's keys, parsed and merged with those of the specs that it extends."""

import re
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.files import read_text
from convcost.readers.spec.catalog import builtin_names, find_builtin
from convcost.readers.spec.document import MOST_BYTES, Entries, Items, Tree, read_document
from convcost.readers.spec.expressions import KEYWORDS, Expression, Parser, place
from convcost.readers.spec.scope import Scope
from convcost.readers.spec.source import MOST_NESTING, SUFFIXES, Source, Text
from convcost.readers.spec.steps import BlockDefinition, Body, parse_block, parse_body
from convcost.readers.spec.values import Value, ValueList

KEYS = ("description", "kind", "source", "reference", "extends", "vars", "input", "blocks", "layers", "outputs")


class Formula(NamedTuple):
    evaluate: Expression
    names: frozenset[str]  # those that it reads
    at: Text


class Spec(NamedTuple):
    description: str
    source: str
    reference: str
    variables: dict[str, Formula]
    inputs: dict[str, Formula]
    blocks: dict[str, BlockDefinition]
    layers: Body
    outputs: tuple[Text, ...]
    kind: str  # its group in `list`
    picks_outputs: bool  # it names other outputs than the spec that it takes its layers from
    size: int  # of its text, with all that it extends
    included: "dict[tuple[str, str], Spec]"  # read so far, by the file that includes it and its name there


def load_spec(source: Source, path: Path | None) -> Spec:
    """`path` is where the text came from, if from a file."""
    own = _read_keys(source)
    keys: dict[str, Tree] = {}
    variables: dict[str, Formula] = {}
    blocks: dict[str, BlockDefinition] = {}
    ancestry, size = _ancestry(own, path, len(source.text))
    picks_outputs = False
    for ancestor in reversed(ancestry):
        picks_outputs = "layers" not in ancestor and (picks_outputs or "outputs" in ancestor)
        keys |= ancestor
        variables |= {_name(name): parse_formula(value) for name, value in _pairs(ancestor.get("vars"), "vars")}
        blocks |= _parse_blocks(ancestor.get("blocks"))
    for key, example in (("input", "input: [3, 224, 224]"), ("layers", "layers: [relu]")):
        if key not in keys:
            raise source.error(0, f"The spec has no `{key}`. Add it, as in: {example}")
    if isinstance(keys["layers"], Entries):
        raise keys["layers"].error("`layers` is a list. Start each step with '- '.")
    _check_no_recursion(blocks)
    reference = _text(own.get("reference"))
    if reference and not re.fullmatch(r"(torchvision|timm):[\w.]+", reference):
        raise own["reference"].error("`reference` is torchvision:NAME or timm:NAME, never a file: a spec runs no code.")
    return Spec(
        " ".join(_text(keys.get("description")).split()),
        " ".join(_text(keys.get("source")).split()),
        reference,
        variables,
        _parse_inputs(keys["input"]),
        blocks,
        parse_body(keys["layers"]),
        _parse_outputs(keys.get("outputs")),
        _text(keys.get("kind")),
        picks_outputs,
        size,
        {},
    )


def _read_keys(source: Source) -> dict[str, Tree]:
    tree = read_document(source)
    if not isinstance(tree, Entries):
        raise tree.error("A spec is a mapping with the keys `input` and `layers`.")
    for key, _ in tree.pairs:
        if key.value not in KEYS:
            advice = suggestion(key.value, KEYS, f"The keys are {', '.join(KEYS)}.")
            raise key.error(f"Unknown key '{key.value}'.{advice}")
    return {key.value: value for key, value in tree.pairs}


def _ancestry(keys: dict[str, Tree], path: Path | None, size: int) -> tuple[list[dict[str, Tree]], int]:
    chain = [keys]
    seen = [path.resolve()] if path else []
    while "extends" in chain[-1]:
        at = chain[-1]["extends"]
        try:
            path = find_spec_file(_text(at), path.parent if path else Path())
        except ConvcostError as error:
            raise place(error, at if isinstance(at, Text) else at.at, 0) from None
        if path.resolve() in seen:
            loop = " -> ".join(each.name for each in [*seen[seen.index(path.resolve()) :], path])
            raise at.error(f"`extends` goes round in a loop: {loop}.")
        seen.append(path.resolve())
        text = read_text(path, MOST_BYTES)
        size += len(text)
        if size > MOST_BYTES or len(chain) > MOST_NESTING:
            raise at.error(f"With all that it extends, this spec passes the limit of 1 MB or {MOST_NESTING} levels.")
        chain.append(_read_keys(Source(str(path), text)))
    return chain, size


def find_spec_file(name: str, folder: Path) -> Path:
    """A built-in, or a file from `folder`."""
    if not name.lower().endswith(SUFFIXES):
        if builtin := find_builtin(name):
            return builtin
        advice = suggestion(name, builtin_names(), "A path must end in .yaml or .yml.")
        raise ConvcostError(f"There is no built-in spec '{name}'.{advice}")
    path = folder / name.replace("\\", "/")
    if len(name) > 255 or not path.is_file():
        raise ConvcostError(f"There is no file {path}. The path is relative to this spec.")
    return path


def _text(tree: Tree | None) -> str:
    if tree is not None and not isinstance(tree, Text):
        raise tree.error("Expected text here. Put it in quotes if it holds ': ' or starts with a bracket.")
    return tree.value if tree else ""


def _pairs(tree: Tree | None, key: str) -> list[tuple[Text, Tree]]:
    if tree is None or (isinstance(tree, Text) and not tree.value):
        return []
    if not isinstance(tree, Entries):
        raise tree.error(f"`{key}` is a mapping: write `name: value` on each line, with no '- '.")
    return tree.pairs


def _name(key: Text) -> str:
    if not key.value.isidentifier() or key.value.lower() in KEYWORDS:
        raise key.error(f"'{key.value}' cannot be a name. Use letters, digits and _, and write `name: value`.")
    return key.value


def parse_formula(tree: Tree) -> Formula:
    if isinstance(tree, Entries):
        raise tree.error("Expected a value or a list, not a mapping.")
    if isinstance(tree, Text):
        parser = Parser(tree)
        expression = parser.expression()
        parser.finish()
        return Formula(expression, frozenset(parser.names), tree)
    items = [parse_formula(item) for item in tree.values]
    at = tree.at

    def evaluate(scope: Scope) -> Value:
        listed = [item.evaluate(scope) for item in items]
        try:
            return ValueList(listed)
        except ConvcostError as error:
            raise at.error(str(error)) from None

    return Formula(evaluate, frozenset(name for item in items for name in item.names), at)


def _parse_inputs(tree: Tree) -> dict[str, Formula]:
    if isinstance(tree, Entries) and tree.pairs:
        for label, _ in tree.pairs[1:]:
            if label.value == "input":
                raise label.error("`input` always names the first input. Put this one first, or rename it.")
        return {_name(label): parse_formula(shape) for label, shape in tree.pairs}
    return {"input": parse_formula(tree)}


def _parse_outputs(tree: Tree | None) -> tuple[Text, ...]:
    if tree is None:
        return ()
    labels = [label for label in (tree.values if isinstance(tree, Items) else [tree]) if isinstance(label, Text)]
    if not labels or (isinstance(tree, Items) and len(labels) < len(tree.values)):
        raise tree.error("`outputs` is a list of labels, as in: outputs: [boxes, scores]")
    return tuple({label.value: label for label in labels}.values())


def _parse_blocks(tree: Tree | None) -> dict[str, BlockDefinition]:
    blocks: dict[str, BlockDefinition] = {}
    for signature, body in _pairs(tree, "blocks"):
        block = parse_block(signature, body)
        if block.name in blocks:
            raise signature.error(f"The block '{block.name}' is defined twice. Remove or rename one.")
        blocks[block.name] = block
    return blocks


def _check_no_recursion(blocks: dict[str, BlockDefinition]) -> None:
    calls = {
        name: {
            call.callee: call
            for step in block.body.steps
            for call in step.calls
            if call.callee in blocks and call.callee not in block.parameters and call.callee not in block.body.labels
        }
        for name, block in blocks.items()
    }
    _, loop = dependency_order(calls)
    if loop:
        call = calls[loop[0]][loop[1]]
        message = f"The block '{loop[0]}' calls itself ({' -> '.join(loop[:12])}). To stack copies, use repeat=n."
        raise call.text.error(message, call.offset)


def dependency_order(needs: Mapping[str, Iterable[str]]) -> tuple[list[str], list[str]]:
    """The names with each after those that it needs, or else a loop among them."""
    try:
        return list(TopologicalSorter(needs).static_order()), []
    except CycleError as error:
        return [], error.args[1][::-1]
