"""The blocks that changed between two versions of a model."""

from typing import Any, NamedTuple

from convcost.analysis.matching import match, without_numbering
from convcost.commands.check.snapshot import BlockRecord


class Change(NamedTuple):
    old: BlockRecord | None
    new: BlockRecord | None

    @property
    def name(self) -> str:
        return (self.new or self.old).name  # type: ignore[union-attr]

    @property
    def kind(self) -> str:
        if self.old is None or self.new is None:
            return "added" if self.new else "removed"
        is_same = self.old.fingerprint[1:] == self.new.fingerprint[1:]
        return "renamed" if is_same and self.old.name != self.new.name else "changed"

    def growth(self, figure: str) -> int:
        return getattr(self.new, figure, 0) - getattr(self.old, figure, 0)

    def to_dict(self) -> dict[str, Any]:
        head = {"name": self.name, "change": self.kind, "was": self.old and self.old.name}
        return head | {"params": self.growth("params"), "macs": self.growth("macs")}


def changes_between(old: list[BlockRecord], new: list[BlockRecord], grown: set[str]) -> list[Change]:
    """Largest first. `grown` are the names of the limits on the figures that got worse."""
    pairs = match([block.fingerprint for block in old], [block.fingerprint for block in new])
    matched = [Change(None if i is None else old[i], None if j is None else new[j]) for i, j in pairs]
    changes = _without_group_renames([change for change in matched if not _is_unchanged(change)])
    if not changes and "min_receptive_field" in grown:  # as after a change of dilation: name where the fields part
        changes = [c for c in matched if c.old and c.new and c.old.field != c.new.field][:1]
    order = ("params", "macs") if "params" in grown and "macs" not in grown else ("macs", "params")
    sign = 1 if sum(change.growth(order[0]) for change in changes) >= 0 else -1
    return sorted(changes, key=lambda change: [-sign * change.growth(figure) for figure in order])


def _without_group_renames(changes: list[Change]) -> list[Change]:
    """Renaming a group renames every layer in it: report the group, once."""
    kept: dict[object, Change] = {}
    for change in changes:
        if change.kind == "renamed" and change.old and change.new:
            old, new = change.old.name.split("."), change.new.name.split(".")
            while len(old) > 1 and len(new) > 1 and old[-1] == new[-1]:
                del old[-1], new[-1]
            change = Change(change.old._replace(name=".".join(old)), change.new._replace(name=".".join(new)))
        kept.setdefault((change.name, change.kind), change)
    return list(kept.values())


def _is_unchanged(change: Change) -> bool:
    """Numbers in a name shift when a layer is inserted before it, which is not a change of its own."""
    if change.old is None or change.new is None or change.old.fingerprint[1:] != change.new.fingerprint[1:]:
        return False
    return without_numbering(change.old.name) == without_numbering(change.new.name)
