"""The times of a sequence, and the dates whose cycles and trend its fields take."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import has_dates
from fieldgen.fields.cadence import Cadence, months_later
from fieldgen.sampling.record.dates import Dates, Occasion, month_names

_SECONDS_A_YEAR = 365.25 * 86400


def time_axis(
    fields: xr.DataArray, cadence: Cadence, length: int, occasion: Occasion, last: Any
) -> xr.DataArray:
    """The times that follow the `last` of a start, or without one, those that the occasion begins."""
    known = fields.coords.get("time")
    if known is None or known.dims != ("sample",) or known.dtype.kind in "SU":
        return xr.DataArray(np.arange(length), dims="time", attrs={"long_name": "step", "units": "1"})
    if last is None:
        times = cadence.times(_first(fields, cadence, length, occasion), range(length))
    else:
        times = cadence.times(last, range(1, length + 1))
    attrs = {"standard_name": "time", "axis": "T"} if has_dates(fields) else known.attrs
    axis = xr.DataArray(times, dims="time", attrs=attrs)
    if last is not None and has_dates(fields):
        _check_start(axis, known, occasion)
    return axis


def _first(fields: xr.DataArray, cadence: Cadence, length: int, occasion: Occasion) -> Any:
    """The earliest time of the season that the record has, in another year.

    That year centres the sequence on the period, or else on the record, so that it has their climate.
    """
    times = fields["time"].values
    if (dates := Dates.of(fields)) is None:
        return times[cadence.runs[0][0]]
    place = dates.time.argmin() if not dates.has_hours else times.argmin()
    if occasion.months:
        rank = (dates.month - occasion.months[0]) % 12
        place = np.lexsort([dates.year, dates.hour, dates.day, rank])[0]
    years = length * cadence.step / (12 if cadence.unit == "months" else _SECONDS_A_YEAR)
    first, last = occasion.years or (dates.year.min(), None)
    middle = dates.time.mean() if last is None else (first + last + 1) / 2
    later = max(round(middle - years / 2 - dates.time[place]), first - dates.year[place])
    return months_later(times[place], 12 * int(later))


def _check_start(axis: xr.DataArray, known: xr.DataArray, occasion: Occasion) -> None:
    theirs, ours = (each.dt.calendar.replace("proleptic_gregorian", "standard") for each in (axis, known))
    if theirs != ours:
        raise FieldgenError(
            f"The start's calendar is {theirs}, and the context's {ours}. Convert one of them."
        )
    first = Dates.at(axis[:1])
    if not occasion.in_season(first)[0] or (
        occasion.years and not occasion.years[0] <= first.year[0] <= occasion.years[1]
    ):
        raise FieldgenError(
            f"The start sets the first time, {axis.values[0]}, which is not in the season or period asked "
            "for. Leave those out."
        )


def covered_dates(axis: xr.DataArray, record: Dates, has_trend: bool) -> Dates:
    """The nearest dates of which the record can speak."""
    dates = Dates.at(axis)
    if lacking := sorted(set(dates.month) - set(record.month)):
        warnings.warn(
            f"The context has no field in {month_names(lacking)}, so those times take the climate of the "
            "nearest day that it has.",
            stacklevel=2,
        )
    first, last = record.reach
    if has_trend and not first <= dates.year.min() <= dates.year.max() <= last:
        warnings.warn(
            f"The context's trend is followed from {first} to {last}, and held level beyond.", stacklevel=2
        )
    return dates.within(record)
