"""Judge from the values of fields, with axes (..., y, x), how their opposite edges meet."""

from typing import Any

import numpy as np

_MOST_VALUES = 2**21
_MARGIN = 1.5


def _some_fields(values: Any) -> np.ndarray:
    """Evenly spaced fields as (field, y, x). No more of a lazy array is read."""
    if np.ndim(values) > 2:
        values = values[:: max(1, min(len(values), int(np.prod(values.shape)) // _MOST_VALUES))]
    values = np.asarray(values, dtype=float)
    return values.reshape(-1, *values.shape[-2:])


def edges_wrap(values: Any) -> tuple[bool, bool]:
    """Whether the edges join smoothly along y, and along x.

    They do if the step and the bend across the seam are no larger than those between other rows. So white
    noise wraps, and edges that are wholly missing do not. Each channel should be passed alone.
    """
    fields = _some_fields(values)
    return _wraps(fields), _wraps(fields.swapaxes(1, 2))


def _wraps(fields: np.ndarray) -> bool:
    if fields.shape[1] < 4:
        return True
    steps = fields - np.roll(fields, 1, axis=1)  # Row 0 holds the step across the seam.
    bends = steps - np.roll(steps, 1, axis=1)  # Rows 0 and 1 reach across it.
    return _is_usual(steps, seam=1) and _is_usual(bends, seam=2)


def _is_usual(differences: np.ndarray, seam: int) -> bool:
    known = np.isfinite(differences)
    counts = known.sum(axis=(0, 2))
    sizes = np.abs(np.where(known, differences, 0)).sum(axis=(0, 2)) / np.maximum(counts, 1)
    inside = sizes[seam:][counts[seam:] > 0]
    if not counts[:seam].all() or not len(inside):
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
