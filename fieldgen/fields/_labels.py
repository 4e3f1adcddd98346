"""Describe any grid in one way, so that y rising is north and x rising is east.

latitude and longitude    y and x are degrees, and `latitude` and `longitude` repeat them
projected or rotated      y and x are the projection's own, and `crs` describes it
curvilinear               y and x are km along the grid, at its median spacing

The last two also have `latitude` and `longitude` with axes (y, x), where the array came with them.
"""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from fieldgen.fields._geometry import (
    ALONG_GRID,
    grid_mapping,
    is_curvilinear,
    km_per_unit,
    measured_steps,
    on_earth,
    positions,
)
from fieldgen.fields._roles import Axis, is_position, is_rotated

_LATITUDE = {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"}
_LONGITUDE = {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"}
_SAME_DEGREES = 1e-4


def on_sphere(array: xr.DataArray, latitude: np.ndarray, longitude: np.ndarray) -> xr.DataArray:
    """Label y and x as latitude and longitude."""
    return array.assign_coords(
        y=("y", latitude, {**_LATITUDE, "axis": "Y"}),
        x=("x", longitude, {**_LONGITUDE, "axis": "X"}),
        latitude=("y", latitude, _LATITUDE),
        longitude=("x", longitude, _LONGITUDE),
    )


def label_grid(array: xr.DataArray, y: Hashable, x: Hashable) -> xr.DataArray:
    """Name the grid's dimensions y and x, and give them coordinates as above. No value is moved."""
    if not on_earth(array):
        return _renamed(array, y, x)
    found, mapping = positions(array, y, x), grid_mapping(array)
    rotated = is_rotated(array, y) and {y, x} <= set(array.coords)
    measured = is_curvilinear(array)
    projected = rotated or all(km_per_unit(array, dim) for dim in (y, x))
    stale = [
        name
        for name, item in array.coords.variables.items()
        if (found or item.ndim > 1)
        and {y, x} & set(item.dims)
        and (is_position(array, name, "y") or is_position(array, name, "x"))
    ]
    array = _renamed(array.drop_vars(stale), y, x)
    if found and (found[0].ndim == 1 or not projected) and (lines := _straight(*found)):
        return on_sphere(array.drop_vars([] if mapping is None else [mapping]), *lines)
    if mapping not in (None, "crs"):
        array = array.drop_vars("crs", errors="ignore").rename({mapping: "crs"})
    if rotated:
        array = array.assign_coords(
            y=array["y"].assign_attrs(standard_name="grid_latitude", units="degrees").variable,
            x=(
                "x",
                np.unwrap(array["x"].values, period=360),
                {"standard_name": "grid_longitude", "units": "degrees"},
            ),
        )
    elif projected and not measured:
        array = array.assign_coords(
            {
                dim: array[dim].assign_attrs(standard_name=f"projection_{dim}_coordinate").variable
                for dim in "yx"
            }
        )
    if found:
        array = array.assign_coords(
            latitude=(("y", "x"), found[0], _LATITUDE), longitude=(("y", "x"), found[1], _LONGITUDE)
        )
        array = array if projected else _with_distances(array, *found)
    return array.assign_attrs(periodic=0)


def axis_attributes(array: xr.DataArray, y: Hashable, x: Hashable) -> dict[Hashable, dict[str, str]]:
    """The CF attributes of each coordinate of the grid, whatever it is called."""
    found: dict[Hashable, dict[str, str]] = {}
    axes: list[tuple[Axis, Hashable, dict[str, str]]] = [("y", y, _LATITUDE), ("x", x, _LONGITUDE)]
    for axis, dim, degrees in axes:
        for name, item in array.coords.variables.items():
            if dim in item.dims and is_position(array, name, axis):
                found[name] = {key: degrees[key] for key in ("standard_name", "units")}
        if dim not in array.coords or not on_earth(array):
            continue
        if is_rotated(array, dim):
            found[dim] = {"standard_name": f"grid_{degrees['standard_name']}", "units": "degrees"}
        elif dim not in found and grid_mapping(array) is not None and km_per_unit(array, dim):
            found[dim] = {"standard_name": f"projection_{axis}_coordinate", "units": "m"} | array[dim].attrs
        if dim in found:
            found[dim]["axis"] = axis.upper()
    return found


def _renamed(array: xr.DataArray, y: Hashable, x: Hashable) -> xr.DataArray:
    names = {old: new for old, new in ((y, "y"), (x, "x")) if old != new}
    in_the_way = [new for new in names.values() if new not in names]
    array = array.squeeze([name for name in in_the_way if name in array.dims])
    return array.drop_vars(in_the_way, errors="ignore").rename(names) if names else array


def _straight(latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Positions as one line each, if they are those of a regular latitude-longitude grid."""
    if latitude.ndim == 1:
        return latitude, longitude
    rows, columns = latitude[:, 0], longitude[0]
    straight = np.abs(latitude - rows[:, None]).max() + np.abs(longitude - columns).max() < _SAME_DEGREES
    steps = np.diff(rows)
    return (rows, columns) if straight and (not len(steps) or np.ptp(steps) < 0.05 * abs(steps[0])) else None


def remeasured(part: xr.DataArray) -> xr.DataArray:
    """A part of a labelled grid. If that is curvilinear, y and x count km anew, at the part's own spacing."""
    if not is_curvilinear(part) or (found := positions(part, "y", "x")) is None:
        return part
    part = _with_distances(part, *found)
    return part.assign_coords({dim: (dim, np.sort(part[dim].values), part[dim].attrs) for dim in "yx"})


def _with_distances(array: xr.DataArray, latitude: np.ndarray, longitude: np.ndarray) -> xr.DataArray:
    if (steps := measured_steps(latitude, longitude)) is None:
        return array
    changes = np.diff(latitude, axis=0), (np.diff(longitude, axis=1) + 180) % 360 - 180
    for dim, step, change in zip("yx", steps, changes, strict=True):
        distances = float(f"{step:.5g}") * np.arange(array.sizes[dim])
        attrs = {"long_name": ALONG_GRID, "units": "km", "axis": dim.upper()}
        falls = np.count_nonzero(change < 0) > np.count_nonzero(change > 0)
        array = array.assign_coords({dim: (dim, distances[::-1] if falls else distances, attrs)})
    return array
