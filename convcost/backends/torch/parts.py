"""The modules that torch lacks. `build` runs them, and `export` copies their text, so each stands alone."""

import math

import torch
import torch.nn.functional as F
from torch import nn


class ChannelNorm(nn.LayerNorm):
    """A layer norm over the channels of a feature map."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        last = input.dim() - 1  # not -1, which torch.onnx writes wrongly
        return super().forward(input.movedim(1, last)).movedim(last, 1)


class ChannelScale(nn.Module):
    """A learned factor for each channel."""

    def __init__(self, channels: int, spatial_axes: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.shape = (channels,) + (1,) * spatial_axes

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.weight.view(self.shape)


class ChannelEmbedding(nn.Embedding):
    """An embedding whose vectors become the channels."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input).movedim(input.dim(), 1)


class Learned(nn.Module):
    """A learned tensor, repeated for each item of the batch."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(shape) * 0.02)
        self.shape = shape

    def forward(self, batch: int) -> torch.Tensor:
        return self.weight.expand(batch, *self.shape)


class Attend(nn.Module):
    """Attention among all the positions of feature maps."""

    def __init__(self, heads: int, causal: bool = False) -> None:
        super().__init__()
        self.heads = heads
        self.causal = causal

    def split(self, x: torch.Tensor) -> torch.Tensor:
        """To (batch, heads, positions, channels of a head)."""
        tokens = x.flatten(2).transpose(1, 2).contiguous()
        return tokens.unflatten(2, (self.heads, -1)).transpose(1, 2)

    def forward(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
    ) -> torch.Tensor:
        q, k, v = self.split(query), self.split(key), self.split(value)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=self.causal)
        return mixed.transpose(2, 3).reshape(query.shape)


class AttendInWindows(nn.Module):
    """Attention within each window of a feature map of one size, as in Swin.

    `shift` is how far the map has been rolled: what wrapped round is masked.
    `relative` adds a learned bias for each offset between two positions.
    """

    mask: torch.Tensor
    offsets: torch.Tensor

    def __init__(
        self,
        heads: int,
        size: tuple[int, ...],
        window: tuple[int, ...],
        shift: tuple[int, ...] = (),
        relative: bool = False,
    ) -> None:
        super().__init__()
        self.heads, self.size, self.window = heads, size, window
        self.shifted, self.relative = bool(shift), relative
        self.grid = tuple(n // w for n, w in zip(size, window))
        self.tiles = tuple(n for pair in zip(self.grid, window) for n in pair)
        end = 3 + len(self.tiles)
        self.order = (0, *range(3, end, 2), 1, *range(4, end, 2), 2)

        corners = self.points(self.grid) * torch.tensor(window)
        inside = self.points(window)
        seam = torch.tensor(size) - torch.tensor(shift or 0)
        wrapped = corners[:, None] + inside >= seam
        apart = (wrapped[:, :, None] != wrapped[:, None]).any(-1)
        mask = torch.zeros(apart.shape).masked_fill(apart, -math.inf)
        self.register_buffer("mask", mask[:, None], persistent=False)

        spans = [2 * w - 1 for w in window]
        steps = torch.tensor([math.prod(spans[i + 1 :]) for i in range(len(spans))])
        offsets = inside[:, None] - inside + torch.tensor(window) - 1
        self.register_buffer("offsets", (offsets * steps).sum(-1), persistent=False)
        if relative:
            self.weight = nn.Parameter(torch.randn(math.prod(spans), heads) * 0.02)

    @staticmethod
    def points(size: tuple[int, ...]) -> torch.Tensor:
        """The coordinates of each point of a grid."""
        axes = torch.meshgrid(*map(torch.arange, size), indexing="ij")
        return torch.stack(axes, -1).flatten(0, -2)

    def split(self, x: torch.Tensor) -> torch.Tensor:
        """To (batch, windows * heads, positions, channels of a head)."""
        x = x.reshape(x.shape[0], self.heads, -1, *self.tiles).permute(self.order)
        heads = math.prod(self.grid) * self.heads
        return x.contiguous().view(x.shape[0], heads, math.prod(self.window), -1)

    def forward(
        self,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
    ) -> torch.Tensor:
        mask = None
        if self.relative:
            bias = self.weight[self.offsets].permute(2, 0, 1)
            mask = (self.mask + bias).flatten(0, 1)[None]
        elif self.shifted:
            mask = self.mask.repeat(1, self.heads, 1, 1).flatten(0, 1)[None]
        q, k, v = self.split(query), self.split(key), self.split(value)
        x = F.scaled_dot_product_attention(q, k, v, mask)
        x = x.reshape(x.shape[0], *self.grid, self.heads, *self.window, -1)
        back = [self.order.index(axis) for axis in range(len(self.order))]
        x = x.permute(back).clone(memory_format=torch.contiguous_format)
        return x.view(x.shape[0], -1, *self.size)
