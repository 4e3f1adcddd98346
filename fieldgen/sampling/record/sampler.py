"""Put any generator to work on a record: choose what it is shown, and finish what it draws."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import xarray as xr

from fieldgen.sampling.record._cycle import Cycle
from fieldgen.sampling.record._quantiles import QuantileMap
from fieldgen.sampling.record.dates import Dates, Occasion, Timetable
from fieldgen.sampling.record.limits import find_limits, tidy
from fieldgen.sampling.record.survey import GOLDEN, VALUES_AT_ONCE, Survey, read, spread_out

_SHOWN_VALUES, _FEWEST_SHOWN, _MOST_SHOWN = 2**23, 64, 512
_FIELDS_FOR_OWN_GENERATOR, _FIELDS_FOR_OWN_MAP = 48, 16
_MOST_VALUES_BY_SEASON = 2**18
"""Larger fields have one generator for the whole year, as four would take too much memory."""


class Drawer(Protocol):
    """A generator that has been shown some fields. All have axes (field, channel, y, x)."""

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The samples at `indices`."""

    def pilot(self) -> np.ndarray:
        """Other samples, for calibration."""


def most_shown(shape: Sequence[int]) -> int:
    """How many fields of a record, (sample, [channel,] y, x), the shipped model is shown at most."""
    return min(shape[0], int(np.clip(_SHOWN_VALUES // np.prod(shape[1:]), _FEWEST_SHOWN, _MOST_SHOWN)))


class RecordSampler:
    """Draws fields like those of a record, from the generators that `make` fits to sets of its anomalies.

    A long record gets a generator for each season, because storms and the links between variables change
    with it. Values are mapped month by month, or else by season, if each has enough fields.
    Without an `occasion` the record's dates are ignored. The generators are shown `most` fields in all.
    """

    def __init__(
        self,
        survey: Survey,
        make: Callable[[list[np.ndarray]], Sequence[Drawer]],
        occasion: Occasion | None,
        most: int,
        progress: bool = False,
    ) -> None:
        self._survey, self._limits = survey, find_limits(survey)
        self._dates = dates = Dates.of(survey.fields) if occasion else None
        self._cycle, self._timetable = None, None
        # By month, from 1: which generator and which maps serve it. Undated fields have the month 0.
        self._generator_of, self._maps_of = np.zeros((2, 13), int)
        months, wanted = np.zeros(len(survey.fields), int), np.zeros(1, int)
        if occasion:
            occasion.check(dates)
        if occasion and dates:
            self._cycle = Cycle(survey, self._limits, dates, progress)
            self._timetable = Timetable(dates, occasion, self._cycle.has_trend)
            months, wanted = dates.month, self._timetable.months
            self._divide_the_year(months, self._cycle.has_seasons or occasion.months is not None)

        groups = np.unique(self._generator_of[wanted])
        most = max(most // len(set(self._generator_of[months])), min(most, _FEWEST_SHOWN))
        shown = [self._shown(np.flatnonzero(self._generator_of[months] == group), most) for group in groups]
        self._drawers = dict(zip(groups, make(shown), strict=True))
        self._maps: dict[int, dict[int, QuantileMap]] = {}
        self._still: dict[int, np.ndarray] = {}
        for group, drawer in self._drawers.items() if any(each.is_mapped for each in self._limits) else ():
            pilot = drawer.pilot()
            for part in np.unique(self._maps_of[wanted[self._generator_of[wanted] == group]]):
                self._fit_maps(part, pilot, np.flatnonzero(self._maps_of[months] == part))

    def _divide_the_year(self, months: np.ndarray, seasons_matter: bool) -> None:
        by_month, by_season = np.arange(13), np.arange(13) % 12 // 3

        def fewest(parts: np.ndarray) -> int:
            return int(np.unique_counts(parts[months]).counts.min())

        fits = self._survey.low.size <= _MOST_VALUES_BY_SEASON
        if seasons_matter and fits and fewest(by_season) >= _FIELDS_FOR_OWN_GENERATOR:
            self._generator_of = by_season
        for parts in (by_season, by_month):
            if fewest(parts) >= _FIELDS_FOR_OWN_MAP:
                self._maps_of = parts

    def _shown(self, members: np.ndarray, most: int) -> np.ndarray:
        chosen = members[spread_out(len(members), most)]
        fields = read(self._survey.fields, chosen)
        return tidy(fields, self._limits) if self._cycle is None else self._cycle.anomalies(fields, chosen)

    def _fit_maps(self, part: int, pilot: np.ndarray, members: np.ndarray) -> None:
        """The pilot takes the dates of the record's own fields, so that a map leaves the trend alone."""
        survey = self._survey
        free = (pilot != pilot[0]).any(0) & ~np.isnan(survey.low)
        self._still[part] = ~free & ~survey.varies
        if self._cycle is not None and self._dates is not None:
            turns = np.arange(len(pilot) * np.clip(VALUES_AT_ONCE // pilot.size, 1, 4))
            dates = self._dates[members[(turns * GOLDEN % 1 * len(members)).astype(int)]]
            pilot = self._cycle.restore(pilot[turns % len(pilot)], dates)
        self._maps[part] = {}
        for channel, limits in enumerate(self._limits):
            cells = ~self._still[part][channel] & ~limits.is_filled
            if limits.is_mapped and (true := survey.noted(channel, cells, members)).size:
                ends = float(survey.low[channel][cells].min()), float(survey.high[channel][cells].max())
                self._maps[part][channel] = QuantileMap(pilot[:, channel, cells], limits.clip(true), *ends)

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The samples at `indices`, as (field, channel, y, x)."""
        places = np.asarray(indices)
        dates = self._timetable(places) if self._timetable else None
        months = np.zeros_like(places) if dates is None else dates.month
        samples = np.empty((len(places), *self._survey.low.shape), np.float32)
        for group, drawer in self._drawers.items():
            if (own := self._generator_of[months] == group).any():
                samples[own] = drawer.draw(seed, places[own].tolist())
        if self._cycle is not None and dates is not None:
            samples = self._cycle.restore(samples, dates)
        for part, maps in self._maps.items():
            own = self._maps_of[months] == part
            for channel, mapping in maps.items():
                values = samples[own, channel]
                samples[own, channel] = np.where(self._still[part][channel], values, mapping(values))
        return tidy(samples, self._limits)

    def coordinates(self, samples: int) -> dict[str, xr.Variable]:
        """What is known of the date of each of the first samples."""
        return self._timetable.coordinates(samples) if self._timetable else {}

    def describe(self) -> str:
        """What the samples take from the record and not from the generator, as sentences."""
        fields, sentences = self._survey.fields, []
        if self._cycle:
            sentences.append(f"The samples take from the context {self._cycle.describe()}.")
        names = fields["channel"].values if "channel" in fields.dims else [fields.name or "the field"]
        if mapped := [str(name) for name, each in zip(names, self._limits, strict=True) if each.is_mapped]:
            sentences.append(
                f"The values of {', '.join(mapped)} are quantile-mapped onto the context's, so their "
                "distribution and dry fraction match it by construction."
            )
        return " ".join(sentences)
