"""The flatness of increments, which shows fronts and filaments.

F(r) = mean δ⁴ / (mean δ²)²,   δ = f(x + r) − f(x)

It is taken along y and along x, and the two are averaged, so a stretched Gaussian field still gives 3.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from fieldgen._errors import FieldgenError
from fieldgen.evaluation._fields import FieldSet
from fieldgen.evaluation._grid import Grid
from fieldgen.evaluation._inputs import Fields, read_inputs


def flatness(
    fields: Fields, *, separations: Sequence[int] | None = None, periodic: bool | None = None
) -> xr.DataArray:
    """The flatness of increments over ([channel,] separation). A stationary Gaussian field gives 3.

    `separations` are in pixels: by default those of 1, 2, 4 and 8 that fit the grid. Increments wrap
    round only on a periodic grid, and those that touch NaN are left out. A constant field gives NaN.
    """
    return read_inputs(periodic, given=fields).map(lambda given: flatness_curve(given, separations))


def increment_sums(batch: np.ndarray, grid: Grid, separations: tuple[int, ...]) -> np.ndarray:
    """Each field's count of increments, Σδ² and Σδ⁴, as (sample, 3, direction, separation)."""
    sums = np.empty((len(batch), 3, 2, len(separations)))
    for direction, fields in enumerate((batch, batch.swapaxes(1, 2))):
        for at, step in enumerate(separations):
            delta = (
                np.roll(fields, -step, 1) - fields if grid.periodic else fields[:, step:] - fields[:, :-step]
            )
            missing = np.isnan(delta)
            delta[missing] = 0
            delta *= delta
            totals = (~missing).sum((1, 2)), delta.sum((1, 2)), np.einsum("ijk,ijk->i", delta, delta)
            sums[:, :, direction, at] = np.transpose(totals)
    return sums


def flatness_curve(fields: FieldSet, separations: Sequence[int] | None = None) -> xr.DataArray:
    """The flatness of a set, over separation."""
    limit = min(fields.grid.shape)
    steps = (
        tuple(step for step in (1, 2, 4, 8) if step < limit) if separations is None else tuple(separations)
    )
    if not steps or not all(isinstance(step, int | np.integer) and 0 < step < limit for step in steps):
        raise FieldgenError(f"Separations must be whole pixels from 1 to {limit - 1}, but they are {steps}.")
    count, second, fourth = fields.per_field(increment_sums, steps).sum(axis=0)
    if not count.any():
        raise FieldgenError(
            f"The {fields.role} fields hold too much NaN to form any increment. Check the mask."
        )
    with np.errstate(invalid="ignore"):
        values = np.nansum(count * fourth / second**2, axis=0) / (second > 0).sum(axis=0)
    return xr.DataArray(
        values,
        {"separation": ("separation", list(steps), {"units": "pixels"})},
        name="flatness",
        dims="separation",
    )


def flatness_error(generated: FieldSet, reference: FieldSet) -> float:
    """The mean over separations of |ln(F_generated / F_reference)|."""
    ratios = flatness_curve(generated).values / flatness_curve(reference).values
    if np.isnan(ratios).any():
        raise FieldgenError("One set's increments are all zero at some separation, so it has no flatness.")
    return float(np.abs(np.log(ratios)).mean())
