"""Scores of ensembles that are each paired with a truth, as reconstructions and forecasts are.

x are the M members, x̄ their mean and s² their unbiased variance. y is the truth, and ⟨ ⟩ a weighted mean
over all the axes that are not kept.
"""

from typing import Unpack

import numpy as np
import xarray as xr

from fieldgen.core.arrays import Array, like, namespace
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, as_score
from fieldgen.evaluation.inputs.pairing import Paired, pair


def crps(
    ensemble: Fields,
    truth: Fields,
    *,
    where: Fields | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The fair continuous ranked probability score (Ferro 2014), in the truth's units. It has a gradient.

        CRPS = ⟨ Σ_i |x_i − y| / M − Σ_ij |x_i − x_j| / (2 M (M − 1)) ⟩

    Parameters
    ----------
    ensemble, truth
        DataArrays with their axes in any order, or else (case, member, [channel,] y, x) and
        (case, [channel,] y, x). `axes` names the ensemble's. Cases and places are reduced by default, and
        `preserve_dims=["lat", "lon"]` gives a map. A value counts if the truth and every member have it.
    where
        A mask of the values to score, such as those that were not observed.

    Examples
    --------
    >>> round(crps([[0.0, 2.0, 5.0]], [1.0]), 3)
    0.333
    """
    paired = pair(ensemble, truth, where, area_weighted, gradient="kept", dims=dims)
    weight, miss, gap = paired.sums(crps_terms)
    return _finished(paired, (miss - gap) / weight)


def ensemble_mean_error(
    ensemble: Fields,
    truth: Fields,
    *,
    where: Fields | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The root mean square error of the members' mean. The arguments are those of `crps`.

        √⟨(x̄ − y)²⟩

    Examples
    --------
    >>> ensemble_mean_error([[2.0, 4.0]], [1.0])
    2.0
    """
    paired = pair(ensemble, truth, where, area_weighted, dims=dims)
    weight, squared_error = paired.sums(lambda errors: [_mean(errors) ** 2])
    return _finished(paired, np.sqrt(squared_error / weight))


def spread_over_error(
    ensemble: Fields,
    truth: Fields,
    *,
    where: Fields | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """1 for a reliable ensemble of any size, and less for an overconfident one. Arguments as for `crps`.

        √((1 + 1/M) ⟨s²⟩ / ⟨(x̄ − y)²⟩)

    Examples
    --------
    >>> round(spread_over_error([[2.0, 4.0]], [1.0]), 3)  # √(1.5 × 2 / 4)
    0.866
    """
    paired = pair(ensemble, truth, where, area_weighted, dims=dims)
    if paired.members.shape[-1] < 2:
        raise FieldgenError("A spread needs at least 2 members, and 1 was given.")
    _, squared_error, variance = paired.sums(spread_terms)
    with np.errstate(invalid="ignore", divide="ignore"):
        return _finished(paired, np.sqrt(variance / squared_error))


def rank_histogram(
    ensemble: Fields,
    truth: Fields,
    *,
    where: Fields | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> xr.DataArray:
    """How often the truth has each `rank` among the members, from 1 for the lowest. Arguments as for `crps`.

        share(r) = ⟨ [r − 1 members lie below y] ⟩

    It is flat for a reliable ensemble. A truth that ties with members, as dry cells do, is shared evenly
    among the ranks that it could have.

    Examples
    --------
    >>> rank_histogram([[0.0, 0.0, 5.0], [1.0, 2.0, 3.0]], [0.0, 4.0]).values.round(2)
    array([0.17, 0.17, 0.17, 0.5 ])
    """
    paired = pair(ensemble, truth, where, area_weighted, dims=dims)
    sums = paired.sums(_rank_terms)
    shares = paired.labelled(sums[1:] / sums[0], "rank")
    return shares.assign_coords(rank=np.arange(1, len(sums))).rename("share")


def _finished(paired: Paired, values: Array) -> Score:
    return as_score(paired.labelled(values), paired.is_chosen)


def crps_terms(errors: Array) -> list[Array]:
    """The members' mean miss, and half their mean gap. Sorted, the gaps between all pairs take one pass."""
    count = errors.shape[-1]
    ranks = (2 * np.arange(count) - count + 1) / max(count * (count - 1), 1)
    return [_mean(abs(errors)), namespace(errors).sort(errors, axis=-1) @ like(ranks, errors)]


def spread_terms(errors: np.ndarray) -> list[np.ndarray]:
    """(x̄ − y)², and (1 + 1/M) s², which is what it would be on average if the ensemble were reliable."""
    count, mean = errors.shape[-1], _mean(errors)
    variance = _mean((errors - mean[..., None]) ** 2)
    return [mean**2, variance * ((count + 1) / (count - 1) if count > 1 else np.nan)]


def _mean(values: Array) -> Array:
    """Over the members. Along so short an axis, a product is several times as fast as a reduction."""
    return values @ like(np.full(values.shape[-1], 1 / values.shape[-1]), values)


def _rank_terms(errors: np.ndarray) -> list[np.ndarray]:
    count = errors.shape[-1]
    below, not_above = (each @ np.ones(count, np.float32) for each in (errors < 0, errors <= 0))
    if np.array_equal(below, not_above):
        return [below == rank for rank in range(count + 1)]
    shares = np.divide(1, not_above - below + 1, dtype=float)
    return [((below <= rank) & (rank <= not_above)) * shares for rank in range(count + 1)]
