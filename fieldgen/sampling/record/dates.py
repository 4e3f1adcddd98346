"""The dates of a record, the season and period that are asked for, and the date of each sample."""

import calendar
import math
import re
import warnings
from dataclasses import dataclass, replace
from itertools import count
from typing import Self

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets.blocks import months_of
from fieldgen.fields import has_dates
from fieldgen.fields.subsets import GOLDEN

Period = str | int | tuple[int, int]

_PERIOD = re.compile(r"(\d{1,4})(?:\s*(?:[-–—/:,]|\.\.|to|\s)\s*(\d{1,4}))?")
_MID_MONTH = 16
_YEAR_STRIDE, _HOUR_STRIDE = 0.7548776662466927, 0.5698402909980532
"""1/ρ and 1/ρ² for the plastic number ρ. Their multiples fall evenly, out of step with the golden ratio's."""
_MOST_EXTRAPOLATION = 0.5
"""How far a period may reach beyond the record, as a share of the record's length."""


@dataclass(frozen=True)
class Dates:
    """The date of each of some fields, in any calendar. In a `monthly` record the day means nothing."""

    year: np.ndarray
    month: np.ndarray
    day: np.ndarray
    hour: np.ndarray
    monthly: bool

    @classmethod
    def of(cls, fields: xr.DataArray) -> Self | None:
        """None unless every field has a date."""
        if not has_dates(fields) or fields["time"].dims != ("sample",) or fields["time"].isnull().any():
            return None
        dates = cls.at(fields["time"])
        if np.ptp(dates.day) > 3 or np.ptp(12 * dates.year + dates.month) <= 1:
            return dates
        # Monthly means are often stamped at the middle of the month, whose hour changes with its length.
        has_hours = len(np.unique(12 * dates.year + dates.month)) < len(dates)
        return replace(
            dates, day=np.full_like(dates.day, _MID_MONTH), hour=dates.hour * has_hours, monthly=True
        )

    @classmethod
    def at(cls, times: xr.DataArray) -> Self:
        """The dates of a series of times."""
        parts = (getattr(times.dt, part).values for part in ("year", "month", "day", "hour", "minute"))
        year, month, day, hour, minute = parts
        return cls(year, month, day, hour + minute / 60, False)

    def within(self, record: "Dates") -> "Dates":
        """The nearest dates of which a record's cycle can speak: its months and hours, and years near its."""
        months, days = np.unique([record.month, record.day], axis=1)
        nearest = _nearest(31 * self.month + self.day, 31 * months + days, 12 * 31)
        is_covered, hours = np.isin(self.month, months), np.unique(record.hour)
        return Dates(
            self.year.clip(*record.reach),
            np.where(is_covered, self.month, months[nearest]),
            np.where(is_covered & (not record.monthly), self.day, days[nearest]),
            hours[_nearest(self.hour, hours, 24)],
            record.monthly,
        )

    @property
    def reach(self) -> tuple[int, int]:
        """The first and the last year to which a trend of these dates may be extended."""
        beyond = int(_MOST_EXTRAPOLATION * np.ptp(self.year))
        return int(self.year.min()) - beyond, int(self.year.max()) + beyond

    @property
    def has_hours(self) -> bool:
        return bool(np.ptp(self.hour))

    def __getitem__(self, which: slice | np.ndarray) -> "Dates":
        return Dates(self.year[which], self.month[which], self.day[which], self.hour[which], self.monthly)

    def __len__(self) -> int:
        return len(self.year)

    @property
    def time(self) -> np.ndarray:
        """In years, of twelve equal months."""
        return self.year + (self.month - 1 + (self.day - 0.5) / 31) / 12


@dataclass(frozen=True)
class Occasion:
    """The months and the years that samples are asked for. None stands for those of the record."""

    months: tuple[int, ...] | None = None
    years: tuple[int, int] | None = None

    @classmethod
    def parse(cls, season: str | None, period: Period | None) -> Self:
        return cls(None if season is None else _months(season), None if period is None else _years(period))

    def check(self, dates: Dates | None) -> None:
        """Refuse what the record can say nothing about."""
        if self == Occasion():
            return
        if dates is None:
            raise FieldgenError(
                "A season or a period needs a date for every field, and the context lacks them. Give a file "
                "with a time coordinate, or leave --season and --period out."
            )
        if not self.in_season(dates).any():
            raise FieldgenError(
                f"The context has no field in {month_names(self.months or ())}. Its months are "
                f"{month_names(np.unique(dates.month))}."
            )
        first, last = dates.reach
        if self.years and (self.years[0] < first or self.years[1] > last):
            raise FieldgenError(
                "The period {}–{} lies too far from the context's years, ".format(*self.years)
                + f"{dates.year.min()}–{dates.year.max()}. Ask for years from {first} to {last}."
            )

    def in_season(self, dates: Dates) -> np.ndarray:
        return np.isin(dates.month, self.months or range(1, 13))

    def fields_in_season(self, fields: xr.DataArray) -> np.ndarray:
        """Which of some fields, dated or not, are of the season."""
        dates = Dates.of(fields)
        return np.ones(len(fields), bool) if dates is None else self.in_season(dates)


class Timetable:
    """Gives each sample a date by its index alone, so that any run of samples covers the occasion evenly.

    The days of the year and the hours are those that the record has, so the cycle is never extrapolated.
    """

    def __init__(self, record: Dates, occasion: Occasion, has_trend: bool, has_hours: bool) -> None:
        chosen = record[occasion.in_season(record)]
        days = np.where(chosen.month == 2, np.minimum(chosen.day, 28), chosen.day)
        self.months, self._days = np.unique([chosen.month, days], axis=1)
        self._monthly, self._has_years = record.monthly, has_trend or occasion.years is not None
        self._hours, self._has_hours = np.sort(chosen.hour), has_hours
        slots = len(self._days)
        self._stride = next(step for step in count(round(GOLDEN * slots)) if math.gcd(step, slots) == 1)
        self._years = np.unique(record.year)
        if lacking := [month for month in occasion.months or () if month not in self.months]:
            warnings.warn(
                f"The context has no field in {month_names(lacking)}, nor will the samples.", stacklevel=2
            )
        if occasion.years:
            first, last = occasion.years
            if not has_trend:
                warnings.warn(
                    "No trend stands out in the context, so the period changes only the samples' years. A "
                    "trend needs a record of ten years or more.",
                    stacklevel=2,
                )
            elif first < self._years[0] or last > self._years[-1]:
                warnings.warn(
                    f"The context runs from {self._years[0]} to {self._years[-1]}. Beyond those years its "
                    "trend is extended as a straight line, which is no climate projection.",
                    stacklevel=2,
                )
            self._years = np.arange(first, last + 1)

    def __call__(self, indices: np.ndarray) -> Dates:
        slots = indices * self._stride % len(self._days)
        years, hours = (
            options[((indices + 0.5) * stride % 1 * len(options)).astype(int)]
            for options, stride in ((self._years, _YEAR_STRIDE), (self._hours, _HOUR_STRIDE))
        )
        return Dates(years, self.months[slots], self._days[slots], hours, self._monthly)

    def coordinates(self, samples: int) -> dict[str, xr.Variable]:
        """Each sample's month, its day unless the record is monthly, and its hour and year if they matter."""
        dates = self(np.arange(samples))
        names = {"month": True, "day": not self._monthly, "hour": self._has_hours, "year": self._has_years}
        return {
            name: xr.Variable(
                "sample",
                getattr(dates, name).astype(np.float32 if name == "hour" else np.int16),
                {"long_name": f"{name} whose climate is drawn"},
            )
            for name, wanted in names.items()
            if wanted
        }


def _nearest(values: np.ndarray, options: np.ndarray, period: float) -> np.ndarray:
    """The place of the option that is nearest to each value, round a circle."""
    return np.abs((values[:, None] - options + period / 2) % period - period / 2).argmin(1)


def month_names(months: "np.ndarray | list[int] | tuple[int, ...]") -> str:
    return ", ".join(calendar.month_abbr[int(month)] for month in months)


def _months(season: str) -> tuple[int, ...]:
    """A month's name or number, or a run of initials. No name of a month is such a run."""
    text = str(season).strip()
    for month in range(1, 13):
        if text.title() in (
            calendar.month_name[month],
            calendar.month_abbr[month],
            str(month),
            f"{month:02}",
        ):
            return (month,)
    try:
        return tuple(months_of(text))
    except FieldgenError:
        raise FieldgenError(
            f"{season!r} is no season. Give the initials of months in a row, such as DJF or JJAS, or one "
            "month, such as July."
        ) from None


def _years(period: Period) -> tuple[int, int]:
    text = "-".join(map(str, period)) if isinstance(period, tuple | list) else str(period).strip()
    if not (found := _PERIOD.fullmatch(text)) or int(found[1]) > int(found[2] or found[1]):
        raise FieldgenError(f"The period is {period!r}. Give its first and last year, such as 1991-2020.")
    return int(found[1]), int(found[2] or found[1])
