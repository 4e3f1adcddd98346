"""A U-Net of gated convolutions, shaped to learn the most in a given number of operations.

It folds patches into features in place of a full-resolution level. A gate multiplies two filters of
its input, so products such as advection take one block.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models._parts import Backbone, Dimensions
from fieldgen.models.backbones.layers import (
    Convolution,
    CrossAttention,
    from_patches,
    normalise,
    to_patches,
    zeroed,
)


class _Block(nn.Module):
    def __init__(self, width: int, dimensions: Dimensions) -> None:
        super().__init__()
        self.modulation = zeroed(nn.Linear(dimensions.embedding, 2 * width))
        self.convolution = Convolution(width, 2 * width, dimensions.layout.periodic)
        self.output = zeroed(nn.Linear(width, width))

    def forward(self, maps: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.modulation(embedding)[:, None, None].chunk(2, -1)
        values, gates = self.convolution(torch.addcmul(shift, normalise(maps), 1 + scale)).chunk(2, -1)
        # On a CPU, rows this short are vectorised only if they follow one another in memory.
        return maps + self.output(values * functional.silu(gates.contiguous()))


class _Level(nn.Module):
    """Halves the grid, applies blocks before and after the deeper levels, and doubles it again."""

    def __init__(self, inputs: int, width: int, outputs: int, dimensions: Dimensions) -> None:
        super().__init__()
        self.down, self.up = nn.Linear(4 * inputs, width), zeroed(nn.Linear(width, 4 * outputs))
        self.before, self.after = (
            nn.ModuleList(_Block(width, dimensions) for _ in range(dimensions.depth)) for _ in range(2)
        )


class GatedUNet(Backbone):
    """It attends to the context's tokens at its coarsest level."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        widths = dimensions.widths
        self.periodic = dimensions.layout.periodic
        self.levels = nn.ModuleList([_Level(dimensions.inputs, widths[0], dimensions.outputs, dimensions)])
        self.levels.extend(_Level(outer, inner, outer, dimensions) for outer, inner in pairwise(widths))
        self.attention = (
            CrossAttention(widths[-1], dimensions.token_widths[-1]) if dimensions.token_widths else None
        )

    def forward(self, maps: Tensor, embedding: Tensor, tokens: Sequence[Tensor]) -> Tensor:
        return self._descend(0, maps, embedding, tokens)

    def _descend(self, index: int, outer: Tensor, embedding: Tensor, tokens: Sequence[Tensor]) -> Tensor:
        level = self.levels[index]
        assert isinstance(level, _Level)
        maps = level.down(to_patches(outer, 2, self.periodic))
        for block in level.before:
            maps = block(maps, embedding)
        if index + 1 < len(self.levels):
            maps = maps + self._descend(index + 1, maps, embedding, tokens)
        elif self.attention:
            maps = maps + self.attention(maps, tokens[-1])
        for block in level.after:
            maps = block(maps, embedding)
        return from_patches(level.up(maps), 2, outer.shape[1:3])
