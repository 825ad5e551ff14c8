"""`share=`: calls that use the same weights."""

from collections.abc import Hashable

from convcost.errors import ConvcostError
from convcost.graph import Tensor
from convcost.numbers.exact import Shape, concrete, surely
from convcost.readers.spec.scope import Scope
from convcost.readers.spec.values import describe, is_number

Weights = tuple[Tensor, ...]  # of one layer


class Sharing:
    """One call that has `share=`. The first call with a word makes the weights, and later ones take them in turn."""

    def __init__(self, word: str, layers: list[Weights], is_first: bool, outer: "Sharing | None") -> None:
        self.word = word
        self._layers = layers
        self._is_first = is_first
        self._outer = outer  # where new weights come from, if a wider call shares them too
        self._used = 0

    def next_weights(self, fresh: Weights) -> Weights:
        self._used += 1
        if self._is_first:
            self._layers.append(self._outer.next_weights(fresh) if self._outer else fresh)
            return self._layers[-1]
        if self._used > len(self._layers):
            raise ConvcostError(f"This call has more layers with weights than the first share={self.word}.")
        first = self._layers[self._used - 1]
        shapes = [[weight.shape for weight in each] for each in (first, fresh)]
        if _differ(*shapes):
            old, new = (" + ".join(map(describe, each)) for each in shapes)
            raise ConvcostError(f"share={self.word} needs equal weights, but these are {new} and the first were {old}.")
        return first

    def finish(self) -> None:
        if self._used < len(self._layers):
            raise ConvcostError(f"This has fewer layers with weights than the first share={self.word}.")


def _differ(first: list[Shape], second: list[Shape]) -> bool:
    if list(map(len, first)) != list(map(len, second)):
        return True
    return any(surely(a != b) for old, new in zip(first, second) for a, b in zip(old, new))


class SharedWeights:
    def __init__(self, home: Scope) -> None:
        self._home = home
        self._layers: dict[Hashable, list[Weights]] = {}
        self._owners: list[Scope] = []  # kept, so that their ids stay their own

    def start(self, word: str, scope: Scope, copy: int, outer: Sharing | None) -> Sharing:
        """A word holds in its whole spec, but not in one that includes it. `self.word` holds in one call of a block."""
        block = next(inner for inner in scope.chain() if "input" in inner)
        owner = block if word.startswith("self.") else scope.home
        passed = block.get(word)  # a block may take the word as an argument
        if isinstance(passed, str):
            word = passed
        elif is_number(passed):
            word = f"{word} {concrete(passed)}"
        key = (id(owner), word, copy)
        is_first = key not in self._layers
        self._owners.append(owner)  # type: ignore[arg-type]
        return Sharing(word, self._layers.setdefault(key, []), is_first, None if owner is self._home else outer)
