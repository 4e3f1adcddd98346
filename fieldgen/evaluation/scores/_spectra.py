"""Spectra, and the mean energy log ratio between two of them.

E(k) = Σ_{k − ½ ≤ |k'| < k + ½} |f̂(k')|²,   Σ_k E(k) = mean f²
MELR = Σ_k w_k |ln(E_generated(k) / E_reference(k))|
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Score, as_score, read_inputs
from fieldgen.evaluation.scores._transforms import NAMES, shell_power
from fieldgen.evaluation.scores._velocity import Flow
from fieldgen.evaluation.sets._fields import FieldSet
from fieldgen.evaluation.sets._grid import Grid, Transform
from fieldgen.evaluation.sets._masks import fill_mask, remove_mean_map


def energy_spectrum(
    fields: Flow,
    periodic: bool | None = None,
    *,
    transform: Transform | None = None,
    kinetic: bool = False,
    anomalies: bool = False,
    fill: bool = False,
) -> xr.DataArray:
    """The power in each shell of wavenumber, averaged over samples. The shells sum to the mean square.

    Parameters
    ----------
    fields
        An array with axes (sample, [channel,] y, x), or a DataArray with its dimensions in any order.
    periodic
        Whether the grid wraps round. By default it does, unless it has latitude and longitude.
    transform
        By default "fft" on a periodic grid, "zonal" where longitude circles the Earth, and "dct" on a
        region. "window" removes each field's plane and tapers its edges.
    kinetic
        Give the spectrum of ½ (u² + v²). `fields` is then a tuple (u, v), or vorticity on a periodic grid.
    anomalies
        Remove the mean map first.
    fill
        Give pixels that are NaN in every field the nearest valid value. Otherwise NaN is an error.

    Returns
    -------
    DataArray over ([channel,] k), with k in cycles per shorter side, or per circle of latitude. Where the
    grid has coordinates, `wavenumber` and `wavelength` give k in their units, or in km on the Earth.
    """
    return _over_spectra(
        lambda like, power: _labelled(power, like.grid),
        {"given": fields},
        periodic,
        transform,
        kinetic,
        anomalies,
        fill,
    )


def melr(
    generated: Flow,
    reference: Flow,
    weighted: bool = False,
    periodic: bool | None = None,
    *,
    shells: tuple[int, int] | None = None,
    transform: Transform | None = None,
    kinetic: bool = False,
    anomalies: bool = False,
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
    anomalies
        Remove the reference's mean map from both sets, so a biased generator still loses.
    periodic, transform, kinetic, fill
        As for `energy_spectrum`.
    """
    score, sets = (
        partial(_log_ratio, weighted=weighted, shells=shells),
        {"generated": generated, "reference": reference},
    )
    return as_score(_over_spectra(score, sets, periodic, transform, kinetic, anomalies, fill))


def _over_spectra(
    function: Callable[..., Any],
    flows: dict[str, Any],
    periodic: bool | None,
    transform: Transform | None,
    kinetic: bool,
    anomalies: bool,
    fill: bool,
) -> Any:
    """For each channel, call `function` on the last set and on the spectrum of each flow."""
    pairs = [kinetic and isinstance(flow, tuple) for flow in flows.values()]
    if any(pairs):
        if not all(pairs) or any(len(flow) != 2 for flow in flows.values()):
            raise FieldgenError("Give velocity as a tuple (u, v) for every set, or vorticity for every set.")
        flows = {f"{role} {name}": flow[at] for at, name in enumerate("uv") for role, flow in flows.items()}

    def spectra(*sets: FieldSet) -> Any:
        components = [sets[at : at + len(pairs)] for at in range(0, len(sets), len(pairs))]
        components = [fill_mask(*each) if fill else each for each in components]
        components = [remove_mean_map(each[-1], *each) if anomalies else each for each in components]
        powers = [[_mean_spectrum(s, kinetic and not any(pairs)) for s in each] for each in components]
        return function(sets[-1], *np.sum(powers, axis=0) / (2 if kinetic else 1))

    return read_inputs(periodic, **flows).using(transform=transform).map(spectra)


def _mean_spectrum(fields: FieldSet, vorticity: bool = False) -> np.ndarray:
    grid = fields.grid
    if not (grid.even[1] if grid.transform == "zonal" else all(grid.even)):
        raise FieldgenError("A spectrum needs evenly spaced y and x. Interpolate to a regular grid.")
    if vorticity and grid.transform != "fft":
        raise FieldgenError("Vorticity fixes the velocity only on a periodic grid. Pass a tuple (u, v).")
    total = fields.total((shell_power, vorticity), partial(shell_power, grid=grid, vorticity=vorticity))
    needs = (
        "a spectrum needs every pixel. Fill the gaps, or drop those fields. For a mask that all fields "
        "share, pass fill=True."
    )
    return fields.require_finite(total, needs) / fields.repeats.sum()


def spectrum_curve(fields: FieldSet) -> xr.DataArray:
    """The spectrum of a set, with its coordinates."""
    return _labelled(_mean_spectrum(fields), fields.grid)


def _labelled(power: np.ndarray, grid: Grid) -> xr.DataArray:
    k = np.arange(len(power))
    units = "cycles per row" if grid.transform == "zonal" else "cycles per shorter side"
    attrs = {"transform": NAMES[grid.transform], "last_shell": grid.last_shell}
    spectrum = xr.DataArray(power, {"k": ("k", k, {"units": units})}, "k", "spectrum", attrs)
    if grid.units is None:
        return spectrum
    return spectrum.assign_coords(
        wavenumber=("k", grid.fundamental * k, {"units": f"rad per {grid.units or 'unit length'}"}),
        wavelength=("k", np.concatenate([[np.inf], grid.side / k[1:]]), {"units": grid.units}),
    )


def spectral_log_ratio(
    generated: FieldSet, reference: FieldSet, weighted: bool, shells: tuple[int, int] | None = None
) -> float:
    """MELR of two sets."""
    return _log_ratio(reference, _mean_spectrum(generated), _mean_spectrum(reference), weighted, shells)


def _log_ratio(
    reference: FieldSet, power: np.ndarray, truth: np.ndarray, weighted: bool, shells: tuple[int, int] | None
) -> float:
    """It is infinite if the generated fields have no power at all in a scored shell."""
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
