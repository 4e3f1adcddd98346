"""Read a context as tokens of its individual fields, for the backbone to attend to."""

from torch import Tensor, nn
from torch.nn import functional

from fieldgen.models._parts import Dimensions, Reader
from fieldgen.models.backbones.layers import to_patches

_PATCH = 4
_TILES = 2


class FieldReader(Reader):
    """Features of patches, averaged over each field, or over each quarter where place matters."""

    def __init__(self, dimensions: Dimensions) -> None:
        super().__init__()
        layout, width = dimensions.layout, dimensions.widths[0]
        self.token_widths = (width,)
        self.periodic, self.tiles = layout.periodic, 1 if layout.homogeneous else _TILES
        self.features = nn.Linear(layout.channels * _PATCH**2, width)
        self.tokens = nn.Linear(width, width)
        self.places = nn.Embedding(self.tiles**2, width)
        nn.init.zeros_(self.places.weight)

    def forward(self, latents: Tensor, context: Tensor) -> tuple[None, list[Tensor]]:
        patches = to_patches(latents.flatten(0, 1).permute(0, 2, 3, 1), _PATCH, self.periodic)
        features = functional.silu(self.features(patches)).permute(0, 3, 1, 2)
        tokens = (
            self.tokens(functional.adaptive_avg_pool2d(features, self.tiles).flatten(2).mT)
            + self.places.weight
        )
        return None, [tokens.reshape(len(latents), -1, tokens.shape[-1])]
