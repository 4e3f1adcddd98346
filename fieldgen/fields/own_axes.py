"""Remember the axes that fields came on, so that results can be put back on them."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from fieldgen.fields._geometry import grid_kind, grid_mapping
from fieldgen.fields._roles import find_axes, grid_dims
from fieldgen.fields.orientation import Labelled, take

_NOTE = "file_axes"
_NUMBERS = {"y": "stored_row", "x": "stored_column"}


def numbered(array: xr.DataArray) -> xr.DataArray:
    """Number the rows and columns as they are stored. The numbers follow them through flips and cuts."""
    dims = zip(_NUMBERS.values(), grid_dims(array) or (), strict=False)
    return array.assign_coords({name: (dim, np.arange(array.sizes[dim])) for name, dim in dims})


def unnumbered(array: xr.DataArray) -> xr.DataArray:
    return array.drop_vars(_NUMBERS.values(), errors="ignore")


def note_file_axes(fields: xr.DataArray, axes: "OwnAxes") -> xr.DataArray:
    """Keep the axes of their file with canonical fields."""
    fields.encoding[_NOTE] = axes, fields["y"].variable, fields["x"].variable
    return fields


def file_axes(fields: xr.DataArray) -> "OwnAxes | None":
    """Those that were noted, unless the grid was cut or changed since."""
    axes, y, x = fields.encoding.get(_NOTE, (None, None, None))
    axes = axes if {"y", "x"} <= set(fields.dims) else None
    return axes if axes and fields["y"].variable.equals(y) and fields["x"].variable.equals(x) else None


@dataclass(frozen=True, eq=False)
class OwnAxes:
    """The user's own names, coordinates and order of values."""

    names: dict[Hashable, Hashable]
    """Their names for y, x and channel."""
    coords: dict[Hashable, xr.Variable]
    """Their coordinates of the grid, and its grid mapping."""
    order: dict[str, np.ndarray]
    """For y and x: the canonical row or column that each of theirs is."""
    is_transposed: bool
    """Whether they store x before y, on a grid with coordinates. A bare array always has y first."""

    @classmethod
    def between(cls, given: xr.DataArray, fields: xr.DataArray) -> Self:
        """`fields` are `numbered(given)`, or a part of it, in the canonical layout."""
        axes = find_axes(given)
        assert axes is not None
        names: dict[Hashable, Hashable] = {"y": axes.y, "x": axes.x}
        if "channel" in fields.dims and len(wide := [d for d in axes.channels if given.sizes[d] > 1]) == 1:
            names["channel"] = wide[0]
        rows, columns = (fields[name].values for name in _NUMBERS.values())
        order = {"y": np.argsort(rows), "x": np.argsort(columns)}
        kept = {axes.y: np.sort(rows), axes.x: np.sort(columns)}
        is_split = np.ptp(columns) >= len(columns)  # A box across the seam of a global grid.
        if is_split:
            order["x"], kept[axes.x] = np.arange(len(columns)), columns
        elif grid_kind(fields) == "globe" and given.sizes[axes.x] == len(columns) + 1:
            kept[axes.x] = np.arange(len(columns) + 1)  # Its first and last meridians are the same.
            order["x"] = order["x"][(kept[axes.x] - columns.min()) % len(columns)]
        part = given.isel(kept)
        coords, stale = {}, ("bounds", "GeoTransform", "actual_range")
        for name, item in part.coords.variables.items():
            if {axes.y, axes.x} & set(item.dims) or name == grid_mapping(given):
                item = item.isel({dim: 0 for dim in item.dims if dim not in (axes.y, axes.x)})
                attrs = {key: value for key, value in item.attrs.items() if key not in stale}
                coords[name] = xr.Variable(item.dims, item.values, attrs)
        if is_split and axes.x in coords and "longitude" in fields.coords and fields["longitude"].ndim == 1:
            coords[axes.x] = coords[axes.x].copy(data=fields["x"].values)
        return cls(names, coords, order, bool(coords) and given.dims.index(axes.y) > given.dims.index(axes.x))

    def restore(self, results: Labelled) -> Labelled:
        """Results with canonical y and x, on these axes. They stay lazy, and y stays before x."""
        of_grid: list[Hashable] = [
            name for name, item in results.coords.items() if {"y", "x"} & set(item.dims)
        ]
        results = results.drop_vars([*of_grid, "crs"], errors="ignore")
        for dim, order in self.order.items():
            results = take(results, dim, order)
        names = {old: new for old, new in self.names.items() if old != new and old in results.dims}
        return results.rename(names).assign_coords(self.coords)

    def orient(self, bare: np.ndarray) -> np.ndarray:
        """Values (..., y, x) with no coordinates, stored as the user's are, in the canonical order.

        They may be on a coarser grid over the same domain. A repeated meridian is left out.
        """
        values = bare.swapaxes(-1, -2) if self.is_transposed else bare
        for axis, order in zip((-2, -1), self.order.values(), strict=True):
            if (size := values.shape[axis]) == len(order):
                places = np.unique(order, return_index=True)[1]
            else:
                middles = ((np.arange(size) + 0.5) * (order.max() + 1) / size).astype(int)
                places = np.argsort(order[middles], kind="stable")
            values = np.take(values, places, axis)
        return values
