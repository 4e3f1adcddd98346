"""Measure from a few of a record's fields how long they stay alike, in steps along `sample`.

Fields a and b have the correlation 1 − ⟨(a − b)²⟩ / 2σ², where σ² is the variance of a cell over the record.
The channel with the longest memory decides.
"""

import math
import warnings

import numpy as np
import xarray as xr

from fieldgen.fields.subsets import spread_out

# Lower would part the fields better, but chance alone passes 0.1 in a short record of smooth fields.
_DECORRELATED = 0.2
_PAIRS, _MOST_SIDE = 24, 64
# Slow fields change in the usual gap by under a quarter of what they do in a month, by mean squares. They
# need the gap in which they change by half.
_MONTH_DAYS, _SLOW_SHARE, _PARTED_SHARE = 32, 0.25, 0.5
_FEWEST_MONTHS = 4


def gap_in_run(fields: xr.DataArray) -> int:
    """The number of fields that must lie between two of one run, for those to be decorrelated."""
    count, lag = len(fields), 1
    if count < 3:
        return 0
    variance = _variance(fields)
    while lag < count // 2 and _correlated(fields, spread_out(count - lag, _PAIRS), lag, variance):
        lag = min(math.ceil(1.5 * lag), count // 2)
    return lag - 1


def runs_on(fields: xr.DataArray, ends: np.ndarray) -> bool:
    """Whether the fields at the indices `ends` are correlated with those that follow them."""
    return _correlated(fields, ends[spread_out(len(ends), _PAIRS)], 1, _variance(fields))


def slow_gap(fields: xr.DataArray, position: np.ndarray, gap: int, step_days: float) -> int | None:
    """A wider gap than `gap` steps if dated fields, such as the sea's temperature, hardly change in that.

    `position` is each field's time in steps. The seasons would pass for memory, so changes are compared with
    that over a month, and each field's area mean is taken out.
    """
    lags = [gap * 2**power for power in range(5) if gap * 2**power * step_days <= _MONTH_DAYS * 1.1]
    times, samples = np.unique(position, return_index=True)
    if len(lags) < 3 or times[-1] < _FEWEST_MONTHS * lags[-1]:
        return None
    starts = times[np.isin(times[:, None] + lags, times).all(1)]
    if not len(starts):
        return None
    starts = starts[spread_out(len(starts), _PAIRS)]
    first, *later = (_patterns(fields, samples[np.searchsorted(times, starts + lag)]) for lag in (0, *lags))
    changes = np.array([_mean((each - first) ** 2) for each in later])
    changing = changes[-1] > 1e-6 * _mean(first**2)
    shares = (changes[:, changing] / changes[-1, changing]).min(1, initial=1)
    return lags[np.argmax(shares >= _PARTED_SHARE)] if shares[0] < _SLOW_SHARE else None


def _variance(fields: xr.DataArray) -> np.ndarray:
    values = _read(fields, spread_out(len(fields), _PAIRS))
    return _mean((values - _mean(values, 0)) ** 2) * len(values) / (len(values) - 1)


def _correlated(fields: xr.DataArray, first: np.ndarray, lag: int, variance: np.ndarray) -> bool:
    change = _mean((_read(fields, first + lag) - _read(fields, first)) ** 2)
    return bool((change < 2 * variance * (1 - _DECORRELATED)).any())


def _read(fields: xr.DataArray, samples: np.ndarray) -> np.ndarray:
    """Some fields as (field, channel, y, x) at up to 64×64 of their cells, with NaN for infinity."""
    strides = [slice(None, None, math.ceil(side / _MOST_SIDE)) for side in fields.shape[-2:]]
    values = np.asarray(fields.variable[..., *strides][samples], float)
    return np.where(np.isinf(values), np.nan, values).reshape(len(samples), -1, *values.shape[-2:])


def _patterns(fields: xr.DataArray, samples: np.ndarray) -> np.ndarray:
    values = _read(fields, samples)
    return values - _mean(values, (2, 3))[..., None, None]


def _mean(values: np.ndarray, axis: int | tuple[int, ...] = (0, 2, 3)) -> np.ndarray:
    """By default, of each channel. It is NaN where every value is missing."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.nanmean(values, axis)
