"""Where the points of a projected, rotated or curvilinear grid lie on the Earth."""

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import km_per_unit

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


def point_positions(array: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude with axes (y, x): the file's own, or else those that its projection gives."""
    if "latitude" in array.coords and array["latitude"].ndim == 2:
        return array["latitude"].transpose("y", "x").values, array["longitude"].transpose("y", "x").values
    if not {"crs", "y", "x"} <= set(array.coords):
        raise FieldgenError(
            "A box needs latitude and longitude, or a projection, and this grid has neither. Leave the box "
            "out."
        )
    import pyproj

    try:
        crs = pyproj.CRS.from_cf(array["crs"].attrs)
        to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
    except (pyproj.exceptions.ProjError, KeyError, ValueError) as error:
        raise FieldgenError(
            f"A box needs latitude and longitude, and this grid's projection is not fully described "
            f"({error}). Leave the box out, or add them to the file."
        ) from error
    own_unit = crs.axis_info[0].unit_conversion_factor / 1000
    x, y = (array[dim].values * (km_per_unit(array, dim) or own_unit) / own_unit for dim in ("x", "y"))
    longitude, latitude = to_degrees.transform(*np.meshgrid(x, y))
    seen = np.isfinite(latitude)  # A geostationary satellite looks past the Earth's edge.
    return np.where(seen, latitude, np.nan), np.where(seen, longitude, np.nan)
