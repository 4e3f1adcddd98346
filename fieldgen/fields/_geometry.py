"""The kind of a grid, and its spacing on the Earth."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
import xarray as xr

from fieldgen.fields._roles import find_position, grid_dims, is_geographic, is_position, is_rotated, text_of
from fieldgen.fields.units import conversion

GridKind = Literal["periodic", "region", "globe", "unstated"]

ALONG_GRID = "distance along the grid"
KM_PER_DEGREE = 6371.0 * np.pi / 180
_MAPPING_MARKS = {"grid_mapping_name", "crs_wkt", "spatial_ref"}


def grid_mapping(array: xr.DataArray) -> Hashable | None:
    """The coordinate whose attributes describe the projection, or None."""
    marked = (name for name, item in array.coords.variables.items() if _MAPPING_MARKS & set(item.attrs))
    return next(marked, None)


def on_earth(array: xr.DataArray) -> bool:
    """Whether the grid has a projection, a rotated pole, or latitude in any form."""
    return (
        is_geographic(array)
        or find_position(array, "y") is not None
        or grid_mapping(array) is not None
        or any(
            key in marks
            for key in ("grid_mapping", "GRIB_gridType")
            for marks in (array.attrs, array.encoding)
        )
        or any(
            is_position(array, name, "y")  # A file may name a latitude that it does not hold.
            for marks in (array.attrs, array.encoding)
            for name in str(marks.get("coordinates", "")).split()
            if name not in array.coords
        )
        or any(
            is_rotated(array, dim)
            or str(dim).startswith(("south_north", "northing"))
            or text_of(array, dim, "standard_name").startswith("projection_")
            for dim in array.dims
        )
    )


def grid_kind(array: xr.DataArray) -> GridKind:
    """What the array says of its edges.

    periodic   it wraps round both ways, by its attribute `periodic`
    globe      it is on latitude and longitude, and wraps round in longitude
    region     it is any other grid on the Earth, or its attribute `periodic` is false
    unstated   it says nothing, like a bare array
    """
    if not on_earth(array):
        stated = array.attrs.get("periodic")
        if stated is None:
            return "unstated"
        return "region" if str(stated).lower() in ("0", "0.0", "false", "no") else "periodic"
    grid = grid_dims(array)
    longitude = find_position(array, "x")
    if grid is None or longitude is None or array[longitude].dims != grid[1:] or array.sizes[grid[1]] < 2:
        return "region"
    step = _step(array[longitude].values, period=360)
    return "globe" if step * array.sizes[grid[1]] > 360 - step / 4 else "region"


def is_curvilinear(array: xr.DataArray) -> bool:
    """Whether a labelled grid's y and x are only distances, measured from its latitude and longitude."""
    return text_of(array, "y", "long_name") == ALONG_GRID


def km_per_unit(array: xr.DataArray, dim: Hashable) -> float | None:
    """The length of one unit of a projected axis. A geostationary scan angle is taken below the satellite."""
    units, mapping = text_of(array, dim, "units"), grid_mapping(array)
    if units.startswith("rad") and mapping is not None:
        return 1e-3 * float(array[mapping].attrs.get("perspective_point_height", 0)) or None
    if not units and mapping is not None and text_of(array, dim, "standard_name").startswith("projection_"):
        return 1e-3
    return _in_km(units)


def _in_km(units: str) -> float | None:
    """The usual units are told without Pint, which is slow to load."""
    if not units or units.startswith("deg"):
        return None
    if units in ("m", "km"):
        return 1e-3 if units == "m" else 1.0
    found = conversion(units, "km")
    return found[0] if found else None


def spacing_km(array: xr.DataArray) -> tuple[float, float] | None:
    """The usual (dy, dx) in km, or None if nothing gives it. On the sphere, dx is at the mean latitude."""
    grid = grid_dims(array)
    if grid is None or min(array.sizes[dim] for dim in grid) < 2:
        return None
    y, x = grid
    # The spacing of a curvilinear grid varies, so that of any part of it is measured anew.
    is_curved = is_curvilinear(array) and positions(array, y, x) is not None
    if y in array.coords and x in array.coords and not is_curved:
        along_y, along_x = km_per_unit(array, y), km_per_unit(array, x)
        if along_y and along_x:
            return along_y * _step(array[y].values), along_x * _step(array[x].values)
        if is_geographic(array) or is_rotated(array, y):
            return _spherical_steps(array[y].values, array[x].values)
    if (found := positions(array, y, x)) is None:
        return None
    latitude, longitude = found
    return (
        _spherical_steps(latitude, longitude) if latitude.ndim == 1 else measured_steps(latitude, longitude)
    )


def positions(array: xr.DataArray, y: Hashable, x: Hashable) -> tuple[np.ndarray, np.ndarray] | None:
    """Latitude and longitude, along y and along x or both as (y, x). Of several times, the first counts."""
    names = find_position(array, "y"), find_position(array, "x")
    if None in names:
        return None
    latitude, longitude = (
        item.isel({dim: 0 for dim in item.dims if dim not in (y, x)})
        for item in (array.coords.variables[name] for name in names)
    )
    if (latitude.dims, longitude.dims) == ((y,), (x,)):
        return latitude.values, longitude.values
    if not latitude.ndim == longitude.ndim == 2:
        return None
    north, east = latitude.transpose(y, x).values, longitude.transpose(y, x).values
    known = (np.abs(north) <= 90) & (np.abs(east) <= 720)  # Space and land are often given a code.
    return (np.where(known, north, np.nan), np.where(known, east, np.nan)) if known.any() else None


def _step(values: np.ndarray, period: float | None = None) -> float:
    values = values.astype(float)
    if period:
        circle = np.unique(np.round(values % period, 9) % period)
        gaps = np.sort(np.diff(circle, append=circle[0] + period))
        return float(gaps[:-1].mean()) if len(gaps) > 1 else 0.0
    return float(np.ptp(values)) / (len(values) - 1)


def _spherical_steps(latitude: np.ndarray, longitude: np.ndarray) -> tuple[float, float]:
    shrinkage = float(np.cos(np.deg2rad(latitude.astype(float).mean())))
    return KM_PER_DEGREE * _step(latitude), KM_PER_DEGREE * _step(longitude, period=360) * shrinkage


def measured_steps(latitude: np.ndarray, longitude: np.ndarray) -> tuple[float, float] | None:
    """The median distances in km between neighbours along y and along x, from positions with axes (y, x)."""
    steps = []
    for north, east in ((latitude, longitude), (latitude.T, longitude.T)):
        lines = slice(None, None, max(1, north.shape[1] // 64))
        north, east = np.deg2rad(north[:, lines], dtype=float), np.deg2rad(east[:, lines], dtype=float)
        points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
        chords = np.linalg.norm(np.diff(points, axis=1), axis=0)
        if not (chords > 0).any():
            return None
        steps.append(KM_PER_DEGREE * float(np.rad2deg(2 * np.arcsin(np.median(chords[chords > 0]) / 2))))
    return steps[0], steps[1]
