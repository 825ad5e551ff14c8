"""The one parser that gives spec text its meaning. An expression compiles to a function of its scope."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from convcost.errors import ConvcostError, suggestion
from convcost.numbers.exact import Undecided
from convcost.readers.spec import values
from convcost.readers.spec.catalog import find_builtin
from convcost.readers.spec.scope import Scope
from convcost.readers.spec.source import MOST_NESTING, SpecError, Text
from convcost.readers.spec.values import Value, ValueList

_TOKEN = re.compile(
    r"""(?P<sizes>\d+(?:[xX]\d+|\s*×\s*\d+)+(?![\w.]))
      | (?P<number>(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
      | (?P<name>\w+)
      | (?P<word>"[^"]*"|'[^']*')
      | (?P<symbol>->|\*\*|//|[=!<>]=|\S)""",
    re.VERBOSE,
)
_TOKEN_OR_FILE = r"(?x)(?P<file>(?<![\w./\\-])[\w./\\-]{1,255}\.(?i:ya?ml)\b)|" + _TOKEN.pattern  # seldom needed
_SPELLINGS = {"→": "->", "×": "*", "−": "-"}
_BOOLEANS = {"true": True, "false": False}
KEYWORDS = frozenset({"and", "or", "not", "if", "else", "true", "false"})

_CHOICE, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN = range(8)
_LEVELS = {
    "or": _OR,
    "and": _AND,
    **dict.fromkeys(values.COMPARISONS, _COMPARISON),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "//", "%"), _PRODUCT),
}

# These may work on exact fractions, which takes far longer than looking up a name.
_SLOW_TOKENS = {**dict.fromkeys(values.ARITHMETIC, 10), **dict.fromkeys(("^", "**", *values.FUNCTIONS), 25)}


Expression = Callable[[Scope], Value]


class Token(NamedTuple):
    kind: str
    text: str
    offset: int


def place(error: Exception, text: Text, offset: int, context: str = "") -> Exception:
    """Give an error its place in the spec, once."""
    if isinstance(error, SpecError):
        return error
    if isinstance(error, Undecided):
        message = f"This cannot be decided while {error} is symbolic. Give it a value."
        return text.error(context + message, offset)
    return text.error(context + str(error), offset)


class Parser:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.tokens = [
            Token(match.lastgroup or "", _SPELLINGS.get(match[0], match[0]), match.start())
            for match in re.finditer(_TOKEN_OR_FILE if ".y" in text.value.lower() else _TOKEN, text.value)
        ]
        self.tokens += [Token("end", "", len(text.value))] * 2
        self.at = 0
        self.next = self.tokens[0]
        self.names: set[str] = set()
        self.work = 0  # of evaluating what has been parsed so far
        self.may_fail = False  # an expression so far may raise an error that points into this text
        self._depth = 0

    def take(self) -> Token:
        token = self.next
        if token.kind != "end":
            self.at += 1
            self.work += _SLOW_TOKENS.get(token.text, 1)
            self.next = self.tokens[self.at]
        return token

    def skip(self, text: str) -> bool:
        if self.next.text != text:
            return False
        self.take()
        return True

    def unexpected(self, wanted: str, advice: str = "") -> SpecError:
        found = f"found '{self.next.text[:40]}'" if self.next.text else "the text ends"
        advice = advice or {"=": "To compare, write ==.", "#": "Put a space before a comment's #."}.get(
            self.next.text, ""
        )
        return self.text.error(f"Expected {wanted}, but {found}. {advice}".rstrip(), self.next.offset)

    def expect(self, text: str, wanted: str = "") -> None:
        if not self.skip(text):
            raise self.unexpected(wanted or f"'{text}'")

    def name(self, wanted: str) -> Token:
        if self.next.kind != "name" or self.next.text in KEYWORDS:
            raise self.unexpected(wanted)
        return self.take()

    def finish(self, wanted: str = "an operator or the end", advice: str = "") -> None:
        if self.next.kind != "end":
            raise self.unexpected(wanted, advice)

    def separated(self, closing: str) -> Iterator[None]:
        """Yields before each comma-separated item, up to the closing bracket."""
        while not self.skip(closing):
            yield
            if self.next.text != closing:
                self.expect(",", f"',' or '{closing}'")

    def expression(self, level: int = _CHOICE) -> Expression:
        if self.tokens[self.at + 1].text in (",", ")"):  # most arguments are one number or one name
            return self._atom()
        self._depth += 1
        if self._depth > MOST_NESTING + 1:
            raise self.text.error(f"This is nested past the limit of {MOST_NESTING} levels.", self.next.offset)
        left = self._prefixed(level)
        while _LEVELS.get(self.next.text, -1) >= level:
            left = self._chain(left, _LEVELS[self.next.text])
        if level == _CHOICE and self.next.text == "if":
            left = self._choice(left)
        self._depth -= 1
        return left

    def condition(self) -> Expression:
        offset = self.next.offset
        return self._applying(values.truth, offset, self.expression(_OR))

    def _choice(self, chosen: Expression) -> Expression:
        self.take()
        condition = self.condition()
        self.expect("else", "'else', as in `a if c else b`")
        other = self.expression()
        return lambda scope: chosen(scope) if condition(scope) else other(scope)

    def _chain(self, first: Expression, level: int) -> Expression:
        """Operators of one precedence, in a loop: a long sum must not nest."""
        rest = []
        while _LEVELS.get(self.next.text) == level:
            rest.append((self.take(), self.expression(level + 1)))
        text, self.may_fail = self.text, True

        def evaluate(scope: Scope) -> Value:
            value = first(scope)
            try:
                for token, operand in rest:
                    if level >= _SUM:
                        value = values.calculate(token.text, value, operand(scope))
                    elif level == _COMPARISON:
                        left, value = value, operand(scope)
                        if not values.compare(token.text, left, value):
                            return False
                    elif values.truth(value) == (level == _OR):
                        return value
                    else:
                        value = operand(scope)
            except (ConvcostError, Undecided) as error:
                raise place(error, text, token.offset) from None
            return True if level == _COMPARISON else value

        return evaluate

    def _applying(self, function: Callable[..., Value], offset: int, *operands: Expression) -> Expression:
        text, self.may_fail = self.text, True

        def evaluate(scope: Scope) -> Value:
            try:
                return function(*[operand(scope) for operand in operands])
            except (ConvcostError, Undecided) as error:
                raise place(error, text, offset) from None

        return evaluate

    def _prefixed(self, level: int) -> Expression:
        token = self.next
        if token.text == "not" and level <= _NOT:
            self.take()
            return self._applying(lambda value: not values.truth(value), token.offset, self.expression(_NOT))
        if token.text in ("-", "+"):
            self.take()
            return self._applying(lambda v: values.calculate(token.text, 0, v), token.offset, self.expression(_SIGN))
        base = self._suffixed(self._atom())
        if self.next.text in ("^", "**"):
            offset = self.take().offset
            return self._applying(lambda a, b: values.calculate("^", a, b), offset, base, self.expression(_SIGN))
        return base

    def _suffixed(self, value: Expression) -> Expression:
        for _ in range(MOST_NESTING):
            offset = self.next.offset
            if self.skip("["):
                value = self._applying(values.item, offset, value, self.expression())
                self.expect("]")
            elif self.skip("."):
                name = self.name("an attribute").text
                if name not in values.ATTRIBUTES:
                    advice = suggestion(name, values.ATTRIBUTES, "It has .channels, .height, .width and .size.")
                    raise self.text.error(f"A tensor has no '.{name}'.{advice}", offset + 1)
                value = self._applying(values.attribute, offset, value, _constant(name))
            else:
                return value
        raise self.text.error(f"This is nested past the limit of {MOST_NESTING} levels.", offset)

    def _atom(self) -> Expression:
        token = self.next
        if token.kind in ("number", "sizes"):
            self.take()
            try:
                if token.kind == "number":
                    return _constant(values.decimal(token.text))
                return _constant(_sizes(*map(values.decimal, re.findall(r"\d+", token.text))))
            except ConvcostError as error:
                raise place(error, self.text, token.offset) from None
        if token.kind in ("word", "file"):
            return _constant(self.take().text[1:-1] if token.kind == "word" else self.take().text)
        if token.text.lower() in _BOOLEANS:
            return _constant(_BOOLEANS[self.take().text.lower()])
        if self.skip("["):
            items = [self.expression() for _ in self.separated("]")]
            return self._applying(lambda *listed: ValueList(listed), token.offset, *items)
        if self.skip("("):
            items = [self.expression()]
            if not self.skip(","):
                self.expect(")")
                return items[0]
            items += [self.expression() for _ in self.separated(")")]
            return self._applying(_sizes, token.offset, *items)
        self.name("a value")
        return self._function(token) if self.skip("(") else self._path(token)

    def tensor(self, first: Token) -> Expression:
        """At the start of a step: `backbone.layer2` or `skips[0]`."""
        return self._suffixed(self._path(first))

    def _path(self, first: Token) -> Expression:
        lookup, path, offset = self._lookup(first), [first.text], self.next.offset + 1
        while self.next.text == "." and self.tokens[self.at + 1].text not in values.ATTRIBUTES:
            self.take()
            path.append(self.name("a label inside it").text)
        if len(path) == 1:
            return lookup
        return self._applying(lambda _, scope: scope.part(path), offset, lookup, lambda scope: scope)

    def _function(self, token: Token) -> Expression:
        if token.text not in values.FUNCTIONS:
            advice = "A layer cannot be called inside an argument: give it a step and a label, or wrap it in a block."
            if token.text in ("int", "sqrt", "len", "make_divisible"):
                advice = f"The functions are {', '.join(values.FUNCTIONS)}."
            message = f"'{token.text}' is not a function.{suggestion(token.text, values.FUNCTIONS, advice)}"
            raise self.text.error(message, token.offset)
        arguments = [self.expression() for _ in self.separated(")")]
        _, fewest, most = values.FUNCTIONS[token.text]
        if not fewest <= len(arguments) <= most:
            wanted = "1 argument" if most == 1 else f"{fewest} to {most} arguments"
            raise self.text.error(f"{token.text} takes {wanted}, but got {len(arguments)}.", token.offset)
        return self._applying(values.apply, token.offset, _constant(token.text), *arguments)

    def _lookup(self, token: Token) -> Expression:
        text, name = self.text, token.text
        self.names.add(name)
        self.may_fail |= name not in values.WORDS

        def evaluate(scope: Scope) -> Value:
            try:
                return scope[name]
            except KeyError:
                if find_builtin(name) and not scope.is_later_label(name):  # a word, for `include`
                    return name
                raise text.error(scope.explain_unknown(name), token.offset) from None

        return evaluate


def _constant(value: Value) -> Expression:
    return lambda scope: value


def _sizes(*sizes: Value) -> tuple[Value, ...]:
    if len(sizes) > 4:
        raise ConvcostError("Per-axis sizes have at most 4 numbers. For a list, write [a, b, ...].")
    return tuple(map(values.number, sizes))
