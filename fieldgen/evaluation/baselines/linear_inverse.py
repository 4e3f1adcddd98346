"""The baseline for sequences: a linear inverse model on normal scores."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.baselines.cycle import BLURRED, term_groups
from fieldgen.evaluation.baselines.examples import sits_at_bound
from fieldgen.evaluation.sets.masks import fill_gaps
from fieldgen.fields import as_fields, describe_grid, has_dates
from fieldgen.fields.cadence import Cadence
from fieldgen.fields.subsets import spread_out

_LEADING, _SLOW_STEPS = 30, 10
_PAIRS_A_LEADING_MODE = 10  # so that a short record has over three steps for each weight of a mode
_MOST_MODES, _MOST_FIELDS_FOR_MODES = 512, 1024
_RIDGE = 1e-6  # of a predictor's mean square: it only keeps the regression solvable
_SLOWEST, _SPIN_UP = 0.995, 400


class LinearInverseModel:
    """Sequences from a regression of each step on the past, fitted to a context's consecutive fields.

    Each cell is mapped to normal scores, which keeps its values and bounds. On a periodic grid the cells of a
    channel share one map. Dated scores lose their annual and daily cycles, in mean and variance, and a trend.
    The amplitudes z of the 30 leading EOFs then follow

        z(t + 1) = A z(t) + B z(t − 1) + C mean(z(t − 9), …, z(t)) + ε,

    where ε is Gaussian with the covariance of the residuals. Each further EOF decays at its own rate.

    Examples
    --------
    >>> context = np.random.default_rng(0).standard_normal((40, 4, 6)).cumsum(0)
    >>> LinearInverseModel(context).sample(3, length=7, start=context[-2:]).shape
    (3, 7, 4, 6)
    """

    def __init__(self, context: Any, periodic: bool | None = None) -> None:
        fields = as_fields(context)
        self._cadence, self._shape = Cadence.of(fields), fields.shape[1:]
        self._times = fields["time"].values if has_dates(fields) else None
        self._valid = fields.notnull().any("sample").values.ravel()
        values = self._cells(fields.values)
        channels = np.flatnonzero(self._valid) // np.prod(self._shape[-2:])
        wraps = describe_grid(fields, periodic).periodic
        self._groups = np.split(np.arange(len(channels)), np.flatnonzero(np.diff(channels) | (not wraps)) + 1)
        self._fit_levels(values, channels, is_uniform=wraps)
        departures = values - self._terms(self._times, len(values)) @ self._levels
        self._tables = [np.sort(departures[:, group], None) for group in self._groups]
        scores = self._scores(departures)
        # Ties, as of dry days, narrow the scores. They are widened, so that the map back keeps their share.
        self._width = np.maximum(self._by_group(scores**2) ** 0.5, 1e-6)
        self._fit_cycle(scores / self._width, channels, is_uniform=wraps)
        self._fit_step(self._anomalies(values, self._times))

    def sample(
        self, n: int, length: int, seed: int = 0, *, start: Any = None, first: Any = None
    ) -> np.ndarray:
        """`n` sequences (sample, time, [channel,] y, x).

        They go on from the consecutive fields `start`, or else begin at the date `first`, which is by default
        that of the context's longest run.
        """
        random, times, past_times = np.random.default_rng(seed), None, None
        past = None if start is None else as_fields(start)[-_SLOW_STEPS:]
        if past is not None and past.shape[1:] != self._shape:
            raise FieldgenError(f"The start's fields have shape {past.shape[1:]}, not {self._shape}.")
        if self._times is not None:
            first = self._times[max(self._cadence.runs, key=len)[0]] if first is None else first
            if past is not None and has_dates(past):
                first = self._cadence.times(past["time"].values[-1], range(1, 2))[0]
            times, past_times = (
                self._cadence.times(first, each) for each in (range(length), range(-_SLOW_STEPS, 0))
            )
        if past is None:
            history, rest = np.zeros((_SLOW_STEPS, n, self._leading)), np.zeros(len(self._patterns.T))
            trailing, steps = (
                self._spreads * random.standard_normal((n, len(self._spreads))),
                _SPIN_UP + length,
            )
        else:
            padded = np.maximum(np.arange(-_SLOW_STEPS, 0), -len(past))
            known = self._anomalies(self._cells(past.values[padded]), past_times)
            amplitudes = known @ self._patterns.T
            history = np.repeat(amplitudes[:, None, : self._leading], n, axis=1)
            rest = known[-1] - amplitudes[-1] @ self._patterns  # What no EOF holds fades like the whole.
            trailing, steps = np.tile(amplitudes[-1, self._leading :], (n, 1)), length

        drawn = np.empty((n, length, len(self._patterns)))
        for step in range(length - steps, length):
            noise = random.standard_normal((n, self._leading)) @ self._shocks
            latest = _predictors(history) @ self._weights + noise
            history = np.concatenate([history[1:], latest[None]])
            if step >= 0:
                shocks = self._spreads * np.sqrt(1 - self._decays**2) * random.standard_normal(trailing.shape)
                trailing = self._decays * trailing + shocks
                drawn[:, step] = np.hstack([latest, trailing])
        fading = self._decay ** np.arange(1, length + 1)[:, None]
        mean, gain = self._cycle(times, length)
        levels = ndtr(mean + gain * (drawn @ self._patterns + fading * rest))
        for group, table in zip(self._groups, self._tables, strict=True):
            levels[..., group] = np.interp(
                levels[..., group] * len(table) - 0.5, np.arange(len(table)), table
            )
        fields = np.full((n, length, self._valid.size), np.nan)
        fields[..., self._valid] = np.maximum(levels + self._terms(times, length) @ self._levels, self._least)
        return fields.reshape(n, length, *self._shape)

    def _cells(self, fields: np.ndarray) -> np.ndarray:
        filled = fill_gaps(fields.astype(float).reshape(-1, *self._shape[-2:]))
        return filled.reshape(len(fields), -1)[:, self._valid]

    def _by_group(self, values: np.ndarray) -> np.ndarray:
        return np.concatenate([np.full(len(group), values[:, group].mean()) for group in self._groups])

    def _scores(self, values: np.ndarray) -> np.ndarray:
        """The mean of a standard normal over the ranks that each value shares with its ties."""
        scores = np.empty_like(values)
        for group, table in zip(self._groups, self._tables, strict=True):
            below = np.minimum(table.searchsorted(values[:, group]), len(table) - 1)
            ranks = np.stack([below, np.maximum(table.searchsorted(values[:, group], "right"), below + 1)])
            low, high = np.exp(-(ndtri(ranks / len(table)) ** 2) / 2) / np.sqrt(2 * np.pi)
            scores[:, group] = (low - high) * len(table) / (ranks[1] - ranks[0])
        return scores

    def _terms(self, times: np.ndarray | None, count: int) -> np.ndarray:
        """A constant, and those of the two cycles and the trend that the record is long enough for."""
        if times is None or self._times is None:
            return np.ones((count, 1))
        has_hours = self._cadence.unit == "seconds" and self._cadence.step < 86400
        return np.hstack([np.ones((count, 1)), *term_groups(times, self._times, has_hours)])

    def _fit_levels(self, values: np.ndarray, channels: np.ndarray, is_uniform: bool) -> None:
        """A strong cycle would warp the scores, so it is first taken from channels that sit at no bound."""
        own = [values[:, channels == each] for each in range(channels.max() + 1)]
        is_free = np.array([not (is_uniform or sits_at_bound(each) or sits_at_bound(-each)) for each in own])
        self._least = np.array([0 if each.min() >= 0 else -np.inf for each in own])[channels]
        self._levels = np.linalg.lstsq(self._terms(self._times, len(values)), values, BLURRED)[0]
        self._levels *= is_free[channels]

    def _fit_cycle(self, scores: np.ndarray, channels: np.ndarray, is_uniform: bool) -> None:
        terms = self._terms(self._times, len(scores))
        inverse = np.linalg.pinv(terms, BLURRED)
        self._means = inverse @ (np.tile(self._by_group(scores), (len(scores), 1)) if is_uniform else scores)
        squares = (scores - terms @ self._means) ** 2
        by_channel = [squares[:, channels == each].mean(1) for each in range(channels.max() + 1)]
        self._variances = (inverse @ np.stack(by_channel, axis=1))[:, channels]

    def _cycle(self, times: np.ndarray | None, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of the scores."""
        terms = self._terms(times, count)
        return terms @ self._means, np.sqrt(np.maximum(terms @ self._variances, 1e-2))

    def _anomalies(self, values: np.ndarray, times: np.ndarray | None) -> np.ndarray:
        mean, gain = self._cycle(times, len(values))
        departures = values - self._terms(times, len(values)) @ self._levels
        return (self._scores(departures) / self._width - mean) / gain

    def _fit_step(self, anomalies: np.ndarray) -> None:
        some = anomalies[spread_out(len(anomalies), _MOST_FIELDS_FOR_MODES)]
        self._patterns = np.linalg.svd(some, full_matrices=False).Vh[:_MOST_MODES]
        amplitudes = anomalies @ self._patterns.T
        amplitudes *= np.sqrt((anomalies**2).sum() / max((amplitudes**2).sum(), 1e-300))
        # The ten fields before each step. A run's first field stands for those before it.
        runs, back = self._cadence.runs, np.arange(-_SLOW_STEPS, 1)[:, None]
        skipped = 2 if max(map(len, runs)) > _SLOW_STEPS else 1
        places = np.hstack([run[np.maximum(np.arange(skipped, len(run)) + back, 0)] for run in runs])
        self._leading = count = int(
            np.clip(places.shape[1] // _PAIRS_A_LEADING_MODE, 1, min(_LEADING, len(self._patterns)))
        )
        leading, trailing = np.split(amplitudes, [count], axis=1)
        predictors, targets = _predictors(leading[places[:-1]]), leading[places[-1]]
        products = predictors.T @ predictors
        weights = np.linalg.lstsq(products + _RIDGE * np.diag(products.diagonal()), predictors.T @ targets)[0]
        residuals = targets - predictors @ (weights := _stable(weights))
        # Ties weaken a correlation R, by about as much as R^width restores.
        width = self._patterns**2 @ np.minimum(self._width, 1)
        explained = np.clip(1 - (residuals**2).sum(0) / (targets**2).sum(0), 1e-6, 1 - 1e-9)
        restored = explained ** width[:count]
        self._weights = _stable(weights * np.sqrt(restored / explained))
        self._shocks = np.linalg.qr(residuals, "r") * np.sqrt(
            (1 - restored) / (1 - explained) / len(residuals)
        )
        self._spreads = np.sqrt((trailing**2).mean(0))
        self._decay = _correlation(*anomalies[places[-2:]].reshape(2, -1)) ** self._width.clip(max=1).mean()
        # The EOFs of a short record are sorted by their speed in it, which new fields do not share.
        overfit = min(len(self._patterns) / places.shape[1], 1)
        own = _correlation(*trailing[places[-2:]]) ** width[count:]
        self._decays = overfit * self._decay + (1 - overfit) * own


def _correlation(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Along the first axis, from 0 to just below 1."""
    scale = np.sqrt((before**2).sum(0) * (after**2).sum(0))
    return np.clip((before * after).sum(0) / np.where(scale, scale, 1), 0, _SLOWEST)


def _predictors(history: np.ndarray) -> np.ndarray:
    """Of the last ten steps (step, ..., mode): the last, the one before, and the mean."""
    return np.concatenate([history[-1], history[-2], history.mean(0)], axis=-1)


def _stable(weights: np.ndarray) -> np.ndarray:
    """The weights, shrunk until no mode grows."""
    count = weights.shape[1]
    states = np.eye(_SLOW_STEPS * count).reshape(-1, _SLOW_STEPS, count).swapaxes(0, 1)
    shifted, predictors = np.hstack(list(states[1:])), _predictors(states)
    while abs(np.linalg.eigvals(np.hstack([shifted, predictors @ weights]))).max() > _SLOWEST:
        weights = 0.99 * weights
    return weights
