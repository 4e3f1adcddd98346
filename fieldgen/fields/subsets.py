"""Choose a few fields that stand for a whole record. Evenly spaced ones can all fall in one month or hour."""

from itertools import pairwise

import numpy as np
import xarray as xr

from fieldgen.fields._roles import holds_dates

GOLDEN = (5**0.5 - 1) / 2
_HARMONICS = np.arange(1, 13)


def spread_out(total: int, most: int) -> np.ndarray:
    """Up to `most` of `total` places: one from each equal stretch, at a place in it that keeps changing."""
    if total <= most:
        return np.arange(total)
    edges = np.arange(most + 1) * total // most
    return edges[:-1] + (np.arange(most) * GOLDEN % 1 * np.diff(edges)).astype(int)


def spread_in_time(fields: xr.DataArray, most: int) -> np.ndarray:
    """The same for fields (sample, ...). Dated ones are balanced over the seasons and the hours of the day.

    With φ a field's harmonics of the year and of the day, less their means over the record, each stretch
    gives the field that keeps |Σ φ| least. That is herding (Welling 2009).
    """
    total, time = len(fields), fields.coords.get("time")
    if total <= most or time is None or not time.ndim or not holds_dates(time) or time.isnull().any():
        return spread_out(total, most)
    phases = np.stack([(time.dt.month + time.dt.day / 31) / 12, (time.dt.hour + time.dt.minute / 60) / 24], 1)
    waves = (np.exp(2j * np.pi * phases[..., None] * _HARMONICS) / _HARMONICS).reshape(total, -1)
    waves -= waves.mean(0)
    chosen, balance = np.empty(most, int), np.zeros_like(waves[0])
    for stretch, (start, stop) in enumerate(pairwise(np.arange(most + 1) * total // most)):
        chosen[stretch] = start + np.linalg.norm(balance + waves[start:stop], axis=1).argmin()
        balance += waves[chosen[stretch]]
    return chosen
