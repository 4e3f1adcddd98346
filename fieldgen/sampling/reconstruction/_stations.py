"""Observations at points. Each time in the table is one case."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.fields import is_geographic
from fieldgen.io.era5_names import short_name
from fieldgen.io.stations import Table, heading
from fieldgen.sampling.reconstruction._gridded import extent
from fieldgen.sampling.reconstruction._observations import Observations, Rows, Target
from fieldgen.sampling.reconstruction._places import (
    bilinear,
    fractional_index,
    is_inside,
    locate_on_earth,
    nearest_turn,
)

USUAL_ERROR = 0.02
"""A station's error where none is given, as a share of the context's spread. With none at all, two stations
close together could force any slope."""


class Stations(Observations):
    """A station sees the field interpolated linearly between the centres of the four cells around it."""

    def __init__(self, table: Table, target: Target, noise: Any = None) -> None:
        if table.cells.empty:
            raise FieldgenError(f"There are no rows in {table.source}. Give at least one station.")
        times = table.times()
        cases, labels = (
            (np.zeros(len(table.cells), int), [0]) if times is None else pd.factorize(times, sort=True)
        )
        self.count = len(labels)
        self.labels = {} if times is None else {"time": xr.Variable("case", np.asarray(labels))}
        rows, channels, values = _values(table, target)
        places = _places(table, target)[:, rows]
        errors = (USUAL_ERROR * target.spread if noise is None else target.errors(noise))[channels]
        if _has_errors(table, target):
            if ((own := table.numbers("error")) < 0).any():
                raise table.fault("error", own < 0, "Give a standard deviation of 0 or more")
            errors = np.where(own.isna().to_numpy()[rows], errors, own.to_numpy()[rows])
        inside = is_inside(places, target.shape[1:], target.wraps)
        operator, used = target.averaging(
            bilinear(np.where(inside, places, 0), channels, target.shape, target.wraps)
        )
        _tell_of_unused(table, target, rows, inside, used)
        kept = np.flatnonzero(inside & used)
        # Sorted, the rows give one result in whatever order the table has them.
        kept = kept[np.lexsort((values[kept], *places[::-1, kept], channels[kept], cases[rows[kept]]))]
        self._operator, self._values, self._errors = operator[kept], values[kept], errors[kept]
        self._starts = np.searchsorted(cases[rows[kept]], np.arange(self.count + 1))
        self._groups = np.unique(places[0, kept] + 1j * places[1, kept], return_inverse=True)[1]
        self.kind = f"{self._groups.max(initial=-1) + 1:,} stations"

    def case(self, index: int) -> Rows:
        rows = slice(*self._starts[index : index + 2])
        return Rows(self._operator[rows], self._values[rows], self._errors[rows], self._groups[rows])


def _has_errors(table: Table, target: Target) -> bool:
    """A variable may be named like an error, as ERA5's snow depth `sd` is. Then the column has its values."""
    is_variable = any(heading(name)[0] == "error" for name in target.names)
    return "error" in table and ("value" in table or not is_variable)


def _values(table: Table, target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row, the channel and the value of every observation."""
    known = {short_name(heading(name)[0]).casefold(): channel for channel, name in enumerate(target.names)}
    headings = [name for name in table.units if name != "error" or not _has_errors(table, target)]
    named = [name for name in headings if short_name(name).casefold() in known]
    columns = {name: np.full(len(table.cells), known[short_name(name).casefold()]) for name in named}
    if "value" in table and "variable" in table:
        channels = table.text("variable").map(lambda name: known.get(short_name(heading(name)[0]).casefold()))
        if channels.isna().any():
            raise table.fault("variable", channels.isna(), f"The context has {', '.join(target.names)}")
        columns = {"value": channels.to_numpy(int)}
    elif "value" in table and len(target.names) == 1 and not columns:
        columns = {"value": np.zeros(len(table.cells), int)}
    if not columns:
        wanted = "value, or" if len(target.names) == 1 else "value beside one called variable, or"
        raise FieldgenError(
            f"No column of {table.source} is known to hold the values: it has {abridged(table.units)}. Call "
            f"that column {wanted} name it as the context does: {', '.join(target.names)}."
        )
    parts = []
    for name, channels in columns.items():
        values = table.numbers(name).to_numpy()
        units = table.text("units") if "units" in table else [table.units[name]] * len(channels)
        for channel, unit in set(zip(channels, units, strict=True)):
            target.check_units(channel, unit)
        rows = np.flatnonzero(~np.isnan(values))
        parts.append((rows, channels[rows], values[rows]))
    rows, channels, values = map(np.concatenate, zip(*parts, strict=True))
    return rows, channels, values


def _places(table: Table, target: Target) -> np.ndarray:
    """Each row's fractional (row, column) on the grid. A grid with no coordinates counts its cells from 0."""
    fields = target.fields
    on_earth = "latitude" in table and "longitude" in table and "latitude" in fields.coords
    names = ("latitude", "longitude") if on_earth else ("y", "x")
    if not all(name in table for name in names):
        also = "latitude and longitude, or " if "latitude" in fields.coords else ""
        raise FieldgenError(
            f"The context spans {extent(fields)}, and {table.source} has the columns "
            f"{abridged(table.units)}. Give the stations' positions as {also}y and x."
        )
    for name in names:
        if (missing := table.numbers(name).isna()).any():
            raise table.fault(name, missing, "Give every row its position")
    north, east = (table.numbers(name).to_numpy() for name in names)
    if on_earth and not is_geographic(fields):
        return locate_on_earth(north, east, fields)
    east = nearest_turn(east, fields["x"].values, 360 if is_geographic(fields) else None)
    return np.stack([fractional_index(north, fields["y"].values), fractional_index(east, fields["x"].values)])


def _tell_of_unused(
    table: Table, target: Target, rows: np.ndarray, inside: np.ndarray, used: np.ndarray
) -> None:
    span = f"the context's grid, which spans {extent(target.fields)}"
    if not len(rows):
        warnings.warn(
            f"No row of {table.source} has a value, so the members are ordinary samples.", stacklevel=6
        )
    elif not inside.any():
        raise FieldgenError(
            f"Every station of {table.source} lies outside {span}. Check that the two coordinates are not "
            "swapped, or in other units."
        )
    for unused, where in ((~inside, f"outside {span}"), (inside & ~used, "in cells that the context masks")):
        if unused.any():
            lines = abridged(table.cells.index[np.unique(rows[unused])], 8)
            warnings.warn(
                f"{unused.sum():,} observations lie {where}, and are left out: lines {lines} of "
                f"{table.source}.",
                stacklevel=6,
            )
