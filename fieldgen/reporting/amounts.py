"""A generator's mean, spread and extremes in the fields' units, beside those of true fields.

The table has `NAME` for the generator and `NAME_true` for true fields, and for an extreme `NAME_limit`.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr, ndtri

from fieldgen.evaluation import Comparison


class Extreme(NamedTuple):
    """One end of a statistic of each field. `margin` is the least excess that matters, in spreads."""

    title: str
    statistic: str
    sign: int
    margin: float

    def limit(self, true: np.ndarray, count: int, spread: float, chance: float) -> tuple[float, float]:
        """How far `count` more fields could plausibly go, and the number of events that this rests on.

        It is the farther of the limits of two kinds of tail, and at least a margin beyond the true fields.
        """
        values = self.sign * true
        limit, events = _weibull_limit(values, count, chance)
        limits = limit, _lognormal_limit(values, count, chance), values.max() + self.margin * spread
        return self.sign * max(limits), events


EXTREMES = {
    "greatest_cell": Extreme("Greatest cell", "field_greatest", 1, 1.0),
    "least_cell": Extreme("Least cell", "field_least", -1, 1.0),
    "greatest_area_mean": Extreme("Greatest area mean", "field_mean", 1, 0.25),
    "least_area_mean": Extreme("Least area mean", "field_mean", -1, 0.25),
}
FALSE_ALARMS = 0.05
"""Of all the extremes of a verdict, were their tails as heavy as the limits allow. Most are lighter."""
_POWERS = (0.5, 1.3)
_TRUE_SETS = ("reference", "context")
_TYPES = {"generator": str, "score": str, "value": float, "dof": float, "overshoot": float}


def amounts(comparison: Comparison, comparisons: int = 1, *, about_own_mean: bool = False) -> pd.DataFrame:
    """Rows for each generator and channel. A verdict's false alarms are shared by so many `comparisons`.

    An extreme's `overshoot` is how far it passes its limit, in spreads, and `dof` the number of independent
    events behind that. With `about_own_mean` the limits move with the bias, as suits another climate.
    """
    channels = comparison.by_channel() if "field_mean" in comparison.maps else {}
    chance = FALSE_ALARMS / (len(EXTREMES) * max(len(channels), 1) * comparisons)
    rows = [
        (generator, *row, name, channel.scores.attrs["units"])
        for name, channel in channels.items()
        for generator in channel.maps["pictured"].values
        if generator not in _TRUE_SETS
        for row in _of_generator(channel.maps, generator, chance, about_own_mean)
    ]
    return pd.DataFrame(rows, columns=[*_TYPES, "channel", "units"]).astype(_TYPES)


def _of_generator(
    maps: xr.Dataset, generator: str, chance: float, shifted: bool
) -> Iterator[tuple[Any, ...]]:
    def series(statistic: str, *sets: str) -> np.ndarray:
        values = maps[statistic].sel(pictured=maps["pictured"].isin(sets)).values.ravel()
        return values[~np.isnan(values)]

    mean, true_mean = (series("field_mean", name).mean() for name in (generator, "reference"))
    own_spread, spread = maps["spread"].sel(pictured=[generator, "reference"]).values
    moments = {"mean": mean, "mean_true": true_mean, "spread": own_spread, "spread_true": spread}
    yield from ((name, value, np.nan, np.nan) for name, value in moments.items())
    for name, extreme in EXTREMES.items():
        own, true = series(extreme.statistic, generator), series(extreme.statistic, *_TRUE_SETS)
        limit, events = extreme.limit(true, len(own), spread, chance)
        limit += shifted * (mean - true_mean)
        end = np.max if extreme.sign > 0 else np.min
        overshoot = extreme.sign * (end(own) - limit) / (spread or 1)
        for suffix, value in {"": end(own), "_true": end(true), "_limit": limit}.items():
            yield name + suffix, value, events, overshoot


def _weibull_limit(true: np.ndarray, count: int, chance: float) -> tuple[float, float]:
    """What the greatest of `count` more values passes with this chance, and the events that this rests on.

    `true` holds m values x in order of time. Above a threshold u, y = (x − median)^p is taken to have an
    exponential tail. If k values pass u, by s on average and in d separate events, then allowing for the
    sampling error of s

        P(y > u + t s) = (k + 1) / (m + 1) · (1 + t / d)^(−d).

    k is about 2√m: fewer make the limit uncertain, and more take the body of the distribution for its tail.
    """
    median, size = np.median(true), len(true)
    excesses = np.maximum(true - median, 0)
    power = _tail_power(excesses[excesses > 0])
    values = excesses**power
    threshold = np.sort(values)[-1 - min(math.ceil(2 * math.sqrt(size)), size // 2)]
    above = np.flatnonzero(values > threshold)
    if not len(above):  # The values gather at a bound, or there is only one.
        return true.max(), np.inf if size > 1 else 0
    # Consecutive fields are one event, but for as many as would be neighbours by chance.
    runs = 1 + np.count_nonzero(np.diff(above) > 1)
    events = min(len(above), runs * size / (size - len(above) + 1))
    steps = events * ((count * (len(above) + 1) / (size + 1) / chance) ** (1 / events) - 1)
    return median + (threshold + max(steps, 0) * (values[above] - threshold).mean()) ** (1 / power), events


def _tail_power(excesses: np.ndarray) -> float:
    """The power p that makes a tail no heavier than exponential, from the n excesses over the median.

    Their mean² / variance is 1 for an exponential tail, 1.75 for a Gaussian one and less than 1 for rain.
    It is lowered by the factor exp(−2/√n) for its sampling error. That and the bounds were chosen on the
    kinds of field in evaluation/verdict_extremes.py, for few false alarms with limits that are still tight.
    """
    if len(excesses) < 2 or not excesses.var():
        return _POWERS[0]
    lightness = min(excesses.mean() ** 2 / excesses.var(), _POWERS[1])
    return max(_POWERS[0], lightness * math.exp(-2 / math.sqrt(len(excesses))))


def _lognormal_limit(true: np.ndarray, count: int, chance: float) -> float:
    """The same for a shifted lognormal, whose far tail is heavier than its body suggests.

    Its quantiles at evenly spaced normal scores grow by a constant ratio r. That is measured between the
    scores 0, z and 2z, the last being passed by 0.3√m values, and is capped at that of exp(Gaussian).
    """
    step = ndtri(1 - 0.3 / math.sqrt(len(true))) / 2
    low, middle, high = np.quantile(true, ndtr(step * np.arange(3)))
    if not high - middle > middle - low > 0:
        return -np.inf
    ratio = min((high - middle) / (middle - low), math.exp(step))
    return high + (high - middle) * ratio * (ratio ** (-ndtri(chance / count) / step - 2) - 1) / (ratio - 1)
