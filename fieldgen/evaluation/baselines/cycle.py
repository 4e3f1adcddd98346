"""The annual and daily cycles and the trend of a dated context, which baselines get as a model does."""

import numpy as np
import xarray as xr

from fieldgen.evaluation.baselines.examples import sits_at_bound
from fieldgen.evaluation.sets.masks import fill_gaps

BLURRED = 1e-2  # Weaker blends of the terms are dropped: one season cannot tell the harmonics apart.
_YEARS = {"360_day": 360, "noleap": 365, "all_leap": 366}
_FEWEST_YEARS_FOR_TREND = 10
_LEAST_GAIN = 0.1
"""Terms must take this share from the held-out squared error. Neighbours in time alone give a little."""


def term_groups(times: np.ndarray, known: np.ndarray, has_hours: bool = True) -> list[np.ndarray]:
    """At `times`, the terms (time, term) of each cycle and of a trend, if `known` times span enough."""
    origin, year = known.min(), _YEARS.get(getattr(times[0], "calendar", ""), 365.2425)
    days, span = (np.asarray(each - origin, "m8[s]").astype(float) / 86400 for each in (times, known.max()))
    groups = [
        np.stack([wave(2 * np.pi * k * days / period) for k in (1, 2) for wave in (np.cos, np.sin)], axis=1)
        for period in [year] * int(span > 0.9 * year) + [1] * int(has_hours and span > 3)
    ]
    return [*groups, days[:, None] / span - 0.5] if span >= _FEWEST_YEARS_FOR_TREND * year else groups


def split_cycle(examples: np.ndarray, times: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Examples (sample, channel, y, x) without their cycles, and `count` cycles that cover the months evenly.

    A channel that sits at a bound keeps its own, since a shift would wet its dry cells.
    """
    months = xr.DataArray(times).dt.month.values
    order = months.argsort(kind="stable")
    shares = np.cumsum(1 / np.bincount(months)[months[order]])
    dates = order[shares.searchsorted((np.arange(count) + 0.5) / count * shares[-1])]
    rest, cycles = examples.copy(), np.zeros((count, *examples.shape[1:]), examples.dtype)
    groups = term_groups(times, times)
    for at, channel in enumerate(examples.swapaxes(0, 1)):
        if groups and not sits_at_bound(channel) and (found := _fit(fill_gaps(channel), groups)):
            rest[:, at], cycles[:, at] = np.where(np.isnan(channel), np.nan, found[0]), found[1][dates]
    return rest, cycles


def _fit(fields: np.ndarray, groups: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
    """Fields without their cycle, and that cycle, if any terms predict held-out fields."""
    mean, count = fields.mean(0, float), len(fields)
    terms, departures, found = np.ones((count, 1)), (fields - mean).reshape(count, -1), None
    best = np.square(departures).sum() / (1 - 1 / count) ** 2
    for group in groups:
        tried = np.hstack([terms, group])
        inverse = np.linalg.pinv(tried, BLURRED)
        cycle = tried @ (inverse @ departures)
        left = np.maximum(1 - np.einsum("st,ts->s", tried, inverse), 1e-9)[:, None]
        error = np.square((departures - cycle) / left).sum()
        if 2 * tried.shape[1] <= count and error < (1 - _LEAST_GAIN) * best:
            # A fit leaves its own fields too small a residual, so that is widened again.
            rest = ((departures - cycle) / np.sqrt(left)).reshape(fields.shape)
            terms, best, found = tried, error, (mean + rest, cycle.reshape(fields.shape))
    return found
