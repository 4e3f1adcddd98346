"""A transformer over patches. In each block a field's patches attend to each other and to the context."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from fieldgen.models._parts import Backbone, Dimensions
from fieldgen.models.backbones.layers import (
    PLACE_FEATURES,
    Convolution,
    Modulation,
    from_patches,
    normalise,
    to_patches,
    with_places,
    zeroed,
)

_HEAD_WIDTH = 16


def head_shape(width: int) -> tuple[int, int]:
    """How many heads a block has, and how wide each is."""
    return max(1, width // _HEAD_WIDTH), _HEAD_WIDTH


def to_heads(features: Tensor, heads: int) -> Tensor:
    """From (..., token, head · feature) to (..., head, token, feature)."""
    return features.unflatten(-1, (heads, -1)).transpose(-2, -3)


def from_heads(features: Tensor) -> Tensor:
    """The inverse of `to_heads`."""
    return features.transpose(-2, -3).flatten(-2)


class PatchTransformer(Backbone):
    """`depth` blocks of the last of `widths`, between two linear layers that span neighbouring patches.

    A block is called with its tokens, their modulated layer norm, and that joined with the context's tokens.
    """

    def __init__(self, block: Callable[[int], nn.Module], dimensions: Dimensions, patch: int = 4) -> None:
        super().__init__()
        self.patch = patch
        width, self.periodic = dimensions.widths[-1], dimensions.layout.periodic
        self.stem = Convolution(dimensions.inputs * patch**2 + PLACE_FEATURES, width, self.periodic)
        self.context = nn.Linear(dimensions.token_widths[-1], width) if dimensions.token_widths else None
        self.blocks = nn.ModuleList(block(width) for _ in range(dimensions.depth))
        self.modulations = nn.ModuleList(
            Modulation(dimensions.embedding, width) for _ in range(dimensions.depth + 1)
        )
        # With no shift, attention alone is an odd function of the field, and is slow to learn a product.
        for modulation in list(self.modulations)[:-1]:
            nn.init.normal_(modulation.get_parameter("linear.bias")[width:])
        self.head = zeroed(Convolution(width, dimensions.outputs * patch**2, self.periodic))

    def forward(self, maps: Tensor, embedding: Tensor, tokens: Sequence[Tensor]) -> Tensor:
        patches = self.stem(with_places(to_patches(maps, self.patch, self.periodic), self.periodic))
        stream = patches.flatten(1, 2)
        context = stream[:, :0]
        if self.context:
            context = normalise(self.context(tokens[-1])).repeat_interleave(len(maps) // len(tokens[-1]), 0)
        for block, modulation in zip(self.blocks, self.modulations, strict=False):
            queries = modulation(normalise(stream), embedding)
            stream = block(stream, queries, torch.cat([queries, context], 1))
        outputs = self.head(self.modulations[-1](stream, embedding).reshape(patches.shape))
        return from_patches(outputs, self.patch, maps.shape[1:3])
