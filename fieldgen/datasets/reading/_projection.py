"""Where the points of a projected, rotated or curvilinear grid lie on the Earth."""

import numpy as np
import xarray as xr

from fieldgen._axes import km_per_unit
from fieldgen._errors import FieldgenError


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
