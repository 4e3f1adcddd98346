"""GeoTIFF, and any other TIFF that is more than a picture, through rioxarray.

Bands are times if each is described by a date of its own, and else channels.
"""

import re
import struct
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from PIL import TiffImagePlugin

from fieldgen.core.extras import require
from fieldgen.fields.coding import mask_unstated_codes
from fieldgen.io.formats.lazy import converted

_SIGNATURES = (b"II*\x00", b"MM\x00*", b"II+\x00", b"MM\x00+")
# Pixel scale, tie points, transformation, GeoKey directory, and GDAL's nodata.
_GEO_TAGS = {33550, 33922, 34264, 34735, 42113}
_BITS_PER_SAMPLE, _PHOTOMETRIC, _SAMPLES_PER_PIXEL = 258, 262, 277
_LENGTHS = {1: "m", 1000: "km", 0.3048: "ft", 0.30480061: "US_survey_foot"}
_DATE = re.compile(r"(?<!\d)([12]\d{3})[-._]?(\d\d)[-._]?(\d\d)(?:[T ](\d\d):?(\d\d)?|(?!\d))")


def matches(path: Path, head: bytes) -> bool:
    """Pillow keeps what it reads whole: one band of up to 32 bits, or a colour picture of 8."""
    if not head.startswith(_SIGNATURES):
        return False
    if b"+" in head[:4]:
        return True
    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            tags = TiffImagePlugin.ImageFileDirectory_v2(head[:8])
            file.seek(tags.next)
            tags.load(file)
    except (OSError, SyntaxError, struct.error):
        return False
    bits, bands = np.max(tags.get(_BITS_PER_SAMPLE, 1)), tags.get(_SAMPLES_PER_PIXEL, 1)
    is_picture = (
        bits <= 32 if bands == 1 else bits <= 8 and bands <= (4 if tags.get(_PHOTOMETRIC, 0) > 1 else 2)
    )
    return bool(_GEO_TAGS & set(tags)) or not is_picture


def read(path: Path) -> list[xr.DataArray]:
    rioxarray = require("rioxarray")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset has no geotransform")
        opened: Any = rioxarray.open_rasterio(
            path.resolve(), mask_and_scale=True, cache=False, decode_times=False
        )
    if isinstance(opened, list):
        warnings.warn(f"Only the first page of {path} is read. Save a stack as bands.", stacklevel=2)
        opened = opened[0]
    if isinstance(opened, xr.Dataset):
        opened = next(iter(opened.data_vars.values()))
    dtype = np.result_type(opened.dtype, np.float32)
    array = converted(path, _located(opened), partial(_masked, path.name), dtype).rename("image")
    names, units = (np.ravel(opened.attrs.get(key, ())) for key in ("long_name", "units"))
    array.attrs = {"periodic": 0} | ({"units": str(units[0])} if len(set(units)) == 1 else {})
    array.encoding = {}
    band = array.dims[0]
    if array.sizes[band] == 1:
        described = {"long_name": str(names[0])} if names.size else {}
        return [array.isel({band: 0}, drop=True).assign_attrs(described)]
    if len(dates := _dates(names)) == array.sizes[band]:
        return [array.drop_vars([band]).rename({band: "time"}).assign_coords(time=dates)]
    if len(set(names)) != array.sizes[band]:
        array.encoding["bands"] = "unnamed"
        names = np.array([f"band_{number + 1}" for number in range(array.sizes[band])])
    return [array.drop_vars([band]).rename({band: "channel"}).assign_coords(channel=names.astype(str))]


def _dates(names: np.ndarray) -> pd.DatetimeIndex:
    """The distinct times in descriptions such as 2020-01-31, X2020.01.31 or 20200131T06_t2m."""
    found = [match.groups("00") for name in names if (match := _DATE.search(str(name)))]
    return pd.to_datetime(list(map("".join, found)), format="%Y%m%d%H%M", errors="coerce").dropna().unique()


def _masked(name: str, values: np.ndarray) -> np.ndarray:
    """Some products mark the sea with -9999, and set no nodata."""
    return mask_unstated_codes(values.astype(np.result_type(values, np.float32)), name)


def _located(array: xr.DataArray) -> xr.DataArray:
    """Without a place on the Earth, the first row is the top, as in a picture."""
    crs, transform = array.rio.crs, array.rio.transform()
    if transform.is_identity or not {"y", "x"} <= set(array.coords) or transform.b or transform.d:
        bare = array.drop_vars([name for name in array.coords if name != array.dims[0]])
        if crs is not None and (transform.b or transform.d):
            bare = bare.assign_coords(_slanted(crs, transform, *array.shape[-2:]))
        return bare.isel(y=slice(None, None, -1))
    if crs is None:
        return array.drop_vars("spatial_ref", errors="ignore")
    array = array.rio.write_coordinate_system()
    if crs.is_projected:
        metres = crs.linear_units_factor[1]
        units = _LENGTHS.get(round(metres, 8), f"{metres} m")
        array = array.assign_coords({dim: (dim, array[dim].values, {"units": units}) for dim in "yx"})
    mapping = array[array.rio.grid_mapping]
    mapping.attrs.pop("GeoTransform", None)  # It would be wrong once rows are turned or cut.
    return array


def _slanted(crs: Any, transform: Any, rows: int, columns: int) -> dict[str, xr.Variable]:
    """Rows that do not follow the projection's axes make a curvilinear grid."""
    import pyproj

    down, across = np.indices((rows, columns)) + 0.5
    east, north = (a * across + b * down + c for a, b, c in (transform[:3], transform[3:6]))
    degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(east, north)
    return {"longitude": xr.Variable(("y", "x"), degrees[0]), "latitude": xr.Variable(("y", "x"), degrees[1])}
