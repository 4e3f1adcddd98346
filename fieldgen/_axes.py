"""Tell what a dimension means from its CF attributes or its name."""

from collections.abc import Hashable
from typing import Literal

import xarray as xr

Axis = Literal["x", "y"]

_GEOGRAPHIC = {
    "x": {"longitude", "lon", "long", "degrees_east", "degree_east", "degrees_e", "degree_e"},
    "y": {"latitude", "lat", "degrees_north", "degree_north", "degrees_n", "degree_n"},
}
_PLAIN = {
    "x": {"x", "nx", "rlon", "grid_longitude", "projection_x_coordinate", "easting", "west_east"},
    "y": {"y", "ny", "rlat", "grid_latitude", "projection_y_coordinate", "northing", "south_north"},
}


def _labels(array: xr.DataArray, dim: Hashable) -> set[str]:
    attrs = array[dim].attrs if dim in array.coords else {}
    labels = [dim, *(attrs[key] for key in ("standard_name", "units", "axis") if key in attrs)]
    return {str(label).lower() for label in labels}


def find_axis(array: xr.DataArray, axis: Axis) -> Hashable | None:
    """The dimension that runs along `axis`, or None. Latitude and longitude outrank a bare name."""
    for known in (_GEOGRAPHIC[axis], _PLAIN[axis]):
        for dim in array.dims:
            if _labels(array, dim) & known:
                return dim
    return None


def is_geographic(array: xr.DataArray) -> bool:
    """Whether the grid's axes are latitude and longitude."""
    return all(any(_labels(array, dim) & known for dim in array.dims) for known in _GEOGRAPHIC.values())
