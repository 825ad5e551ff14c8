"""Layers grouped by their dotted names, and folded for reading."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod

from convcost.analysis.layers import Layer
from convcost.analysis.receptive_field import ReceptiveField
from convcost.errors import ConvcostError
from convcost.numbers.exact import Number, ceil_div, is_plain, surely

SCREENFUL = 44  # rows


class Block:
    """Layers that are shown as one row. `level` is how many parts of their names they share."""

    def __init__(self, name: str, layers: Sequence[Layer], level: int = 0) -> None:
        self.name = name
        self.layers = layers
        self.level = level

    @cached_property
    def params(self) -> Number:
        return sum([layer.params for layer in self.layers])

    @cached_property
    def macs(self) -> Number:
        return sum([layer.macs for layer in self.layers])

    @property
    def milliseconds(self) -> float:
        return sum(layer.time.milliseconds for layer in self.layers if layer.time)

    @property
    def bound(self) -> str:
        """What most of its time waits for."""
        waits: Counter[str] = Counter()
        for time in (layer.time for layer in self.layers if layer.time):
            waits[time.bound] += time.milliseconds
        return max(waits, key=waits.__getitem__, default="")

    @cached_property
    def last(self) -> Layer:
        """The layer whose shape and field stand for the block: a closing flatten would hide both."""
        real = (layer for layer in reversed(self.layers) if not layer.node.op.only_rearranges)
        return next((layer for layer in real if layer.has_run), self.layers[-1])

    @cached_property
    def field(self) -> ReceptiveField:
        """That of its last layer, unless a layer before it has a wider one, as before a global pool."""
        last = self.last.field
        if not self.children or last.lost or last.meets_every_position:
            return last
        every = self.layers[0].analyses.fields.layers
        own = [every[layer.place] for layer in self.layers if layer.place is not None and not layer.node.op.is_view]
        local = [field for field in own if field.size]
        if not local:
            return last
        areas = [prod(field.size or ()) for field in reversed(local)]
        widest = local[-1 - areas.index(max(areas))] if type(sum(areas)) is int else local[-1]
        return widest._replace(global_through=widest.global_through or last.global_through)

    @cached_property
    def main(self) -> Layer:
        """The first layer that is more than an activation, a norm or a view."""
        return next((layer for layer in self.layers if not layer.node.op.is_minor), self.layers[0])

    @cached_property
    def children(self) -> list["Block"]:
        """The rows that it opens into, with minor layers folded away. Empty if it is one row."""
        if len(self.layers) == 1:
            return []
        level = self.level + 1
        while len(parts := at_depth(self.layers, level)) == 1:
            if all(layer.name.count(".") < level for layer in self.layers):
                return []
            level += 1
        rows = _fold_minor(parts)
        if len(rows) > 1 and rows[0].main.node.op.is_minor and not rows[1].children and _feeds(rows[0], rows[1]):
            rows[:2] = [_joined(rows[1].name, rows[:2])]  # a flatten, a pad or a norm before its layer
        return rows if len(rows) > 1 else rows[0].children

    def leaves(self) -> Iterator["Block"]:
        waiting = [self]
        while waiting:
            block = waiting.pop()
            waiting += reversed(block.children)
            if not block.children:
                yield block


class _Row(Block):
    """A layer with the minor ones that follow it, or a run of blocks: it does not open."""

    children: list[Block] = []  # noqa: RUF012


def at_depth(layers: Sequence[Layer], depth: int) -> list[Block]:
    """One block for each distinct name, when names are cut to `depth` parts."""
    groups: dict[str, list[Layer]] = {}
    for layer in layers:
        groups.setdefault(".".join(layer.node.name.split(".", depth)[:depth]), []).append(layer)
    return [Block(name, members, depth) for name, members in groups.items()]


def most_expensive(layers: Sequence[Layer], count: int, depth: int | None = None) -> list[tuple[int, Block]]:
    """By MACs, each with its rank. Those that tie share a rank, and none that ties with the last is left out."""
    blocks = at_depth(layers, depth) if depth else [Block(layer.name, [layer]) for layer in layers]
    if not is_plain(*(block.macs for block in blocks)):
        raise ConvcostError("--top needs numbers to rank by. Leave out --symbolic.")
    ranked: list[tuple[int, Block]] = []
    for place, block in enumerate(sorted((each for each in blocks if each.macs), key=lambda each: -each.macs), 1):
        rank = ranked[-1][0] if ranked and ranked[-1][1].macs == block.macs else place
        if rank > count:
            break
        ranked.append((rank, block))
    return ranked


def top_blocks(layers: Sequence[Layer]) -> list[Block]:
    return _fold_minor(at_depth(layers, 1))


def main_blocks(blocks: list[Block]) -> list[Block]:
    """The top blocks, opened while there are few, as in a model of only `features` and `classifier`."""
    while sum(not surely(block.macs == 0) for block in blocks) < 4 and any(block.children for block in blocks):
        blocks = [child for block in blocks for child in block.children or [block]]
    return blocks


def leaf_blocks(top: list[Block]) -> list[Block]:
    return [leaf for block in top for leaf in block.leaves()]


def refolded(blocks: list[Block]) -> list[Block]:
    """For lining two designs up. A norm joins the block before it, even if that has become a group in one of them."""
    return _fold_minor(blocks, into_groups=True)


def blamable_blocks(top: list[Block]) -> list[Block]:
    """Each has the weights of one layer only, so that a change is never put down to the layer beside it."""
    parts: list[Block] = []
    for leaf in refolded(leaf_blocks(top)):
        runs: list[list[Layer]] = [[]]
        for layer in leaf.layers:
            if _is_blamable(layer, leaf) and any(_is_blamable(earlier, leaf) for earlier in runs[-1]):
                runs.append([])
            runs[-1].append(layer)
        parts += [_Row(leaf.name if any(each is leaf.main for each in run) else run[0].name, run) for run in runs]
    return parts


def _is_blamable(layer: Layer, leaf: Block) -> bool:
    return bool(layer.new_parameters) or layer is leaf.main


def _fold_minor(blocks: list[Block], into_groups: bool = False) -> list[Block]:
    runs: list[list[Block]] = []
    made: set[object] = set()
    for block in blocks:
        if not (runs and _only_follows(block, made) and (into_groups or not runs[-1][0].children)):
            runs.append([])
            made = set()
        runs[-1].append(block)
        made.update(tensor for layer in block.layers for tensor in layer.node.outputs)
    return [_joined(run[0].name, run) if len(run) > 1 else run[0] for run in runs]


def _only_follows(block: Block, made: set[object]) -> bool:
    """Whether it is all minor ops on what the row before it made."""
    if not all(layer.node.op.is_minor for layer in block.layers):
        return False
    own = {tensor for layer in block.layers for tensor in layer.node.outputs}
    return all(t.is_constant or t in made or t in own for layer in block.layers for t in layer.node.inputs)


def _feeds(first: Block, second: Block) -> bool:
    return not set(first.layers[-1].node.outputs).isdisjoint(second.layers[0].node.inputs[:1])


def _joined(name: str, blocks: Sequence[Block]) -> Block:
    return _Row(name, [layer for block in blocks for layer in block.layers])


def outline(top: list[Block], most: int = SCREENFUL) -> list[tuple[Block, list[Block]]]:
    """Rows in reading order, each with the opened blocks that it sits in. An opened block is not a row."""
    top = in_runs(top, most)
    opened: dict[Block, list[Block]] = {}
    total = sum(block.macs for block in top)
    rows, frontier = len(top), top
    while frontier := [block for block in frontier if block.children]:
        if rows + sum(len(block.children) for block in frontier) > most:
            # Too many to open alike, so open only those that would hide most of the cost.
            heavy = [block for block in frontier if is_plain(total) and 2 * block.macs > total]
            frontier = heavy if most - rows >= 8 else []
        for block in frontier:
            opened[block] = in_runs(block.children, most - rows)
            rows += len(opened[block])
        frontier = [child for block in frontier for child in opened[block]]
    return list(_flatten(top, opened, []))


def _flatten(
    blocks: list[Block], opened: dict[Block, list[Block]], parents: list[Block]
) -> Iterator[tuple[Block, list[Block]]]:
    for block in blocks:
        if block in opened:
            yield from _flatten(opened[block], opened, [*parents, block])
        else:
            yield block, parents


def in_runs(blocks: list[Block], most: int) -> list[Block]:
    """At most `most` rows, by joining neighbours."""
    if len(blocks) <= most:
        return blocks
    length = ceil_div(len(blocks), most)
    runs = [blocks[start : start + length] for start in range(0, len(blocks), length)]
    return [_joined(f"{run[0].name} to {run[-1].name.rpartition('.')[2]}", run) if run[1:] else run[0] for run in runs]
