"""The fluxes of enstrophy and energy in two-dimensional flow, which depend on phases that a spectrum ignores.

    u·∇ω = (∂x² − ∂y²)(u v) + ∂x ∂y (v² − u²)

Products are formed on a grid half as large again, so they do not alias. Nyquist modes are dropped.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Literal, Unpack, get_args

import numpy as np
import xarray as xr
from scipy.fft import next_fast_len

from fieldgen.core.arrays import (
    Array,
    fft_for,
    is_tensor,
    like,
    namespace,
    root,
    sum_by_bin,
)
from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.evaluation.inputs import Dims, Inputs, Score, read_inputs, read_pair
from fieldgen.evaluation.scores.velocity import (
    Flow,
    components,
    variable_axes,
    velocity_channels,
    vorticity_of,
)
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.grid import Grid

Invariant = Literal["enstrophy", "energy"]


def enstrophy_flux(fields: Flow, *, periodic: bool | None = None, **dims: Unpack[Dims]) -> Array:
    """The mean rate at which enstrophy leaves wavenumbers up to k, for periodic vorticity ω or (u, v).

        Π(K) = Σ_{|k| ≤ K} Re[conj(ω̂) FT(u·∇ω)]

    Examples
    --------
    >>> y, x = np.indices((1, 16, 16))[1:] * np.pi / 8
    >>> triad = np.cos(x) + np.cos(2 * y) + np.cos(x + 2 * y)
    >>> round(enstrophy_flux(triad).sel(k=1).item(), 3)
    0.025
    """
    inputs = read_inputs({"given": fields}, gradient="kept", periodic=periodic, dims=dims)
    return inputs.map(*_of_vorticity(flux_curve, inputs))


def energy_flux(fields: Flow, *, periodic: bool | None = None, **dims: Unpack[Dims]) -> Array:
    """The same for kinetic energy: negative in an inverse cascade. Without coordinates the side is 2π.

        Π(K) = Σ_{|k| ≤ K} Re[conj(ω̂) FT(u·∇ω)] / |k|²

    Examples
    --------
    >>> y, x = np.indices((1, 16, 16))[1:] * np.pi / 8
    >>> triad = np.cos(x) + np.cos(2 * y) + np.cos(x + 2 * y)
    >>> round(energy_flux(triad).sel(k=2).item(), 3)
    -0.075
    """
    inputs = read_inputs({"given": fields}, gradient="kept", periodic=periodic, dims=dims)
    return inputs.map(*_of_vorticity(partial(flux_curve, of="energy"), inputs))


def flux_error(
    generated: Flow,
    reference: Flow,
    *,
    of: Invariant = "enstrophy",
    periodic: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The relative error of a flux Π, over k from 1 to below Nyquist. It has a gradient.

        ‖Π_generated − Π_reference‖ / ‖Π_reference‖

    The fields are vorticity, dv/dx − du/dy, on a periodic grid, or else velocity: a tuple (u, v), or
    channels named so. Gaussian fields carry no flux and score 1.

    Examples
    --------
    >>> y, x = np.indices((1, 16, 16))[1:] * np.pi / 8
    >>> triad = np.cos(x) + np.cos(2 * y) + np.cos(x + 2 * y)
    >>> round(flux_error(-triad, triad), 3)
    2.0
    """
    if of not in get_args(Invariant):
        raise unknown("flux", of, get_args(Invariant))
    inputs = read_pair(generated, reference, gradient="kept", periodic=periodic, dims=dims)
    return inputs.score(*_of_vorticity(partial(relative_flux_error, of=of), inputs))


def _of_vorticity(
    function: Callable[..., Any], inputs: Inputs
) -> tuple[Callable[..., Any], list[Hashable] | None]:
    """`function` as one of the curl where the channels hold a velocity, and the axis that they lie along."""
    together = variable_axes(inputs)
    if (channels := velocity_channels(inputs.names(together))) is None:
        return function, None
    return lambda *sets: function(*(vorticity_of(components(each, channels)) for each in sets)), together


def field_fluxes(batch: Array, grid: Grid) -> Array:
    """Each field's fluxes, as (sample, invariant, K)."""
    xp, fft = namespace(batch), fft_for(batch)
    top, right = ((size - 1) // 2 for size in grid.shape)
    kept = np.s_[..., np.r_[0 : top + 1, -top:0], : right + 1]
    k_y, k_x = (like(k[kept], batch) for k in np.broadcast_arrays(*grid.wavenumbers))
    vorticity_hat = fft.rfft2(batch, norm="forward")[kept]
    squared = k_y**2 + k_x**2
    inverse = 1 / xp.where(squared > 0, squared, xp.inf)
    stream_hat = vorticity_hat * inverse

    shape = [next_fast_len(3 * largest + 1, real=True) for largest in (top, right)]
    padded = xp.zeros(
        (2, len(batch), shape[0], shape[1] // 2 + 1), dtype=stream_hat.dtype, device=batch.device
    )
    padded[kept] = xp.stack([1j * k_y * stream_hat, -1j * k_x * stream_hat])
    u, v = fft.irfft2(padded, shape, norm="forward")
    shear_hat, strain_hat = (fft.rfft2(product, norm="forward")[kept] for product in (u * v, v**2 - u**2))
    advection_hat = (k_y**2 - k_x**2) * shear_hat - k_x * k_y * strain_hat

    transfer = (vorticity_hat.conj() * advection_hat).real * like(grid.multiplicity[: right + 1], batch)
    transfers = transfer, transfer * (inverse / grid.fundamental**2)
    return xp.stack([sum_by_bin(each, grid.discs[kept]).cumsum(1) for each in transfers], axis=1)


def _mean_flux(fields: FieldSet, of: Invariant) -> Array:
    if not (fields.grid.periodic and all(fields.grid.even)):
        raise FieldgenError(f"The {of} flux needs a regular periodic grid. If it is one, pass periodic=True.")
    needs = f"the {of} flux needs every pixel. Fill the gaps, or drop those fields."
    return fields.require_finite(fields.mean(field_fluxes), needs)[get_args(Invariant).index(of)]


def flux_curve(fields: FieldSet, of: Invariant = "enstrophy") -> Array:
    """The mean flux of a set, over k."""
    flux = _mean_flux(fields, of)
    return flux if is_tensor(flux) else xr.DataArray(flux, {"k": np.arange(len(flux))}, "k", f"{of}_flux")


def relative_flux_error(generated: FieldSet, reference: FieldSet, of: Invariant = "enstrophy") -> Array:
    """The flux error of two sets."""
    scored = slice(1, reference.grid.last_shell + 1)
    flux, truth = _mean_flux(generated, of)[scored], _mean_flux(reference, of)[scored]
    scale = (reference.summary.squares.sum() / reference.data.size) ** 1.5
    size = root(truth @ truth)
    if size <= 1e-12 * scale / (reference.grid.fundamental**2 if of == "energy" else 1):
        raise FieldgenError(f"The reference carries no {of} flux, so a relative error is undefined.")
    return root((flux - truth) @ (flux - truth)) / size
