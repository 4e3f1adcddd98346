"""Put any generator to work on a record: choose what it is shown, and finish what it draws."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
import xarray as xr

from fieldgen.fields.subsets import GOLDEN
from fieldgen.sampling.record._calibration import Calibration, Peaks
from fieldgen.sampling.record.dates import Dates, Occasion, Timetable
from fieldgen.sampling.record.likeness import usual_stride
from fieldgen.sampling.record.record import Record
from fieldgen.sampling.record.survey import VALUES_AT_ONCE

_SHOWN_VALUES, _FEWEST_SHOWN, _MOST_SHOWN = 2**23, 64, 2048
_SHOWN_WORK = 2**32
"""A covariance of n fields of v values takes n² v operations, for each of several folds."""
_FIELDS_FOR_OWN_GENERATOR, _FIELDS_FOR_OWN_MAP = 48, 16
_ROUNDS_TO_UNDO = 10
_MOST_VALUES_BY_SEASON = 2**18
"""Larger fields have one generator for the whole year, as four would take too much memory."""
_WHOLE_YEAR, _BY_SEASON, _BY_MONTH = np.zeros(13, int), np.arange(13) % 12 // 3, np.arange(13)
"""The part of the year that each month is in. Undated fields have the month 0."""

Months = tuple[int, ...]


class Drawer(Protocol):
    """A generator that has been shown some fields. All have axes (field, channel, y, x)."""

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The samples at `indices`."""

    def pilot(self) -> np.ndarray:
        """Other samples, for calibration."""


def most_shown(shape: Sequence[int]) -> int:
    """How many fields of a record, (sample, [channel,] y, x), the shipped model is shown at most."""
    values = math.prod(shape[1:])
    most = min(_SHOWN_VALUES // values, math.isqrt(_SHOWN_WORK // values), _MOST_SHOWN)
    return min(shape[0], max(most, _FEWEST_SHOWN))


class _Part(NamedTuple):
    """Some months, and for each channel the cells that are calibrated in them, and how."""

    months: Months
    calibrations: dict[int, tuple[np.ndarray, Calibration]]


class _Season(NamedTuple):
    """Some months that share a generator."""

    months: Months
    drawer: Drawer
    parts: list[_Part]


@dataclass(frozen=True)
class Samples:
    """The endless sequence of an occasion's fields, for any seed. It can be sent to another process."""

    record: Record
    _timetable: Timetable | None
    _seasons: list[_Season]
    _peaks: Peaks | None

    @property
    def drawer(self) -> Drawer:
        """One of the generators."""
        return self._seasons[0].drawer

    def drawer_of(self, month: int) -> Drawer:
        return next(season.drawer for season in self._seasons if month in season.months)

    @property
    def months(self) -> Months:
        """Those that the generators serve."""
        return sum((season.months for season in self._seasons), ())

    def draw(self, seed: int, indices: Sequence[int]) -> np.ndarray:
        """The samples at `indices`, as (field, channel, y, x)."""
        places = np.asarray(indices)
        dates = self._timetable(places) if self._timetable else None
        return self.finish(
            self.by_season(dates, places, lambda drawer, own: drawer.draw(seed, own.tolist())), dates
        )

    def by_season(
        self, dates: Dates | None, items: np.ndarray, work: Callable[[Drawer, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Have each generator `work` on the items of its months, and join the results in the items' order."""
        months = np.zeros(len(items), int) if dates is None else dates.month
        places = [np.flatnonzero(np.isin(months, season.months)) for season in self._seasons]
        found = [
            work(season.drawer, items[own])
            for season, own in zip(self._seasons, places, strict=True)
            if own.size
        ]
        return np.concatenate(found, dtype=np.float32)[np.concatenate(places).argsort()]

    def finish(self, drawn: np.ndarray, dates: Dates | None) -> np.ndarray:
        """Give what the generators drew the cycles of its dates, and the record's values and bounds."""
        fields = self._calibrated(self.record.with_cycle(drawn, dates), dates)
        return self.record.decode(self._peaks(fields) if self._peaks else fields)

    def unfinished(self, fields: np.ndarray, dates: Dates | None, like: Dates | None) -> np.ndarray:
        """What `finish` would turn into these fields, if they were calibrated like those of one date.

        The maps rise, with slopes near 1 in the cube root of an amount, so they are undone by iteration.
        """
        wanted = drawn = self.record.encode(fields)
        least = np.array([each.least if each.is_amount else np.nan for each in self.record.channels])[
            :, None, None
        ]
        is_amount, like = np.isfinite(least), like and like[np.zeros(len(fields), int)]

        def root(values: np.ndarray) -> np.ndarray:
            return np.where(is_amount, np.cbrt(values - least), values)

        for _ in range(_ROUNDS_TO_UNDO):
            made = np.fmax(self._calibrated(drawn.copy(), like), least)
            roots = root(drawn) + (root(wanted) - root(made)) / 2
            drawn = np.where(is_amount, least + roots**3, roots).astype(np.float32)
        return self.record.without_cycle(drawn, dates)

    def _calibrated(self, drawn: np.ndarray, dates: Dates | None) -> np.ndarray:
        months = np.zeros(len(drawn), int) if dates is None else dates.month
        trend = np.broadcast_to(self.record.trend(dates), drawn.shape[:2])
        for part in (part for season in self._seasons for part in season.parts):
            due = np.flatnonzero(np.isin(months, part.months))
            for channel, (cells, calibration) in part.calibrations.items():
                values = drawn[due, channel]
                values[:, cells] = calibration(values[:, cells], trend[due, channel])
                drawn[due, channel] = values
        return drawn

    def coordinates(self, count: int) -> dict[str, xr.Variable]:
        """What is known of the date of each of the first samples."""
        return self._timetable.coordinates(count) if self._timetable else {}


class RecordSampler:
    """Draws fields like those of a record, from the generators that `make` fits to sets of its anomalies.

    A long record gets a generator for each season, because storms and the links between variables change
    with it. Where seasons matter, values are calibrated by month, or else by season, given enough fields.
    The generators are shown `most` fields in all. Each is made when it is first needed, and then kept.
    On a `periodic` grid only mapped channels have their tails drawn in cell by cell. Others are
    `scaled` whole, unless the generator has learned these very fields.
    """

    def __init__(
        self,
        record: Record,
        make: Callable[[np.ndarray], Drawer],
        most: int,
        periodic: bool = False,
        scaled: bool = True,
    ) -> None:
        self.record, self._make, self._most, self._periodic = record, make, most, periodic
        self._scaled = scaled and periodic and not record.cycle
        self._months = record.dates.month if record.dates else np.zeros(len(record.survey.fields), int)
        self._seasons: dict[tuple[Months, bool], _Season] = {}
        self._is_mapped = [(each.is_amount or each.is_piled) and not each.period for each in record.channels]

        def fewest(parts: np.ndarray) -> int:
            return int(np.unique_counts(parts[self._months]).counts.min())

        fits = record.survey.low.size <= _MOST_VALUES_BY_SEASON
        self._allows_seasons = fits and fewest(_BY_SEASON) >= _FIELDS_FOR_OWN_GENERATOR
        options = _BY_MONTH, _BY_SEASON
        self._parts = next((each for each in options if fewest(each) >= _FIELDS_FOR_OWN_MAP), _WHOLE_YEAR)

    def refitted(self, record: Record, make: Callable[[np.ndarray], Drawer]) -> Self:
        """The same division of the year and the same channels mapped, for some other fields."""
        other = type(self)(record, make, self._most, self._periodic, self._scaled)
        other._allows_seasons, other._parts, other._is_mapped = (
            self._allows_seasons,
            self._parts,
            self._is_mapped,
        )
        return other

    @cached_property
    def stride(self) -> int:
        """Its generators are shown fields that lie so many steps apart."""
        return usual_stride(self.record, self._periodic)

    def thinned(self, stride: int) -> Self:
        """One with this `stride`, if that shows far fewer fields."""
        if stride < 2 * max(self.stride, len(self._months) / self._most):
            return self
        other = self.refitted(self.record, self._make)
        other.stride = stride
        return other

    def samples(self, occasion: Occasion) -> Samples:
        record, timetable = self.record, None
        occasion.check(record.dates)
        if record.dates and record.cycle:
            terms = record.cycle.terms
            timetable = Timetable(record.dates, occasion, terms.trend, terms.daily_harmonics > 0)
        groups, by_parts = self._groups(occasion), self._seasons_matter(occasion)
        for months, chosen in groups.items():
            if (months, by_parts) not in self._seasons:
                parts = self._parts if by_parts else _WHOLE_YEAR
                self._seasons[months, by_parts] = self._season(months, chosen, parts)
        varies = record.survey.varies
        free = np.flatnonzero(varies.any((1, 2)) & ~np.array(self._is_mapped))
        peaks = Peaks(record.summaries, free, varies) if self._scaled else None
        return Samples(record, timetable, [self._seasons[months, by_parts] for months in groups], peaks)

    def shown(self, occasion: Occasion) -> np.ndarray:
        """The fields of the record that the generators of an occasion are shown."""
        return np.sort(np.concatenate(list(self._groups(occasion).values())))

    def _seasons_matter(self, occasion: Occasion) -> bool:
        cycle = self.record.cycle
        return bool(occasion.months or (cycle and (cycle.terms.harmonics or cycle.terms.months)))

    def _groups(self, occasion: Occasion) -> dict[Months, np.ndarray]:
        """The months of each generator that an occasion needs, and the fields that it is shown."""
        by_season = self._seasons_matter(occasion) and self._allows_seasons
        groups = self._divide(self._months, _BY_SEASON if by_season else _WHOLE_YEAR)
        most = max(self._most // len(groups), min(self._most, _FEWEST_SHOWN))
        return {
            months: self.record.choose(most, self._members(months), self.stride)
            for months in groups
            if not occasion.months or set(months) & set(occasion.months)
        }

    @staticmethod
    def _divide(months: np.ndarray | Months, parts: np.ndarray) -> list[Months]:
        months = np.unique(months)
        return [tuple(months[parts[months] == part].tolist()) for part in np.unique(parts[months])]

    def _members(self, months: Months) -> np.ndarray:
        return np.flatnonzero(np.isin(self._months, months))

    def _season(self, months: Months, chosen: np.ndarray, parts: np.ndarray) -> _Season:
        drawer = self._make(self.record.anomalies(chosen))
        pilot = drawer.pilot() if any(self._is_mapped) else None
        return _Season(months, drawer, [self._part(each, pilot) for each in self._divide(months, parts)])

    def _part(self, months: Months, pilot: np.ndarray | None) -> _Part:
        """The pilot takes the dates of the record's own fields, so that a map leaves the trend alone."""
        record, survey, members = self.record, self.record.survey, self._members(months)
        free = survey.varies
        if pilot is not None:
            # In a few fields of rain some cells are dry by chance, and the generator can wet them.
            free = free | ((pilot != pilot[0]).any(0) & ~np.isnan(survey.low) & ~survey.is_filled)
        if pilot is not None and record.dates:
            turns = np.arange(len(pilot) * np.clip(VALUES_AT_ONCE // pilot.size, 1, 4))
            dates = record.dates[members[(turns * GOLDEN % 1 * len(members)).astype(int)]]
            pilot = record.with_cycle(pilot[turns % len(pilot)], dates)
        calibrations = {}
        for at in np.flatnonzero(survey.varies.any((1, 2))).tolist():
            channel, cells, varies = record.channels[at], free[at], survey.varies[at]
            summaries = []
            if (self._is_mapped[at] or not self._periodic) and not channel.period:
                whole = record.summaries[:, at].copy()
                whole[:, 1] = (
                    whole[:, 1] * varies.sum() + survey.low[at][cells & ~varies].sum()
                ) / cells.sum()
                summaries = [whole[members], whole]
            calibration = Calibration(channel, (survey.ends[0][at], survey.ends[1][at]), summaries)
            if self._is_mapped[at] and pilot is not None and (true := survey.noted(at, cells, members)).size:
                calibration.fit_maps(pilot[:, at, cells], true, summaries[0][:, 1])
            calibrations[at] = cells, calibration
        return _Part(months, calibrations)

    def describe(self) -> str:
        """What the samples take from the record and not from the generator, as sentences."""
        record, sentences = self.record, []
        if record.cycle:
            sentences.append(f"The samples take from the context {record.cycle.describe()}.")
        mapped = [each for each, is_mapped in zip(record.channels, self._is_mapped, strict=True) if is_mapped]
        if mapped:
            means = ", and so are rain's area means where 48 fields allow" * any(
                each.is_rain for each in mapped
            )
            sentences.append(
                f"The values of {', '.join(each.name or 'the field' for each in mapped)} are quantile-mapped "
                f"onto the context's{means}, so their distribution and dry fraction match it by construction."
            )
        if mapped or not self._periodic:
            sentences.append(
                "Values and area means beyond the context's are drawn in, by the scale of its tails."
            )
        if self._scaled and len(mapped) < len(record.channels):
            sentences.append("A field whose peak lies beyond the context's tails is scaled down.")
        return " ".join(sentences)
