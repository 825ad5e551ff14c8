"""Random networks, each written twice: as a spec, and as torch calls that share no code with convcost.

Torch decides every shape. Each step also has a linear twin with positive weights, whose gradient shows the field.
"""

import math
import random
import re

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

ACTIVATIONS = {
    "relu": F.relu,
    "relu6": F.relu6,
    "gelu": F.gelu,
    "silu": F.silu,
    "mish": F.mish,
    "hardswish": F.hardswish,
    "hardsigmoid": F.hardsigmoid,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "abs": torch.abs,
    "identity": torch.clone,
    "leaky_relu(0.2)": F.leaky_relu,
    "dropout(0.1)": torch.clone,
}


def per_axis(values):
    return f"({', '.join(map(str, values))},)"


class Net:
    """`real` and `linear` hold each label's tensor in the network and in its twin."""

    long_sizes = (360, 432, 431)

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rank = self.random.choice((1, 1, 2, 2, 3))
        self.steps = []
        self.params = {}
        self.macs = 0
        self.long_axis = self.random.randrange(self.rank)
        sizes = [self.random.choice((9, 12, 14)) for _ in range(self.rank)]
        sizes[self.long_axis] = self.random.choice(self.long_sizes)
        self.shape = (self.random.choice((1, 2)), self.random.choice((2, 4, 8)), *sizes)
        self.real = {"input": torch.rand(self.shape)}
        self.linear = {"input": torch.ones(self.shape, dtype=torch.float64, requires_grad=True)}
        self.last = "input"
        while len(self.steps) < 6:
            getattr(self, self.random.choice(self.moves()))()
        self.last_local = self.last
        if self.random.random() < 0.4:
            self.head()

    def moves(self):
        own = [name for name in dir(self) if name.startswith("do_")]
        return own + ["do_conv"] * 3 + ["do_merge", "do_up_and_down", "do_norm"]

    def spec(self):
        return f"input: {list(self.shape[1:])}\nlayers:\n" + "".join(f"  - {step}\n" for step in self.steps)

    @property
    def x(self):
        return self.real[self.last]

    def pick(self, *choices):
        return [self.random.choice(choices) for _ in range(self.rank)]

    def layer(self, name, *arguments, **settings):
        return getattr(nn, f"{name}{self.rank}d")(*arguments, **settings).eval()

    def add(self, call, real, linear=None, sources=None, weights=()):
        """Leaves the network as it was if torch refuses the step."""
        sources = sources or [self.last]
        try:
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                result = real(*(self.real[source] for source in sources))
        except (RuntimeError, ValueError):
            return False
        if not 0 < result.numel() < 400_000:
            return False
        twin = (linear or real)(*(self.linear[source] for source in sources))
        if not twin.any():  # on a short axis every tap fell in the padding, and fields ignore borders
            return False
        label = f"s{len(self.steps)}"
        self.steps.append(f"{label}: {sources[0]} -> {call}")
        self.real[label] = result
        self.linear[label] = twin
        self.params[label] = sum(p.numel() for p in (real.parameters() if isinstance(real, nn.Module) else weights))
        self.macs += counter.get_total_flops() // 2
        self.last = label
        return True

    def same_padding(self, kernel, stride, dilation):
        """TensorFlow's definition."""
        pads = []
        for size, k, s, d in zip(self.x.shape[2:], kernel, stride, dilation):
            total = max((math.ceil(size / s) - 1) * s + (k - 1) * d + 1 - size, 0)
            pads = [total // 2, total - total // 2, *pads]
        return pads

    def with_ones(self, module):
        ones = {
            name: torch.full_like(p, "weight" in name, dtype=torch.float64) for name, p in module.named_parameters()
        }
        return lambda x: torch.func.functional_call(module, ones, x)

    def do_conv(self, keeps_size=False, channels=None, stride=None):
        given = self.x.shape[1]
        groups = 1 if channels else self.random.choice((1, 1, given, math.gcd(given, 2)))
        channels = channels or groups * self.random.choice((1, 2) if groups > 2 else (2, 4))
        kernel, dilation = self.pick(1, 2, 3, 3, 5), self.pick(1, 1, 2, 3)
        stride = stride or (self.pick(1) if keeps_size else self.pick(1, 1, 2, 3))
        padding = "same" if keeps_size or self.random.random() < 0.3 else self.pick(0, 1, 2)
        bias = self.random.random() < 0.5
        module = self.layer(
            "Conv", given, channels, kernel, stride, 0 if padding == "same" else padding, dilation, groups, bias
        )
        if padding == "same":
            module = nn.Sequential(self.layer("ZeroPad", self.same_padding(kernel, stride, dilation)), module)
        shown = padding if padding == "same" else per_axis(padding)
        groups = "depthwise" if groups == given else groups
        call = (
            f"conv({channels}, {per_axis(kernel)}, {per_axis(stride)}, {shown}, {per_axis(dilation)}, {groups}, {bias})"
        )
        return self.add(call, module, self.with_ones(module))

    def do_conv_transpose(self):
        kernel, stride, padding, dilation = (
            self.pick(1, 2, 3, 4),
            self.pick(1, 2, 2, 3),
            self.pick(0, 0, 1),
            self.pick(1, 1, 2),
        )
        extra = [self.random.randrange(step) for step in stride]
        groups = self.random.choice((1, math.gcd(self.x.shape[1], 2)))
        module = self.layer(
            "ConvTranspose", self.x.shape[1], 4, kernel, stride, padding, extra, groups, dilation=dilation
        )
        settings = ", ".join(map(per_axis, (kernel, stride, padding, extra, dilation)))
        self.add(f"conv_transpose(4, {settings}, {groups})", module, self.with_ones(module))

    def do_pool(self):
        kernel, stride, rounds_up = self.pick(2, 3, 4), self.pick(1, 2, 3), self.random.random() < 0.5
        padding = [self.random.randint(0, size // 2) for size in kernel]
        if any(size < k for size, k in zip(self.x.shape[2:], kernel)):
            return
        kind = self.random.choice(("Max", "Avg"))
        modules = (self.layer(f"{each}Pool", kernel, stride, padding, ceil_mode=rounds_up) for each in (kind, "Avg"))
        self.add(f"{kind.lower()}pool({', '.join(map(per_axis, (kernel, stride, padding)))}, {rounds_up})", *modules)

    def do_adaptive_pool(self):
        sizes = [max(2, size // self.random.choice((1, 2, 3))) for size in self.x.shape[2:]]
        self.add(f"adaptive_avgpool({per_axis(sizes)})", self.layer("AdaptiveAvgPool", sizes))

    def do_activation(self):
        for name in self.random.sample(list(ACTIVATIONS), 2):
            self.add(name, ACTIVATIONS[name], torch.clone)

    def do_norm(self):
        channels, spread = self.x.shape[1], (1, -1, *[1] * self.rank)
        layer_norm, factor = nn.LayerNorm(channels), torch.ones(channels)

        def mixed(x):
            return x.sum(1, keepdim=True).expand_as(x)

        call, real, linear, weights = self.random.choice(
            [
                ("batchnorm", self.layer("BatchNorm", channels), torch.clone, ()),
                ("instancenorm(affine=true)", self.layer("InstanceNorm", channels, affine=True), torch.clone, ()),
                ("groupnorm(1)", nn.GroupNorm(1, channels), mixed, ()),
                ("lrn(3)", nn.LocalResponseNorm(1), torch.clone, ()),
                ("prelu", nn.PReLU(channels), torch.clone, ()),
                ("softmax", nn.Softmax(1), mixed, ()),
                ("scale", lambda x: x * factor.view(spread), torch.clone, [factor]),
                (
                    "layernorm",
                    lambda x: layer_norm(x.movedim(1, -1)).movedim(-1, 1),
                    mixed,
                    list(layer_norm.parameters()),
                ),
            ]
        )
        self.add(call, real, linear, weights=weights)

    def do_upsample(self, scale=None):
        scale, mode = scale or self.pick(1, 2, 2, 3), self.random.choice(("nearest", "bilinear"))
        torch_mode = mode if mode == "nearest" else ("linear", "bilinear", "trilinear")[self.rank - 1]
        if self.random.random() < 0.5:
            module = nn.Upsample(scale_factor=tuple(map(float, scale)), mode=torch_mode)
            return self.add(f"upsample({per_axis(scale)}, {mode})", module)
        sizes = [size * factor for size, factor in zip(self.x.shape[2:], scale)]
        return self.add(f"upsample(size={per_axis(sizes)}, mode={mode})", nn.Upsample(tuple(sizes), mode=torch_mode))

    def do_pixel_shuffle(self):
        if self.rank == 2:
            kind = self.random.choice(("shuffle", "unshuffle"))
            self.add(f"pixel_{kind}(2)", nn.PixelShuffle(2) if kind == "shuffle" else nn.PixelUnshuffle(2))

    def do_pad(self):
        before, after = self.pick(0, 1, 2), self.pick(0, 1, 3)
        pads = [size for sides in reversed(list(zip(before, after))) for size in sides]
        self.add(f"pad({per_axis(before)}, {per_axis(after)})", lambda x: F.pad(x, pads))

    def do_crop(self, sizes=None):
        sizes = sizes or [max(1, size - self.random.randint(0, 3)) for size in self.x.shape[2:]]
        cuts = [slice((old - new) // 2, (old - new) // 2 + new) for old, new in zip(self.x.shape[2:], sizes)]
        return self.add(f"crop({per_axis(sizes)})", lambda x: x[(..., *cuts)])

    def do_slice(self):
        channels = self.x.shape[1]
        start, stop = self.random.choice(((0, channels // 2), (channels // 2, channels), (1, -1), (-2, 99)))
        self.add(f"slice({start}, {stop})", lambda x: x[:, start:stop])

    def do_shuffle(self):
        self.add("shuffle(2)", nn.ChannelShuffle(2), lambda x: x.unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2))

    def join(self, other):
        kinds = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "concat": lambda a, b: torch.cat([a, b], 1)}
        same_channels = self.real[other].shape[1] == self.x.shape[1]
        kind = self.random.choice(list(kinds)) if same_channels else "concat"
        linear = kinds["concat" if kind == "concat" else "add"]
        self.add(f"{kind}({self.last}, {other})", kinds[kind], linear, [self.last, other])

    def do_merge(self):
        skip = self.last
        if self.do_conv(keeps_size=True, channels=self.x.shape[1]):
            self.join(skip)

    def do_up_and_down(self):
        skip, sizes, factor = self.last, self.x.shape[2:], self.pick(2, 2, 3)
        if self.do_conv(True, self.x.shape[1], factor) and self.do_upsample(factor) and self.do_crop(sizes):
            self.join(skip)

    def ends_in_a_product(self):
        for step in reversed(self.steps):
            label, source, call = re.match(r"(\w+): (\w+) -> (\w+)", step).groups()
            if call in ACTIVATIONS.keys() - {"identity"} or not torch.equal(self.real[label], self.real[source]):
                return call == "mul"
        return False

    def head(self):
        kind = self.random.choice(("avg", "max"))
        if kind == "avg" and self.ends_in_a_product():  # a contraction, which torch does not count
            self.macs += self.x.numel()
        self.add(f"global_{kind}pool", self.layer(f"Adaptive{kind.title()}Pool", 1), torch.clone)
        self.add("flatten", nn.Flatten(), torch.clone)
        self.add("linear(6)", nn.Linear(self.x.shape[1], 6), torch.clone)
        self.add("reshape(2, 3)", lambda x: x.view(-1, 2, 3), torch.clone)

    def field_by_gradient(self):
        """The widest extent along the long axis, over the middle positions. None if they reach a border."""
        axis, output = 2 + self.long_axis, self.linear[self.last_local]
        length = output.shape[axis]
        count = min(72, length // 3)
        extents = [0]
        for position in range((length - count) // 2, (length + count) // 2):
            picked = output.select(axis, position).sum()
            (gradient,) = torch.autograd.grad(picked, self.linear["input"], retain_graph=True)
            seen = (gradient > 1e-9).movedim(axis, 0).flatten(1).any(1).nonzero()
            if len(seen) and (seen[0] < 8 or seen[-1] > self.shape[axis] - 8):
                return None
            extents.append(int(seen[-1] - seen[0]) + 1 if len(seen) else 0)
        return max(extents) or None
