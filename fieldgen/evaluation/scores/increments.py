"""Moments of increments, which show roughness, fronts and filaments.

Each is taken along y and along x, and the two are averaged, so a stretched Gaussian field has flatness 3.
"""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Unpack

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_inputs, read_pair
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.grid import Grid

Statistic = Callable[[FieldSet, tuple[int, ...]], np.ndarray]


def flatness(
    fields: Fields,
    *,
    separations: Sequence[int] | None = None,
    periodic: bool | None = None,
    **dims: Unpack[Dims],
) -> xr.DataArray:
    """The flatness of increments, over the kept axes and `separation`. A stationary Gaussian field gives 3.

        F(r) = mean δ⁴ / (mean δ²)²,   δ = f(x + r) − f(x)

    `separations` are in pixels: by default those of 1, 2, 4 and 8 that fit the grid. Increments wrap
    round only on a periodic grid, and those that touch NaN are left out. A constant field gives NaN.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> flatness(fields).values.round()
    array([3., 3., 3., 3.])
    """
    inputs = read_inputs({"given": fields}, periodic=periodic, dims=dims)
    return inputs.map(partial(flatness_curve, separations=separations))


def structure_function(
    fields: Fields,
    *,
    order: float = 2,
    separations: Sequence[int] | None = None,
    periodic: bool | None = None,
    **dims: Unpack[Dims],
) -> xr.DataArray:
    """A moment of the increments, over the kept axes and `separation`. The options are those of `flatness`.

        S(r) = mean |δ|^order,   δ = f(x + r) − f(x)

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> structure_function(fields).values.round()
    array([2., 2., 2., 2.])
    """
    if not 0 < order < np.inf:
        raise FieldgenError(f"order is {order}. Give a number above 0, such as 2.")
    inputs = read_inputs({"given": fields}, periodic=periodic, dims=dims)
    return inputs.map(partial(structure_curve, order=order, separations=separations))


def flatness_error(
    generated: Fields, reference: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The error of the `flatness` F.

        mean over separations of |ln(F_generated / F_reference)|

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(flatness_error(2 * fields, fields), 3)
    0.0
    """
    return read_pair(generated, reference, periodic=periodic, dims=dims).score(flatness_log_ratio)


def structure_error(
    generated: Fields, reference: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The error of the `structure_function` S of order 2.

        mean over separations of |ln(S_generated / S_reference)|

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(structure_error(2 * fields, fields), 3)  # ln 4
    1.386
    """
    return read_pair(generated, reference, periodic=periodic, dims=dims).score(structure_log_ratio)


def _increment_sums(batch: np.ndarray, grid: Grid, steps: tuple[int, ...], order: float) -> np.ndarray:
    """Each field's count of increments, Σ|δ|^p and Σ|δ|^2p, as (sample, 3, direction, separation)."""
    sums = np.empty((len(batch), 3, 2, len(steps)))
    for direction, fields in enumerate((batch, batch.swapaxes(1, 2))):
        for at, step in enumerate(steps):
            delta = (
                np.roll(fields, -step, 1) - fields if grid.periodic else fields[:, step:] - fields[:, :-step]
            )
            missing = np.isnan(delta)
            delta[missing] = 0
            powers = np.abs(delta, out=delta) ** order
            totals = (~missing).sum((1, 2)), powers.sum((1, 2)), np.einsum("ijk,ijk->i", powers, powers)
            sums[:, :, direction, at] = np.transpose(totals)
    return sums


def _steps(grid: Grid, separations: Sequence[int] | None) -> tuple[int, ...]:
    limit = min(grid.shape)
    steps = (
        tuple(step for step in (1, 2, 4, 8) if step < limit) if separations is None else tuple(separations)
    )
    if not steps or not all(isinstance(step, Integral) and 0 < step < limit for step in steps):
        raise FieldgenError(f"Separations must be whole pixels from 1 to {limit - 1}, but they are {steps}.")
    return steps


def _sums(fields: FieldSet, steps: tuple[int, ...], order: float) -> np.ndarray:
    sums = fields.mean(_increment_sums, steps, order)
    if not sums[0].any():
        raise FieldgenError(
            f"The {fields.role} fields hold too much NaN to form any increment. Check the mask."
        )
    return sums


@np.errstate(invalid="ignore")
def _flatness(fields: FieldSet, steps: tuple[int, ...]) -> np.ndarray:
    count, second, fourth = _sums(fields, steps, 2)
    return np.nansum(count * fourth / second**2, axis=0) / (second > 0).sum(axis=0)


@np.errstate(invalid="ignore")
def _structure(fields: FieldSet, steps: tuple[int, ...], order: float = 2) -> np.ndarray:
    count, powers, _ = _sums(fields, steps, order)
    return np.nansum(powers / count, axis=0) / (count > 0).sum(axis=0)


def _curve(
    statistic: Statistic, name: str, fields: FieldSet, separations: Sequence[int] | None
) -> xr.DataArray:
    steps = _steps(fields.grid, separations)
    coords = {"separation": ("separation", list(steps), {"units": "pixels"})}
    return xr.DataArray(statistic(fields, steps), coords, "separation", name)


def flatness_curve(fields: FieldSet, separations: Sequence[int] | None = None) -> xr.DataArray:
    """The flatness of a set, over separation."""
    return _curve(_flatness, "flatness", fields, separations)


def structure_curve(
    fields: FieldSet, order: float = 2, separations: Sequence[int] | None = None
) -> xr.DataArray:
    """The structure function of a set, over separation."""
    return _curve(partial(_structure, order=order), "structure_function", fields, separations)


def _log_ratio(statistic: Statistic, generated: FieldSet, reference: FieldSet) -> float:
    steps = _steps(reference.grid, None)
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.abs(np.log(statistic(generated, steps) / statistic(reference, steps)))
    if np.isnan(errors).any():
        raise FieldgenError("One set's increments are all zero or missing at some separation.")
    return float(errors.mean())


flatness_log_ratio = partial(_log_ratio, _flatness)
structure_log_ratio = partial(_log_ratio, _structure)
