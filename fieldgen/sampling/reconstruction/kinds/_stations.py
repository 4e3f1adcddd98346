"""Observations at points. Each time in the table is one case."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.fields.units import conversion
from fieldgen.io.stations import Table, heading, times_of
from fieldgen.sampling.reconstruction._observations import Observations, Rows
from fieldgen.sampling.reconstruction._screening import is_code
from fieldgen.sampling.reconstruction._target import Target
from fieldgen.sampling.reconstruction.kinds._places import (
    bilinear,
    extent,
    has_positions,
    indices_of,
    is_inside,
)

USUAL_ERROR = 0.02
"""A station's error where none is given, as a share of the context's spread. With none at all, two stations
close together could force any slope."""


class Stations(Observations):
    """A station sees the field interpolated linearly between the centres of the four cells around it."""

    @staticmethod
    def accepts(observed: Any) -> bool:
        return isinstance(observed, Table)

    def __init__(self, observed: Table, target: Target, noise: Any = None) -> None:
        table, places = _located(observed, target)
        cases, self.count = np.zeros(len(table), int), 1
        if (times := times_of(table)) is not None:
            cases, labels = pd.factorize(times, sort=True)
            self.count, self.labels = len(labels), {"time": xr.Variable("case", np.asarray(labels))}
        found = pd.concat(_readings(table, target, noise), ignore_index=True).dropna(subset="value")
        rows = found["row"].to_numpy()
        found = found.assign(case=cases[rows], y=places[0, rows], x=places[1, rows])
        _check_one_time_a_case(table, found)
        # Sorted, the rows give one result in whatever order the table has them.
        order = ["case", "channel", "y", "x", "value"]
        found = found.sort_values(order).drop_duplicates(order)
        places, channels = found[["y", "x"]].to_numpy().T, found["channel"].to_numpy()
        inside = is_inside(places, target.grid)
        weights = bilinear(np.where(inside, places, 0), channels, target.shape, target.grid.wraps)
        operator, used = target.averaging(weights)
        _tell_of_unused(table, target, found["row"].to_numpy(), inside, used)
        found, self._operator = found[inside & used], operator[inside & used]
        self._values, self._errors = found["value"].to_numpy(), found["error"].to_numpy()
        self._starts = np.searchsorted(found["case"], np.arange(self.count + 1))
        self._groups = found.groupby(["y", "x"]).ngroup().to_numpy()
        self.kind = f"{self._groups.max(initial=-1) + 1:,} stations"

    def case(self, index: int) -> Rows:
        rows = slice(*self._starts[index : index + 2])
        return Rows(self._operator[rows], self._values[rows], self._errors[rows], self._groups[rows])


def _located(table: Table, target: Target) -> tuple[Table, np.ndarray]:
    """The rows that have a position, and their fractional (row, column) on the grid."""
    grid = target.grid
    if "latitude" in table and "longitude" in table and has_positions(grid):
        north, east = (table.degrees(name).to_numpy() for name in ("latitude", "longitude"))
        y, x = grid.place(north, east)
    elif "y" in table and "x" in table:
        y, x = north, east = [_coordinate(table, target, dim) for dim in "yx"]
    else:
        also = "latitude and longitude, or " if has_positions(grid) else ""
        raise FieldgenError(
            f"The context spans {extent(grid)}, and {table.source} has the columns "
            f"{abridged(table.headings)}. Give the stations' positions as {also}y and x."
        )
    if not (placed := ~np.isnan(north + east)).any():
        raise FieldgenError(
            f"There are no rows with a position in {table.source}. Give at least one station."
        )
    _leave_out(table, np.flatnonzero(~placed), "have no position")
    places = np.nan_to_num(indices_of(y[placed], x[placed], grid), nan=-np.inf)
    return table.select(placed), places


def _coordinate(table: Table, target: Target, dim: str) -> np.ndarray:
    theirs, ours = table.headings[dim].units, str(target.grid.points[dim].attrs.get("units", ""))
    scale, _ = (theirs and ours and not target.grid.is_geographic and conversion(theirs, ours)) or (1, 0)
    return table.numbers(dim).to_numpy() * scale


def _has_errors(table: Table, target: Target) -> bool:
    """A variable may be named like an error, as ERA5's snow depth `sd` is. Then the column has its values."""
    is_variable = any(heading(name).name == "error" for name in target.names)
    return "error" in table and ("value" in table or not is_variable)


def _columns(table: Table, target: Target) -> dict[str, np.ndarray]:
    """The columns that hold values, each with the channel of every row."""
    if "value" in table and "variable" in table:
        names = table.text("variable")
        channels = names.map({name: target.channel_named(name) for name in names.unique()})
        if channels.isna().any():
            raise table.fault("variable", channels.isna(), f"The context has {', '.join(target.names)}")
        return {"value": channels.to_numpy(int)}
    roles = {heading(name).name: channel for channel, name in enumerate(target.names)}
    named = {
        name: channel
        for name in table.headings
        if (channel := roles.get(name, target.channel_named(name))) is not None
        and not (name == "error" and _has_errors(table, target))
    }
    if not named and not ("value" in table and len(target.names) == 1):
        wanted = "value, or" if len(target.names) == 1 else "value beside one called variable, or"
        raise FieldgenError(
            f"No column of {table.source} is known to hold the values: it has {abridged(table.headings)}. "
            f"Call that column {wanted} name it as the context does: {', '.join(target.names)}."
        )
    return {name: np.full(len(table), channel) for name, channel in (named or {"value": 0}).items()}


def _readings(table: Table, target: Target, noise: Any) -> Iterator[pd.DataFrame]:
    """The row, channel, value and error of every observation, in the context's units. Codes become NaN."""
    stated = np.full(len(table), np.nan)
    if _has_errors(table, target) and ((stated := table.numbers("error").to_numpy()) < 0).any():
        stated = np.where(stated <= -99, np.nan, stated)
        if (stated < 0).any():
            raise table.fault("error", stated < 0, "Give a standard deviation of 0 or more")
    for name, channels in _columns(table, target).items():
        units = table.text("units").to_numpy() if "units" in table else np.full(len(table), "")
        units = np.where(units == "", table.headings[name].units, units)
        has_traces = np.array([np.isfinite(one.least) for one in target.channels])[channels]
        if (wrong := table.is_trace(name) & ~has_traces).any():
            raise table.fault(name, wrong, "Only an amount has traces. Give a number, or use --missing")
        numbers = table.numbers(name, trace=0).to_numpy()
        for (channel, unit), rows in pd.Series(units).groupby([channels, units]).indices.items():
            values = target.converted(numbers[rows], channel, unit)
            coded = is_code(numbers[rows], values, channel, target)
            _leave_out(
                table,
                rows[coded],
                f"hold a code for missing, {abridged(map('{:g}'.format, np.unique(numbers[rows][coded])))}",
            )
            errors = USUAL_ERROR * target.spread[channel]
            if noise is not None:
                errors = target.converted(target.errors(noise)[channel], channel, unit, spread=True)
            own = target.converted(stated[rows], channel, unit, spread=True)
            yield pd.DataFrame(
                {
                    "row": rows,
                    "channel": channel,
                    "value": np.where(coded, np.nan, values),
                    "error": np.where(np.isnan(own), errors, own),
                }
            )


def _check_one_time_a_case(table: Table, found: pd.DataFrame) -> None:
    """A few stations may share a place. If most do, their rows are of times that were not told apart."""
    place = ["case", "channel", "y", "x"]
    distinct = found[np.isfinite(found["y"])].drop_duplicates([*place, "value"])
    rivals = distinct[distinct.duplicated(place, keep=False)]
    if len(rivals) and found.duplicated(place, keep=False).mean() > 0.5:
        rows = next(iter(rivals.groupby(place)["row"]))[1].sort_values()
        first, second = table.cells.index[rows[:2]]
        raise FieldgenError(
            f"Lines {first} and {second} of {table.source} give two values for one place and time, and most "
            f"places have several rows. If a column ({abridged(table.headings)}) tells their times apart, "
            "call it time, or hour if it has only the hour. Otherwise keep one row for each place."
        )


def _leave_out(table: Table, rows: np.ndarray, reason: str) -> None:
    if len(rows := np.unique(rows)):
        lines = abridged(table.cells.index[rows], 8)
        warnings.warn(
            f"{len(rows):,} row(s) {reason}, and are left out: lines {lines} of {table.source}.", stacklevel=2
        )


def _tell_of_unused(
    table: Table, target: Target, rows: np.ndarray, inside: np.ndarray, used: np.ndarray
) -> None:
    span = f"the context's grid, which spans {extent(target.grid)}"
    if not len(rows):
        warnings.warn(
            f"No row of {table.source} has a value, so the members are ordinary samples.", stacklevel=6
        )
    elif not inside.any():
        raise FieldgenError(
            f"Every station of {table.source} lies outside {span}. Check that the two coordinates are not "
            "swapped, or in other units."
        )
    _leave_out(table, rows[~inside], f"lie outside {span}")
    _leave_out(table, rows[inside & ~used], "lie in cells that the context masks")
