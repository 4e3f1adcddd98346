"""The patterns that recur in whitened fields: a localised sample covariance, as a product of stages.

Each stage is ρ + √(1 − ρ) Ĉ √(1 − ρ), where Ĉ is a sample covariance and the remainder ρ is whichever makes
held-out fields most likely. The first stage spans the grid. Each later one takes what is left, within smaller
tiles. A few fields span little of a whole grid but much of a tile: a valley's wind has few ways to vary.

A covariance fits its own fields far too well, so each field is whitened by a fit to the others before the
next stage, or the network, sees it. Modes have axes (episode, field, channel, mode).
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fieldgen.models.readout.basis import Basis
from fieldgen.models.readout.scales import Scales

_TILE_SIDES = (16, 8, 4)
"""On eight validation records, these lowered the Gaussian's texture error by a quarter, and one side alone
by a sixth."""
_MOST_TILES = 4096
"""Each costs a few small eigenproblems, so large grids go without the smallest tiles."""
_PROBE_VALUES, _MOST_PROBES = 2**16, 32
_FOLDS, _ENOUGH_HELD_OUT, _FEWEST_FIELDS = 8, 32, 4
_LEAST_GAIN = 6.0
"""Twice the log likelihood that a held-out field must gain. Fields with no pattern gain up to about half."""
_EMPHASIS = 1.4
"""On each stage's variances. Without it, samples of eight validation records lay a tenth farther from all
blends of their context than true fields did. More lowers the texture error, but samples come too near
those blends, and reconstructions get worse."""
_REMAINDERS = (1, 0.98, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02)


class _Components(NamedTuple):
    """Orthonormal directions, (..., component, value), and the variances along them, (..., 1, component)."""

    directions: Tensor
    variances: Tensor

    def power(self, vectors: Tensor, exponent: float) -> Tensor:
        """Multiply vectors by a power of the identity plus this covariance."""
        along = vectors @ self.directions.mT
        return vectors + along * ((1 + self.variances) ** exponent - 1) @ self.directions


class _Tiles(NamedTuple):
    """The tiles' edges do not show in a field, since its spectrum is applied afterwards."""

    basis: Basis
    live: Tensor
    rows: int
    columns: int

    def cut(self, modes: Tensor) -> Tensor:
        """From modes to (episode, tile, field, value)."""
        return self._cut_cells(self.basis.to_cells(modes))

    def join(self, tiles: Tensor) -> Tensor:
        height, width = self.basis.shape
        cells = tiles.unflatten(-1, (self.live.shape[2], math.ceil(height / self.rows), -1))
        cells = cells.unflatten(1, (self.rows, self.columns)).permute(0, 3, 4, 1, 5, 2, 6)
        return self.basis.to_modes(cells.flatten(5).flatten(3, 4)[..., :height, :width]) * self.live

    def dimensions(self) -> Tensor:
        """How many of the live modes fall to each tile, as (episode, tile)."""
        shares = self.live.mean(-1)[..., None, None].expand(-1, -1, -1, *self.basis.shape)
        return self._cut_cells(shares).sum((2, 3))

    def _cut_cells(self, cells: Tensor) -> Tensor:
        height, width = self.basis.shape
        cells = functional.pad(cells, (0, -width % self.columns, 0, -height % self.rows))
        cells = cells.unflatten(-1, (self.columns, -1)).unflatten(-3, (self.rows, -1))
        return cells.permute(0, 3, 5, 1, 2, 4, 6).flatten(4).flatten(1, 2)


class _Whole(NamedTuple):
    """The whole grid as one tile, which needs no transform."""

    channels: int

    def cut(self, modes: Tensor) -> Tensor:
        return modes.flatten(2)[:, None]

    def join(self, tiles: Tensor) -> Tensor:
        return tiles[:, 0].unflatten(2, (self.channels, -1))


class _Stage(NamedTuple):
    """`root` is the root of its remainder, and `size` that of the held-out modes that it leaves."""

    tiles: _Tiles | _Whole
    root: Tensor
    components: _Components
    size: Tensor

    def apply(self, modes: Tensor) -> Tensor:
        return self.tiles.join(self.root * self.components.power(self.tiles.cut(modes * self.size), 0.5))

    def undo(self, modes: Tensor) -> Tensor:
        return self.tiles.join(self.components.power(self.tiles.cut(modes) / self.root, -0.5)) / self.size


class Patterns:
    """Fields with no pattern over the whole grid are taken to have none in its tiles."""

    held_out: Tensor
    """What the stages leave of each field, at unit power in each shell."""

    def __init__(self, white: Tensor, live: Tensor, scales: Scales) -> None:
        counts = [[max(1, round(length / side)) for length in scales.basis.shape] for side in _TILE_SIDES]
        tilings = [_Tiles(scales.basis, live, *each) for each in counts if 1 < math.prod(each) <= _MOST_TILES]
        white, size = with_unit_power(white, live, scales)
        whole, found_in = _Whole(white.shape[2]), []
        self.exist = found = _has_patterns(white, live, scales.basis)
        self._size = size.where(found, 1)
        divisions: list[_Tiles | _Whole] = [whole, *tilings]
        for tiles in divisions if found.any() else ():
            vectors = tiles.cut(white)
            if isinstance(tiles, _Tiles):
                fits = list(_fits(vectors))
                remainder = _likeliest(vectors, fits, tiles.dimensions())[0][..., None, None].where(found, 1)
                fits = [
                    (fold, one._replace(variances=one.variances * (1 / remainder - 1))) for fold, one in fits
                ]
            else:
                remainder = tiles.cut(_remainder_by_band(white, live, scales)).where(found, 1)
                fits = list(_fits(vectors * (1 / remainder - 1).sqrt()))
            if (remainder < 1).any():
                left = [one.power(vectors[..., fold, :] / remainder.sqrt(), -0.5) for fold, one in fits]
                white, size = with_unit_power(tiles.join(torch.cat(left, -2)), live, scales)
                found_in.append((tiles, vectors, remainder, size))
        self._live, self._found_in, self.held_out = live, found_in, white

    @cached_property
    def _stages(self) -> list[_Stage]:
        """Training needs only `held_out`, and never asks for these."""
        stages = [
            _Stage(tiles, remainder.sqrt(), _components(vectors * (1 / remainder - 1).sqrt()), size)
            for tiles, vectors, remainder, size in self._found_in
        ]
        return _counted_once(stages, self._live)

    def apply(self, modes: Tensor) -> Tensor:
        """Multiply by a square root of the covariance."""
        for stage in reversed(self._stages):
            modes = stage.apply(modes)
        return modes * self._size

    def undo(self, modes: Tensor) -> Tensor:
        modes = modes / self._size
        for stage in self._stages:
            modes = stage.undo(modes)
        return modes


def _has_patterns(white: Tensor, live: Tensor, basis: Basis) -> Tensor:
    """Whether the other fields' covariance predicts each field better than the spectrum alone does.

    It also does so for stripes that merely share their waves. So on a periodic grid it must gain far more
    than it does when each field is shifted, which unties any pattern from its place.
    """

    def gain(modes: Tensor) -> Tensor:
        vectors = modes.flatten(2)[:, None]
        return _likeliest(vectors, _fits(vectors), live.sum((2, 3)))[1][..., None, None]

    if white.shape[1] < _FEWEST_FIELDS:
        return torch.zeros_like(live[:, :, :1, :1], dtype=torch.bool)
    own = gain(white) - _LEAST_GAIN * min(white.shape[1], _ENOUGH_HELD_OUT)
    if not all(basis.wraps) or not (own > 0).any():
        return own > 0
    shifts = torch.randint(max(basis.shape), (white.shape[1], 2), generator=torch.Generator().manual_seed(0))
    pairs = zip(basis.to_cells(white).unbind(1), shifts.tolist(), strict=True)
    shifted = basis.to_modes(torch.stack([field.roll(shift, (2, 3)) for field, shift in pairs], 1))
    return own > 2 * gain(shifted)


def _counted_once(stages: list[_Stage], live: Tensor) -> list[_Stage]:
    """Later stages are made of the same fields, so they too put variance along a stage's components.

    That stage would multiply it. So it is measured on fixed draws, and the stage adds only its own.
    """
    if not stages:
        return stages
    count = min(max(_PROBE_VALUES // live[0].numel(), 2), _MOST_PROBES)
    signs = torch.randn(count, *live.shape[2:], generator=torch.Generator().manual_seed(0)).sign()
    draws, settled = signs.to(live.device) * live, list[_Stage]()
    for stage in reversed(stages):
        directions, variances = stage.components
        along = (stage.tiles.cut(draws * stage.size) @ directions.mT).square().mean(-2, keepdim=True)
        usual = (along * variances).sum(-1, keepdim=True) / variances.sum(-1, keepdim=True).clamp_min(1e-30)
        own = _Components(directions, variances / usual.clamp_min(1))
        draws = stage._replace(components=own).apply(draws)
        settled.insert(0, stage._replace(components=own._replace(variances=_EMPHASIS * own.variances)))
    return settled


def with_unit_power(modes: Tensor, live: Tensor, scales: Scales) -> tuple[Tensor, Tensor]:
    """The modes over their root mean square in each shell, and that."""
    size = scales.shells.average(modes.square().mean(1, keepdim=True), live).clamp_min(1e-2).sqrt()
    return modes * live / size, size


def _remainder_by_band(white: Tensor, live: Tensor, scales: Scales) -> Tensor:
    """Each band of each channel has its own, which is given for each mode."""
    bands = zip(scales.split(white.transpose(1, 2)), scales.bands.sum(live)[:, 0].unbind(-1), strict=True)
    found = [_likeliest(band, _fits(band), dimensions)[0] for band, dimensions in bands]
    return scales.bands.spread(torch.stack(found, -1)[:, None])


def _fits(vectors: Tensor) -> Iterator[tuple[slice, _Components]]:
    """Each fold of (..., vector, value), with the components of the others. Neighbours, which may be
    correlated, share a fold."""
    count = vectors.shape[-2]
    folds = min(count, _FOLDS)
    for start, stop in pairwise(math.ceil(at * count / folds) for at in range(folds + 1)):
        yield (
            slice(start, stop),
            _components(torch.cat([vectors[..., :start, :], vectors[..., stop:, :]], -2)),
        )


def _likeliest(
    vectors: Tensor, fits: Iterable[tuple[slice, _Components]], dimensions: Tensor
) -> tuple[Tensor, Tensor]:
    """The ρ for which ρ I + (1 − ρ) Ĉ best predicts held-out vectors, and its gain in 2 log likelihood."""
    options = torch.tensor(_REMAINDERS, dtype=torch.float64).to(vectors.device).view(-1, *[1] * vectors.ndim)
    cost = options.new_zeros(())
    for fold, (directions, variances) in islice(
        fits, math.ceil(_ENOUGH_HELD_OUT * _FOLDS / vectors.shape[-2])
    ):
        left = vectors[..., fold, :]
        along, squares = options + (1 - options) * variances, (left @ directions.mT).square()
        inside = (squares * (1 / along - 1 / options) + (along / options).log()).sum(-1, keepdim=True)
        outside = left.square().sum(-1, keepdim=True) / options + dimensions[..., None, None] * options.log()
        cost = cost + (inside + outside).sum((-2, -1))
    least, best = cost.min(0)
    return options.flatten()[best].float(), (cost[0] - least).float()


def _components(vectors: Tensor) -> _Components:
    """The principal components, from whichever of the two matrices of products is the smaller."""
    count, values = vectors.shape[-2:]
    centred = (vectors - vectors.mean(-2, keepdim=True)) / math.sqrt(count - 1)
    products = centred @ centred.mT if count < values else centred.mT @ centred
    variances, axes = (part.float() for part in torch.linalg.eigh(products.double()))
    real = variances > 1e-5 * variances[..., -1:] + 1e-20
    gains = torch.where(real, variances.rsqrt() if count < values else 1, 0)
    directions = (axes * gains[..., None, :]).mT
    return _Components(
        directions @ centred if count < values else directions, (variances * real)[..., None, :]
    )
