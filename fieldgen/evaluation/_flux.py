"""The enstrophy flux of two-dimensional flow, which depends on the phases that a spectrum ignores.

    Π(K) = Σ_{|k| ≤ K} Re[conj(ω̂) FT(u·∇ω)],   u·∇ω = (∂x² − ∂y²)(u v) + ∂x ∂y (v² − u²)

Products are formed on a grid half as large again, so they do not alias. Nyquist modes are dropped.
"""

import numpy as np
import xarray as xr
from scipy import fft

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._fields import FieldSet
from fieldgen.evaluation._grid import Grid, sum_by_bin
from fieldgen.evaluation._inputs import Fields, Score, read_inputs


def enstrophy_flux(fields: Fields, *, periodic: bool | None = None) -> xr.DataArray:
    """The mean rate at which enstrophy leaves wavenumbers up to k, for vorticity on a periodic grid."""
    return read_inputs(periodic, given=fields).map(flux_curve)


def flux_error(generated: Fields, reference: Fields, *, periodic: bool | None = None) -> Score:
    """|Π_generated − Π_reference| / |Π_reference| of the enstrophy flux, over k from 1 to below Nyquist.

    The fields are vorticity, dv/dx − du/dy, on a periodic grid. Gaussian fields carry no flux and score 1.
    """
    return read_inputs(periodic, generated=generated, reference=reference).score(relative_flux_error)


def field_flux(batch: np.ndarray, grid: Grid) -> np.ndarray:
    """Each field's flux, as (sample, K)."""
    top, right = ((size - 1) // 2 for size in grid.shape)
    kept = np.s_[..., np.r_[0 : top + 1, -top:0], : right + 1]
    k_y, k_x = (k[kept] for k in np.broadcast_arrays(*grid.wavenumbers))
    vorticity_hat = fft.rfft2(batch, norm="forward")[kept]
    squared = k_y**2 + k_x**2
    stream_hat = vorticity_hat / np.where(squared > 0, squared, np.inf)

    shape = [fft.next_fast_len(3 * largest + 1, real=True) for largest in (top, right)]
    padded = np.zeros((2, len(batch), shape[0], shape[1] // 2 + 1), complex)
    padded[kept] = 1j * k_y * stream_hat, -1j * k_x * stream_hat
    u, v = fft.irfft2(padded, shape, norm="forward")
    shear_hat, strain_hat = (fft.rfft2(product, norm="forward")[kept] for product in (u * v, v**2 - u**2))
    advection_hat = (k_y**2 - k_x**2) * shear_hat - k_x * k_y * strain_hat

    transfer = (vorticity_hat.conj() * advection_hat).real * grid.multiplicity[: right + 1]
    return sum_by_bin(transfer, grid.discs[kept]).cumsum(axis=1)


def flux_curve(fields: FieldSet) -> xr.DataArray:
    """The mean flux of a set, over k."""
    if not (fields.grid.periodic and fields.grid.even):
        raise FieldgenError("The enstrophy flux needs a regular periodic grid. On a region, use flatness.")
    needs = "the enstrophy flux needs every pixel. Fill the gaps, or drop those fields."
    flux = fields.require_finite(fields.per_field(field_flux), needs).mean(axis=0)
    return xr.DataArray(flux, {"k": np.arange(len(flux))}, "k", "flux")


def relative_flux_error(generated: FieldSet, reference: FieldSet) -> float:
    """The flux error of two sets."""
    scored = slice(1, reference.grid.last_shell + 1)
    flux, truth = flux_curve(generated).values[scored], flux_curve(reference).values[scored]
    mean_square = reference.summary.squares.sum() / reference.data.size
    if np.linalg.norm(truth) <= 1e-12 * mean_square**1.5:
        raise FieldgenError("The reference carries no enstrophy flux, so a relative error is undefined.")
    return float(np.linalg.norm(flux - truth) / np.linalg.norm(truth))
