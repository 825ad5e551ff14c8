"""YAML as a tree whose scalars are all text, because YAML's own typing misreads `010`, `1e6` and `no`."""

import re
from typing import NamedTuple, TypeAlias

import yaml

from convcost.readers.spec.source import MOST_BYTES, MOST_NESTING, Source, SpecError, Text

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Items(NamedTuple):
    values: "list[Tree]"
    at: Text

    def error(self, message: str) -> SpecError:
        return self.at.error(message)


class Entries(NamedTuple):
    pairs: "list[tuple[Text, Tree]]"
    at: Text

    def error(self, message: str) -> SpecError:
        return self.at.error(message)


Tree: TypeAlias = Text | Items | Entries


class _Open(NamedTuple):
    event: yaml.CollectionStartEvent
    children: list[Tree]
    size_before: int


def read_document(source: Source) -> Tree:
    try:
        return _compose(source)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        position = min(mark.index if mark else 0, len(source.text.rstrip("\n")))
        raise source.error(position, _explain(error, source, position)) from None
    except yaml.reader.ReaderError as error:
        character = chr(error.character) if isinstance(error.character, int) else error.character
        message = f"YAML does not allow the character {character!a}."
        raise source.error(max(0, source.text.find(character)), message) from None


def _compose(source: Source) -> Tree:
    """Built from events, so that nesting and aliases are limited before they cost anything."""
    documents: list[Tree] = []
    stack: list[_Open] = []
    anchors: dict[str, tuple[Tree, int, int]] = {}
    size = deepest = 0
    for event in yaml.parse(source.text, _LOADER):
        start = _start(event)
        if getattr(event, "tag", None):
            raise source.error(start, "A spec takes no YAML tags: it runs no code. Remove the tag.")
        if isinstance(event, yaml.ScalarEvent):
            in_flow = bool(stack and stack[-1].event.flow_style and not event.style)
            tree: Tree = Text(event.value, source, start, in_flow)
            anchor, own_size = event.anchor, max(1, len(event.value))
            size += own_size
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(event, [], size))
            size += 1
            deepest = max(deepest, len(stack))
            if len(stack) > MOST_NESTING:
                raise source.error(start, f"This is nested past the limit of {MOST_NESTING} levels.")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            opened = stack.pop()
            tree, anchor, own_size = _close(opened, source), opened.event.anchor, size - opened.size_before
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise source.error(start, f"The alias *{event.anchor} has no complete anchor above it.")
            (tree, own_size, depth), anchor = anchors[event.anchor], None
            size += own_size
            deepest = max(deepest, len(stack) + depth)
            if size > 2 * MOST_BYTES or deepest > MOST_NESTING:
                raise source.error(start, f"Aliases expand this spec past the limit of 1 MB or {MOST_NESTING} levels.")
        else:
            continue
        if anchor:
            anchors[anchor] = tree, own_size, _depth(tree)
        (stack[-1].children if stack else documents).append(tree)
    documents = [tree for tree in documents if not (isinstance(tree, Text) and not tree.value)]
    if not documents:
        raise source.error(0, "The spec is empty. It needs `input` and `layers`.")
    if len(documents) > 1:
        raise documents[1].error("A second YAML document starts here. Keep one spec in a file.")
    return documents[0]


def _start(event: yaml.Event) -> int:
    return event.start_mark.index if event.start_mark else 0


def _depth(tree: Tree) -> int:
    if isinstance(tree, Text):
        return 0
    children = tree.values if isinstance(tree, Items) else [value for _, value in tree.pairs]
    return 1 + max(map(_depth, children), default=0)


def _close(opened: _Open, source: Source) -> Tree:
    at = Text("", source, _start(opened.event))
    for child in opened.children:
        if isinstance(child, Text) and child.in_flow and child.value.count("(") > child.value.count(")"):
            whole = _whole_value(source.line_at(child.start), child.start - source.text.rfind("\n", 0, child.start) - 1)
            raise child.error(f'Inside [] and {{}}, YAML cuts a value at each comma. Put it in quotes: "{whole}"')
    if isinstance(opened.event, yaml.SequenceStartEvent):
        return Items(opened.children, at)
    pairs: dict[str, tuple[Text, Tree]] = {}
    for key, value in zip(opened.children[::2], opened.children[1::2]):
        if not isinstance(key, Text):
            raise key.error("A key must be a name, not a list or a mapping.")
        if key.value in pairs:
            first = source.line_number(pairs[key.value][0].start)
            raise key.error(f"'{key.value}' is repeated: it is already on line {first}. Remove or rename one.")
        pairs[key.value] = key, value
    return Entries(list(pairs.values()), at)


def _whole_value(line: str, start: int) -> str:
    """From `start` to the comma or bracket that really ends the value."""
    depth = 0
    for end, character in enumerate(line[start:], start):
        if character in "([":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if depth < 0 or (depth == 0 and character == ","):
            return line[start:end].strip()
    return line[start:].strip()


def with_equals(call: str) -> str:
    """`conv(8, k: 3)` as `conv(8, k=3)`."""
    head, bracket, rest = call.partition("(")
    return head + bracket + re.sub(r"(\w)\s*:\s*", r"\1=", rest)


def _explain(error: yaml.MarkedYAMLError, source: Source, position: int) -> str:
    line = source.line_at(position)[:1000]
    column = position - source.text.rfind("\n", 0, position) - 1
    before = line[:column]
    if "nesting depth" in (error.problem or ""):
        return f"This is nested past the limit of {MOST_NESTING} levels."
    if line.startswith("```"):
        return "This is a Markdown fence, not YAML. Remove the ``` lines."
    if (odd := source.text.find("\xa0", 0, position + 1)) >= 0:
        return f"This is not valid YAML. Line {source.line_number(odd)} has a no-break space: retype it as a plain one."
    if "\t" in line[: len(line) - len(line.lstrip("- \t"))]:
        return "YAML does not allow tabs for indentation. Use spaces."
    if line[column : column + 1] == ":" and before.count("(") > before.count(")"):
        return f"Arguments are written with '=', not ':'. Write: {with_equals(line.strip())}"
    if line[column : column + 1] == "[" and re.search(r"\w$", before):
        start = column
        while start and (
            line[start - 1] not in ",:[{" or line[start:column].count(")") > line[start:column].count("(")
        ):
            start -= 1
        return f'Inside [] and {{}}, YAML rejects an index. Put the value in quotes: "{_whole_value(line, start)}"'
    advice = "Check the indentation, and put text that holds ': ' in quotes."
    if error.context_mark and "flow" in (error.context or ""):
        advice = f"Check the bracket that opens on line {error.context_mark.line + 1}."
    return f"This is not valid YAML: {error.problem}. {advice}"
