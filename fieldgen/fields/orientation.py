"""Turn a grid so that y runs north and x east."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np
import xarray as xr

from fieldgen.fields._labels import on_sphere
from fieldgen.fields._roles import is_geographic

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)

TOLERANCE = 1e-4
"""In degrees, about 10 m: more than the error of a float32 longitude."""


def take(array: Labelled, dim: Hashable, indices: np.ndarray) -> Labelled:
    """Index along a dimension, with a slice where one will do, which files read far faster."""
    first, count = int(indices[0]), len(indices)
    for step in (1, -1):
        if np.array_equal(indices, first + step * np.arange(count)):
            stop = first + step * count
            return array.isel({dim: slice(first, stop if stop >= 0 else None, step)})
    return array.isel({dim: indices})


def spacing(values: np.ndarray) -> float:
    """The usual step between rising coordinates, or 0 for a single point."""
    return float(np.median(np.diff(values))) if len(values) > 1 else 0.0


def _degrees(values: np.ndarray) -> np.ndarray:
    """Float64 degrees. A float32 43.9 becomes 43.9, and not 43.900001525."""
    return values.astype(str).astype(float) if values.dtype == np.float32 else values.astype(float)


def east_of(longitude: np.ndarray, west: float) -> np.ndarray:
    """The same meridians, numbered within [west, west + 360)."""
    turns = np.floor((longitude - west + TOLERANCE) / 360)
    return np.where(turns == 0, longitude, np.round(longitude - 360 * turns, 10))


def west_edge(longitude: np.ndarray) -> float | None:
    """The meridian east of the grid's gap, or None if the grid circles the globe."""
    circle = np.unique(east_of(longitude, -180))
    gaps = np.diff(circle, prepend=circle[-1] - 360)
    if len(gaps) > 1 and gaps.max() < 1.5 * np.sort(gaps)[-2]:
        return None
    return float(circle[gaps.argmax()])


def orient(array: xr.DataArray) -> xr.DataArray:
    """Make y and x rise. A region stored in two parts, either side of a seam in longitude, is joined."""
    if is_geographic(array) and {"y", "x"} <= set(array.coords):
        longitude = _degrees(array["x"].values)
        west = west_edge(longitude)
        if west is not None and np.ptp(longitude) > np.ptp(east_of(longitude, west)) + TOLERANCE:
            longitude = east_of(longitude, west)
        array = on_sphere(array, _degrees(array["y"].values), longitude)
    for dim in ("y", "x"):
        if dim in array.coords and array[dim].dtype.kind in "iuf":
            array = take(array, dim, np.argsort(array[dim].values, kind="stable"))
    return array
