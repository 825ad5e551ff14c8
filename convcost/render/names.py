"""Shortening names so that they can still be told apart."""

import re
from collections.abc import Iterable
from itertools import takewhile

from convcost.render.formats.fitting import width_of

_PIECES = re.compile(r"(?<=[@,./:])")


def cut(text: str, width: int, gap: str = "..") -> str:
    """One name alone keeps its two ends."""
    keep = min(len(text), width) - len(gap)
    whole = text
    while width_of(text) > width and keep > 0:
        text = f"{whole[: keep // 2]}{gap}{whole[len(whole) - (keep - keep // 2) :]}"
        keep -= 1
    return text


def shortened(names: Iterable[str], width: int, gap: str = "..") -> dict[str, str]:
    """By the full name. Those that would look alike keep the part in which they differ."""
    short = {name: cut(name, width, gap) for name in names}
    for looks in (lambda name: name[: width // 2], short.__getitem__):
        alike: dict[str, list[str]] = {}
        for name in short:
            alike.setdefault(looks(name), []).append(name)
        for group in (group for group in alike.values() if group[1:]):
            better = _by_their_difference(group, width, gap)
            short |= {name: better[name] for name in group if width_of(name) > width}
    return short


def _by_their_difference(names: list[str], width: int, gap: str) -> dict[str, str]:
    """`mobilenet_v2@width=0.5,size=128` among other widths is `mobilene..width=0.5..`."""
    for split in (_PIECES.split, list):
        pieces = [split(name) for name in names]
        start = _shared_length(pieces)
        end = _shared_length([each[start:][::-1] for each in pieces])
        after = gap if end else ""
        own = ["".join(each[start : len(each) - end]).rstrip(",./" if end else "") for each in pieces]
        room = width - len(gap + after) - max(map(width_of, own))
        if room >= 0:
            head = "".join(pieces[0][:start])
            lead = head if width_of(head) <= room + len(gap) else cut(head[:room], room, "") + gap
            return {name: lead + middle + after for name, middle in zip(names, own)}
    return {name: cut(name, width, gap) for name in names}


def _shared_length(lists: list[list[str]]) -> int:
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists))))
