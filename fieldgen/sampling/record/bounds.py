"""What every field of a record obeys: the bounds of each channel, and the rules that join channels."""

from typing import NamedTuple

import numpy as np

from fieldgen.fields import Description
from fieldgen.sampling.record.survey import Survey

_EXACT, _CLOSE = 1e-3, 0.03
"""Residuals, over a channel's spread. Packing in 16 bits leaves less than the first."""
_VALUES_A_WEIGHT = 8
_MOST_ROUNDS = 64


class Dependence(NamedTuple):
    """channel ≈ constant + Σ weights × others, in every field. It `is_exact` if only round-off is left."""

    channel: int
    others: list[int]
    weights: np.ndarray
    constant: np.ndarray
    """For each cell, so that an anomaly depends on its variable."""
    is_exact: bool

    def predict(self, fields: np.ndarray) -> np.ndarray:
        return self.constant + np.tensordot(self.weights, fields[:, self.others], (0, 1))


class Bounds:
    """Call it to bring fields (field, channel, y, x) within them. `values` are some of the record's."""

    def __init__(self, description: Description, survey: Survey, values: np.ndarray) -> None:
        self.channels = description.channels
        self._filling = np.where(survey.is_filled, survey.low, np.nan)
        self._unused = survey.is_filled | np.isnan(survey.low)
        self.lowers: list[list[int]] = [[] for _ in self.channels]
        """For each channel, those that never exceed it."""
        for lower, upper in description.orderings:
            if not (self.channels[lower].period or self.channels[upper].period):
                self.lowers[upper].append(lower)
        self.rising = list(range(len(self.channels)))
        """The channels, each after those that never exceed it."""
        if any(self.lowers):
            depth = np.zeros(len(self.channels))
            for _ in self.channels:
                depth = np.array([max(depth[lowers] + 1, default=0) for lowers in self.lowers])
            self.rising.sort(key=lambda channel: depth[channel])
        self.dependences = self._find_dependences(values)

    def share_cells(self, first: int, second: int) -> bool:
        """Whether two channels have the same mask."""
        return np.array_equal(self._unused[first], self._unused[second])

    def _find_dependences(self, values: np.ndarray) -> dict[int, Dependence]:
        """Regress each channel on the free ones before it, about the mean of each cell."""
        found: dict[int, Dependence] = {}
        if len(self.channels) == 1:
            return found
        values = np.where(self._unused, 0, values).astype(float)
        means = values.mean(0)
        anomalies = (values - means).swapaxes(0, 1).reshape(len(means), -1)
        sizes = np.linalg.norm(anomalies, axis=1)
        anomalies /= np.where(sizes > 0, sizes, 1)[:, None]
        links, free = anomalies @ anomalies.T, list[int]()
        for channel in self.rising:
            if self.channels[channel].period or not sizes[channel]:
                continue
            others = [other for other in free if self.share_cells(channel, other)]
            parts = np.linalg.pinv(links[np.ix_(others, others)], hermitian=True) @ links[others, channel]
            residual = np.sqrt(max(1 - parts @ links[others, channel], 0))
            evidence = (len(values) - 1) * (~self._unused[channel]).sum() / _VALUES_A_WEIGHT
            if residual > _CLOSE or evidence < len(others):
                free.append(channel)
                continue
            used = np.abs(parts) > _EXACT / 10
            others = np.compress(used, others).tolist()
            weights = _rounded(parts[used] * sizes[channel] / sizes[others])
            constant = means[channel] - np.tensordot(weights, means[others], 1)
            found[channel] = Dependence(channel, others, weights, constant, residual < _EXACT)
        return found

    def clip(self, fields: np.ndarray) -> np.ndarray:
        """The fields within the bounds of each channel alone. Filled cells have their constant."""
        clipped = [channel.clip(fields[:, at]) for at, channel in enumerate(self.channels)]
        return np.where(np.isnan(self._filling), np.stack(clipped, 1), self._filling).astype(fields.dtype)

    def __call__(self, fields: np.ndarray) -> np.ndarray:
        """Project in turn on each rule and on the bounds, which tends to fields that obey them all."""
        fields = self.clip(np.asarray(fields, float))
        exact = [each for each in self.dependences.values() if each.is_exact]
        for _ in range(_MOST_ROUNDS if exact else 0):
            before = fields.copy()
            for each in exact:
                misfit = np.where(
                    self._unused[each.channel], 0, fields[:, each.channel] - each.predict(fields)
                )
                share = misfit / (1 + each.weights @ each.weights)
                fields[:, each.others] += each.weights[:, None, None] * share[:, None]
                fields[:, each.channel] -= share
            fields = self._ordered(self.clip(fields))
            if np.allclose(before, fields, rtol=1e-12, atol=0, equal_nan=True):
                break
        for each in exact:
            fields[:, each.channel] = np.where(self._unused[each.channel], np.nan, each.predict(fields))
        return self._ordered(self.clip(fields))

    def _ordered(self, fields: np.ndarray) -> np.ndarray:
        for upper in reversed(self.rising):
            for lower in self.lowers[upper]:
                crosses = (fields[:, lower] > fields[:, upper]) & ~self._unused[lower] & ~self._unused[upper]
                fields[:, lower][crosses] = fields[:, upper][crosses]
        return fields


def _rounded(weights: np.ndarray) -> np.ndarray:
    """Weights such as 1 and 0.5 are made exact, so that a copy stays a copy."""
    plain = weights.round(3)
    return np.where(np.isclose(plain, weights, rtol=_EXACT / 100, atol=0), plain, weights)
