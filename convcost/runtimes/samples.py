"""Random networks of small layers, for calibration.

A layer costs more inside a network, where its weights have left the cache, than it does alone in a loop. So
layers are timed in place, in networks that mix the common kinds of block at random sizes.
"""

from random import Random

from convcost.graph import Graph
from convcost.readers.request import Request
from convcost.readers.spec.definition import load_spec
from convcost.readers.spec.expand import Expander
from convcost.readers.spec.source import Source

_BLOCKS = """
blocks:
  cb(c, k, s=1, g=1): conv(c, k, s, padding=k//2, groups=g, bias=false) -> batchnorm
  plain(c, k, s, act): conv(c, k, s, padding=k//2) -> act
  normed(c, k, s, act): cb(c, k, s) -> act
  basic(c, k, s, act):
    - main: cb(c, 3, s) -> act -> cb(c, 3)
    - skip: input -> cb(c, 1, s) if s > 1 or input.channels != c
    - add(main, skip) -> act
  neck(c, s, act, inner, g):
    - main: cb(inner, 1) -> act -> cb(inner, 3, s, g) -> act -> cb(c, 1)
    - skip: input -> cb(c, 1, s) if s > 1 or input.channels != c
    - add(main, skip) -> act
  narrow(c, k, s, act): neck(2*c, s, act, divisible(c/2, 8), 1)
  grouped(c, k, s, act, width): neck(c, s, act, divisible(c, width), divisible(c, width) / width)
  excite(act):
    - gate: global_avgpool -> conv(max(4, input.channels // 16), 1) -> act -> conv(input.channels, 1) -> sigmoid
    - mul(input, gate)
  inverted(c, k, s, act, t, se):
    - wide: cb(t*c, 1) -> act -> cb(t*c, k, s, depthwise) -> act
    - excite(act) if se
    - main: cb(c, 1)
    - add(input, main) if s == 1 and input.channels == c
  mixer(c, k, s, act):
    - same: plain(c, 2, 2, identity) if s > 1
    - main: conv(same.channels, 7, padding=3, groups=depthwise) -> groupnorm(1) -> conv(2*c, 1) -> gelu
    - back: conv(same.channels, 1) -> scale
    - add(same, back)
  split(c, k, s, act):
    - both: cb(c, 1, s) -> act
    - left: both -> slice(0, c/2)
    - right: both -> slice(c/2, c) -> cb(c/2, 3, 1, depthwise) -> cb(c/2, 1) -> act
    - concat(left, right) -> shuffle(2)
  dense(c, k, s, act):
    - start: avgpool(2) if s > 1
    - new: batchnorm -> act -> cb(divisible(c/2, 8), 1) -> act -> conv(32, 3, padding=1, bias=false)
    - concat(start, new)
  branches(c, k, s, act, pool):
    - start: maxpool(3, stride=2, padding=1) if s > 1
    - a: start -> normed(divisible(c/4, 8), 1, 1, act) -> normed(divisible(c/2, 8), k, 1, act)
    - b: start -> pool(3, stride=1, padding=1) -> normed(divisible(c/4, 8), 1, 1, act)
    - concat(a, b)
  pooled(c, k, s, act):
    - maxpool(2) if s > 1
    - plain(c, 3, 1, act)
  grown(c, mode): upsample(2, mode) -> plain(c, 1, 1, relu) -> lrn -> conv_transpose(c, 2, stride=2)
"""
# Thirteen in all: a prime, so that the networks left out of the fit are of every kind.
_KINDS = ["plain", "normed", "basic", "narrow", "grouped", "mixer", "split", "dense", "branches", "pooled"]
_KINDS += ["inverted"] * 3
_ACTIVATIONS = ("relu", "relu", "relu", "relu6", "silu", "hardswish")


def sample_network(seed: int, batch: int, widest_dense: int = 4000) -> Graph:
    """Like a real network it repeats one or two kinds of block, so that their code stays in the caches."""
    random = Random(seed)
    kinds = [_KINDS[seed % len(_KINDS)]] * 3 + [random.choice(_KINDS)]
    activation = random.choice(_ACTIVATIONS)
    size = random.choice((160, 192, 224, 224, 256, 288))
    width = 8 * 2 ** random.uniform(0, 3)  # at 112 pixels; it doubles as the side halves
    kernel, stride = random.choice(((3, 2), (3, 2), (3, 2), (7, 2), (7, 2), (4, 4), (3, 1), (11, 4)))
    steps = [f"{random.choice(('plain', 'normed'))}({8 * round(width / 8 + 1)}, {kernel}, {stride}, {activation})"]
    side = size // stride
    while side > 9:
        side //= 2
        channels = width * 112 / side * random.uniform(0.7, 1.3)
        for repeat in range(random.randint(2, 4) if width < 24 else random.randint(1, 3)):
            steps.append(_block(random, random.choice(kinds), channels, 1 if repeat else 2, activation))
    if random.random() < 0.2:
        steps.append(f"grown({8 * random.randint(2, 16)}, {random.choice(('nearest', 'bilinear'))})")
    steps.append("global_avgpool -> flatten")
    if random.random() < 0.3:
        steps.append(f"linear({random.choice((500, 1500, widest_dense))}, repeat=2) -> relu -> dropout")
    steps.append("linear(1000)")
    text = f"input: [3, {size}, {size}]\n{_BLOCKS}layers:\n" + "".join(f"  - {step}\n" for step in steps)
    return Expander(load_spec(Source("sample", text), None), Request((), batch, {})).expand(f"sample {seed}")


def _block(random: Random, kind: str, channels: float, stride: int, activation: str) -> str:
    multiple = {"split": 2, "inverted": 8}.get(kind, 8 if channels < 100 else 32)
    channels = min(1024, multiple * max(1, round(channels * (0.3 if kind == "inverted" else 1) / multiple)))
    kernel = random.choice({"inverted": (3, 5), "branches": (3, 3, 3, 5, "1x7")}.get(kind, (3, 3, 1)))
    extra = {
        "grouped": f", {random.choice((4, 8, 16, 24, 48))}",
        "inverted": f", {random.choice((1, 3, 4, 6, 6))}, {random.random() < 0.5}",
        "branches": f", {random.choice(('maxpool', 'avgpool'))}",
    }.get(kind, "")
    return f"{kind}({channels}, {kernel}, {stride}, {activation}{extra})"
