"""Judge from the values of fields, with axes (..., y, x), how their opposite edges meet."""

import warnings
from typing import Any

import numpy as np

from fieldgen.fields._inspection import some_fields

_MOST_VALUES = 2**19
_MARGIN = 1.5
_CHANCE_MISMATCH = 0.8
"""Independent Gaussian rows have a mismatch of 0.71, and independent patchy ones nearly 1."""
_QUIET = 0.02


def _some_fields(values: Any) -> np.ndarray:
    values = some_fields(values, _MOST_VALUES) if np.ndim(values) > 2 else np.asarray(values, float)
    return values.reshape(-1, *values.shape[-2:])


def edges_wrap(values: Any) -> tuple[bool, bool]:
    """Whether fields (field, [channel,] y, x) wrap round along y, and along x.

    They do if some channel's edges join as its other rows do, and no channel's fail to.
    Edges that are dry, constant or missing are no evidence either way.
    """
    values = some_fields(values if np.ndim(values) > 2 else np.asarray(values)[None], _MOST_VALUES)
    channels = values.reshape(len(values), -1, *values.shape[-2:]).swapaxes(0, 1)
    with warnings.catch_warnings(), np.errstate(invalid="ignore", divide="ignore"):
        warnings.simplefilter("ignore", RuntimeWarning)  # Rows may be wholly missing.
        along_y, along_x = ({_joins(one) for one in each} for each in (channels, channels.swapaxes(2, 3)))
    return along_y - {None} == {True}, along_x - {None} == {True}


def _joins(fields: np.ndarray) -> bool | None:
    """Whether the last row runs on into the first, or None if they do not tell."""
    if fields.shape[1] < 4:
        return None
    rows = fields.swapaxes(0, 1).reshape(fields.shape[1], -1)
    steps = rows - np.roll(rows, 1, axis=0)  # Row 0 holds the step across the seam.
    bends = steps - np.roll(steps, 1, axis=0)  # Rows 0 and 1 reach across it.
    if not np.isfinite(bends[:2]).any(axis=1).all():
        return None
    if not (_is_usual(steps, seam=1) and _is_usual(bends, seam=2)):
        return False
    anomalies = rows - np.nanmedian(rows, axis=1, keepdims=True)
    activity = np.nanmean(np.abs(anomalies), axis=1)
    if not activity[[0, -1]].mean() > _QUIET * np.nanmean(activity):
        return None
    neighbours = _mismatch(anomalies, 1)
    near, scatter = np.nanmean(neighbours[1:]), np.nanstd(neighbours[1:])
    far = np.nanmean([_mismatch(anomalies, len(rows) // part) for part in (2, 3, 4)])
    return bool(neighbours[0] <= max((near + far) / 2, min(near + 3 * scatter, _CHANCE_MISMATCH)))


def _mismatch(rows: np.ndarray, lag: int) -> np.ndarray:
    """Σ|a − b| / Σ(|a| + |b|) for each row a and the row b that lies `lag` before it. Dry cells drop out."""
    others = np.roll(rows, lag, axis=0)
    return np.nansum(np.abs(rows - others), axis=1) / np.nansum(np.abs(rows) + np.abs(others), axis=1)


def _is_usual(differences: np.ndarray, seam: int) -> bool:
    """Whether the first `seam` rows of differences are no larger than the rest."""
    sizes = np.nanmean(np.abs(differences), axis=1)
    inside = sizes[seam:][~np.isnan(sizes[seam:])]
    if not len(inside):
        return False
    return bool(sizes[:seam].mean() <= _MARGIN * max(np.quantile(inside, 0.9), inside[0], inside[-1]))


def edges_repeat(values: Any) -> tuple[bool, bool]:
    """Whether the last row repeats the first, and the last column: a period stored with both its ends."""
    fields = _some_fields(values)
    return _repeats(fields), _repeats(fields.swapaxes(1, 2))


def _repeats(fields: np.ndarray) -> bool:
    """Walls of one value, and fields that are their own mirror image, have equal edges for other reasons."""
    if fields.shape[1] < 4 or not np.isfinite(fields).all():
        return False
    tolerance = 1e-6 * np.ptp(fields)
    return bool(
        np.abs(fields[:, 0] - fields[:, -1]).max() <= tolerance < np.abs(fields[:, 1] - fields[:, -2]).max()
        and np.ptp(fields[:, 0]) > tolerance
    )
