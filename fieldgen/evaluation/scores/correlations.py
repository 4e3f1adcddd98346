"""Correlations of anomalies between places and between channels.

    ρ_ab(r) = Σ a(x) b(x + r) / √(Σ a(x)² Σ b(x + r)²)

a and b are departures from a set's own mean map, and the sums run over fields and over the pairs of pixels
at which both have values. The shift r lies along y or along x.
"""

from typing import Unpack

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_pair
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.grid import Grid
from fieldgen.evaluation.sets.masks import share_mask

Shift = tuple[int, int]  # the axis, −2 or −1, and the pixels along it

_CHANNEL_SHIFTS = (1, 2, 4)


def correlation_error(
    generated: Fields, reference: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The error of the correlation ρ between places, from 0 to 2.

        mean over shifts r of |ρ_generated(r) − ρ_reference(r)|

    Places are 1, 2, 3, 4, 6, 8, 12, ... pixels apart along y and along x, up to half of a side that wraps
    round and three quarters of one that does not. Each set's own mean map is removed, and NaN is left out.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(correlation_error(fields + 100 * fields[:, :1, :1], fields), 1)
    1.0
    """
    inputs = read_pair(generated, reference, periodic=periodic, dims=dims)
    return inputs.score(lambda *sets: correlation_distance(*share_mask(*sets)))


def cross_correlation_error(
    generated: Fields, reference: Fields, *, periodic: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The error of the correlation ρ between two channels or levels a and b, from 0 to 2.

        mean over pairs (a, b) of the greatest over shifts r of |ρ_ab,generated(r) − ρ_ab,reference(r)|

    r is 0, and 1, 2 and 4 pixels in each direction, so a channel that follows another's slope counts too.
    Each set's own mean map is removed, and NaN is left out.

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(cross_correlation_error((fields, -fields), (fields, fields)), 3)
    2.0
    """
    inputs = read_pair(generated, reference, periodic=periodic, dims=dims)

    def score(*sets: FieldSet) -> float:
        own, truth = share_mask(*sets)
        return link_distance(own, truth)

    return inputs.score(score, inputs.linked)


def correlation_distance(generated: FieldSet, reference: FieldSet) -> float:
    """The correlation error of two sets."""
    shifts = _place_shifts(reference.grid)
    errors = np.abs(_correlations(generated, shifts) - _correlations(reference, shifts))
    if np.isnan(errors).all():
        raise FieldgenError("No two pixels in a row or a column have values. Check the mask.")
    return float(np.nanmean(errors))


def link_distance(generated: FieldSet, reference: FieldSet, channel: int | None = None) -> float:
    """The cross-correlation error of two sets of all channels, or of the pairs that hold one `channel`."""
    if len(reference.summary.present) < 2:
        raise FieldgenError(
            "A cross-correlation needs at least 2 channels. Give (sample, channel, y, x), or a Dataset."
        )
    shape = reference.grid.shape
    shifts = (
        (-1, 0),
        *((axis, step) for axis in (-2, -1) for step in _CHANNEL_SHIFTS if 2 * step < shape[axis]),
    )
    errors = np.fmax.reduce(np.abs(_correlations(generated, shifts) - _correlations(reference, shifts)))
    errors = np.fmax(errors, errors.T)  # b at +r from a is a at −r from b
    np.fill_diagonal(errors, np.nan)
    errors = errors if channel is None else errors[channel]
    if np.isnan(errors).all():
        raise FieldgenError("The channels have values at no common pixel. Check their masks.")
    return float(np.nanmean(errors))


def correlation_curve(fields: FieldSet) -> xr.DataArray:
    """The correlation between places over `distance`, as a mean of y and x where both reach that far."""
    shifts = _place_shifts(fields.grid)
    coords = {"distance": ("distance", [step for _, step in shifts], {"units": "pixels"})}
    return xr.DataArray(_correlations(fields, shifts)[:, 0, 0], coords).groupby("distance").mean()


def channel_correlations(fields: FieldSet) -> np.ndarray:
    """The correlation of each pair of channels at the same place."""
    return _correlations(fields, ((-1, 0),))[0]


def _place_shifts(grid: Grid) -> tuple[Shift, ...]:
    steps = sorted(factor * 2**power for factor in (1, 3) for power in range(max(grid.shape).bit_length()))
    reach = {axis: grid.shape[axis] * (0.5 if grid.wraps[axis] else 0.75) for axis in (-2, -1)}
    return tuple((axis, step) for axis in reach for step in steps if step <= reach[axis])


def _correlations(fields: FieldSet, shifts: tuple[Shift, ...]) -> np.ndarray:
    """ρ as (shift, channel, channel): 0 for a channel that never varies, and NaN where no pair has values."""
    if len(fields) < 2:
        raise FieldgenError(f"A correlation needs at least 2 {fields.role} fields, and 1 was given.")
    grid, summary = fields.grid, fields.summary

    def sums(batch: np.ndarray) -> np.ndarray:
        anomalies = np.where(summary.high > summary.low, batch - summary.mean, 0 * batch)
        return _lagged_sums(anomalies.reshape(len(batch), -1, *grid.shape), grid, shifts)

    def compute() -> np.ndarray:
        products, first, second, pairs = fields.total(("lagged sums", shifts), sums).swapaxes(0, 1)
        scale = np.sqrt(first) * np.sqrt(second)
        return np.where(pairs > 0, products / np.where(scale > 0, scale, np.inf), np.nan)

    return fields.remember(("correlations", shifts), compute)


def _lagged_sums(anomalies: np.ndarray, grid: Grid, shifts: tuple[Shift, ...]) -> np.ndarray:
    """Σ a b, Σ a², Σ b² and the number of pairs, as (shift, 4, channel, channel)."""
    valid, channels = ~np.isnan(anomalies), anomalies.shape[1]
    complete, values = valid.all(), np.where(valid, anomalies, 0)

    def ends(array: np.ndarray, axis: int, step: int) -> tuple[np.ndarray, np.ndarray]:
        if grid.wraps[axis] or not step:
            return array, np.roll(array, -step, axis)
        return (
            (array[..., :-step], array[..., step:])
            if axis == -1
            else (array[:, :, :-step], array[:, :, step:])
        )

    def dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.einsum("nayx,nbyx->ab", first, second, dtype=float, optimize=channels > 2)

    sums = np.empty((len(shifts), 4, channels, channels))
    for each, shift in zip(sums, shifts, strict=True):
        here, there = ends(values, *shift)
        each[0] = dot(here, there)
        if complete:
            each[1], each[2] = (np.einsum("nayx,nayx->a", end, end) for end in (here, there))
            each[1], each[3] = each[1].T.copy(), here[:, 0].size
        else:
            has_here, has_there = (end.astype(float) for end in ends(valid, *shift))
            each[1:] = dot(here**2, has_there), dot(has_here, there**2), dot(has_here, has_there)
    return sums
