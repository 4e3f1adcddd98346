"""What sets must share pixel by pixel: a mask, and a mean map."""

import numpy as np
from scipy.ndimage import distance_transform_edt

from fieldgen.core.arrays import Array, like, namespace, on_host
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.sets.fields import FieldSet, known


def shared_pixels(*sets: FieldSet, complete: bool = False) -> np.ndarray:
    """The pixels at which every set has data: in some of its fields, or with `complete` in all of them."""
    shared = np.all([fields.summary.present >= (len(fields) if complete else 1) for fields in sets], axis=0)
    if not shared.any():
        which = "every field" if complete else "both sets"
        raise FieldgenError(f"No pixel has data in {which}. Fill the gaps, or drop the fields with most NaN.")
    return shared


def share_mask(*sets: FieldSet) -> tuple[FieldSet, ...]:
    """The sets, with NaN in all of them at each pixel that any of them masks throughout."""
    valid = shared_pixels(*sets)
    if valid.all():
        return sets
    return tuple(fields.then(lambda block: np.where(valid, block, np.nan)) for fields in sets)


def fill_mask(*sets: FieldSet) -> tuple[FieldSet, ...]:
    """The sets, with each pixel that any of them masks throughout taking its nearest valid pixel's value."""
    valid = shared_pixels(*sets)
    if valid.all():
        return sets
    _, nearest = distance_transform_edt(~valid, sets[0].grid.spacing, return_indices=True)
    return tuple(fields.then(lambda block: block[:, *nearest]) for fields in sets)


def remove_mean_map(climate: FieldSet, *sets: FieldSet) -> tuple[FieldSet, ...]:
    """The sets as anomalies from the mean map of `climate`."""
    mean = climate.summary.mean
    if (tensor := climate.tensor) is not None:  # The summary would carry no gradient.
        total = climate.total("sum", lambda batch: known(batch).sum(0))
        mean = total / like(np.maximum(climate.summary.present, 1), tensor) + like(0 * mean, tensor)
    return tuple(fields.then(lambda block: block - mean) for fields in sets)


def is_upside_down(fields: FieldSet, reference: FieldSet) -> bool:
    """Whether a set's mean map misses the reference's by more than chance, and fits it with y reversed."""
    own, truth = fields.summary, reference.summary
    variance = np.nanmean(truth.squares / np.maximum(truth.present, 1) - truth.mean**2)
    chance = variance * (1 / len(fields) + 1 / len(reference))
    as_given, flipped = (np.ma.masked_invalid(mean - truth.mean).var() for mean in (own.mean, own.mean[::-1]))
    return bool(as_given > 10 * chance and flipped < as_given / 4)


def fill_gaps(fields: Array) -> Array:
    """(sample, y, x) fields with each NaN replaced by the nearest value, or by 0 in a field that has none."""
    missing = on_host(namespace(fields).isnan(fields))
    if not missing.any():
        return fields
    filled, gaps, nearest = namespace(fields).nan_to_num(fields), None, ()
    for at in np.flatnonzero(missing.any(axis=(1, 2)) & ~missing.all(axis=(1, 2))):
        if gaps is None or (gaps != missing[at]).any():
            gaps = missing[at]
            nearest = tuple(distance_transform_edt(gaps, return_distances=False, return_indices=True))
        filled[at] = fields[at][nearest]
    return filled


def steady_map(mean: np.ndarray, variance: np.ndarray, count: int) -> np.ndarray:
    """A mean map of `count` fields, flattened by the share of its pattern that chance would explain."""
    level, pattern = np.nanmean(mean), np.nanvar(mean)
    chance = np.nanmean(variance) / max(count - 1, 1)
    return level + (mean - level) * (1 - chance / pattern if pattern > chance else 0.0)
