"""The two learned readers of Xu et al. (arXiv 2610.13690). Both encode each field at every level."""

from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models._parts import Dimensions, Reader
from fieldgen.models.backbones.layers import (
    PLACE_FEATURES,
    Convolution,
    CrossAttention,
    to_patches,
    with_places,
)

_MOST_TOKENS_A_SIDE = 8


class _Level(nn.Module):
    """Folds patches of `stride` cells a side into features, and convolves."""

    def __init__(self, inputs: int, width: int, stride: int, periodic: bool) -> None:
        super().__init__()
        self.stride, self.periodic = stride, periodic
        self.down = nn.Linear(stride**2 * inputs, width) if stride > 1 else nn.Identity()
        self.convolution = Convolution(width if stride > 1 else inputs, width, periodic)

    def forward(self, maps: Tensor) -> Tensor:
        return functional.silu(self.convolution(self.down(to_patches(maps, self.stride, self.periodic))))


def _levels(dimensions: Dimensions) -> list[_Level]:
    layout, widths = dimensions.layout, dimensions.widths
    deeper = (_Level(outer, inner, 2, layout.periodic) for outer, inner in pairwise(widths))
    return [_Level(layout.channels, widths[0], 1, layout.periodic), *deeper]


class MapReader(Reader):
    """ICL DM: pooled fields attend to each other, and the maps' average over the context is the tokens.

    That average is pooled to at most 8×8 tokens a level, which keeps attention linear in the grid's size.
    """

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.periodic = dimensions.layout.periodic
        self.token_widths = tuple(width + PLACE_FEATURES for width in dimensions.widths)
        self.levels = nn.ModuleList(_levels(dimensions))
        self.attention = nn.ModuleList(CrossAttention(width, width) for width in dimensions.widths)

    def forward(self, latents: Tensor, context: Tensor) -> tuple[None, list[Tensor]]:
        maps, tokens = latents.flatten(0, 1).permute(0, 2, 3, 1), []
        for level, attention in zip(self.levels, self.attention, strict=True):
            maps = level(maps)
            pooled = maps.mean((1, 2)).unflatten(0, latents.shape[:2])
            maps = maps + attention(pooled, pooled).flatten(0, 1)[:, None, None]
            tokens.append(self._as_tokens(maps.unflatten(0, latents.shape[:2]).mean(1)))
        return None, tokens

    def _as_tokens(self, average: Tensor) -> Tensor:
        rows, columns = (min(side, _MOST_TOKENS_A_SIDE) for side in average.shape[1:3])
        pooled = functional.adaptive_avg_pool2d(average.permute(0, 3, 1, 2), (rows, columns))
        return with_places(pooled.permute(0, 2, 3, 1), self.periodic).flatten(1, 2)


class SetReader(Reader):
    """Cond DM: one vector for the whole context, from the mean of each level's features."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        self.levels = nn.ModuleList(_levels(dimensions))
        self.features = nn.ModuleList(nn.Linear(width, dimensions.embedding) for width in dimensions.widths)
        self.output = nn.Linear(dimensions.embedding, dimensions.embedding)

    def forward(self, latents: Tensor, context: Tensor) -> tuple[Tensor, list[Tensor]]:
        maps, each_field = latents.flatten(0, 1).permute(0, 2, 3, 1), latents.new_zeros(())
        for level, features in zip(self.levels, self.features, strict=True):
            maps = level(maps)
            each_field = each_field + features(maps.mean((1, 2)))
        return self.output(functional.silu(each_field).unflatten(0, latents.shape[:2]).mean(1)), []
