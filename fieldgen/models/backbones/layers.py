"""Layers for feature maps held as (field, y, x, feature), the order in which convolutions are fastest."""

import math
from functools import lru_cache
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

PLACE_FEATURES = 12

Layer = TypeVar("Layer", bound=nn.Module)


def zeroed(layer: Layer) -> Layer:
    """Start a layer at zero, so that its residual branch starts closed."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def normalise(features: Tensor) -> Tensor:
    """On a GPU, autocast would give float32, and double the memory that the next operations move."""
    with torch.autocast("cuda", enabled=False):
        return functional.layer_norm(features, features.shape[-1:])


def _padded_places(
    height: int, width: int, margins: tuple[int, int, int], periodic: bool, device: torch.device
) -> Tensor:
    before, *after = margins
    sides = []
    for size, extra in zip((height, width), after, strict=True):
        places = torch.arange(-before, size + extra, device=device)
        sides.append(places % size if periodic else places.clamp(0, size - 1))
    return sides[0][:, None] * width + sides[1]


_remembered_places = lru_cache(maxsize=64)(_padded_places)


def _pad(maps: Tensor, margins: tuple[int, int, int], periodic: bool) -> Tensor:
    """Wrap round, or repeat the edge. One gather is much cheaper to differentiate than torch's padding."""
    find = _padded_places if torch.compiler.is_compiling() else _remembered_places
    places = find(maps.shape[1], maps.shape[2], margins, periodic, maps.device)
    return maps.flatten(1, 2).index_select(1, places.flatten()).unflatten(1, places.shape)


def to_patches(maps: Tensor, size: int, periodic: bool) -> Tensor:
    """Fold each patch of size × size cells into the features. The grid is padded to a whole number."""
    count, height, width, _ = maps.shape
    if height % size or width % size:
        maps = _pad(maps, (0, -height % size, -width % size), periodic)
    rows, columns = maps.shape[1] // size, maps.shape[2] // size
    return maps.reshape(count, rows, size, columns, -1).transpose(2, 3).reshape(count, rows, columns, -1)


def from_patches(patches: Tensor, size: int, shape: torch.Size) -> Tensor:
    """The inverse of `to_patches`, for a grid of `shape`."""
    count, rows, columns, _ = patches.shape
    maps = patches.reshape(count, rows, columns, size, -1).transpose(2, 3)
    maps = maps.reshape(count, rows * size, columns * size, -1)
    return maps if maps.shape[1:3] == shape else maps[:, : shape[0], : shape[1]]


def with_places(maps: Tensor, periodic: bool) -> Tensor:
    """Append `PLACE_FEATURES` sinusoids of each cell's place on the grid."""
    span = 2 * math.pi if periodic else math.pi
    sides = [(torch.arange(size, device=maps.device) + 0.5) * span / size for size in maps.shape[1:3]]
    octaves = 2 ** torch.arange(PLACE_FEATURES // 4, device=maps.device)
    phase = torch.cat([side[..., None] * octaves for side in torch.meshgrid(sides, indexing="ij")], -1)
    places = torch.cat([phase.cos(), phase.sin()], -1).to(maps.dtype)
    return torch.cat([maps, places.expand(len(maps), -1, -1, -1)], -1)


class Modulation(nn.Module):
    """FiLM: the embedding scales and shifts each feature. It starts as the identity."""

    def __init__(self, embedding: int, width: int) -> None:
        super().__init__()
        self.linear = zeroed(nn.Linear(embedding, 2 * width))

    def forward(self, features: Tensor, embedding: Tensor) -> Tensor:
        scale, shift = self.linear(embedding).view(len(features), *[1] * (features.ndim - 2), -1).chunk(2, -1)
        return torch.addcmul(shift, features, 1 + scale)


class Convolution(nn.Conv2d):
    """A 3×3 convolution that wraps round on a periodic grid."""

    def __init__(self, inputs: int, outputs: int, periodic: bool) -> None:
        super().__init__(inputs, outputs, 3)
        self.periodic = periodic

    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(_pad(maps, (1, 1, 1), self.periodic).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class TimeEmbedding(nn.Module):
    """Sinusoids of a time from 0 to 1, through a linear layer."""

    _FREQUENCIES = 8

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(2 * self._FREQUENCIES, width)

    def forward(self, time: Tensor) -> Tensor:
        frequencies = math.pi / 2 * torch.logspace(0, 4, self._FREQUENCIES, base=2, device=time.device)
        phase = time[..., None] * frequencies
        return self.linear(torch.cat([phase.cos(), phase.sin()], -1))


class CrossAttention(nn.Module):
    """Each place of each field attends to the tokens of its own episode's context."""

    _HEAD_WIDTH = 32

    def __init__(self, width: int, token_width: int) -> None:
        super().__init__()
        self.heads = max(1, width // 2 // self._HEAD_WIDTH)
        inner = self.heads * self._HEAD_WIDTH
        self.query = nn.Linear(width, inner, bias=False)
        self.key_value = nn.Linear(token_width, 2 * inner, bias=False)
        self.output = zeroed(nn.Linear(inner, width))

    def forward(self, maps: Tensor, tokens: Tensor) -> Tensor:
        queries = self.query(normalise(maps)).reshape(len(tokens), -1, self.heads, self._HEAD_WIDTH)
        keys, values = self.key_value(normalise(tokens)).unflatten(-1, (2, self.heads, -1)).unbind(2)
        parts = [x.transpose(1, 2) for x in (queries, keys, values)]
        with torch.autocast("cpu", enabled=False):  # A CPU attends faster in float32.
            attended = functional.scaled_dot_product_attention(*(x.float() if x.is_cpu else x for x in parts))
        return self.output(attended.transpose(1, 2).reshape(*maps.shape[:-1], -1))
