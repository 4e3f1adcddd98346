"""Turn a specification into a few large requests for the Climate Data Store.

A request asks for every combination of its years, months, days and hours. Its cost is its number of
fields, whatever their area, and six times that in NetCDF.
"""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import pandas as pd

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.datasets.sources.era5._specification import Era5Specification
from fieldgen.fields.orientation import TOLERANCE
from fieldgen.io.era5_names import SHORT_NAMES, long_name
from fieldgen.io.grid import Box

_COST_LIMITS = {"single-levels": 121_000, "pressure-levels": 60_000, "land": 12_000}
_NETCDF_COST = 6
FIRST_DAY, FIRST_DAY_OF_LAND = date(1940, 1, 1), date(1950, 1, 1)
_TIME_KEYS = ("year", "month", "day", "time")
_UPPER_LEVELS = (1, 2, 3, 5, 7, 10, 20, 30, 50, 70)
_LEVELS = (*_UPPER_LEVELS, *range(100, 250, 25), *range(250, 750, 50), *range(750, 1001, 25))
_ON_LEVELS = {
    "divergence",
    "fraction_of_cloud_cover",
    "geopotential",
    "ozone_mass_mixing_ratio",
    "potential_vorticity",
    "relative_humidity",
    "specific_cloud_ice_water_content",
    "specific_cloud_liquid_water_content",
    "specific_humidity",
    "specific_rain_water_content",
    "specific_snow_water_content",
    "temperature",
    "u_component_of_wind",
    "v_component_of_wind",
    "vertical_velocity",
    "vorticity",
}


@dataclass(frozen=True)
class Request:
    """One job's worth of a dataset."""

    dataset: str
    inputs: Mapping[str, Any]

    @property
    def name(self) -> str:
        """A file name that is the same for the same request."""
        digest = hashlib.sha256(json.dumps(self.inputs, sort_keys=True).encode()).hexdigest()
        return f"{self.dataset}-{self.times[0]:%Y%m%d}-{digest[:12]}"

    @property
    def monthly(self) -> bool:
        return "day" not in self.inputs

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        """The combinations that are real dates."""
        parts = itertools.product(*(self.inputs.get(key, ["01"]) for key in _TIME_KEYS))
        times = pd.to_datetime(["".join(part) for part in parts], format="%Y%m%d%H:%M", errors="coerce")
        return times.dropna()

    @property
    def required_times(self) -> pd.DatetimeIndex:
        """The times that every variable has.

        ERA5-Land starts at 01:00 on its first day, and ERA5's forecast variables, such as rain, at 07:00.
        """
        day, hour = (FIRST_DAY_OF_LAND, 1) if self.dataset.endswith("land") else (FIRST_DAY, 7)
        return self.times if self.monthly else self.times[self.times >= pd.Timestamp(day).replace(hour=hour)]

    @property
    def fields(self) -> int:
        return len(self.times) * len(self.inputs["variable"]) * len(self.inputs.get("pressure_level", [0]))

    def split(self, most_fields: int) -> list["Request"]:
        """Parts with at most so many fields, cut along the slowest axis of time. One time is never cut."""
        key = next((key for key in _TIME_KEYS if len(self.inputs.get(key, ())) > 1), None)
        if self.fields <= most_fields or key is None:
            return [self] if self.fields else []
        runs: list[list[str]] = [[]]
        for value in self.inputs[key]:
            if runs[-1] and self._with(key, [*runs[-1], value]).fields > most_fields:
                runs.append([])
            runs[-1].append(value)
        return [part for run in runs for part in self._with(key, run).split(most_fields)]

    def _with(self, key: str, values: list[str]) -> "Request":
        return replace(self, inputs={**self.inputs, key: values})

    def __str__(self) -> str:
        levels = self.inputs.get("pressure_level")
        what = ", ".join(self.inputs["variable"]) + (f" at {', '.join(levels)} hPa" if levels else "")
        first, last = self.times[0].date(), self.times[-1].date()
        return f"{self.dataset}, {what}, {first} to {last}, {self.fields:,} fields"


def grid_step(specification: Era5Specification) -> float:
    """The dataset's own spacing, in degrees."""
    return 0.1 if specification.land else 0.25


def area_of(specification: Era5Specification) -> Box:
    """The box around every region, widened to the dataset's grid points."""
    box, step = specification.area or Box(90, -180, -90, 180), grid_step(specification)
    west = (box.west + 180) % 360 - 180
    south, west_edge = (math.floor(edge / step + TOLERANCE) * step for edge in (box.south, west))
    north, east = (math.ceil(edge / step - TOLERANCE) * step for edge in (box.north, west + box.width))
    east = min(east, west_edge + 360 - step)
    turn = 360 if east > 360 else 0
    return Box(*(round(edge, 2) for edge in (north, west_edge - turn, south, east - turn)))


def plan_requests(specification: Era5Specification, times: pd.DatetimeIndex) -> list[Request]:
    """Requests for exactly these times, each under its dataset's cost limit."""
    common: dict[str, Any] = {"data_format": "netcdf", "download_format": "unarchived"}
    if specification.area:
        common["area"] = list(area_of(specification))
    if specification.monthly or not specification.land:
        common["product_type"] = ["monthly_averaged_reanalysis" if specification.monthly else "reanalysis"]
    requests = []
    for kind, variables in _groups(specification):
        dataset = f"reanalysis-era5-{kind}{'-monthly-means' * specification.monthly}"
        levels = {"pressure_level": _levels(specification.level)} if kind == "pressure-levels" else {}
        for dates in _date_combinations(times, specification.monthly):
            whole = Request(dataset, {**common, "variable": variables, **levels, **dates})
            requests += whole.split(_COST_LIMITS[kind] // _NETCDF_COST)
    return requests


def is_on_levels(variable: str, specification: Era5Specification) -> bool:
    """Whether a variable comes from the pressure levels. Geopotential is also a single level."""
    name = long_name(variable)
    return (
        name in _ON_LEVELS
        and not specification.land
        and (bool(specification.level) or name != "geopotential")
    )


def _groups(specification: Era5Specification) -> list[tuple[str, list[str]]]:
    """Variables share a request. One with no known short name goes alone, so that its file identifies it."""
    groups: dict[tuple[str, str], list[str]] = {}
    for name in dict.fromkeys(map(long_name, specification.variable)):
        surface = "land" if specification.land else "single-levels"
        kind = "pressure-levels" if is_on_levels(name, specification) else surface
        groups.setdefault((kind, "" if name in SHORT_NAMES else name), []).append(name)
    if specification.level and not any(kind == "pressure-levels" for kind, _ in groups):
        raise FieldgenError(f"{', '.join(specification.variable)} is not on levels. Leave the level out.")
    return [(kind, sorted(names)) for (kind, _), names in groups.items()]


def _levels(levels: Sequence[float]) -> list[str]:
    if not levels:
        raise FieldgenError(f"Choose with --level from: {', '.join(map(str, _LEVELS))}.")
    for level in set(levels) - set(_LEVELS):
        raise unknown("level", f"{level:g}", _LEVELS)
    return [f"{level:g}" for level in sorted(set(levels))]


def _date_combinations(times: pd.DatetimeIndex, monthly: bool) -> Iterator[dict[str, list[str]]]:
    """Months with the same days are joined, and then years with the same months."""
    hours = [f"{hour:02}:00" for hour in times.hour.unique()]
    months: dict[tuple[int, range], list[int]] = {}
    for (year, month), dates in times.to_series().groupby([times.year, times.month]):
        first, last = dates.iloc[0], dates.iloc[-1]
        days = range(first.day, 32 if last.is_month_end else last.day + 1)
        months.setdefault((year, days), []).append(month)
    years: dict[tuple[tuple[int, ...], range], list[int]] = {}
    for (year, days), joined in months.items():
        years.setdefault((tuple(joined), days), []).append(year)
    for (joined_months, days), joined_years in years.items():
        lists = {"year": joined_years, "month": joined_months, **({} if monthly else {"day": days})}
        yield {key: [f"{value:02}" for value in values] for key, values in lists.items()} | {"time": hours}
