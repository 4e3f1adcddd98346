"""On a projected or rotated grid, a wind's components may point along the grid and not east and north."""

import re
import warnings

import xarray as xr

from fieldgen.fields._geometry import on_earth
from fieldgen.fields._roles import is_geographic

_COMPONENT = re.compile(r"(?:\d+)?([uv])(?:a|as|grd|wnd|wind)?(?:_?\d+m?)?(?:_\w+)?", re.IGNORECASE)
_ALONG_GRID = ("x_wind", "y_wind", "grid_eastward_wind", "grid_northward_wind")


def label_winds(array: xr.DataArray) -> xr.DataArray:
    """Give the CF names x_wind and y_wind to those that GRIB flags as along the grid, and to WRF's."""
    attrs = array.attrs
    is_along_grid = attrs.get("GRIB_uvRelativeToGrid") == 1 or "stagger" in attrs
    found = _COMPONENT.fullmatch(str(array.name))
    if not (is_along_grid and found and _is_speed(attrs.get("units")) and _is_turned(array)):
        return array
    axis = "x" if found[1] in "uU" else "y"
    return array.assign_attrs(
        standard_name=f"{axis}_wind", long_name=f"{array.name}: wind along the grid's {axis} axis"
    )


def _is_speed(units: object) -> bool:
    return re.sub(r"[ *^.]", "", str(units)) in ("ms-1", "m/s")


def _is_turned(array: xr.DataArray) -> bool:
    return on_earth(array) and not is_geographic(array) and {"latitude", "crs"} & set(array.coords) != set()


def warn_of_winds(fields: xr.DataArray) -> None:
    """Say so if the results will hold winds along the grid."""
    names = (
        fields["standard_name"].values.flat
        if "standard_name" in fields.coords
        else [fields.attrs.get("standard_name")]
    )
    if _is_turned(fields) and any(name in _ALONG_GRID for name in names):
        warnings.warn(
            "The winds point along the grid's x and y, and not east and north. Results do too, and are named "
            "x_wind and y_wind. Rotate them before you compare them with stations.",
            stacklevel=2,
        )
