"""Quantile delta mapping (Cannon et al. 2015): remove a model's bias, and keep the change that it projects.

With Q the quantiles of the reference (r), the historical run (h) and the projection (p), the value Q_p(τ)
becomes

    Q_r(τ) + Q_p(τ) − Q_h(τ),    or for an amount such as rain    Q_r(τ) × Q_p(τ) / Q_h(τ).

A last shift or factor keeps the change in the mean too (Pierce et al. 2015). A dry value stays dry, and so
does drizzle at any τ where the reference is dry.
"""

import warnings

import numpy as np

_MOST_QUANTILES = 100
_TRACE = 0.02
"""As a share of the historical mean. It is added to both sides of a ratio, which would else be 0 / 0."""
_GREATEST_FACTOR = 3
"""Of a quantile's change beyond the mean's, and of the last factor. More comes of dividing by a trace."""


class QuantileMap:
    """A rising map for each row. Samples are (time, row), and `is_amount` is (row,).

    Without a `projection`, as for a few days, it is the plain quantile map from the historical run.
    """

    def __init__(
        self,
        reference: np.ndarray,
        historical: np.ndarray,
        projection: np.ndarray | None,
        is_amount: np.ndarray,
    ) -> None:
        samples = reference, historical, historical if projection is None else projection
        count = min(_MOST_QUANTILES, *map(len, samples))
        levels, self._is_amount = (np.arange(count) + 0.5) / count, is_amount
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # A row may be all NaN.
            true, past, future = (_quantiles(one, levels) for one in samples)
            true_mean, past_mean, future_mean = (np.nanmean(one, 0, float) for one in samples)
            trace, growth = _TRACE * past_mean, _ratio(future_mean, past_mean)
            change = np.minimum(_ratio(future + trace * growth, past + trace), _GREATEST_FACTOR * growth)
            mapped = np.where(is_amount, true * change * (future > 0), true + future - past)
            self._from, self._to = future, np.sort(mapped, 0)
            found = np.nanmean([self(one) for one in samples[2]], 0)
            factor = _ratio(true_mean * growth, found).clip(1 / _GREATEST_FACTOR, _GREATEST_FACTOR)
            shift = true_mean + future_mean - past_mean - found
        self._to = np.where(is_amount, self._to * factor, self._to + shift)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Of one time. Beyond the outer quantiles, their shift or their factor goes on."""
        rows, upper = np.arange(len(values)), (self._from < values).sum(0).clip(1, len(self._from) - 1)
        (low, high), (to_low, to_high) = (
            (one[upper - 1, rows], one[upper, rows]) for one in (self._from, self._to)
        )
        nearest = values.clip(low, high)
        mapped = to_low + _ratio(nearest - low, high - low) * (to_high - to_low)
        return np.where(
            self._is_amount, mapped * _ratio(values, nearest) * (values > 0), mapped + values - nearest
        )


def _quantiles(sample: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return (np.nanquantile if np.isnan(sample).any() else np.quantile)(sample, levels, 0, method="hazen")


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """1 where `below` is 0."""
    return np.divide(above, below, out=np.ones(np.shape(above)), where=below != 0)
