"""The usual methods for two of the jobs. Each gives one field for each case, as (case, cell)."""

import numpy as np
from scipy import ndimage

from fieldgen.fields.subsets import spread_out
from fieldgen.sampling.reconstruction._observations import Rows
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.survey import read

_VALUES_FOR_A_MEAN = 2**24
_MOST_MODES, _PATIENCE, _MOST_ROUNDS, _SETTLED = 30, 3, 50, 1e-3


def bcsd(cases: list[Rows], months: np.ndarray | None, target: Target) -> np.ndarray:
    """Spatial disaggregation (Wood et al. 2004) of coarse values, whose bias is corrected already.

    Their departure from the context's mean in the three months around the case is interpolated bilinearly,
    and added to that mean on the fine grid. For an amount it is a factor.
    """
    dates, means, fields = Dates.of(target.fields), {}, []
    is_amount = np.repeat(
        [one.least == 0 and one.greatest == np.inf for one in target.channels], target.valid[0].size
    )
    for rows, month in zip(cases, np.zeros(len(cases)) if months is None else months, strict=True):
        if month not in means:
            apart = (
                abs((dates.month - month + 6) % 12 - 6) if dates and month else np.zeros(len(target.fields))
            )
            near = np.flatnonzero(apart <= max(apart.min(), 1))
            near = near[spread_out(len(near), _VALUES_FOR_A_MEAN // target.valid.size)]
            means[month] = read(target.fields, near).mean(0, dtype=float).ravel()
        mean, coarse = means[month], rows.observe(means[month][None])[0]
        factors = rows.values / np.where(coarse > 0, coarse, np.inf)
        departures = rows._replace(values=np.where(is_amount[rows.cells], factors, rows.values - coarse))
        fine = _bilinear(departures, target)
        fields.append(np.where(np.isnan(fine), mean, np.where(is_amount, mean * fine, mean + fine)))
    return _bounded(np.array(fields), target)


def _bilinear(rows: Rows, target: Target) -> np.ndarray:
    """A running mean over the width of a coarse cell turns its steps into straight lines."""
    maps = rows.on_grid().reshape(target.shape)
    if not len(rows.values):
        return maps.ravel()
    width = np.median(rows.operator.max(1).toarray()) ** -0.5
    weights = ((width + 1) / 2 - abs(np.arange(-int(width), int(width) + 1))).clip(0, 1)
    for one in maps:
        if not np.isnan(one).all():
            one[:] = one[
                *ndimage.distance_transform_edt(np.isnan(one), return_distances=False, return_indices=True)
            ]
    for axis, wraps in enumerate(target.grid.wraps, 1):
        maps = ndimage.convolve1d(maps, weights / weights.sum(), axis, mode="wrap" if wraps else "nearest")
    return maps.ravel()


def dineof(cases: list[Rows], others: np.ndarray, target: Target) -> np.ndarray:
    """Fill the gaps again and again from the leading EOFs (Beckers and Rixen 2003).

    The matrix holds the cases and some `others`, (field, cell). The number of modes is the one that best
    predicts values that are hidden under the cases' own gaps.
    """
    valid, own = target.valid.ravel(), np.stack([rows.on_grid() for rows in cases])
    level = np.nanmean(target.values, (0, 2, 3), float).repeat(target.valid[0].size)
    scale = np.where(target.spread > 0, target.spread, 1).repeat(target.valid[0].size)
    values = ((np.concatenate([own, others]) - level) / scale)[:, valid].astype(np.float32)
    gaps, random = np.isnan(values), np.random.default_rng(0)
    hidden = random.random(values.shape) < 0.01
    hidden[::8] |= gaps[random.integers(len(own), size=len(hidden[::8]))]
    hidden &= ~gaps & (~gaps & ~hidden).any(1, keepdims=True)
    filled, modes = np.where(gaps | hidden, 0, values), np.empty((valid.sum(), 0), np.float32)
    best = np.inf, filled, modes
    while modes.shape[1] < min(_MOST_MODES, len(values) - 1, best[2].shape[1] + _PATIENCE):
        modes = np.column_stack([modes, random.standard_normal(len(modes), np.float32)])
        filled, modes = _settled(filled, gaps | hidden, modes)
        if (error := np.square(filled - values)[hidden].sum()) < best[0]:
            best = error, filled, modes
    own[:, valid] = _settled(np.where(gaps, best[1], values), gaps, best[2])[0][: len(own)]
    return _bounded(level + scale * own, target)


def _settled(filled: np.ndarray, gaps: np.ndarray, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each round moves the modes on by one step of subspace iteration."""
    for _ in range(_MOST_ROUNDS):
        modes = np.linalg.qr(filled.T @ (filled @ modes)).Q
        before, filled = filled, np.where(gaps, filled @ modes @ modes.T, filled)
        if np.linalg.norm(filled - before) <= _SETTLED * np.sqrt(gaps.sum()):
            break
    return filled, modes


def _bounded(fields: np.ndarray, target: Target) -> np.ndarray:
    channels = zip(target.channels, np.split(fields, target.shape[0], 1), strict=True)
    return np.concatenate([channel.clip(values) for channel, values in channels], 1)
