"""The papers' transformer blocks, in windows, so that they can stand in the U-Net for its convolutions."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fieldgen.models.backbones.layers import Modulation, from_patches, normalise, to_patches
from fieldgen.models.readout._attention import on_grid
from fieldgen.models.readout.basis import Wraps

_SIDE = 4


class WindowBlock(nn.Module):
    """The cells of each window attend to one another. Every other block's windows lie half a side along."""

    def __init__(self, block: Callable[[int], nn.Module], width: int, embedding: int, number: int) -> None:
        super().__init__()
        self.block, self.modulation = block(width), Modulation(embedding, width)
        self.places = nn.Parameter(torch.randn(_SIDE**2, width))
        self._offset = number % 2 * _SIDE // 2

    def forward(self, maps: Tensor, embedding: Tensor, wraps: Wraps) -> Tensor:
        shape, offset = maps.shape[1:3], self._offset
        for axis, (side, wrapping) in enumerate(zip(shape, wraps, strict=True), 1):
            places = torch.arange(-offset, side + -(side + offset) % _SIDE, device=maps.device)
            maps = maps.index_select(axis, on_grid(places, side, wrapping))
        windows = to_patches(maps, _SIDE, False).unflatten(-1, (_SIDE**2, -1))
        queries = (self.modulation(normalise(windows), embedding) + self.places).flatten(0, 2)
        windows = self.block(windows.flatten(0, 2), queries, queries).reshape(*windows.shape[:3], -1)
        maps = from_patches(windows, _SIDE, maps.shape[1:3])
        return maps[:, offset : offset + shape[0], offset : offset + shape[1]]
