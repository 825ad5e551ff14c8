"""Where a model's cost sits, in words."""

from collections import Counter

from convcost import phrases
from convcost.analysis.blocks import main_blocks
from convcost.analysis.layers import UNUSED, Layer
from convcost.dims import is_plain
from convcost.ops import Attention, Conv, MatMul
from convcost.phrases import share_in_words
from convcost.report import Report


def family(layer: Layer) -> str:
    op = layer.node.op
    if isinstance(op, Conv):
        if op.transposed:
            return "transposed convolution"
        if op.groups > 1 and op.groups == op.channels(layer.node)[0]:
            return "depthwise convolution"
        return "pointwise convolution" if set(op.kernel) == {1} else "convolution"
    if isinstance(op, MatMul):
        return "dense layer" if any(tensor.parameters for tensor in layer.node.inputs[:2]) else "matrix product"
    return "attention layer" if isinstance(op, Attention) else "recurrent layer" if layer.macs else ""


def insights(report: Report) -> list[str]:
    if not is_plain(report.params, report.macs) or not report.macs:
        return []
    sentences = _by_family(report)
    blocks = main_blocks(report.blocks)
    dearest = max(blocks, key=lambda block: block.macs)
    if len(blocks) > 2 and dearest.macs > max(block.macs for block in blocks if block is not dearest):
        sentences.append(
            f"The dearest block is {dearest.name}, with {share_in_words(dearest.macs, report.macs)} of the MACs."
        )
    if idle := sum(layer.params for layer in report.layers if layer.node.op is UNUSED):
        sentences.append(f"{phrases.exact(idle)} of the parameters did not run.")
    return sentences


def _by_family(report: Report) -> list[str]:
    counts: Counter[str] = Counter()
    params: Counter[str] = Counter()
    macs: Counter[str] = Counter()
    for layer in report.layers:
        if layer.macs and is_plain(layer.macs, layer.params):
            name = family(layer)
            counts[name] += 1
            params[name] += layer.params
            macs[name] += layer.macs
    if len(counts) < 2 or not report.params:
        return []
    sentences = []
    for name in dict.fromkeys([params.most_common(1)[0][0], macs.most_common(1)[0][0]]):
        other = "spatial " * (name == "convolution" and any(each.endswith(" convolution") for each in counts))
        subject = f"{other}{name} holds" if counts[name] == 1 else f"{phrases.counted(counts[name], other + name)} hold"
        weights = f"{share_in_words(params[name], report.params)} of the parameters ({phrases.exact(params[name])})"
        sentences.append(f"The {subject} {weights} and {share_in_words(macs[name], report.macs)} of the MACs.")
    return sentences
