"""Bring any array to the one layout that the rest of fieldgen uses: (sample, [channel,] y, x).

`name_axes` settles what each axis is and moves no data; `fold` merges the leading axes into `sample`.
"""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen._axes import find_axis, is_geographic
from fieldgen._errors import FieldgenError
from fieldgen.datasets.reading.grid import on_sphere, orient

FIELD_DIMS = ("channel", "y", "x")
_POSITIONAL = {2: ("y", "x"), 3: ("sample", "y", "x"), 4: ("sample", "channel", "y", "x")}
_TIMES = ("valid_time", "time", "date", "t")
_MEMBERS = ("member", "number", "realization", "member_id", "ensemble", "ens")
_LEVELS = ("level", "pressure_level", "isobaricinhpa", "plev", "lev", "model_level", "hybrid", "depth", "z")
_STALE_ATTRS = ("GRIB_", "coordinates", "grid_mapping", "actual_range", "valid_", "variable")


def as_fields(array: np.ndarray | xr.DataArray) -> xr.DataArray:
    """An array in the canonical layout. Unnamed axes are taken as ([sample, [channel,]] y, x)."""
    if not isinstance(array, xr.DataArray):
        try:
            array = xr.DataArray(array if isinstance(array, np.ndarray) else np.asarray(array))
        except (TypeError, ValueError):
            raise FieldgenError("The fields are not one array of numbers. Give them one shape.") from None
    array = name_axes(array)
    if array.sizes.get("level", 1) > 1:
        raise FieldgenError(
            f"The fields are on several levels: {', '.join(map(str, array['level'].values))}. Select one."
        )
    return fold(array.squeeze("level") if "level" in array.dims else array)


def positional_dims(shape: tuple[int, ...], subject: str = "The array") -> tuple[str, ...]:
    """The names of axes that have none."""
    if len(shape) not in _POSITIONAL or 0 in shape:
        raise FieldgenError(
            f"{subject} has shape {shape}. Fields need axes (sample, y, x) or (sample, channel, y, x), "
            "none of them empty."
        )
    return _POSITIONAL[len(shape)]


def grid_dims(array: xr.DataArray) -> tuple[Hashable, Hashable] | None:
    """The y and x dimensions: by name or attribute, else the last two, which is the CF order."""
    y, x = find_axis(array, "y"), find_axis(array, "x")
    if y is not None and x is not None:
        return y, x
    taken = {y, x, "sample", "channel", *_TIMES, *_MEMBERS, *_LEVELS}
    if array.ndim < 2 or any(dim in taken or _is_time(array[dim]) for dim in array.dims[-2:]):
        return None
    return array.dims[-2], array.dims[-1]


def name_axes(array: xr.DataArray) -> xr.DataArray:
    """Name the axes y, x, time, member and level, whatever the file calls them, and orient the grid."""
    if array.dtype.kind not in "biuf":
        raise FieldgenError(f"The fields hold values of type {array.dtype}. They must be real numbers.")
    if array.dims == tuple(f"dim_{axis}" for axis in range(array.ndim)):
        array = array.rename(dict(zip(array.dims, positional_dims(array.shape), strict=True)))
    grid = grid_dims(array)
    if grid is None or not array.size:
        raise FieldgenError(
            f"{array.name or 'The array'} has axes {dict(array.sizes)}, with no fields on a 2-D grid. Name "
            "the grid's axes y and x, or latitude and longitude."
        )
    for dim in array.dims:
        if isinstance(array.indexes.get(dim), pd.MultiIndex):
            array = array.reset_index(dim)
    geographic = is_geographic(array) and set(grid) <= set(array.coords)
    array = _rename(_rename(array, grid[0], "y"), grid[1], "x")
    if geographic:
        array = on_sphere(array, array["y"].values, array["x"].values)
    return orient(_name_level(_name_member(_name_time(array))))


def _rename(array: xr.DataArray, old: Hashable, new: str) -> xr.DataArray:
    return array if old == new else array.drop_vars(new, errors="ignore").rename({old: new})


def _is_time(coordinate: xr.DataArray) -> bool:
    first = coordinate.values.flat[0] if coordinate.dtype == object and coordinate.size else None
    return coordinate.dtype.kind == "M" or hasattr(first, "calendar")


def has_dates(array: xr.DataArray) -> bool:
    """Whether the array's `time` holds dates, in any calendar."""
    return "time" in array.coords and _is_time(array["time"])


def _name_time(array: xr.DataArray) -> xr.DataArray:
    """`time` is when a field is valid. A forecast's start, if it is an axis of its own, becomes `start`."""
    named = [name for name in _TIMES if name in array.coords or name in array.dims]
    name = next(iter([*named, *(dim for dim in array.dims if _is_time(array[dim]))]), None)
    if name is None:
        return array
    if name != "time" and "time" in array.dims:
        array = array.rename(time="start")
    array = _rename(array, name, "time")
    if name == "date" and "time" in array.coords and not has_dates(array):
        dates = pd.to_datetime(array["time"].values.ravel().astype(str), format="%Y%m%d", errors="coerce")
        if not dates.hasnans:
            array = array.assign_coords(time=(array["time"].dims, dates.values.reshape(array["time"].shape)))
    return array


def _name_member(array: xr.DataArray) -> xr.DataArray:
    name = next((name for name in _MEMBERS if name in array.dims or name in array.coords), None)
    return _rename(array, name, "member") if name else array


def _name_level(array: xr.DataArray) -> xr.DataArray:
    """Pressures are given in hPa, whatever the file uses."""
    for name in (*array.dims, *(name for name in array.coords if not array[name].ndim)):
        attrs = array[name].attrs
        vertical = name in array.dims and (attrs.get("axis") == "Z" or "positive" in attrs)
        if name not in FIELD_DIMS and (vertical or str(name).lower() in _LEVELS):
            array = _rename(array, name, "level")
            if attrs.get("units") == "Pa":
                array = array.assign_coords(level=(array["level"] / 100).assign_attrs(units="hPa"))
            return array
    return array


def fold(array: xr.DataArray) -> xr.DataArray:
    """Merge all axes but channel, y and x into `sample`, time fastest. Their labels run along it."""
    array = _merge_versions(array)
    timelike = array["time"].dims if "time" in array.coords else ("time",)
    leading = sorted((dim for dim in array.dims if dim not in FIELD_DIMS), key=lambda dim: dim in timelike)
    kept = [dim for dim in FIELD_DIMS if dim in array.dims]
    array = array.transpose(*leading, *kept)
    if leading != ["sample"]:
        array = _reshape(array, leading, kept)
    if array.dtype.kind != "f":
        array = array.astype(np.float32)
    array = array.drop_encoding()
    array.attrs = {
        key: value
        for key, value in array.attrs.items()
        if not key.startswith(_STALE_ATTRS) and not (isinstance(value, str) and value == "unknown")
    }
    return array


def _reshape(array: xr.DataArray, leading: list[Hashable], kept: list[str]) -> xr.DataArray:
    sizes = {dim: array.sizes[dim] for dim in leading}
    coords = {}
    for name in dict.fromkeys([*array.coords, *(dim for dim in leading if dim != "sample")]):
        label = array[name].variable.to_base_variable()
        attrs = {key: value for key, value in label.attrs.items() if key not in ("bounds", "axis")}
        if name in ("time", "member", "preliminary") or (label.dims and set(label.dims) <= set(leading)):
            coords[name] = xr.Variable("sample", label.set_dims(sizes).values.ravel(), attrs)
        elif name == "level" or (label.dims and set(label.dims) <= set(kept)):
            coords[name] = label
    coords.pop("sample", None)
    data = array.data.reshape(-1, *array.shape[len(leading) :])
    return xr.DataArray(data, coords, ("sample", *kept), attrs=array.attrs).rename(array.name)


def _merge_versions(array: xr.DataArray) -> xr.DataArray:
    """Take final ERA5 (`expver` 1), fill only its gaps from ERA5T (5), and mark those times `preliminary`."""
    if "expver" not in array.coords or not np.char.isdigit(array["expver"].values.astype(str)).all():
        return array
    versions = array["expver"].astype(int)
    if "expver" not in array.dims:
        return array.assign_coords(preliminary=(versions == 5).variable).drop_vars("expver")
    order = np.argsort(versions.values)
    merged, *others = (array.isel(expver=index, drop=True) for index in order)
    is_final = merged.notnull().any(("y", "x")) & (versions.values.min() == 1)
    for other in others:
        merged = merged.fillna(other)
    preliminary = ~is_final & merged.notnull().any(("y", "x"))
    return merged.assign_coords(preliminary=preliminary.variable.compute()).assign_attrs(array.attrs)
