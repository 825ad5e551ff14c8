"""Lines up the blocks of two designs, so that inserting or renaming one does not shift the rest."""

import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from convcost.analysis.blocks import Block
from convcost.numbers.exact import exported

Pair = tuple[int | None, int | None]  # positions in the two lists; None where one has no such block

_MOST_CELLS = 250_000
_NUMBERED = re.compile(r"(^|[._])\d+(?=$|\.)")


class Fingerprint(NamedTuple):
    name: str
    op: str
    shape: Hashable
    params: Hashable
    macs: Hashable

    @classmethod
    def of(cls, block: Block) -> "Fingerprint":
        shape = tuple(map(exported, block.last.output_shape))
        return cls(block.name, block.main.op, shape, exported(block.params), exported(block.macs))


def match(old: Sequence[Fingerprint], new: Sequence[Fingerprint]) -> list[Pair]:
    """Every block of both lists once, in reading order."""
    partner = _align(old, new)
    taken = set(partner.values())
    # A block that moved, or that a list too long to align left over, keeps its name.
    unclaimed = {item.name: i for i, item in enumerate(old) if i not in taken}
    for j, item in enumerate(new):
        if j not in partner and item.name in unclaimed:
            partner[j] = unclaimed[item.name]
            taken.add(partner[j])
    pairs: list[Pair] = []
    shown = 0
    for j in range(len(new)):
        i = partner.get(j)
        if i is not None:
            pairs += [(gone, None) for gone in range(shown, i) if gone not in taken]
            shown = max(shown, i)
        pairs.append((i, j))
    return pairs + [(gone, None) for gone in range(shown, len(old)) if gone not in taken]


def without_numbering(name: str) -> str:
    return _NUMBERED.sub("", name)


def likeness(old: Fingerprint, new: Fingerprint) -> int:
    """0 for unrelated blocks. A numbered name shifts when a layer is inserted, so it says less than equal costs."""
    same_op = old.op == new.op
    by_name = 0
    if old.name == new.name:
        # An unlabelled `conv` is the first of conv, conv_2, ..., so it shifts too.
        is_positional = _NUMBERED.search(old.name) or old.name.endswith(old.op)
        by_name = 12
        if is_positional:
            by_name = 4 if same_op else 0
    if old[1:] == new[1:]:
        return 10 + (by_name if by_name > 4 else by_name // 4)
    if not same_op:
        return by_name
    by_shape = 1 if old.shape == new.shape else 0
    by_params = 2 if old.params and old.params == new.params else 0
    return by_name + 1 + by_shape + by_params


def _align(old: Sequence[Fingerprint], new: Sequence[Fingerprint]) -> dict[int, int]:
    """The old position for each matched new one."""
    # Long lists are trimmed by costs alone, which leaves only the edited stretch to align.
    skipped = 0 if len(old) * len(new) <= _MOST_CELLS else 1
    pairs = list(zip(old, new))
    head = next((n for n, (a, b) in enumerate(pairs) if a[skipped:] != b[skipped:]), len(pairs))
    ends = list(zip(old[head:][::-1], new[head:][::-1]))
    tail = next((n for n, (a, b) in enumerate(ends) if a[skipped:] != b[skipped:]), len(ends))
    partner = {n: n for n in range(head)} | {len(new) - n: len(old) - n for n in range(1, tail + 1)}
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) * len(new) <= _MOST_CELLS:
        partner |= {head + j: head + i for i, j in _best_alignment(old, new)}
    return partner


def _best_alignment(old: Sequence[Fingerprint], new: Sequence[Fingerprint]) -> list[tuple[int, int]]:
    """Needleman and Wunsch's alignment, with free gaps."""
    best = [[0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for i in reversed(range(len(old))):
        row, below = best[i], best[i + 1]
        for j in reversed(range(len(new))):
            row[j] = max(below[j], row[j + 1], below[j + 1] + likeness(old[i], new[j]))
    pairs = []
    i = j = 0
    while i < len(old) and j < len(new):
        score = likeness(old[i], new[j])
        if score and best[i][j] == best[i + 1][j + 1] + score:
            pairs.append((i, j))
            i, j = i + 1, j + 1
        elif best[i][j] == best[i + 1][j]:
            i += 1
        else:
            j += 1
    return pairs
