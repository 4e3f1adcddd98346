"""Radial spectra, and the mean energy log ratio between two of them.

    E(k) = Σ_{k − ½ ≤ |k'| < k + ½} |f̂(k')|²,   Σ_k E(k) = mean f²
    MELR = Σ_k w_k |ln(E_generated(k) / E_reference(k))|

f̂ is the Fourier transform on a periodic grid, and the DCT-II on a region (Denis et al. 2002).
"""

from functools import partial

import numpy as np
import xarray as xr
from scipy import fft

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._fields import FieldSet, fill_mask
from fieldgen.evaluation._grid import Grid, sum_by_bin
from fieldgen.evaluation._inputs import Fields, Score, read_inputs


def energy_spectrum(fields: Fields, periodic: bool | None = None, *, fill: bool = False) -> xr.DataArray:
    """The power in each shell of wavenumber, averaged over samples. The shells sum to the mean square.

    Parameters
    ----------
    fields
        An array with axes (sample, [channel,] y, x), or a DataArray with its dimensions in any order.
    periodic
        Whether the grid wraps round. By default it does, unless it has latitude and longitude.
    fill
        Give pixels that are NaN in every field the nearest valid value. Otherwise NaN is an error.

    Returns
    -------
    DataArray over ([channel,] k), with k in cycles per shorter side. Where the grid has coordinates,
    `wavenumber` and `wavelength` give k in their units, or in km for latitude and longitude.
    """
    inputs = read_inputs(periodic, given=fields)
    return inputs.map(lambda given: spectrum_curve(*fill_mask(given)) if fill else spectrum_curve(given))


def melr(
    generated: Fields,
    reference: Fields,
    weighted: bool = False,
    periodic: bool | None = None,
    *,
    shells: tuple[int, int] | None = None,
    fill: bool = False,
) -> Score:
    """The mean energy log ratio of two sets' mean spectra, in natural logarithms. 0 is a perfect match.

    Parameters
    ----------
    weighted
        Weight each shell by its share of the reference's power. Otherwise all count alike.
    shells
        The first and last shell to score. By default, from 1 to the last below Nyquist.
        Shells in which the reference holds only round-off are always left out.
    periodic, fill
        As for `energy_spectrum`.
    """
    inputs = read_inputs(periodic, generated=generated, reference=reference)
    score = partial(log_ratio, weighted=weighted, shells=shells)
    return inputs.score(lambda *sets: score(*fill_mask(*sets)) if fill else score(*sets))


def shell_power(batch: np.ndarray, grid: Grid) -> np.ndarray:
    """Each field's spectrum, as (sample, k)."""
    if grid.periodic:
        modes = fft.rfft2(batch, norm="forward")
        return sum_by_bin((modes.real**2 + modes.imag**2) * grid.multiplicity, grid.shells)
    return sum_by_bin(fft.dctn(batch, axes=(1, 2), norm="ortho") ** 2, grid.shells) / batch[0].size


def mean_spectrum(fields: FieldSet) -> np.ndarray:
    """The spectrum of a set, over k."""
    if not fields.grid.even:
        raise FieldgenError("A spectrum needs evenly spaced y and x. Interpolate to a regular grid.")
    needs = "a spectrum needs every pixel. Fill the gaps, or pass fill=True if all fields share one mask."
    return fields.require_finite(fields.per_field(shell_power), needs).mean(axis=0)


def spectrum_curve(fields: FieldSet) -> xr.DataArray:
    """The spectrum of a set, with its coordinates."""
    power, grid = mean_spectrum(fields), fields.grid
    k = np.arange(len(power))
    spectrum = xr.DataArray(power, {"k": ("k", k, {"units": "cycles per shorter side"})}, "k", "spectrum")
    spectrum.attrs = {"transform": "FFT" if grid.periodic else "DCT-II", "last_shell": grid.last_shell}
    if grid.units is None:
        return spectrum
    wavelength = np.concatenate([[np.inf], grid.side / k[1:]])
    return spectrum.assign_coords(
        wavenumber=("k", 2 * np.pi / wavelength, {"units": f"rad per {grid.units or 'unit length'}"}),
        wavelength=("k", wavelength, {"units": grid.units}),
    )


def log_ratio(
    generated: FieldSet, reference: FieldSet, weighted: bool, shells: tuple[int, int] | None = None
) -> float:
    """MELR. It is infinite if the generated fields have no power at all in a scored shell."""
    power, truth = mean_spectrum(generated), mean_spectrum(reference)
    first, last = shells or (1, reference.grid.last_shell)
    if not 0 <= first <= last < len(truth):
        raise FieldgenError(
            f"Shells {first} to {last} cannot be scored on a grid of shape {reference.grid.shape}, which has "
            f"shells 0 to {len(truth) - 1}. Change `shells`, or use a larger grid."
        )
    k = np.arange(len(truth))
    scored = (first <= k) & (k <= last) & (truth > _round_off(reference, truth))
    if not scored.any():
        raise FieldgenError(f"The reference has no power in shells {first} to {last}, so MELR is undefined.")
    with np.errstate(divide="ignore"):
        errors = np.abs(np.log(power[scored] / truth[scored]))
    return float(np.average(errors, weights=truth[scored] if weighted else None))


def _round_off(fields: FieldSet, spectrum: np.ndarray) -> np.ndarray:
    """The power in each shell of white noise four times as large as the rounding of the stored values."""
    dtype, grid = fields.data.dtype, fields.grid
    precision = max(4 * float(np.finfo(dtype).eps), 1e-13) if dtype.kind == "f" else 1e-13
    modes = np.bincount(grid.shells.ravel())
    return precision**2 / 12 * spectrum.sum() * modes / modes.sum()
