"""Scores for rain, and for any other field that is often zero and never negative.

A pixel is wet above a threshold, by default a hundredth of the reference's mean. That is free of units, and
it keeps the drizzle of packed files and of smooth generators from counting as rain.
"""

from collections.abc import Callable
from functools import partial
from typing import Unpack

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Dims, Fields, Score, read_pair
from fieldgen.evaluation.scores.transport import couple_sorted
from fieldgen.evaluation.sets.fields import FieldSet, concatenate
from fieldgen.evaluation.sets.masks import share_mask
from fieldgen.fields import describe_channel
from fieldgen.fields.subsets import spread_out

_VALUES_INSPECTED = 2**20
TRACE = 0.01
_HEAVY = (0.9, 0.95, 0.99)


def dry_fraction_error(
    generated: Fields,
    reference: Fields,
    *,
    threshold: float | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """The error in the share d of pixels at or below `threshold`, by default 1% of the reference's mean.

        |d_generated − d_reference|

    Examples
    --------
    >>> rain = np.repeat([0.0, 4.0], 5)[:, None, None] * np.ones((4, 6))  # five dry days, and five wet
    >>> dry_fraction_error(rain + 1, rain)
    0.5
    """
    return _score(partial(dry_distance, threshold=threshold), generated, reference, area_weighted, dims)


def wet_area_error(
    generated: Fields,
    reference: Fields,
    *,
    threshold: float | None = None,
    area_weighted: bool | None = None,
    **dims: Unpack[Dims],
) -> Score:
    """W1 between the two sets' distributions of the wet share of a field. It sees rain that never stops.

        ∫ |Q_generated(p) − Q_reference(p)| dp,   for the quantiles Q of that share

    Examples
    --------
    >>> rain = np.repeat([0.0, 4.0], 5)[:, None, None] * np.ones((4, 6))  # five dry days, and five wet
    >>> round(wet_area_error(rain + 1, rain), 3)
    0.5
    """
    return _score(partial(wet_area_distance, threshold=threshold), generated, reference, area_weighted, dims)


def heavy_rain_error(
    generated: Fields, reference: Fields, *, area_weighted: bool | None = None, **dims: Unpack[Dims]
) -> Score:
    """The relative error of the 90, 95 and 99% quantiles Q of a field's mean.

        Σ |Q_generated − Q_reference| / Σ Q_reference

    Examples
    --------
    >>> rain = np.repeat([0.0, 4.0], 5)[:, None, None] * np.ones((4, 6))  # five dry days, and five wet
    >>> heavy_rain_error(rain + 1, rain)
    0.25
    """
    return _score(heavy_rain_distance, generated, reference, area_weighted, dims)


def _score(
    score: Callable[..., float], generated: Fields, reference: Fields, area_weighted: bool | None, dims: Dims
) -> Score:
    inputs = read_pair(generated, reference, area_weighted=area_weighted, dims=dims)
    return inputs.score(lambda *sets: score(*share_mask(*sets)))


def is_rain(reference: FieldSet, name: str = "", units: str = "") -> bool:
    """Whether true fields are never negative, and either named as rain or often zero."""
    most = max(2, _VALUES_INSPECTED * len(reference) // reference.data.size)
    return describe_channel(reference.whole[spread_out(len(reference), most)].load(), name, units).is_rain


def dry_distance(generated: FieldSet, reference: FieldSet, threshold: float | None = None) -> float:
    """The dry fraction error of two sets."""
    own, truth = _wet_areas(generated, reference, threshold)
    return float(abs(own.mean() - truth.mean()))


def wet_area_distance(generated: FieldSet, reference: FieldSet, threshold: float | None = None) -> float:
    """The wet area error of two sets."""
    own, truth = map(np.sort, _wet_areas(generated, reference, threshold))
    rows, columns, masses = couple_sorted(np.ones(len(own)), np.ones(len(truth)))
    return float(masses @ np.abs(own[rows] - truth[columns]))


def heavy_rain_distance(generated: FieldSet, reference: FieldSet) -> float:
    """The heavy rain error of two sets."""
    own, truth = (np.quantile(field_means(fields), _HEAVY) for fields in (generated, reference))
    scale = np.quantile(field_means(reference.whole), _HEAVY).sum()
    if not scale > 0:
        raise FieldgenError("Hardly any reference field holds rain, so heavy rain has no scale. Give more.")
    return float(np.abs(own - truth).sum() / scale)


def _wet_areas(generated: FieldSet, reference: FieldSet, threshold: float | None) -> list[np.ndarray]:
    if threshold is None:
        threshold = TRACE * max(float(field_means(reference.whole).mean()), 0)
    if not np.isfinite(threshold):
        raise FieldgenError(f"threshold is {threshold}. Give the least wet value, in the fields' units.")
    return [field_means(fields, above=threshold) for fields in (generated, reference)]


def field_means(fields: FieldSet, above: float | None = None) -> np.ndarray:
    """Each field's mean, or its share `above` a value, as often as it counts. Empty fields drop out."""

    def means(batch: np.ndarray) -> np.ndarray:
        weights = ~np.isnan(batch) * (fields.grid.areas if fields.grid.area_weighted else 1.0)
        with np.errstate(invalid="ignore"):
            values = np.nan_to_num(batch) if above is None else batch > above
            return (weights * values).sum(axis=(1, 2)) / weights.sum(axis=(1, 2))

    each = fields.keep(("field means", above), lambda: fields.whole.reduce(means, concatenate))
    counted = np.repeat(each, fields.repeats)
    if np.isnan(counted).all():
        raise FieldgenError(f"The {fields.role} fields hold only NaN. Check the variable and its mask.")
    return counted[~np.isnan(counted)]
