"""Scores for rain, and for any other field that is often zero and never negative.

A pixel is wet above a threshold, by default a hundredth of the reference's mean. That is free of units, and
it keeps the drizzle of packed files and of smooth generators from counting as rain.
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import Fields, Score, read_inputs
from fieldgen.evaluation.scores._transport import couple_sorted
from fieldgen.evaluation.sets._fields import FieldSet, concatenate
from fieldgen.evaluation.sets._masks import share_mask

_NAMES = re.compile(r"\b(tp|cp|lsp|pr|prc|prate|mtpr|sf)\b|precip|(?<![a-z])rain|snowfall", re.IGNORECASE)
_TRACE = 0.01
_HEAVY = (0.9, 0.95, 0.99)


def dry_fraction_error(
    generated: Fields, reference: Fields, *, threshold: float | None = None, area_weighted: bool = False
) -> Score:
    """The error in the share of pixels at or below `threshold`, by default 1% of the reference's mean."""
    return _score(partial(dry_distance, threshold=threshold), generated, reference, area_weighted)


def wet_area_error(
    generated: Fields, reference: Fields, *, threshold: float | None = None, area_weighted: bool = False
) -> Score:
    """W1 between the two sets' distributions of the wet share of a field. It sees rain that never stops."""
    return _score(partial(wet_area_distance, threshold=threshold), generated, reference, area_weighted)


def heavy_rain_error(generated: Fields, reference: Fields, *, area_weighted: bool = False) -> Score:
    """The relative error of the 90, 95 and 99% quantiles of a field's mean: Σ |ΔQ| / Σ Q_reference."""
    return _score(heavy_rain_distance, generated, reference, area_weighted)


def _score(score: Callable[..., float], generated: Fields, reference: Fields, area_weighted: bool) -> Score:
    inputs = read_inputs(None, generated=generated, reference=reference).using(area_weighted=area_weighted)
    return inputs.score(lambda *sets: score(*share_mask(*sets)))


def is_rain(reference: FieldSet, name: str) -> bool:
    """Whether true fields are never negative, and either named as rain or often zero where they vary."""
    summary = reference.summary
    varies = summary.high > summary.low
    if not varies.any() or np.nanmin(summary.low) < -1e-3 * np.nanmax(summary.high):
        return False
    return bool(_NAMES.search(name) or summary.nonzero[varies].sum() < 0.95 * summary.present[varies].sum())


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
        threshold = _TRACE * max(float(field_means(reference.whole).mean()), 0)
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
