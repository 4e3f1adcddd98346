"""The seasonal cycle and the trend of each cell, which are taken from a context and given to its samples.

    field = mean map + shift(date) + gain(date) × anomaly

Rain that seldom stops follows this in its cube root. An amount that is often nothing has only the gain, so
that dry cells stay dry. The generator keeps the mean map, which it judges better from a few fields.
"""

from collections.abc import Callable

import numpy as np

from fieldgen.sampling.record._regression import CONSTANT, TREND, Regression
from fieldgen.sampling.record.dates import Dates
from fieldgen.sampling.record.limits import Limits, tidy
from fieldgen.sampling.record.survey import Survey, batches, spread_out

_PROBED_VALUES, _FEWEST_PROBES, _MOST_PROBES = 2**20, 8, 1024
_LEAST_GAIN, _LEAST_INTERMITTENT_GAIN = 0.3, 0.1


class Cycle:
    """Fields have axes (field, channel, y, x). The terms are chosen on a few cells, and fitted in all."""

    def __init__(self, survey: Survey, limits: list[Limits], dates: Dates, progress: bool) -> None:
        self._survey, self._limits, self._dates, self._progress = survey, limits, dates, progress
        self._regression = regression = Regression(dates)
        self._shifted = np.array([not each.is_intermittent for each in limits])
        self._rooted = np.array([each.is_rain for each in limits]) & self._shifted
        most = int(np.clip(_PROBED_VALUES // len(dates), _FEWEST_PROBES, _MOST_PROBES))
        self._probes = [np.flatnonzero(cells)[spread_out(cells.sum(), most)] for cells in survey.varies]

        sums, probed = self._sums(lambda fields, _: self._compress(fields), "Fitting the cycle")
        self._terms = regression.choose([probed[channel] for channel in np.flatnonzero(self._shifted)])
        floors = np.array([each.least if each.is_intermittent else 0 for each in limits])[:, None, None]
        self._centre = np.where(self._shifted[:, None, None], sums[0] / len(dates), floors).astype(np.float32)
        sums -= np.multiply.outer(regression.columns.sum(0), sums[0] / len(dates))
        moves = survey.varies & self._shifted[:, None, None]
        self._shift = np.where(moves, regression.weights(self._terms, sums), 0).astype(np.float32)
        self._gain, self._gain_terms = self._fit_gain(probed)

    def _fit_gain(self, probed: list[np.ndarray]) -> tuple[np.ndarray, list[list[int]]]:
        """The size of the anomalies at each date, over their usual size. Only an amount's has a trend."""
        regression, gain, terms = self._regression, np.zeros_like(self._shift), []
        for channel, (values, cells) in enumerate(zip(probed, self._probes, strict=True)):
            shift = regression.columns @ self._shift[:, channel].reshape(len(gain), -1)[:, cells]
            sizes = np.abs(values - self._centre[channel].ravel()[cells] - shift)
            terms.append(regression.choose([sizes], trend=not self._shifted[channel]))
        gain[0] = 1
        if any(each != CONSTANT for each in terms):
            sums, _ = self._sums(lambda *dated: np.abs(self._departures(*dated)), "Fitting the spread")
            for channel, each in enumerate(terms):
                cells = self._survey.varies[channel] & (sums[0, channel] > 0)
                own = sums[:, channel, cells]
                gain[:, channel, cells] = regression.weights(each, own) * len(self._dates) / own[0]
        return gain, terms

    def _sums(
        self, change: Callable[[np.ndarray, Dates], np.ndarray], purpose: str
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The sum over the record of each term times the changed fields, and each channel's probed cells."""
        columns = self._regression.columns
        sums = np.zeros((columns.shape[1], *self._survey.low.shape))
        probed = [np.empty((len(columns), len(cells)), np.float32) for cells in self._probes]
        for place, fields in batches(self._survey.fields, purpose, self._progress):
            values = change(fields, self._dates[place])
            sums += np.tensordot(columns[place].T, values, 1)
            for channel, cells in enumerate(self._probes):
                probed[channel][place] = values[:, channel].reshape(len(values), -1)[:, cells]
        return sums, probed

    @property
    def has_trend(self) -> bool:
        return any(TREND in terms for terms in (self._terms, *self._gain_terms))

    @property
    def has_seasons(self) -> bool:
        return any(1 in terms for terms in (self._terms, *self._gain_terms))

    def describe(self) -> str:
        """The terms that were kept, in words."""
        harmonics = max(len(set(terms) - {TREND}) // 2 for terms in (self._terms, *self._gain_terms))
        cycle = f"a seasonal cycle of {harmonics} harmonic{'s' * (harmonics > 1)}"
        return f"{cycle if harmonics else 'no seasonal cycle'}, and {'a' if self.has_trend else 'no'} trend"

    def anomalies(self, fields: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """What a generator is shown of the `chosen` fields of the record. Each term may cost one field."""
        dates = self._dates[chosen]
        departures = self._departures(fields, dates) / self._gain_at(dates)
        kept, mixing = self._regression.untangling(self._terms, chosen)
        anomalies = departures[kept]
        for channel in np.flatnonzero(self._shifted):
            mixed = np.tensordot(mixing.astype(np.float32), departures[:, channel], 1)
            # The whole record knows the mean map better than these fields do.
            anomalies[:, channel] = np.where(self._survey.varies[channel], mixed - mixed.mean(0), 0)
        return self._centre + anomalies

    def restore(self, anomalies: np.ndarray, dates: Dates) -> np.ndarray:
        """The fields that a generator's samples stand for at these dates. Negative rain keeps its order."""
        fields = (
            self._centre + self._at(self._shift, dates) + self._gain_at(dates) * (anomalies - self._centre)
        )
        fields[:, self._rooted] **= 3
        return fields

    def _compress(self, fields: np.ndarray) -> np.ndarray:
        fields = tidy(fields, self._limits)
        fields[:, self._rooted] = np.cbrt(fields[:, self._rooted])
        return fields

    def _departures(self, fields: np.ndarray, dates: Dates) -> np.ndarray:
        return self._compress(fields) - self._centre - self._at(self._shift, dates)

    def _gain_at(self, dates: Dates) -> np.ndarray:
        least = np.where(self._shifted, _LEAST_GAIN, _LEAST_INTERMITTENT_GAIN).astype(np.float32)
        return np.maximum(self._at(self._gain, dates), least[:, None, None])

    def _at(self, weights: np.ndarray, dates: Dates) -> np.ndarray:
        return np.tensordot(self._regression.columns_at(dates).astype(np.float32), weights, 1)
