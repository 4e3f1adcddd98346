"""Harmonics of the year and a straight trend, of which a record keeps those that predict held-out times."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import linalg

from fieldgen.sampling.record.dates import Dates

_HARMONICS = 3
TREND = 2 * _HARMONICS + 1
"""The trend's column. The constant is the first, and each harmonic has two."""
CONSTANT = [0]
_YEARS_FOR_A_HARMONIC, _YEARS_FOR_SEVERAL, _YEARS_FOR_A_TREND = 0.15, 0.8, 9.5
_FIELDS_A_TERM = 2.5
_FOLDS, _FEWEST_YEARS_AS_FOLDS = 8, 4
_NEGLIGIBLE = 1e-9


class Regression:
    """Least squares on the dates of one record. A set of terms is a list of columns."""

    def __init__(self, dates: Dates) -> None:
        time = dates.time
        self._middle, self._span = time.mean(), np.ptp(time)
        self.columns = self.columns_at(dates)
        # Weather lasts, so whole years are held out, or else long stretches.
        years, ranks = np.unique_inverse(dates.year)[1], np.unique_inverse(time)[1]
        by_year = years.max() + 1 >= _FEWEST_YEARS_AS_FOLDS
        self._folds = years % _FOLDS if by_year else ranks * _FOLDS // (ranks.max() + 1)

    def columns_at(self, dates: Dates) -> np.ndarray:
        """Every term at some dates, as (date, column)."""
        time = dates.time
        waves = [wave(2 * np.pi * k * time) for k in range(1, _HARMONICS + 1) for wave in (np.cos, np.sin)]
        return np.stack([np.ones(len(time)), *waves, (time - self._middle) / max(self._span, 1)], 1)

    def choose(self, channels: list[np.ndarray], trend: bool = True) -> list[int]:
        """The terms that serve these channels best together. Each has axes (date, cell)."""
        options = list(self._options(trend))
        # A term must gain a little more than chance would give it.
        costs = np.array([len(terms) / len(self.columns) for terms in options])
        for values in channels:
            if values.size and np.ptp(values, 0).any():
                costs += np.log(self._held_out_errors(values - values.mean(0, dtype=float), options))
        return options[int(costs.argmin())]

    def _options(self, trend: bool) -> Iterator[list[int]]:
        harmonics = _HARMONICS if self._span >= _YEARS_FOR_SEVERAL else self._span >= _YEARS_FOR_A_HARMONIC
        trends = [[], [TREND]] if trend and self._span >= _YEARS_FOR_A_TREND else [[]]
        for count, last in product(range(harmonics + 1), trends):
            terms = [*range(2 * count + 1), *last]
            if terms == CONSTANT or _FIELDS_A_TERM * len(terms) <= len(self.columns):
                yield terms

    def _held_out_errors(self, values: np.ndarray, options: list[list[int]]) -> np.ndarray:
        errors, total = np.full(len(options), np.square(values).sum()), self.columns.T @ values
        for fold in np.unique(self._folds):
            held, others = self.columns[self._folds == fold], self.columns[self._folds != fold]
            sums = held.T @ values[self._folds == fold]
            for option, terms in enumerate(options):
                weights = _solve(others[:, terms], (total - sums)[terms])
                gram = held[:, terms].T @ held[:, terms]
                errors[option] += (weights * (gram @ weights - 2 * sums[terms])).sum()
        return np.maximum(errors, _NEGLIGIBLE * errors[0])

    def weights(self, terms: list[int], sums: np.ndarray) -> np.ndarray:
        """The fit, (column, ...), with 0 for other terms. `sums` are of each column times the values."""
        weights = np.zeros_like(sums)
        found = _solve(self.columns[:, terms], sums[terms].reshape(len(terms), -1))
        weights[terms] = found.reshape(-1, *sums.shape[1:])
        return weights

    def untangling(self, terms: list[int], chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which of the `chosen` fields to keep, and the matrix that gives their anomalies independent errors.

        After a fit, each anomaly is a blend of the others, and a generator would learn to draw only such
        blends. So one field is given up for each term, as in Theil's (1965) BLUS residuals.
        """
        varying = self.columns[:, terms[1:]]
        basis = linalg.orth(varying - varying.mean(0), _NEGLIGIBLE**0.5)[chosen]
        directions, shares, _ = np.linalg.svd(basis - basis.mean(0), full_matrices=False)
        spent = directions[:, shares**2 > 0.5]
        if not spent.size:
            return np.arange(len(chosen)), np.eye(len(chosen))
        kept = np.sort(linalg.qr(spent.T, pivoting=True, mode="r")[1][spent.shape[1] :])
        mixing = linalg.polar((np.eye(len(chosen)) - spent @ spent.T)[kept])[0]
        # The fit holds the rest of the noise, and so the samples have the record's variance in all.
        return kept, mixing * np.sqrt(len(kept) / len(chosen))


def _solve(columns: np.ndarray, sums: np.ndarray) -> np.ndarray:
    return np.linalg.pinv(columns.T @ columns, _NEGLIGIBLE, hermitian=True) @ sums
