"""The fluxes of enstrophy and energy in two-dimensional flow, which depend on phases that a spectrum ignores.

    Π(K) = Σ_{|k| ≤ K} Re[conj(ω̂) FT(u·∇ω)],   u·∇ω = (∂x² − ∂y²)(u v) + ∂x ∂y (v² − u²)

The energy flux has ω̂ / |k|² in place of ω̂.
Products are formed on a grid half as large again, so they do not alias. Nyquist modes are dropped.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr
from scipy import fft

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.evaluation.inputs import Score, as_score, read_inputs
from fieldgen.evaluation.scores._velocity import (
    Flow,
    as_channels,
    components,
    velocity_channels,
    vorticity_of,
)
from fieldgen.evaluation.sets._fields import FieldSet
from fieldgen.evaluation.sets._grid import Grid, sum_by_bin

Invariant = Literal["enstrophy", "energy"]


def enstrophy_flux(fields: Flow, *, periodic: bool | None = None) -> xr.DataArray:
    """The mean rate at which enstrophy leaves wavenumbers up to k, for periodic vorticity or (u, v)."""
    return _of_vorticity(flux_curve, periodic, given=fields)


def energy_flux(fields: Flow, *, periodic: bool | None = None) -> xr.DataArray:
    """The same for kinetic energy: negative in an inverse cascade. Without coordinates the side is 2π."""
    return _of_vorticity(partial(flux_curve, of="energy"), periodic, given=fields)


def flux_error(
    generated: Flow, reference: Flow, *, of: Invariant = "enstrophy", periodic: bool | None = None
) -> Score:
    """|Π_generated − Π_reference| / |Π_reference| of a flux, over k from 1 to below Nyquist.

    The fields are vorticity, dv/dx − du/dy, on a periodic grid, or else velocity: a tuple (u, v), or
    channels named so. Gaussian fields carry no flux and score 1.
    """
    if of not in get_args(Invariant):
        raise unknown("flux", of, get_args(Invariant))
    score = partial(relative_flux_error, of=of)
    return as_score(_of_vorticity(score, periodic, generated=generated, reference=reference))


def _of_vorticity(function: Callable[..., Any], periodic: bool | None, **flows: Flow) -> Any:
    """`function` of each channel's sets, or of the vorticity where the channels hold a velocity."""
    inputs = read_inputs(periodic, **{role: as_channels(flow) for role, flow in flows.items()})
    if (channels := velocity_channels(inputs.channel_names)) is None:
        return inputs.map(function)
    return function(*(vorticity_of(components(each, channels)) for each in inputs.joint().values()))


def field_fluxes(batch: np.ndarray, grid: Grid) -> np.ndarray:
    """Each field's fluxes, as (sample, invariant, K)."""
    top, right = ((size - 1) // 2 for size in grid.shape)
    kept = np.s_[..., np.r_[0 : top + 1, -top:0], : right + 1]
    k_y, k_x = (k[kept] for k in np.broadcast_arrays(*grid.wavenumbers))
    vorticity_hat = fft.rfft2(batch, norm="forward")[kept]
    squared = k_y**2 + k_x**2
    inverse = 1 / np.where(squared > 0, squared, np.inf)
    stream_hat = vorticity_hat * inverse

    shape = [fft.next_fast_len(3 * largest + 1, real=True) for largest in (top, right)]
    padded = np.zeros((2, len(batch), shape[0], shape[1] // 2 + 1), complex)
    padded[kept] = 1j * k_y * stream_hat, -1j * k_x * stream_hat
    u, v = fft.irfft2(padded, shape, norm="forward")
    shear_hat, strain_hat = (fft.rfft2(product, norm="forward")[kept] for product in (u * v, v**2 - u**2))
    advection_hat = (k_y**2 - k_x**2) * shear_hat - k_x * k_y * strain_hat

    transfer = (vorticity_hat.conj() * advection_hat).real * grid.multiplicity[: right + 1]
    transfers = transfer, transfer * (inverse / grid.fundamental**2)
    return np.stack([sum_by_bin(each, grid.discs[kept]).cumsum(axis=1) for each in transfers], axis=1)


def _mean_flux(fields: FieldSet, of: Invariant) -> np.ndarray:
    if not (fields.grid.periodic and all(fields.grid.even)):
        raise FieldgenError(f"The {of} flux needs a regular periodic grid. On a region, use flatness.")
    needs = f"the {of} flux needs every pixel. Fill the gaps, or drop those fields."
    return fields.require_finite(fields.mean(field_fluxes), needs)[get_args(Invariant).index(of)]


def flux_curve(fields: FieldSet, of: Invariant = "enstrophy") -> xr.DataArray:
    """The mean flux of a set, over k."""
    flux = _mean_flux(fields, of)
    return xr.DataArray(flux, {"k": np.arange(len(flux))}, "k", f"{of}_flux")


def relative_flux_error(generated: FieldSet, reference: FieldSet, of: Invariant = "enstrophy") -> float:
    """The flux error of two sets."""
    scored = slice(1, reference.grid.last_shell + 1)
    flux, truth = _mean_flux(generated, of)[scored], _mean_flux(reference, of)[scored]
    scale = (reference.summary.squares.sum() / reference.data.size) ** 1.5
    if np.linalg.norm(truth) <= 1e-12 * scale / (reference.grid.fundamental**2 if of == "energy" else 1):
        raise FieldgenError(f"The reference carries no {of} flux, so a relative error is undefined.")
    return float(np.linalg.norm(flux - truth) / np.linalg.norm(truth))
