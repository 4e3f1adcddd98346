"""Draw initial vorticity, and move periodic fields between grids."""

from functools import lru_cache

import numpy as np
from scipy import fft

from fieldgen.core.arrays import Array, is_tensor
from fieldgen.core.errors import FieldgenError
from fieldgen.fields.fourier import resample_periodic
from fieldgen.solvers._grid import Grid


def random_vorticity(
    shape: int | tuple[int, int],
    *,
    seed: int | np.random.SeedSequence | np.random.Generator,
    top_speed: float = 2.0,
    peak_wavenumber: float = 3.0,
) -> np.ndarray:
    """One random field (y, x) on a domain of side 2π.

    Its velocity is divergence-free white noise, filtered by exp(−2 (ln(k / peak_wavenumber) − 1/4)²) / k²
    and scaled so that its largest speed is `top_speed`.
    """
    grid = _grid(_pair(shape))
    if not (0 < top_speed < np.inf and 0 < peak_wavenumber < np.inf):
        raise FieldgenError(
            f"top_speed is {top_speed} and peak_wavenumber is {peak_wavenumber}. Both must be positive."
        )
    noise = np.random.default_rng(seed).standard_normal(grid.shape)
    vorticity_hat = fft.rfft2(noise) * _amplitudes(grid, peak_wavenumber)
    speed = np.sqrt((grid.velocity(vorticity_hat) ** 2).sum(axis=0).max())
    return fft.irfft2(vorticity_hat, grid.shape) * (top_speed / speed)


def resample(fields: Array, shape: int | tuple[int, int]) -> Array:
    """Move periodic fields (..., y, x) to another grid by cutting or padding their spectrum.

    The Nyquist row and column of the coarser grid are left zero. A tensor stays one, with its gradient.
    """
    fields, shape = fields if is_tensor(fields) else np.asarray(fields), _pair(shape)
    if fields.ndim < 2:
        raise FieldgenError(f"The fields have shape {fields.shape}. They need axes (..., y, x).")
    return resample_periodic(fields, shape)


def _pair(shape: int | tuple[int, int]) -> tuple[int, int]:
    sides = np.atleast_1d(shape)
    if sides.shape not in ((1,), (2,)) or sides.dtype.kind not in "iu" or sides.min() < 4:
        raise FieldgenError(f"shape is {shape}. Give one whole number or two, (y, x), each at least 4.")
    return int(sides[0]), int(sides[-1])


_grid = lru_cache(maxsize=4)(Grid)


@lru_cache(maxsize=4)
def _amplitudes(grid: Grid, peak_wavenumber: float) -> np.ndarray:
    k = np.sqrt(np.maximum(grid.k.squared, 1))
    return np.exp(-2 * (np.log(k / peak_wavenumber) - 0.25) ** 2) / k * (grid.k.squared > 0)
