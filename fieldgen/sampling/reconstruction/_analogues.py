"""The error that is left after a bias is corrected, where a historical run follows the observed weather.

A satellite product, a reanalysis or a hindcast tells of the same days as the context, and misses them by a
known amount. So each member takes the error of an analogue: a historical time whose area mean had about the
same rank (Hamill and Whitaker 2006). A free run of a climate model tells of no real day, and gets none.
"""

import math
from typing import NamedTuple

import numpy as np

from fieldgen.sampling.reconstruction._quantile_mapping import QuantileMap

_FEWEST_PAIRS, _LAGS, _MUCH_NEARER = 20, 24, 0.8
"""A run follows the weather if it is this much nearer to the truth at no lag than at any other."""
_DRAWS_TO_MAP = 1024
_VERSIONS, _WIDTH = 32, 1.5
"""Of n historical times, the analogues are this many times √n."""


class Run(NamedTuple):
    """A model's values, (time, row), before and after their correction."""

    raw: np.ndarray
    corrected: np.ndarray


def follows_the_weather(true: np.ndarray, past: Run, is_amount: np.ndarray) -> bool:
    """Both hold the same times, in order."""
    if len(true) < _FEWEST_PAIRS:
        return False
    ours, theirs = (_rooted(one, is_amount) for one in (true, past.corrected))
    size, most = np.nanvar(ours, 0) + 1e-30, min(_LAGS, len(true) // 2)
    lags = range(-most, most + 1)
    distances = [np.nanmean(np.square(ours - np.roll(theirs, lag, 0)) / size) for lag in lags]
    return distances.pop(most) < _MUCH_NEARER * min(distances)


class Analogues:
    """What the true values may have been, in the cases of one period, which `future` stands for.

    Amounts such as rain err in their cube root. The versions are mapped back onto the quantiles of the
    corrected values, so the run's change is kept. What the run itself has dry stays dry.
    """

    def __init__(self, true: np.ndarray, past: Run, future: Run, is_amount: np.ndarray) -> None:
        self._is_amount, self._size = is_amount, np.nanstd(_rooted(past.raw, is_amount), 0) + 1e-30
        order = np.argsort(self._level(past.raw), kind="stable")
        self._true, self._corrected = (_rooted(one[order], is_amount) for one in (true, past.corrected))
        self._levels = np.sort(self._level(future.raw))
        some = max(1, _DRAWS_TO_MAP // len(future.raw))
        drawn = [self._unmapped(*pair, case)[:some] for case, pair in enumerate(zip(*future, strict=True))]
        self._map = QuantileMap(future.corrected, np.concatenate(drawn), None, is_amount)

    def versions(self, raw: np.ndarray, corrected: np.ndarray, case: int) -> np.ndarray:
        """Of one case, as (version, row)."""
        return np.array([self._map(one) for one in self._unmapped(raw, corrected, case)])

    def _unmapped(self, raw: np.ndarray, corrected: np.ndarray, case: int) -> np.ndarray:
        count, level = len(self._true), self._level(raw)
        ranks = np.searchsorted(self._levels, level), np.searchsorted(self._levels, level, "right")
        low, high = np.multiply(ranks, count / len(self._levels))
        width = max(high - low, _WIDTH * math.sqrt(count))
        places = (low + high - width) / 2 + width * np.random.default_rng(case).random(_VERSIONS)
        # Places beyond an end are folded back, so that every analogue serves equally often.
        places = (count - abs(count - abs(places))).astype(int).clip(0, count - 1)
        true, expected = self._true[places], self._corrected[places]
        values = _rooted(corrected, self._is_amount) + np.nan_to_num(true - expected)
        is_dry = (raw <= 0) | ((expected > 0) & ((true == 0) | (corrected == 0)))
        return np.where(self._is_amount, values.clip(0) ** 3 * ~is_dry, values)

    def _level(self, raw: np.ndarray) -> np.ndarray:
        return np.nan_to_num(_rooted(raw, self._is_amount) / self._size).sum(-1)


def _rooted(values: np.ndarray, is_amount: np.ndarray) -> np.ndarray:
    return np.where(is_amount, np.cbrt(values), values)
