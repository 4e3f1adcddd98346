"""How the modes of a grid are grouped: in thin shells, in half-octave bands, and by the octave."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from fieldgen.models.readout.basis import Basis, Pair, Wraps

FINEST_BANDS = 5
"""The bands that are predicted on the grid itself. Each coarser grid predicts two more."""
_FEWEST_MODES = 12
_SECTORS = 12


class Groups:
    """A division of the modes, in which each mode has the number of its group."""

    def __init__(self, labels: Tensor) -> None:
        _, self.index, self.sizes = labels.unique(return_inverse=True, return_counts=True)

    def sum(self, values: Tensor) -> Tensor:
        """From (..., mode) to (..., group)."""
        totals = values.new_zeros(*values.shape[:-1], len(self.sizes))
        return totals.scatter_add(-1, self.index.expand_as(values), values)

    def mean(self, values: Tensor, live: Tensor | None = None) -> Tensor:
        """The mean in each group, over all its modes or over those that are `live`."""
        if live is None:
            return self.sum(values) / self.sizes
        return self.sum(values * live) / self.sum(live).clamp_min(1)

    def spread(self, values: Tensor) -> Tensor:
        """From (..., group) to (..., mode)."""
        return values.gather(-1, self.index.expand(*values.shape[:-1], -1))

    def average(self, values: Tensor, live: Tensor | None = None) -> Tensor:
        """Give each mode the mean of its group."""
        return self.spread(self.mean(values, live))


@dataclass(frozen=True)
class Octave:
    """A grid of the pyramid. It shares its first `shared` modes with the finest, and predicts `bands`."""

    basis: Basis
    shared: int
    bands: range
    cell: float
    """The side of its cells, in cells of the finest grid."""


class Scales:
    """Bands are numbered from the corners of the spectrum towards the large scales."""

    def __init__(self, shape: Pair, wraps: Wraps, device: torch.device) -> None:
        self.basis = basis = Basis(shape, wraps, shape, device)
        wavenumber = basis.wavenumber
        steps = wavenumber * min(shape) * (1 if all(wraps) else 1.5)
        self.shells = Groups(torch.where(steps > 0, steps.round().clamp_min(1), 0))
        ends = [basis.size]
        while (end := int((wavenumber <= 0.5 ** (0.5 + len(ends) / 2) + 1e-7).sum())) >= _FEWEST_MODES:
            ends.append(end)
        self.slices = [slice(start, end) for start, end in zip([*ends[1:], 0], ends, strict=True)]
        band = (torch.arange(basis.size, device=device)[:, None] < torch.tensor(ends[1:], device=device)).sum(
            1
        )
        self.bands = Groups(band)
        direction = (torch.atan2(basis.along_y, basis.along_x) / math.pi * _SECTORS).round() % _SECTORS
        self.sectors = Groups(band * _SECTORS + direction)
        self.waves = Groups(
            (basis.along_y * 2 * shape[0]).round() * 4 * shape[1] + (basis.along_x * 2 * shape[1]).round()
        )
        self.octaves = [Octave(basis, basis.size, range(min(FINEST_BANDS, len(ends))), 1)]
        # The last octave predicts nothing. It gives the one before it a view of the whole grid.
        while self.octaves[-1].bands:
            self.octaves.append(self._coarser(self.octaves[-1]))

    def split(self, modes: Tensor) -> list[Tensor]:
        """The modes of each band."""
        return list(modes.split([band.stop - band.start for band in reversed(self.slices)], -1)[::-1])

    def _coarser(self, finer: Octave) -> Octave:
        height, width = ((side + 1) // 2 for side in finer.basis.shape)
        basis = Basis((height, width), self.basis.wraps, self.basis.shape, self.basis.wavenumber.device)
        shared = int((basis.wavenumber < 0.25 / finer.cell - 1e-7).sum())
        first = finer.bands.stop
        return Octave(basis, shared, range(first, min(first + 2, len(self.slices))), 2 * finer.cell)


@lru_cache(maxsize=32)
def scales_of(shape: Pair, wraps: Wraps, device: torch.device) -> Scales:
    return Scales(shape, wraps, device)
