"""The power of each mode of a field, normalised so that all modes sum to the mean square.

fft      the Fourier transform, on a periodic grid
dct      the DCT-II, which mirrors a region at its edges (Denis et al. 2002)
window   the Fourier transform after a plane is removed and a Hann window applied, with its power restored
zonal    the Fourier transform of each row, averaged over rows by area
"""

import numpy as np
from scipy import fft

from fieldgen.evaluation.sets._grid import Grid, sum_by_bin

NAMES = {"fft": "FFT", "dct": "DCT-II", "window": "detrended, Hann-windowed FFT", "zonal": "zonal FFT"}


def shell_power(batch: np.ndarray, grid: Grid, vorticity: bool) -> np.ndarray:
    """The power in each shell, summed over a batch. Of vorticity, it is that of the velocity."""
    power = _POWERS[grid.transform](batch, grid)
    if vorticity:
        squared = (grid.fundamental * np.hypot(*grid.wavenumbers)) ** 2
        power = power / np.where(squared > 0, squared, np.inf)
    return sum_by_bin(power[None], grid.shells)[0]


def _summed_squares(modes: np.ndarray) -> np.ndarray:
    return (modes.real**2 + modes.imag**2).sum(axis=0)


def _fourier(batch: np.ndarray, grid: Grid) -> np.ndarray:
    return _summed_squares(fft.rfft2(batch, norm="forward")) * grid.multiplicity


def _cosine(batch: np.ndarray, grid: Grid) -> np.ndarray:
    return (fft.dctn(batch, axes=(1, 2), norm="ortho") ** 2).sum(axis=0) / batch[0].size


def _windowed(batch: np.ndarray, grid: Grid) -> np.ndarray:
    batch = batch - batch.mean(axis=(1, 2), keepdims=True)
    for ramp in np.indices(grid.shape, float):
        ramp -= ramp.mean()
        batch -= np.tensordot(batch, ramp)[:, None, None] * ramp / (np.sum(ramp**2) or 1)
    window = np.outer(*(np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2 for size in grid.shape))
    return _fourier(batch * window, grid) / np.mean(window**2)


def _zonal(batch: np.ndarray, grid: Grid) -> np.ndarray:
    return _summed_squares(fft.rfft(batch, norm="forward")) * grid.multiplicity * grid.areas / grid.shape[0]


_POWERS = {"fft": _fourier, "dct": _cosine, "window": _windowed, "zonal": _zonal}
