"""Where a model's cost sits."""

from collections import Counter
from typing import Any, NamedTuple

from convcost.analysis.blocks import main_blocks
from convcost.analysis.costs import Costs
from convcost.numbers import formatting
from convcost.numbers.exact import is_plain
from convcost.numbers.formatting import share_in_words


class Insight(NamedTuple):
    kind: str  # family, block or unused
    subject: str
    params: int
    macs: int
    text: str

    def to_dict(self) -> dict[str, Any]:
        return self._asdict()


def insights(costs: Costs) -> list[Insight]:
    if not is_plain(costs.params, costs.macs) or not costs.macs:
        return []
    found = _by_family(costs)
    blocks = main_blocks(costs.blocks)
    top = max(blocks, key=lambda block: block.macs)
    if len(blocks) > 2 and top.macs > max(block.macs for block in blocks if block is not top):
        text = f"The most expensive block is {top.name}, with {share_in_words(top.macs, costs.macs)} of the MACs."
        found.append(Insight("block", top.name, top.params, top.macs, text))
    if idle := sum(layer.params for layer in costs.layers if not layer.has_run):
        found.append(Insight("unused", "", idle, 0, f"{formatting.exact(idle)} of the parameters did not run."))
    return found


def _by_family(costs: Costs) -> list[Insight]:
    """The kind of layer that holds the most parameters, and the kind with the most MACs."""
    counts: Counter[str] = Counter()
    params: Counter[str] = Counter()
    macs: Counter[str] = Counter()
    for layer in costs.layers:
        if layer.macs and is_plain(layer.macs, layer.params):
            family = layer.node.op.family(layer.node)
            counts[family] += 1
            params[family] += layer.params
            macs[family] += layer.macs
    if len(counts) < 2 or not costs.params:
        return []
    found = []
    for family in dict.fromkeys([params.most_common(1)[0][0], macs.most_common(1)[0][0]]):
        noun = family
        if family == "convolution" and any(each.endswith(" convolution") for each in counts):
            noun = "spatial convolution"
        subject = f"{noun} holds" if counts[family] == 1 else f"{formatting.counted(counts[family], noun)} hold"
        weights = (
            f"{share_in_words(params[family], costs.params)} of the parameters ({formatting.exact(params[family])})"
        )
        text = f"The {subject} {weights} and {share_in_words(macs[family], costs.macs)} of the MACs."
        found.append(Insight("family", family, params[family], macs[family], text))
    return found
