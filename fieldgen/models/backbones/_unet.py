"""The U-Net that ICL DM, Cond DM and SNO share (Xu et al., arXiv 2610.13690).

Each level has residual blocks on the way down and on the way up, which the embedding modulates. If
the reader makes tokens, the coarsest level attends to the last set, the next to the one before, and so on.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models._parts import Backbone, Dimensions
from fieldgen.models.backbones.layers import (
    PLACE_FEATURES,
    Convolution,
    CrossAttention,
    Modulation,
    from_patches,
    to_patches,
    with_places,
    zeroed,
)


class _GroupNorm(nn.GroupNorm):
    def __init__(self, width: int) -> None:
        super().__init__(math.gcd(width, 32, max(1, width // 4)), width)

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class _Block(nn.Module):
    def __init__(self, width: int, dimensions: Dimensions) -> None:
        super().__init__()
        periodic = dimensions.layout.periodic
        self.first = nn.Sequential(
            _GroupNorm(width), nn.SiLU(), Convolution(width, width, periodic), _GroupNorm(width)
        )
        self.modulation = Modulation(dimensions.embedding, width)
        self.second = zeroed(Convolution(width, width, periodic))

    def forward(self, maps: Tensor, embedding: Tensor) -> Tensor:
        return maps + self.second(functional.silu(self.modulation(self.first(maps), embedding)))


class UNet(Backbone):
    """Unless the family is homogeneous, it is also told each cell's place."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.layout, widths = dimensions.layout, dimensions.widths
        inputs = dimensions.inputs + (0 if self.layout.homogeneous else PLACE_FEATURES)
        self.stem = Convolution(inputs, widths[0], self.layout.periodic)
        self.before, self.after = (
            nn.ModuleList(_Block(width, dimensions) for width in widths for _ in range(dimensions.depth))
            for _ in range(2)
        )
        self.depth = dimensions.depth
        self.down = nn.ModuleList(nn.Linear(4 * outer, inner) for outer, inner in pairwise(widths))
        self.up = nn.ModuleList(nn.Linear(inner, 4 * outer) for outer, inner in pairwise(widths))
        self.join = nn.ModuleList(nn.Linear(2 * width, width) for width in widths[:-1])
        self.attention = nn.ModuleList(map(CrossAttention, widths[::-1], dimensions.token_widths[::-1]))
        self.modulation = Modulation(dimensions.embedding, widths[0])
        self.head = zeroed(Convolution(widths[0], dimensions.outputs, self.layout.periodic))

    def forward(self, maps: Tensor, embedding: Tensor, tokens: Sequence[Tensor]) -> Tensor:
        maps = self.stem(maps if self.layout.homogeneous else with_places(maps, self.layout.periodic))
        return self.head(self.modulation(self._descend(0, maps, embedding, tokens), embedding))

    def _descend(self, level: int, maps: Tensor, embedding: Tensor, tokens: Sequence[Tensor]) -> Tensor:
        blocks, deeper = range(level * self.depth, (level + 1) * self.depth), len(self.down) - level
        for index in blocks:
            maps = self.before[index](maps, embedding)
        if deeper < len(self.attention):
            maps = maps + self.attention[deeper](maps, tokens[-1 - deeper])
        if deeper:
            inner = self.down[level](to_patches(maps, 2, self.layout.periodic))
            inner = self.up[level](self._descend(level + 1, inner, embedding, tokens))
            maps = self.join[level](torch.cat([maps, from_patches(inner, 2, maps.shape[1:3])], -1))
        for index in blocks:
            maps = self.after[index](maps, embedding)
        return maps
