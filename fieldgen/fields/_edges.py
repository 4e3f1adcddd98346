"""Judge from the values of fields, with axes (..., y, x), how their opposite edges meet."""

import warnings
from typing import Any, Literal

import numpy as np

from fieldgen.fields._inspection import some_fields

_MOST_VALUES = 2**17
_FEWEST_ROWS = 4
_MARGIN = 1.5
"""How far a seam may exceed the roughest rows inside. Less would take more periodic fields for regions."""
_CHANCE_MISMATCH = 0.8
"""Independent Gaussian rows have a mismatch of 0.71, and independent patchy ones nearly 1."""
_WHITE = 0.85
"""Where neighbours differ almost as much as distant rows do, as in noise, any seam is like the rest."""
_QUIET, _ROUND_OFF = 0.02, 1e-5
"""Edges with under this share of the usual variation count as constant."""
_STRAIGHT = 0.7
"""Between independent rows the bend is at least as large as the step. A smooth field runs straighter."""


def _some_fields(values: Any) -> np.ndarray:
    """As (field, channel, y, x)."""
    values = some_fields(values if np.ndim(values) > 2 else np.asarray(values)[None], _MOST_VALUES)
    return values.reshape(len(values), -1, *values.shape[-2:])


def edges_wrap(values: Any) -> tuple[bool, bool]:
    """Whether fields (field, [channel,] y, x) wrap round along y, and along x.

    They do if some channel's edges join as its other rows do, and no channel's fail to. Edges that are dry,
    constant or missing are no evidence. Grids seldom wrap along one axis alone, so that takes firm evidence.
    """
    channels = _some_fields(values).swapaxes(0, 1)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # Rows may be wholly missing.
        along_y, along_x = (set(map(_seam, each)) for each in (channels, channels.swapaxes(2, 3)))
    along_y = along_x if channels.shape[2] < _FEWEST_ROWS else along_y
    if all("broken" not in found and found != {"unknown"} for found in (along_y, along_x)):
        return True, True
    wraps_y, wraps_x = ("broken" not in found and "joined" in found for found in (along_y, along_x))
    return wraps_y, wraps_x


def _seam(fields: np.ndarray) -> Literal["joined", "plausible", "unknown", "broken"]:
    """How the last row of one channel's fields runs on into the first."""
    if fields.shape[1] < _FEWEST_ROWS:
        return "unknown"
    rows = fields.swapaxes(0, 1).reshape(fields.shape[1], -1)
    steps = rows - np.roll(rows, 1, axis=0)  # Row 0 holds the step across the seam.
    bends = steps - np.roll(steps, 1, axis=0)  # Rows 0 and 1 reach across it.
    step, bend = (np.nanmean(np.abs(each), axis=1) for each in (steps, bends))
    if np.isnan(bend[:2]).any():
        return "unknown"
    if not (_is_usual(step, seam=1) and _is_usual(bend, seam=2)):
        return "broken"
    anomalies = rows - np.nanmedian(rows, axis=1, keepdims=True)
    activity = np.nanmean(np.abs(anomalies), axis=1)
    if np.nanmax(activity) <= _ROUND_OFF * np.nanmax(step):  # One profile, such as stripes.
        return "joined" if step[[-1, 1]].any() else "unknown"
    if not activity[[0, -1]].mean() > _QUIET * np.nanmean(activity):
        return "unknown"
    seam, *inside = _mismatch(anomalies, 1)
    near, scatter = np.nanmean(inside), np.nanstd(inside)
    far = np.nanmean([_mismatch(anomalies, len(rows) // part) for part in (2, 3, 4)])
    if seam <= min((2 * near + far) / 3, far - 3 * scatter) or bend[:2].max() < _STRAIGHT * step[0]:
        return "joined"
    chance = np.inf if near > _WHITE * far and (anomalies != 0).mean() > 0.5 else _CHANCE_MISMATCH
    limit = max((near + far) / 2, min(near + 3 * scatter, chance))
    return "plausible" if seam <= limit else "broken"


def _mismatch(rows: np.ndarray, lag: int) -> np.ndarray:
    """Σ|a − b| / Σ(|a| + |b|) for each row a and the row b that lies `lag` before it. Dry cells drop out."""
    others = np.roll(rows, lag, axis=0)
    return np.nansum(np.abs(rows - others), axis=1) / np.nansum(np.abs(rows) + np.abs(others), axis=1)


def _is_usual(sizes: np.ndarray, seam: int) -> bool:
    """Whether the differences in the first `seam` rows are no larger than the rest."""
    inside = sizes[seam:][~np.isnan(sizes[seam:])]
    if not len(inside):
        return False
    return bool(sizes[:seam].mean() <= _MARGIN * max(np.quantile(inside, 0.9), inside[0], inside[-1]))


def edges_repeat(values: Any) -> tuple[bool, bool]:
    """Whether the last row repeats the first, and the last column: a period stored with both its ends."""
    fields = np.concatenate(_some_fields(values))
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
