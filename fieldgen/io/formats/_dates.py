"""Decode times, in the CF conventions and in the forms that models use beside them."""

import re
import warnings

import numpy as np
import pandas as pd
import xarray as xr

_SINCE = re.compile(r"\s*(month|year)s?\s+since\s+(\d{1,4})(?:-(\d\d?))?(?:-(\d\d?))?", re.IGNORECASE)
_CALENDARS = {"360": "360_day", "365": "365_day", "no_leap": "noleap", "365_days": "365_day"}


def with_dates(variable: xr.Variable) -> xr.Variable:
    """The variable as dates if its units give any. Otherwise it keeps its numbers, and can still be saved."""
    units = str(variable.attrs.get("units", ""))
    if variable.dtype.kind not in "iuf" or not re.search(r"\ssince\s|^day as %Y%m%d", units, re.IGNORECASE):
        return variable
    rest = {name: value for name, value in variable.attrs.items() if name not in ("units", "calendar")}
    try:
        return xr.Variable(variable.dims, _dates(variable, units), rest)
    except (ValueError, OverflowError):  # "Seconds since start", say. Under `units`, xarray would try again.
        return xr.Variable(variable.dims, variable.values, rest | {"counted_in": units})


def _dates(variable: xr.Variable, units: str) -> np.ndarray:
    values, calendar = variable.values, str(variable.attrs.get("calendar", "standard")).lower()
    if units.startswith("day as"):
        days = pd.to_datetime(values.ravel().astype(int).astype(str), format="%Y%m%d")
        return (days + pd.to_timedelta(values.ravel() % 1, "D").round("s")).to_numpy().reshape(values.shape)
    if (since := _SINCE.match(units)) and (calendar != "360_day" or since[1].lower() == "year"):
        return _after_months(values * (12.0 if since[1].lower() == "year" else 1.0), *since.groups("1")[1:])
    attrs = {"units": re.sub("(?i)since", "since", units), "calendar": _CALENDARS.get(calendar, calendar)}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)  # That very old dates are held by cftime.
        return xr.coders.CFDatetimeCoder().decode(xr.Variable(variable.dims, values, attrs)).values


def _after_months(months: np.ndarray, year: str, month: str, day: str) -> np.ndarray:
    """Whole months of the calendar, and then that share of the next one."""
    if not np.isfinite(months).all():
        raise ValueError("some times are missing")
    whole = np.floor(months + 1e-6).astype(int)
    first = np.datetime64(f"{int(year):04}-{int(month):02}") + whole.astype("timedelta64[M]")
    start, end = (edge.astype("datetime64[s]") for edge in (first, first + 1))
    share = np.maximum(months - whole, 0) * (end - start).astype(float)
    return start + np.round(share + 86_400 * (int(day) - 1)).astype("timedelta64[s]")


def dates_from_text(variable: xr.Variable) -> xr.Variable | None:
    """Dates written as WRF does, such as 2001-01-01_06:00:00, or None."""
    texts = np.char.replace(variable.values.ravel().astype(str), "_", " ")
    dates = pd.to_datetime(texts, format="%Y-%m-%d %H:%M:%S", errors="coerce")
    return None if dates.hasnans else xr.Variable(variable.dims, dates.to_numpy().reshape(variable.shape))
