"""Bring any array to the one layout that the rest of fieldgen uses: (sample, [channel,] y, x).

`name_axes` settles what each axis is and moves no data; `fold` merges the leading axes into `sample`.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields._arrays import CHANNEL_LABELS, as_array
from fieldgen.fields._labels import label_grid
from fieldgen.fields._roles import Axes, find_axes, grid_dims, holds_dates, is_geographic, role_of
from fieldgen.fields._times import label_time
from fieldgen.fields._winds import label_winds
from fieldgen.fields.orientation import TOLERANCE, orient

FIELD_DIMS = ("channel", "y", "x")
STATED_TIME = "time_coverage_start"
_POSITIONAL = {2: ("y", "x"), 3: ("sample", "y", "x"), 4: ("sample", "channel", "y", "x")}
_MOST_CHANNELS_LAST = 4
_STALE_ATTRS = ("GRIB_", "coordinates", "grid_mapping", "actual_range", "valid_", "variable")


def as_labelled(given: Any) -> xr.DataArray:
    """Anything as a DataArray on its own axes. Unnamed ones are taken as ([sample, [channel,]] y, x)."""
    array = as_array(given)
    return _with_names(array if isinstance(array, xr.DataArray) else xr.DataArray(array))


def _with_names(array: xr.DataArray) -> xr.DataArray:
    if array.dtype.kind == "c":
        raise FieldgenError(
            "The fields hold complex numbers, and must be real. Give the real and imaginary parts as two "
            "channels, or if these are Fourier modes, transform them back to the grid."
        )
    if array.dtype.kind not in "biuf":
        raise FieldgenError(f"The fields hold values of type {array.dtype}. They must be real numbers.")
    if array.dims == tuple(f"dim_{axis}" for axis in range(array.ndim)):
        return array.rename(dict(zip(array.dims, positional_dims(array.shape), strict=True)))
    return array


def as_fields(given: Any) -> xr.DataArray:
    """An array, tensor, DataArray or Dataset in the canonical layout."""
    array = name_axes(as_labelled(given), in_memory=True)
    if "channel" in array.coords and "channel" not in array.dims:
        array = as_variable(array)
    if is_geographic(array) and abs(np.ptp(array["x"].values) - 360) < TOLERANCE:
        array = array.isel(x=slice(-1))  # A globe stored from 0° to 360° has one meridian twice.
    if array.sizes.get("level", 1) > 1:
        if stored := array["level"].attrs.get("stored_as"):
            raise FieldgenError(
                f"The meaning of the axis {stored} is not known. Select along it, or rename it to member, "
                "trajectory or channel."
            )
        raise FieldgenError(
            f"The fields are on several levels: {', '.join(map(str, array['level'].values))}. Select one."
        )
    return fold(array.squeeze("level") if "level" in array.dims else array)


def as_variable(channel: xr.DataArray) -> xr.DataArray:
    """One channel that was selected from several, as a variable with its own name and attributes."""
    labels = {key: str(channel[key].values) for key in CHANNEL_LABELS if key in channel.coords}
    named = channel.drop_vars(["channel", *labels]).rename(str(channel["channel"].values))
    return named.assign_attrs({key: text for key, text in labels.items() if text})


def positional_dims(shape: tuple[int, ...], subject: str = "The array") -> tuple[str, ...]:
    """The names of axes that have none. A last axis too short to be x holds channels, as in a picture."""
    if len(shape) not in _POSITIONAL or 0 in shape:
        raise FieldgenError(
            f"{subject} has shape {shape}. Fields need axes (sample, y, x) or (sample, channel, y, x), "
            "none of them empty."
        )
    if len(shape) == 4 and shape[3] <= _MOST_CHANNELS_LAST < min(shape[1:3]):
        return "sample", "y", "x", "channel"
    if len(shape) == 3 and shape[2] == 1 < min(shape[:2]):
        return "y", "x", "channel"
    return _POSITIONAL[len(shape)]


def name_axes(array: xr.DataArray, in_memory: bool = False) -> xr.DataArray:
    """Name the axes y, x, time, member, level and channel, whatever the file calls them, and orient the grid.

    An axis of unknown meaning is never folded. It becomes `level`, whose attribute `stored_as` has its name.
    """
    array = _with_names(array)
    grid = grid_dims(array)
    if grid is None or not array.size:
        raise FieldgenError(
            f"{array.name or 'The array'} has axes {dict(array.sizes)}, with no fields on a 2-D grid. Name "
            "the grid's axes y and x, or latitude and longitude."
        )
    for dim in array.dims:
        if isinstance(array.indexes.get(dim), pd.MultiIndex):
            array = array.reset_index(dim)
    array = label_winds(label_time(label_grid(array, *grid)))
    axes = find_axes(array)
    assert axes is not None
    axes = axes._replace(
        unknown=tuple(dim for dim in axes.unknown if array.sizes[dim] > 1 and dim != "expver")
    )
    axes = axes.assuming_samples() if in_memory else axes
    return orient(_name_level(_name_channel(_name_member(array), axes), axes))


def _rename(array: xr.DataArray, old: Hashable, new: str) -> xr.DataArray:
    return array if old == new else array.drop_vars(new, errors="ignore").rename({old: new})


def has_dates(array: xr.DataArray) -> bool:
    """Whether the array's `time` holds dates, in any calendar."""
    return "time" in array.coords and holds_dates(array["time"])


def _name_member(array: xr.DataArray) -> xr.DataArray:
    names = [name for name in (*array.dims, *array.coords) if role_of(array, name) == "member"]
    return _rename(array, names[0], "member") if names and "member" not in names else array


def _several(array: xr.DataArray, dims: list[Hashable], kind: str) -> FieldgenError:
    return FieldgenError(
        f"{array.name or 'The array'} has axes {dict(array.sizes)}, of which {' and '.join(map(str, dims))} "
        f"could each be its {kind}. Name all the stored axes in order with --axes, from sample, trajectory, "
        "time, level, channel, y and x; or in Python, select along one of them."
    )


def _name_channel(array: xr.DataArray, axes: Axes) -> xr.DataArray:
    dims = [dim for dim in axes.channels if array.sizes[dim] > 1 or dim == "channel"]
    if len(dims) > 1:
        raise _several(array, dims, "channels")
    array = array.squeeze([dim for dim in axes.channels if dim not in dims], drop=True)
    return _rename(array, dims[0], "channel") if dims else array


def _name_level(array: xr.DataArray, axes: Axes) -> xr.DataArray:
    """Pressures are given in hPa, whatever the file uses."""
    dims = [dim for dim in (*axes.levels, *axes.unknown) if array.sizes[dim] > 1]
    if len(dims) > 1:
        raise _several(array, dims, "levels")
    scalars = [
        name
        for name, item in array.coords.items()
        if not item.ndim
        and item.dtype.kind in "iuf"
        and role_of(array, name) == "level"
        # The 2 m of a screen temperature says what the variable is, and is no level to choose.
        and not str(name).startswith(("height", "altitude"))
    ]
    name = next(iter([*dims, *axes.levels, *scalars]), None)
    if name is None:
        return array
    array = _rename(array.squeeze([dim for dim in axes.levels if dim != name], drop=True), name, "level")
    level = array["level"]
    if level.dtype.kind not in "iuf":
        array = array.assign_coords(level=np.arange(level.size))
    elif level.attrs.get("units") == "Pa":
        array = array.assign_coords(level=(level / 100).assign_attrs(units="hPa"))
    if name in axes.unknown:
        array = array.assign_coords(level=array["level"].assign_attrs(stored_as=str(name)))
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
        array = array.astype(np.result_type(array.dtype, np.float32))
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
        elif name in ("level", "crs") or (label.dims and set(label.dims) <= set(kept)):
            coords[name] = label
    coords.pop("sample", None)
    if sizes.get("sample", 1) > 1 and "time" in sizes and not {"member", "trajectory"} & set(coords):
        numbers = xr.Variable("sample", np.arange(sizes["sample"]))
        coords["trajectory"] = xr.Variable("sample", numbers.set_dims(sizes).values.ravel())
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
