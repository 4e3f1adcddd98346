"""The power of each mode of a field, normalised so that all modes sum to the mean square.

fft      the Fourier transform, on a periodic grid
dct      the DCT-II, which mirrors a region at its edges (Denis et al. 2002)
window   the Fourier transform after a plane is removed and a Hann window applied, with its power restored
zonal    the Fourier transform of each row, averaged over rows by area
"""

import numpy as np

from fieldgen.core.arrays import (
    Array,
    cosine_transform,
    fft_for,
    like,
    sum_by_bin,
)
from fieldgen.evaluation.sets.grid import Grid

NAMES = {"fft": "FFT", "dct": "DCT-II", "window": "detrended, Hann-windowed FFT", "zonal": "zonal FFT"}


def shell_power(batch: Array, grid: Grid, vorticity: bool) -> Array:
    """The power in each shell, summed over a batch. Of vorticity, it is that of the velocity."""
    power = _POWERS[grid.transform](batch, grid)
    if vorticity:
        squared = (grid.fundamental * grid.magnitudes) ** 2
        power = power / like(np.where(squared > 0, squared, np.inf), power)
    return sum_by_bin(power[None], grid.shells)[0]


def _summed_squares(modes: Array) -> Array:
    return (modes.real**2 + modes.imag**2).sum(0)


def _fourier(batch: Array, grid: Grid) -> Array:
    modes = fft_for(batch).rfftn(batch, axes=grid.axes, norm="forward")
    return _summed_squares(modes) * like(grid.multiplicity, batch)


def _cosine(batch: Array, grid: Grid) -> Array:
    return (cosine_transform(batch) ** 2).sum(0) / int(np.prod(grid.shape))


def _windowed(batch: Array, grid: Grid) -> Array:
    batch, window = batch - batch.mean(axis=grid.axes, keepdims=True), np.ones(grid.shape)
    for size, places in zip(grid.shape, np.indices(grid.shape, float), strict=True):
        ramp = places - places.mean()
        ramp = like(ramp / (np.linalg.norm(ramp) or 1), batch)
        batch = batch - (batch * ramp).sum(axis=grid.axes, keepdims=True) * ramp
        window *= np.sin(np.pi * (places + 0.5) / size) ** 2
    return _fourier(batch * like(window / np.sqrt(np.mean(window**2)), batch), grid)


def _zonal(batch: Array, grid: Grid) -> Array:
    weights = grid.multiplicity * grid.areas / np.prod(grid.shape[:-1])
    return _summed_squares(fft_for(batch).rfft(batch, norm="forward")) * like(weights, batch)


_POWERS = {"fft": _fourier, "dct": _cosine, "window": _windowed, "zonal": _zonal}
