"""Random networks with the ops that work along any axis, each written as a spec and as independent torch calls."""

import math

import torch
import torch.nn.functional as F
from random_graphs import Net, per_axis
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel


class TokenNet(Net):
    """Its maps are small, since attention is quadratic. Its fields are not measured."""

    long_sizes = (8, 12, 15)

    def add(self, call, real, linear=None, sources=None, weights=()):
        with sdpa_kernel(SDPBackend.MATH):  # which FlopCounterMode can see into
            return super().add(call, real, lambda *_: torch.ones(1), sources, weights)

    def moves(self):
        own = [name for name in vars(TokenNet) if name.startswith("do_")]
        return own * 2 + ["do_conv", "do_activation", "do_norm", "do_attention"]

    def axis(self):
        return self.random.choice([*range(1, self.rank + 2), -1])

    def do_attention(self):
        channels, sizes, context = self.x.shape[1], self.x.shape[2:], self.random.choice(list(self.real))
        heads = math.gcd(channels, self.random.choice((1, 2, 4)))
        if max(math.prod(sizes), self.real[context][0, 0].numel()) > 600:
            return
        module = nn.MultiheadAttention(
            channels, heads, kdim=self.real[context].shape[1], vdim=self.real[context].shape[1]
        )

        def attend(x, context):
            tokens, others = (each.flatten(2).permute(2, 0, 1) for each in (x, context))
            return module(tokens, others, others)[0].permute(1, 2, 0).reshape(x.shape)

        call = f"attention({heads})" if context == self.last else f"attention({heads}, context={context})"
        self.add(call, attend, sources=[self.last, context], weights=list(module.parameters()))

    def do_attention_in_windows(self):
        channels, window, is_relative = self.x.shape[1], self.pick(1, 2, 3, 4), self.random.random() < 0.5
        heads, shift = math.gcd(channels, 2), [self.random.randrange(size) for size in window]
        module = nn.MultiheadAttention(channels, heads)
        table = [torch.empty(math.prod(2 * size - 1 for size in window), heads)] * is_relative

        def attend(x):
            """It does the same work, on positions in no special order."""
            padded = F.pad(x, [n for size, tile in zip(x.shape[:1:-1], window[::-1]) for n in (0, -size % tile)])
            tokens = padded.movedim(1, -1).reshape(math.prod(window), -1, channels)
            module(tokens, tokens, tokens)
            return x.clone()

        call = f"attention({heads}, window={per_axis(window)}, shift={per_axis(shift)}, relative={is_relative})"
        self.add(call, attend, weights=[*module.parameters(), *table])

    def do_learned(self):
        before, axis, shape = self.last, self.axis(), list(self.x.shape[1:])
        is_token = self.random.random() < 0.5
        if is_token:
            shape[axis - 1 if axis > 0 else axis] = 2
        weight = torch.rand(shape)
        self.add(f"learned({', '.join(map(str, shape))})", lambda x: weight.expand(len(x), *shape), weights=[weight])
        if is_token:
            self.add(
                f"concat({self.last}, {before}, axis={axis})",
                lambda a, b: torch.cat([a, b], axis),
                None,
                [self.last, before],
            )
        else:
            self.add(f"add({before}, {self.last})", torch.add, None, [before, self.last])

    def do_permute(self):
        order = self.random.sample(range(1, self.rank + 2), self.rank + 1)
        self.add(f"permute({', '.join(map(str, order))})", lambda x: x.permute(0, *order))

    def do_reshape(self):
        shape = [*self.random.sample(self.x.shape[1:], self.rank), -1]
        self.add(f"reshape({', '.join(map(str, shape))})", lambda x: x.reshape(len(x), *shape))

    def do_slice_any_axis(self):
        axis = self.axis()
        self.add(f"slice(1, axis={axis})", lambda x: x.narrow(axis, 1, x.shape[axis] - 1))

    def do_gate(self):
        before, axis, (name, function) = (
            self.last,
            self.axis(),
            self.random.choice((("mean", torch.mean), ("max", torch.amax))),
        )
        self.add(f"{name}(axis={axis})", lambda x: function(x, axis, keepdim=True))
        self.add(f"sub({before}, {self.last})", torch.sub, None, [before, self.last])

    def do_softmax(self):
        axis = self.axis()
        self.add(f"softmax(axis={axis})", lambda x: x.softmax(axis))

    def do_matmul(self):
        before, last = self.last, self.rank + 1
        self.add(f"permute({', '.join(map(str, [*range(1, last - 1), last, last - 1]))})", lambda x: x.mT)
        if self.x.shape[-2] > 1:  # torch runs a product over one element as a multiply
            self.add(f"matmul({before}, {self.last})", torch.matmul, None, [before, self.last])
