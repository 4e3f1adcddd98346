"""Errors in the maps of each pixel's mean and standard deviation."""

from functools import partial
from typing import Unpack

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_pair
from fieldgen.evaluation.sets.fields import FieldSet
from fieldgen.evaluation.sets.masks import shared_pixels

# Replicates keep maps for every block, so on a large grid they use only some pixels.
_RESAMPLED_PIXELS = 2**13


def mean_map_error(
    generated: Fields, reference: Fields, *, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The error of the mean map μ, in standard deviations σ of the reference about its own.

        √(⟨(μ_generated − μ_reference)²⟩ / ⟨σ_reference²⟩),   where ⟨ ⟩ is a mean over pixels

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(mean_map_error(fields + 2, fields), 1)
    2.0
    """
    return read_pair(generated, reference, area_weighted=area_weighted, dims=dims).score(mean_map_distance)


def spread_map_error(
    generated: Fields, reference: Fields, *, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The relative error of each pixel's standard deviation σ.

        √(⟨(σ_generated − σ_reference)²⟩ / ⟨σ_reference²⟩),   where ⟨ ⟩ is a mean over pixels

    Examples
    --------
    >>> fields = np.random.default_rng(0).standard_normal((8, 16, 24))
    >>> round(spread_map_error(1.3 * fields, fields), 3)
    0.3
    """
    return read_pair(generated, reference, area_weighted=area_weighted, dims=dims).score(spread_map_distance)


def _map_distance(generated: FieldSet, reference: FieldSet, of_spread: bool) -> float:
    if of_spread and len(generated) < 2:
        raise FieldgenError("A map of the spread needs at least 2 fields in each set.")
    if not (reference.summary.high > reference.summary.low).any():
        raise FieldgenError("The reference fields are all alike, so errors in its maps have no scale.")

    def choose() -> tuple[np.ndarray, np.ndarray]:
        valid = shared_pixels(generated, reference)
        pixels = np.flatnonzero(valid)
        if generated.draw is not None and len(pixels) > _RESAMPLED_PIXELS:
            pixels = np.sort(np.random.default_rng(0).choice(pixels, _RESAMPLED_PIXELS, replace=False))
        return pixels, reference.grid.weigh(valid).ravel()[pixels]

    key = "resampled pixels", reference.whole
    pixels, weights = choose() if generated.draw is None else generated.keep(key, choose)
    own, truth = (_moments(fields, pixels) for fields in (generated, reference))
    squares, scale = (own[of_spread] - truth[of_spread]) ** 2, truth[1] ** 2
    weights = np.where(np.isnan(squares), 0, weights)
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.sqrt(np.nansum(weights * squares) / np.nansum(weights * scale)))


def _moments(fields: FieldSet, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the unbiased standard deviation at some pixels."""

    def sums(batch: np.ndarray) -> np.ndarray:
        departures = batch.reshape(len(batch), -1)[:, pixels] - centre
        return np.nansum([~np.isnan(departures), departures, departures**2], axis=1)

    summary = fields.summary
    centre = summary.total.ravel()[pixels] / summary.present.ravel()[pixels]
    if fields.draw is None:
        count, shift, variance = summary.present.ravel()[pixels], 0.0, fields.variance_map.ravel()[pixels]
    else:
        count, total, squares = fields.total(("map moments", pixels.tobytes()), sums)
        count = np.where(count, count, np.nan)
        shift = total / count
        variance = np.maximum(squares / count - shift**2, 0)
    return centre + shift, np.sqrt(variance * count / np.maximum(count - 1, 1))


mean_map_distance = partial(_map_distance, of_spread=False)
spread_map_distance = partial(_map_distance, of_spread=True)
