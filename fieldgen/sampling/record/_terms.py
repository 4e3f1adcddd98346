"""Cycles of the year and the day, and a trend, of which a record keeps what predicts held-out times."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fieldgen.sampling.record.dates import Dates

_HARMONICS, _DAILY_HARMONICS = 3, 3
_YEARS_FOR_A_HARMONIC, _YEARS_FOR_SEVERAL, _YEARS_FOR_A_TREND, _YEARS_FOR_HOURS = 0.15, 0.8, 9.5, 1.5 / 372
"""The least spans of a record. Over a shorter one the term could not be told from the weather."""
_FIELDS_A_TERM, _FIELDS_A_MONTH = 2.5, 2
_FOLDS, _FEWEST_YEARS_AS_FOLDS, _STRETCHES_A_YEAR = 8, 4, 36
_NEGLIGIBLE = 1e-9


class Terms(NamedTuple):
    """What is fitted besides a constant."""

    harmonics: int = 0
    """Of the year."""
    months: bool = False
    """A level for each month, which follows a cycle with steps, such as a monsoon's or a thaw's."""
    trend: bool = False
    daily_harmonics: int = 0
    seasonal_days: bool = False
    """Whether the daily cycle changes with the first harmonic of the year."""
    shared: bool = False
    """Whether all cells have the same weights, which shows a wet season that is lost in each cell's noise."""


class Regression:
    """Least squares on the dates of one record."""

    def __init__(self, dates: Dates) -> None:
        self._dates, time = dates, dates.time
        self._middle, self._span, self._months = time.mean(), np.ptp(time), np.unique(dates.month)
        # Weather lasts, so whole years are held out, or else stretches of ten days or more.
        years, ranks = np.unique_inverse(dates.year)[1], np.unique_inverse(time)[1]
        self._stretches = stretches = max(_FOLDS, int(_STRETCHES_A_YEAR * self._span))
        by_year = years.max() + 1 >= _FEWEST_YEARS_AS_FOLDS
        self._folds = (
            years if by_year else ranks * min(stretches, ranks.max() + 1) // (ranks.max() + 1)
        ) % _FOLDS

    def columns(self, terms: Terms, dates: Dates | None = None) -> np.ndarray:
        """The terms at some dates, by default the record's, as (date, column). The constant is the first."""
        dates = self._dates if dates is None else dates
        time = dates.time
        days = _waves(dates.hour / 24, terms.daily_harmonics)
        columns = [np.ones(len(time)), *_waves(time, terms.harmonics), *days]
        if terms.months:
            columns += [dates.month == month for month in self._months[1:]]
        if terms.seasonal_days:
            columns += [day * year for day, year in product(days, _waves(time, 1))]
        if terms.trend:
            columns.append(self.trend(dates))
        return np.stack(columns, 1)

    def trend(self, dates: Dates) -> np.ndarray:
        """The trend's column, which is the last."""
        return (dates.time - self._middle) / max(self._span, 1)

    def choose(self, channels: list[np.ndarray], trend: bool = True, may_share: bool = False) -> Terms:
        """The terms that serve these channels, each (date, cell), best together.

        The cost is Σ log(held-out squared error) + columns / dates, so a term must gain more than by chance.
        Shared weights can fit only the area mean, so their chance is less by its share of the variance.
        Where no season comes twice, a spell of weather looks like a season. So there each column of the year
        also costs one over the number of stretches that are held out.
        """
        anomalies = [one - one.mean(0, dtype=float) for one in channels if one.size and np.ptp(one, 0).any()]
        in_the_mean = max((one.mean(1).var() / one.var() for one in anomalies), default=1)

        def cost(terms: Terms) -> float:
            columns = self.columns(terms)
            least = (_FIELDS_A_MONTH if terms.months else _FIELDS_A_TERM) * columns.shape[1]
            if terms != Terms() and least > len(columns):
                return np.inf
            error = self._shared_error if terms.shared else self._held_out_error
            errors = [error(columns, values) for values in anomalies]
            chance = (columns.shape[1] - 1) / len(columns) * (in_the_mean if terms.shared else 1)
            if self._span < _YEARS_FOR_SEVERAL:
                chance += (2 * terms.harmonics + terms.months * (len(self._months) - 1)) / self._stretches
            return float(np.log(errors).sum() + chance)

        def search(start: Terms) -> Terms:
            best = min(self._years(start, trend), key=cost)
            if self._dates.has_hours and self._span >= _YEARS_FOR_HOURS:
                best = min(self._years(min(self._days(best), key=cost), trend), key=cost)
            return Terms() if best == start else best

        return min(map(search, [Terms(), Terms(shared=True)][: 1 + may_share]), key=cost)

    def _years(self, terms: Terms, trend: bool) -> Iterator[Terms]:
        most = _HARMONICS if self._span >= _YEARS_FOR_SEVERAL else int(self._span >= _YEARS_FOR_A_HARMONIC)
        cycles = [(harmonics, False) for harmonics in range(most + 1)]
        if most:
            cycles += [(0, True)] if self._dates.monthly else [(0, True), (most, True)]
        for (harmonics, months), has_trend in product(cycles, (False, True)):
            if not has_trend or (trend and self._span >= _YEARS_FOR_A_TREND):
                yield terms._replace(harmonics=harmonics, months=months, trend=has_trend)

    def _days(self, terms: Terms) -> Iterator[Terms]:
        yield terms
        for harmonics in range(1, _DAILY_HARMONICS + 1):
            yield terms._replace(daily_harmonics=harmonics)
            if self._span >= _YEARS_FOR_SEVERAL:
                yield terms._replace(daily_harmonics=harmonics, seasonal_days=True)

    def _held_out_error(self, columns: np.ndarray, values: np.ndarray) -> float:
        folds = [self._folds == fold for fold in np.unique(self._folds)]
        grams = np.array([columns[held].T @ columns[held] for held in folds])
        sums = np.array([columns[held].T @ values[held] for held in folds])
        weights = _inverse(grams.sum(0) - grams) @ (sums.sum(0) - sums)
        total = np.vdot(values, values)
        return max(total + (weights * (grams @ weights - 2 * sums)).sum(), _NEGLIGIBLE * total)

    def _shared_error(self, columns: np.ndarray, values: np.ndarray) -> float:
        means = values.mean(1, keepdims=True)
        of_means = self._held_out_error(columns, means) * values.shape[1]
        return of_means + self._held_out_error(columns[:, :1], values - means)

    def weights(self, terms: Terms, sums: np.ndarray) -> np.ndarray:
        """The fit, (column, ...), from the sums over the record of each column times the values."""
        columns = self.columns(terms)
        return np.tensordot(_inverse(columns.T @ columns), sums, 1)

    def untangling(self, terms: Terms, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the `chosen` fields to keep, and the matrix that gives their anomalies independent errors.

        After a fit, each anomaly is a blend of the others, and a generator would learn to draw only such
        blends. So one field is given up for each term, as in Theil's (1965) BLUS residuals.
        """
        varying = self.columns(terms)[:, 1:]
        basis = linalg.orth(varying - varying.mean(0), _NEGLIGIBLE**0.5)[chosen]
        directions, shares, _ = np.linalg.svd(basis - basis.mean(0), full_matrices=False)
        spent = directions[:, shares**2 > 0.5]
        if not spent.size:
            return np.arange(len(chosen)), np.eye(len(chosen))
        kept = np.sort(linalg.qr(spent.T, pivoting=True, mode="r")[1][spent.shape[1] :])
        mixing = linalg.polar((np.eye(len(chosen)) - spent @ spent.T)[kept])[0]
        # The fit holds the rest of the noise, and so the samples have the record's variance in all.
        return kept, mixing * np.sqrt(len(kept) / len(chosen))


def _waves(turns: np.ndarray, harmonics: int) -> list[np.ndarray]:
    return [wave(2 * np.pi * k * turns) for k in range(1, harmonics + 1) for wave in (np.cos, np.sin)]


def _inverse(grams: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(grams, _NEGLIGIBLE, hermitian=True)
