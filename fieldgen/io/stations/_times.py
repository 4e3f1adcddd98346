"""The time of each row of a table, from one column or several."""

import calendar
import re

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.io.stations._table import Table, each_distinct
from fieldgen.io.stations._zones import WITH_OR_WITHOUT_SUMMER_TIME, time_zone, zone_in

_MAY_HOLD_DATES = ("datetime", "time", "valid", "date", "day", "month", "case")
_MAY_NUMBER_CASES = ("datetime", "time", "date", "case", "year", "month", "day", "day_of_year", "hour")
_DAY = (
    r"\d{1,4}(?P<mark>[-/.])(?:\d{1,2}|[a-z]{3,9})(?P=mark)\d{1,4}|\d{4}[-/]\d{1,2}"
    r"|\d{1,2}\.?\ [a-z]{3,9},?\ \d{4}|[a-z]{3,9}[-\ ](?:\d{1,2},?[-\ ])?\d{4}"
    r"|(?:19|20|21)\d\d[01]\d(?:[0-3]\d)?"
)
_STAMP = re.compile(
    rf"""^(?P<day>{_DAY})
    (?:[T_,\s]*(?P<hour>\d\d|(?<!\d)\d)(?::?(?P<minute>[0-5]\d)(?::?(?P<second>[0-5]\d(?:\.\d+)?))?)?
    \s*(?P<half>[ap]m)?\s*(?P<zone>[a-z/_]*(?:[+-]\d[\d:]*)?))?(?:\.0)?$""",
    re.IGNORECASE | re.VERBOSE,
)
_PLAIN_DAYS = ("%Y-%m-%d", "%Y-%m", "%Y%m%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y", "%b-%Y")
_DAYS_BY_ORDER = {
    "dmy": ("%d-%m-%Y", "%d-%m-%y", "%d-%b-%y"),
    "mdy": ("%m-%d-%Y", "%m-%d-%y"),
    "ymd": ("%y-%m-%d",),
}
_MONTHS = {name.casefold(): str(number) for number, name in enumerate(calendar.month_abbr) if name}
_SPREADSHEET_DAYS, _UNIX_SECONDS = (10_000, 80_000), (1e8, 4e9)
"""The years 1927 to 2119 as a spreadsheet counts their days, and 1973 to 2096 in seconds since 1970."""
_HOW_TO_WRITE = "Write times as 2024-01-31 or 2024-01-31 12:00"


def times_of(table: Table) -> pd.Series | None:
    """Dates in UTC, or numbers that label the cases, or None if the table has no times."""
    name = next((one for one in _MAY_HOLD_DATES if one in table and _is_date(table, one).any()), None)
    if name is None and "year" in table and ("month" in table or "day_of_year" in table):
        return _dated(table, "year", _days_from_parts(table))
    if name := name or _unnamed_dates(table):
        if (missing := table.is_missing(name)).any():
            raise table.fault(name, missing, "Give every row its time, or drop the column")
        return _dated(table, name, table.text(name))
    names = [one for one in _MAY_NUMBER_CASES if one in table]
    if len(names) > 1:
        found = " and ".join(table.headings[one].text for one in names)
        raise FieldgenError(
            f"The columns {found} of {table.source} do not make a date. Give the year, the month and the "
            "day, or dates such as 2024-01-31, or one column that numbers the cases."
        )
    return _counted(table, names[0]) if names else None


def _is_date(table: Table, name: str) -> pd.Series:
    return each_distinct(table.text(name), lambda text: text.str.match(_STAMP))


def _unnamed_dates(table: Table) -> str | None:
    """A column of another name gives the times, if it holds dates and stations share them."""
    columns = table.cells.columns.drop_duplicates(keep=False)
    is_spelt = table.select(np.arange(len(table)) == 0).text
    names = [name for name in columns if re.search(r"\d[-/.]\w+[-/.]\d", "".join(is_spelt(name)))]
    names = [name for name in names if _is_date(table, name).all()]
    names = [name for name in names if 2 * table.text(name).nunique() <= len(table) + 1]
    if len(names) > 1:
        raise FieldgenError(
            f"The columns {' and '.join(names)} of {table.source} all hold dates. Give the heading time to "
            "the one that says when each value was observed."
        )
    return next(iter(names), None)


def _counted(table: Table, name: str) -> pd.Series:
    """Numbers are dates if their units say since when, or if they count seconds since 1970."""
    if (wrong := ~table.text(name).str.fullmatch(r"[-+]?[\d.,]+([eE][-+]?\d+)?")).any():
        raise table.fault(name, wrong, _HOW_TO_WRITE)
    numbers, units = table.numbers(name), table.headings[name].units
    if " since " in units:
        try:
            dates = xr.decode_cf(xr.Dataset({name: ("row", numbers, {"units": units})}))[name].values
        except ValueError:
            raise table.fault(
                name, numbers.notna(), f"'{units}' is not understood. {_HOW_TO_WRITE}"
            ) from None
        return pd.Series(dates, numbers.index)
    if name != "case" and "latitude" in table:
        if (days := numbers.between(*_SPREADSHEET_DAYS)).all():
            raise table.fault(name, days, f"That is a spreadsheet's count of days. {_HOW_TO_WRITE}")
        for scale in (1, 1000):
            if (numbers / scale).between(*_UNIX_SECONDS).all():
                return pd.to_datetime(numbers / scale, unit="s")
    return numbers


def _whole(table: Table, name: str, least: int, greatest: int) -> pd.Series:
    text = table.text(name)
    numbers = pd.to_numeric(
        text.str[:3].str.lower().map(_MONTHS).fillna(text) if name == "month" else text, "coerce"
    )
    if (wrong := ~numbers.between(least, greatest) | (numbers % 1 != 0)).any():
        raise table.fault(name, wrong, f"Give a whole number from {least} to {greatest}")
    return numbers.astype(int)


def _days_from_parts(table: Table) -> pd.Series:
    """As text. Without a day, each month is dated on its first."""
    years = _whole(table, "year", 1000, 9999).astype(str)
    if "day_of_year" in table and not ("month" in table and "day" in table):
        days = pd.to_timedelta(_whole(table, "day_of_year", 1, 366) - 1, "D")
        return (pd.to_datetime(years, format="%Y") + days).dt.strftime("%Y-%m-%d")
    days = _whole(table, "day", 1, 31).astype(str) if "day" in table else "1"
    return years + "-" + _whole(table, "month", 1, 12).astype(str) + "-" + days


def _clock(table: Table, name: str) -> pd.Series:
    """Times of day as text. Whole numbers are hours, or hours and minutes if some have more digits."""
    if (missing := table.is_missing(name)).any():
        raise table.fault(name, missing, "Give every row its time, or drop the column")
    text = table.text(name).str.removesuffix(".0")
    if not text.str.isdigit().all():
        return text
    if name == "hour" and "minute" in table:
        return text + ":" + _whole(table, "minute", 0, 59).astype(str).str.zfill(2)
    return text.str.zfill((text.str.len().max() + 1) // 2 * 2)


def _dated(table: Table, name: str, text: pd.Series) -> pd.Series:
    """`text` has the dates of the column `name`. If all are at midnight, another column may have the hour."""
    parts, titles = _parts(table, name, text), table.headings[name].text
    days = _days(table, name, parts["day"])
    clock = next((one for one in ("time", "hour") if one in table and one != name), None)
    if clock and not parts["seconds"].any() and not _is_date(table, clock).any():
        parts = _parts(table, clock, "2000-01-01 " + _clock(table, clock))
        name, titles = clock, f"{table.headings[clock].text} {titles}"
    local = days + pd.to_timedelta(parts["seconds"], "s")
    if parts["hour"].isna().all():
        return local
    zones = parts["zone"].fillna("")
    zones = zones.mask(zones == "", table.text("zone")) if "zone" in table else zones
    return _in_utc(table, name, local, zones, zone_in(titles))


def _parts(table: Table, name: str, text: pd.Series) -> pd.DataFrame:
    """The groups of `_STAMP`, and the seconds since midnight. 24:00 is the end of its day."""
    parts = each_distinct(text, lambda distinct: distinct.str.extract(_STAMP))
    hour, minute, second = (parts[one].astype(float).fillna(0) for one in ("hour", "minute", "second"))
    hour = hour.where(parts["half"].isna(), hour % 12 + 12 * (parts["half"].str.lower() == "pm"))
    if (wrong := parts["day"].isna() | (hour > 24)).any():
        raise table.fault(name, wrong, _HOW_TO_WRITE)
    return parts.assign(seconds=3600 * hour + 60 * minute + second)


def _days(table: Table, name: str, text: pd.Series) -> pd.Series:
    """A day and a month are taken in the only order that fits every row."""
    stated = re.sub(r"(.)\1*[^a-z]*", r"\1", table.headings[name].units.lower())[:3]
    order = table.format.date_order or (stated if stated in _DAYS_BY_ORDER else None)
    if not order and text.str.match(r"\d\d?\.").all():
        order = "dmy"  # With full stops between them, the day always comes first.
    readings = [
        each_distinct(text, lambda days, one=one: _in_order(days, one))  # type: ignore[misc]
        for one in ([order] if order else _DAYS_BY_ORDER)
    ]
    whole = [days for days in readings if days.notna().all()]
    if not whole:
        wrong = min((days.isna() for days in readings), key=np.sum)
        raise table.fault(name, wrong, f"There is no date {text.iloc[np.argmax(wrong)]}. {_HOW_TO_WRITE}")
    if (unsure := np.any([days != whole[0] for days in whole], 0)).any():
        remedy = "Say which with --date-order dmy, mdy or ymd (in Python, date_order=)"
        raise table.fault(name, unsure, f"The day or the month could be first. {remedy}")
    return whole[0]


def _in_order(text: pd.Series, order: str) -> pd.Series:
    text = text.str.replace(r"[-/., ]+", "-", regex=True).str.replace(r"^(\d{6})$", r"\g<1>01", regex=True)
    text = text.str.replace(r"([a-zA-Z]{3})[a-zA-Z]+", r"\1", regex=True)
    days = pd.Series(pd.NaT, text.index, "datetime64[us]")
    for form in (*_PLAIN_DAYS, *_DAYS_BY_ORDER[order]):
        days = days.fillna(pd.to_datetime(text[days.isna()], format=form, errors="coerce"))
    return days


def _in_utc(table: Table, name: str, local: pd.Series, zones: pd.Series, headed: str) -> pd.Series:
    """A row's own zone outranks the format's, and that outranks the one in the heading."""
    stated, utc = table.format.time_zone, local.copy()
    remedy = "Name the zone with --time-zone (in Python, time_zone=), as UTC+1 or Europe/Berlin"
    for own in zones.unique():
        rows = (zones == own).to_numpy()
        zone = time_zone(own) or time_zone(stated or own or headed or "UTC")
        if zone is None:
            raise table.fault(name, rows, f"'{own or headed}' could be one of several time zones. {remedy}")
        moved = local.dt.tz_localize(zone, "NaT", "NaT")
        if (wrong := rows & moved.isna()).any():
            raise table.fault(name, wrong, "The clocks changed then, so it is no one time. Add its offset")
        place = None if own or stated else WITH_OR_WITHOUT_SUMMER_TIME.get(headed.casefold())
        if place and (unsure := rows & (local.dt.tz_localize(place, "NaT", "NaT") != moved)).any():
            raise table.fault(name, unsure, f"{headed} could be with summer time or without. {remedy}")
        utc[rows] = moved.dt.tz_convert(None).to_numpy()[rows]
    return utc
