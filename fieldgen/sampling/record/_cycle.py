"""The cycles and the trend of each cell, which are taken from a context and given to its samples.

    field = mean map + shift(date) + gain(date) × anomaly

Rain that seldom stops follows this in its cube root. An amount that is often nothing has only the gain, so
that dry cells stay dry. The generator keeps the mean map, which it judges better from a few fields.
"""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from fieldgen.fields import Channel
from fieldgen.fields.subsets import spread_out
from fieldgen.sampling.record._terms import Regression, Terms
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.survey import Survey

_PROBED_VALUES, _FEWEST_PROBES, _MOST_PROBES = 2**20, 8, 1024
_LEAST_GAIN, _LEAST_INTERMITTENT_GAIN = 0.3, 0.1
"""Anomalies are divided by the gain, so a lower floor follows a quiet season better and magnifies noise."""
_NIGHT = 0.6
"""Sunshine may be off while its mean gain is below this. At dusk three harmonics give 0.3."""


class Cycle:
    """Fields have axes (field, channel, y, x). The terms are chosen on a few cells, and fitted in all.

    A cycle that is `like` another has that one's terms, and weights of its own.
    """

    def __init__(
        self, survey: Survey, channels: Sequence[Channel], dates: Dates, like: Self | None, progress: bool
    ) -> None:
        self._survey, self._dates, self._progress = survey, dates, progress
        self._regression = regression = Regression(dates)
        self._shifted = np.array([not each.is_intermittent for each in channels])
        self.rooted = np.array([each.is_rain for each in channels]) & self._shifted
        mean, probed = self._probe()
        floors = np.array([each.least if each.is_intermittent else 0 for each in channels])[:, None, None]
        self._centre = np.where(self._shifted[:, None, None], mean, floors).astype(np.float32)

        shifted = [probed[channel] for channel in np.flatnonzero(self._shifted)]
        self._terms: Terms = like._terms if like else regression.choose(shifted)
        self._shift = np.zeros((1, *mean.shape), np.float32)
        if self._terms != Terms():
            fits = self._fit([self._terms] * len(mean), lambda fields, _: self._compress(fields) - mean)
            moves = survey.varies & self._shifted[:, None, None]
            self._shift = np.where(moves, np.stack(fits, 1), 0).astype(np.float32)

        self._gain_terms: list[Terms] = like._gain_terms if like else self._choose_gains(probed, channels)
        self._gains = [np.ones((1, *mean.shape[1:]), np.float32)] * len(mean)
        if any(terms != Terms() for terms in self._gain_terms):
            fits = self._fit(self._gain_terms, lambda *dated: np.abs(self._departures(*dated)))
            self._gains = list(map(self._relative, fits, self._gain_terms, survey.varies))

    def _probe(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """The mean map, and each channel's values in some of its cells, as (date, cell)."""
        count, total = len(self._dates), np.zeros(self._survey.low.shape)
        most = int(np.clip(_PROBED_VALUES // count, _FEWEST_PROBES, _MOST_PROBES))
        probes = [np.flatnonzero(cells)[spread_out(cells.sum(), most)] for cells in self._survey.varies]
        probed = [np.empty((count, len(cells)), np.float32) for cells in probes]
        for place, fields in self._survey.batches("Choosing the cycle", self._progress):
            values = self._compress(fields)
            total += values.sum(0, dtype=float)
            for channel, cells in enumerate(probes):
                probed[channel][place] = values[:, channel].reshape(len(values), -1)[:, cells]
        return total / count, probed

    def _choose_gains(self, probed: list[np.ndarray], channels: Sequence[Channel]) -> list[Terms]:
        """Only an amount's size has a trend."""
        regression, columns, chosen = self._regression, self._regression.columns(self._terms), []
        for values, channel in zip(probed, channels, strict=True):
            usual = columns @ regression.weights(self._terms, columns.T @ values)
            sizes = np.abs(values - (channel.least if channel.is_intermittent else usual))
            chosen.append(regression.choose([sizes], trend=channel.is_intermittent, may_share=True))
        return chosen

    def _fit(self, terms: list[Terms], change: Callable[[np.ndarray, Dates], np.ndarray]) -> list[np.ndarray]:
        """Each channel's weights, (column, y, x), for its terms and the record's changed fields."""
        columns = {each: self._regression.columns(each) for each in set(terms)}
        sums = [np.zeros((columns[each].shape[1], *self._centre.shape[1:])) for each in terms]
        for place, fields in self._survey.batches("Fitting the cycle", self._progress):
            values = change(fields, self._dates[place])
            for channel, each in enumerate(terms):
                sums[channel] += np.tensordot(columns[each][place].T, values[:, channel], 1)
        return list(map(self._regression.weights, terms, sums))

    def _relative(self, weights: np.ndarray, terms: Terms, varies: np.ndarray) -> np.ndarray:
        """From the weights of the anomalies' size, those of that size over its mean."""
        usual = np.tensordot(self._regression.columns(terms).mean(0), weights, 1)
        gain, cells = np.zeros(weights.shape, np.float32), varies & (usual > 0)
        gain[0] = 1
        weights, usual = weights[:, cells], usual[cells]
        gain[:, cells] = weights.sum(1, keepdims=True) / usual.sum() if terms.shared else weights / usual
        return gain

    @property
    def terms(self) -> Terms:
        """The most of each term that the shift or a gain has."""
        return Terms(*map(max, zip(self._terms, *self._gain_terms, strict=True)))

    def describe(self) -> str:
        """The terms that were kept, in words."""
        terms = self.terms
        parts = [f"{terms.harmonics} harmonic{'s' * (terms.harmonics > 1)}"] * bool(terms.harmonics)
        parts += ["a level for each month"] * terms.months
        year = f"a seasonal cycle of {' and '.join(parts)}" if parts else "no seasonal cycle"
        day = ", a daily cycle" * bool(terms.daily_harmonics)
        return f"{year}{day}, and {'a' if terms.trend else 'no'} trend"

    def telling(self, members: np.ndarray) -> np.ndarray:
        """Those of some fields of the record that show their weather. Sunshine shows none at night."""
        is_on = np.ones(len(members), bool)
        for channel, terms in enumerate(self._gain_terms):
            if terms.daily_harmonics and not self._shifted[channel]:
                weights = self._gains[channel][:, self._survey.varies[channel]].mean(1)
                is_on &= self._regression.columns(terms, self._dates[members]) @ weights > _NIGHT
        return members[is_on] if 4 * is_on.sum() > len(members) else members

    def anomalies(self, chosen: np.ndarray) -> np.ndarray:
        """What a generator is shown of the `chosen` fields of the record. Each term may cost one field."""
        dates = self._dates[chosen]
        departures = self._departures(self._survey.read(chosen), dates) / self._gain_at(dates)
        kept, mixing = self._regression.untangling(self._terms, chosen)
        anomalies = departures[kept]
        for channel in np.flatnonzero(self._shifted):
            mixed = np.tensordot(mixing.astype(np.float32), departures[:, channel], 1)
            # The whole record knows the mean map better than these fields do.
            anomalies[:, channel] = np.where(self._survey.varies[channel], mixed - mixed.mean(0), 0)
        return self._centre + anomalies

    def restore(self, anomalies: np.ndarray, dates: Dates | None) -> np.ndarray:
        """The fields that a generator's samples stand for at these dates. Negative rain keeps its order."""
        offset, gain = self.affine(dates)
        fields = (offset + gain * anomalies).astype(np.float32)
        fields[:, self.rooted] **= 3
        return fields

    def remove(self, fields: np.ndarray, dates: Dates | None) -> np.ndarray:
        """The inverse of `restore`."""
        offset, gain = self.affine(dates)
        return ((self._compress(fields.copy()) - offset) / gain).astype(np.float32)

    def affine(self, dates: Dates | None) -> tuple[np.ndarray, np.ndarray]:
        """A field, or its cube root where `rooted`, is offset + gain × what a generator draws."""
        if dates is None:
            return np.zeros((1, *self._centre.shape)), np.ones((1, *self._centre.shape))
        gain = self._gain_at(dates).astype(float)
        return self._at(self._terms, self._shift, dates) + (1 - gain) * self._centre, gain

    def trend(self, dates: Dates) -> np.ndarray:
        """What the trend adds to the area mean, as (date, channel). A trend in rain's size is left out."""
        slopes = self._shift[-1].sum((1, 2)) / np.maximum(self._survey.varies.sum((1, 2)), 1)
        return np.outer(self._regression.trend(dates), slopes * ~self.rooted * self._terms.trend)

    def _compress(self, fields: np.ndarray) -> np.ndarray:
        fields[:, self.rooted] = np.cbrt(fields[:, self.rooted])
        return fields

    def _departures(self, fields: np.ndarray, dates: Dates) -> np.ndarray:
        return self._compress(fields) - self._centre - self._at(self._terms, self._shift, dates)

    def _gain_at(self, dates: Dates) -> np.ndarray:
        least = np.where(self._shifted, _LEAST_GAIN, _LEAST_INTERMITTENT_GAIN).astype(np.float32)
        gains = [self._at(*each, dates) for each in zip(self._gain_terms, self._gains, strict=True)]
        return np.maximum(np.stack(gains, 1), least[:, None, None])

    def _at(self, terms: Terms, weights: np.ndarray, dates: Dates) -> np.ndarray:
        return np.tensordot(self._regression.columns(terms, dates).astype(np.float32), weights, 1)
