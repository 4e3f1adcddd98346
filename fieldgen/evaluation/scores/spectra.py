"""Spectra, and the mean energy log ratio between two of them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np
import xarray as xr

from fieldgen.core.arrays import (
    Array,
    is_tensor,
    namespace,
    on_host,
)
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Score, read_inputs
from fieldgen.evaluation.scores.transforms import NAMES, shell_power
from fieldgen.evaluation.scores.velocity import Flow
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.grid import Grid, Transform
from fieldgen.evaluation.sets.masks import fill_mask, remove_mean_map


def energy_spectrum(
    fields: Flow,
    periodic: bool | None = None,
    *,
    transform: Transform | None = None,
    kinetic: bool = False,
    anomalies: bool = False,
    fill: bool = False,
    **dims: Unpack[Dims],
) -> Array:
    """The power in each shell of wavenumber, averaged over samples, of 1-D, 2-D or 3-D fields.

        E(k) = Σ_{k − ½ ≤ |k'| < k + ½} |f̂(k')|²,   so that Σ_k E(k) = mean f²

    Parameters
    ----------
    fields
        An array or a tensor with axes (sample, [channel,] y, x), or a DataArray with its own in any order.
    periodic
        Whether the grid wraps round. By default its coordinates or attributes tell, or else its edges.
    transform
        By default "fft" on a periodic grid, "zonal" where longitude circles the Earth, and "dct" on a
        region. "window" removes each field's plane and tapers its edges.
    kinetic
        Give the spectrum of ½ |u|². `fields` is then a tuple (u, v[, w]), or vorticity on a periodic grid.
    anomalies
        Remove the mean map first.
    fill
        Give pixels that are NaN in every field the nearest valid value. Otherwise NaN is an error.

    Returns
    -------
    DataArray or tensor
        Over the kept axes and k, in cycles per shorter side or per circle of latitude. Where the grid has
        coordinates, `wavenumber` and `wavelength` give k in their units, or in km on the Earth.

    Examples
    --------
    >>> wave = np.cos(2 * np.pi * 3 * np.arange(32) / 32)
    >>> energy_spectrum(wave, periodic=True, axes="x").values[:5].round(3)
    array([0. , 0. , 0. , 0.5, 0. ])
    """
    inputs = read_inputs(
        _components({"given": fields}, kinetic),
        takes="any fields",
        gradient="kept",
        periodic=periodic,
        transform=transform,
        dims=dims,
    )

    def labelled(*sets: FieldSet) -> Array:
        (power,) = _spectra(sets, 1, kinetic, anomalies, fill)
        return power if is_tensor(power) else _labelled(power, inputs.grid)

    return inputs.map(labelled)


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
    **dims: Unpack[Dims],
) -> Score:
    """The mean energy log ratio of two sets' mean spectra. 0 is a perfect match. It has a gradient.

        MELR = Σ_k w_k |ln(E_generated(k) / E_reference(k))|,   Σ_k w_k = 1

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

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(melr(2 * fields, fields), 3)  # ln 4
    1.386
    """
    flows = _components({"generated": generated, "reference": reference}, kinetic)
    inputs = read_inputs(
        flows, takes="any fields", gradient="kept", periodic=periodic, transform=transform, dims=dims
    )

    def score(*sets: FieldSet) -> Array:
        power, truth = _spectra(sets, 2, kinetic, anomalies, fill)
        return _log_ratio(sets[-1], power, truth, weighted, shells)

    return inputs.score(score)


def _components(flows: dict[str, Any], kinetic: bool) -> dict[str, Any]:
    """Every set's u, then every set's v and w, where the flows are tuples of those."""
    counts = {len(flow) if kinetic and isinstance(flow, tuple) else None for flow in flows.values()}
    if counts == {None}:
        return flows
    if counts not in ({2}, {3}):
        raise FieldgenError("Give velocity as a tuple (u, v) for every set, or vorticity for every set.")
    names = "uvw"[: counts.pop()]
    return {f"{role} {name}": flow[at] for at, name in enumerate(names) for role, flow in flows.items()}


def _spectra(
    sets: Sequence[FieldSet], count: int, kinetic: bool, anomalies: bool, fill: bool
) -> tuple[Any, ...]:
    """The spectrum of each of `count` flows, summed over its `_components`."""
    components = [sets[at : at + count] for at in range(0, len(sets), count)]
    components = [fill_mask(*each) if fill else each for each in components]
    components = [remove_mean_map(each[-1], *each) if anomalies else each for each in components]
    of_vorticity = kinetic and len(components) == 1
    return tuple(
        sum(_mean_spectrum(fields, of_vorticity) for fields in flow) / (2 if kinetic else 1)
        for flow in zip(*components, strict=True)
    )


def _mean_spectrum(fields: FieldSet, vorticity: bool = False) -> Array:
    grid = fields.grid
    if not (grid.even[-1] if grid.transform == "zonal" else all(grid.even)):
        raise FieldgenError("A spectrum needs evenly spaced axes. Interpolate, or keep z in preserve_dims.")
    if vorticity and (grid.transform != "fft" or len(grid.shape) > 2):
        raise FieldgenError("Vorticity fixes the velocity only on a periodic plane. Pass a tuple (u, v).")
    total = fields.total((shell_power, vorticity), partial(shell_power, grid=grid, vorticity=vorticity))
    needs = (
        "a spectrum needs every pixel. Fill the gaps, or drop those fields. For a mask that all fields "
        "share, pass fill=True."
    )
    return fields.require_finite(total, needs) / int(fields.repeats.sum())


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
    reference: FieldSet, power: Array, truth: Array, weighted: bool, shells: tuple[int, int] | None
) -> Array:
    """It is infinite if the generated fields have no power at all in a scored shell."""
    first, last = shells or (1, reference.grid.last_shell)
    if not 0 <= first <= last < len(truth):
        raise FieldgenError(
            f"Shells {first} to {last} cannot be scored on a grid of shape {reference.grid.shape}, which has "
            f"shells 0 to {len(truth) - 1}. Change `shells`, or use a larger grid."
        )
    k = np.arange(len(truth))
    scored = (first <= k) & (k <= last) & (on_host(truth) > _round_off(reference, on_host(truth)))
    if not scored.any():
        raise FieldgenError(f"The reference has no power in shells {first} to {last}, so MELR is undefined.")
    with np.errstate(divide="ignore"):
        errors = abs(namespace(power).log(power[scored] / truth[scored]))
    return errors @ truth[scored] / truth[scored].sum() if weighted else errors.mean()


def _round_off(fields: FieldSet, spectrum: np.ndarray) -> np.ndarray:
    """The power in each shell of white noise four times as large as the rounding of the stored values."""
    precision, modes = max(4 * fields.precision, 1e-13), np.bincount(fields.grid.shells.ravel())
    return precision**2 / 12 * spectrum.sum() * modes / modes.sum()
