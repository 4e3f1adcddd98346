"""Where the points of a projected, rotated or curvilinear grid lie on the Earth."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields._geometry import km_per_unit

if TYPE_CHECKING:
    import pyproj

_MOST_CELLS_OFF = 0.25


def find_origin(
    definition: str, latitude: np.ndarray, longitude: np.ndarray, y: np.ndarray, x: np.ndarray
) -> tuple[xr.Variable, dict[str, float]] | None:
    """A CF grid mapping for a PROJ string, and the projection's y and x where the grid's own are 0.

    The grid's `y` and `x` are metres from any origin. The result is None unless the projection puts the
    corners at the file's own `latitude` and `longitude`, so a wrong one is never passed on.
    """
    import pyproj

    if min(len(y), len(x)) < 2:
        return None
    rows, columns = [0, 0, -1, -1], [0, -1, 0, -1]
    try:
        crs = pyproj.CRS(definition)
        east, north = pyproj.Proj(crs)(longitude[rows, columns], latitude[rows, columns])
    except pyproj.exceptions.ProjError:
        return None
    with np.errstate(invalid="ignore"):
        offsets = np.array([north - y[rows], east - x[columns]])
        if not np.ptp(offsets, axis=1).max() <= _MOST_CELLS_OFF * abs(x[1] - x[0]):
            return None
    return xr.Variable((), 0, crs.to_cf()), dict(zip("yx", offsets.mean(1).round().tolist(), strict=True))


def find_crs(array: xr.DataArray | xr.Dataset) -> "pyproj.CRS | None":
    """The projection or rotated pole of a labelled grid, or None if it is not fully described."""
    if not {"crs", "y", "x"} <= set(array.coords):
        return None
    import pyproj

    try:
        return pyproj.CRS.from_cf(array["crs"].attrs)
    except (pyproj.exceptions.ProjError, KeyError, ValueError):
        return None


def to_degrees(crs: "pyproj.CRS") -> "pyproj.Transformer":
    """From a projection's (x, y) to (longitude, latitude)."""
    import pyproj

    return pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)


def crs_coordinates(array: xr.DataArray, crs: "pyproj.CRS") -> tuple[np.ndarray, np.ndarray]:
    """A labelled grid's y and x, in the unit of its projection."""
    km = crs.axis_info[0].unit_conversion_factor / 1000
    y, x = (array[dim].values.astype(float) * (km_per_unit(array, dim) or km) / km for dim in "yx")
    return y, x


def point_positions(array: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude with axes (y, x): the file's own, or else those that its projection gives."""
    if "latitude" in array.coords and "longitude" in array.coords:
        north, east = xr.broadcast(array["latitude"], array["longitude"])
        return north.transpose("y", "x").values, east.transpose("y", "x").values
    if (crs := find_crs(array)) is None:
        raise FieldgenError(
            "A box or a place in degrees needs latitude and longitude, or a projection that is fully "
            "described, and this grid has neither. Add them to the file, or work in the grid's own y and x."
        )
    y, x = crs_coordinates(array, crs)
    longitude, latitude = to_degrees(crs).transform(*np.meshgrid(x, y))
    seen = np.isfinite(latitude)  # A geostationary satellite looks past the Earth's edge.
    return np.where(seen, latitude, np.nan), np.where(seen, longitude, np.nan)
