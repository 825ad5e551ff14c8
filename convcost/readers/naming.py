"""Names for the nodes of a traced model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from convcost.graph import UniqueNames


class Place(NamedTuple):
    module: str  # its dotted path; empty at the top
    kind: str
    is_alone: bool  # nothing else ran in that call of the module


def name_nodes(places: Sequence[Place], modules: Iterable[str]) -> list[str]:
    """A module that ran one op lends it its name. Other ops are named after their kind, inside their module."""
    groups = {"", *(place.module for place in places if not place.is_alone)}
    for module in {place.module for place in places}:
        while (module := module.rpartition(".")[0]) and module not in groups:
            groups.add(module)
    names = UniqueNames([*modules, *groups])
    lent = set()
    result = []
    for module, kind, _ in places:
        if module in groups:
            result.append(names.claim(f"{module}.{kind}" if module else kind))
        else:
            result.append(names.claim(module) if module in lent else module)
            lent.add(module)
    return result
