"""`compare`: two or more models side by side, against the first."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from convcost.analysis.blocks import Block, at_depth, blamable_blocks, main_blocks, refolded
from convcost.analysis.matching import Fingerprint, match
from convcost.commands.count import Report, count
from convcost.commands.options import Options, make_options, share_options
from convcost.commands.result import SCHEMA, Result
from convcost.errors import ConvcostError
from convcost.graph import UniqueNames
from convcost.numbers.exact import Number, divide, exported, surely


class MatchedRow(NamedTuple):
    name: str
    blocks: list[Block | None]  # one per model

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "names": [block and block.name for block in self.blocks],
            "params": [block and exported(block.params) for block in self.blocks],
            "macs": [block and exported(block.macs) for block in self.blocks],
            "receptive_field": [block and block.last.field.to_dict() for block in self.blocks],
        }


def reports_of(models: Sequence[Any], names: Sequence[str], options: Options) -> list[Report]:
    """A model that is a report already is not counted again, and is left as it is."""
    names = [names] if isinstance(names, str) else names
    if names and len(names) != len(models):
        raise ConvcostError(f"Give --name once for each model: got {len(names)} for {len(models)} models.")
    uncounted = [model for model in models if not isinstance(model, Report)]
    if len(uncounted) < len(models) and options != make_options():
        raise ConvcostError("A report has been counted already. Give the options to analyze, for each model.")
    counted = (count(*each) for each in share_options(uncounted, options))
    reports = [copy(model) if isinstance(model, Report) else next(counted) for model in models]
    for report, name in zip(reports, names):
        report.model = str(name)
    return reports


class Comparison(Result):
    command = "compare"

    def __init__(self, reports: Sequence[Report], depth: int | None = None) -> None:
        self.models = list(reports)
        self.depth = depth
        names = UniqueNames()
        self.names = [names.claim(report.model) for report in reports]

    @property
    def warnings(self) -> list[str]:
        return [f"{report.model}: {warning}" for report in self.models for warning in report.warnings]

    def all_have(self, key: str) -> bool:
        """Reports that were counted apart may have been asked for different figures."""
        return all(key in report.figures for report in self.models)

    @cached_property
    def rows(self) -> list[MatchedRow]:
        return self._line_up(self.depth)

    def rows_at(self, depth: int | None) -> list[MatchedRow]:
        """The rows for a view, which may ask for a depth of its own."""
        return self.rows if depth in (None, self.depth) else self._line_up(depth)

    def _line_up(self, depth: int | None) -> list[MatchedRow]:
        """The blocks that line up, with those between them. Empty if the models have none in common."""
        if depth:
            return self._matched([at_depth(report.layers, depth) for report in self.models])
        lists = [refolded(main_blocks(report.blocks)) for report in self.models]
        rows = self._matched(lists)
        if not (mixed := _around_a_moved_norm(rows)):
            return rows
        opened = {block: blamable_blocks([block]) for block in mixed}
        return self._matched([[part for block in blocks for part in opened.get(block, [block])] for blocks in lists])

    @staticmethod
    def _matched(lists: list[list[Block]]) -> list[MatchedRow]:
        first, *others = lists
        rows = [MatchedRow(block.name, [block]) for block in first]
        for blocks in others:
            known = [Fingerprint.of(next(block for block in row.blocks if block)) for row in rows]
            identities = [Fingerprint.of(block) for block in blocks]
            pairs = match(known, identities)
            if not _are_related(
                [(known[i], identities[j]) for i, j in pairs if i is not None and j is not None], pairs
            ):
                return []
            absent: list[Block | None] = [None] * len(rows[0].blocks)
            rows = [
                MatchedRow(
                    blocks[j].name if i is None else rows[i].name,  # type: ignore[index]
                    [*(absent if i is None else rows[i].blocks), None if j is None else blocks[j]],
                )
                for i, j in pairs
            ]
        return rows

    def ratios(self, report: Report) -> dict[str, Number | None]:
        """Its totals over those of the first model."""
        first = self.models[0]
        pairs = {"params": (report.params, first.params), "macs": (report.macs, first.macs)}
        return {name: None if surely(b == 0) else divide(a, b) for name, (a, b) in pairs.items()}

    def to_dict(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "models": [report.to_dict() for report in self.models],
            "ratios": [{k: exported(ratio) for k, ratio in self.ratios(report).items()} for report in self.models],
            "rows": [row.to_dict() for row in self.rows],
        }


def _around_a_moved_norm(rows: list[MatchedRow]) -> set[Block]:
    """Where a convolution has become two, its norm now follows the added one. It then needs a row of its own."""

    def norms(block: Block) -> int:
        return sum(layer.node.op.is_minor and bool(layer.new_parameters) for layer in block.layers)

    found: set[Block] = set()
    for row, following in pairwise(rows):
        blocks = list(filter(None, row.blocks))
        is_leaf = not any(block.children for block in blocks)
        if is_leaf and len(set(map(norms, blocks))) > 1 and None in following.blocks:
            found.update(blocks, filter(None, following.blocks))
    return found


def _are_related(matched: list[tuple[Fingerprint, Fingerprint]], pairs: Sequence[object]) -> bool:
    """Whether enough blocks share a name or their costs. Any two networks have a `head` and some pool."""
    alike = sum(a.name == b.name or (a[1:] == b[1:] and a.macs != 0) for a, b in matched)
    return alike > 0 and 3 * alike >= len(pairs)
