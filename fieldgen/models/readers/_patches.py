"""Read a context as the patches of all its fields, so that a backbone can attend to single features."""

from torch import Tensor, nn

from fieldgen.models._parts import Dimensions, Reader
from fieldgen.models.backbones.layers import PLACE_FEATURES, to_patches, with_places

_PATCH = 4


class PatchReader(Reader):
    """Nothing is pooled, so the cost of attention grows with both the context and the grid."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        width = dimensions.widths[-1]
        self.periodic, self.token_widths = dimensions.layout.periodic, (width,)
        self.tokens = nn.Linear(dimensions.layout.channels * _PATCH**2 + PLACE_FEATURES, width)

    def forward(self, latents: Tensor, context: Tensor) -> tuple[None, list[Tensor]]:
        patches = to_patches(latents.flatten(0, 1).permute(0, 2, 3, 1), _PATCH, self.periodic)
        tokens = self.tokens(with_places(patches, self.periodic))
        return None, [tokens.reshape(len(latents), -1, tokens.shape[-1])]
