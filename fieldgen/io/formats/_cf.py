"""Turn the undecoded groups of a NetCDF file or a Zarr store into arrays that carry their coordinates.

Many files leave latitude, time or the projection as plain variables, or in another group.
"""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd
import xarray as xr

from fieldgen.fields import find_position, grid_dims, holds_dates, is_position, role_of
from fieldgen.fields.canonical import STATED_TIME
from fieldgen.io.credit import credited
from fieldgen.io.formats._companions import variables_with_parameters
from fieldgen.io.formats._dates import dates_from_text, with_dates
from fieldgen.io.formats.lazy import decoded
from fieldgen.io.formats.wrf import with_wrf_grid

_BOUNDS = re.compile(r".*(_bnds|_bounds|_vertices)|(bounds|vertices|grid_corner)_.*", re.IGNORECASE)
# `xarray.open_groups` ignores `decode_cf=False`.
UNDECODED: dict[str, Any] = dict.fromkeys(
    ("mask_and_scale", "decode_times", "decode_timedelta", "concat_characters", "decode_coords"), False
)


def variables_of_groups(
    path: Path, groups: Mapping[str, xr.Dataset], default_fills: bool
) -> list[xr.DataArray]:
    """A variable in a group goes by its own name if no other has that, and by its path otherwise."""
    datasets: dict[PurePosixPath, xr.Dataset] = {}
    for name in sorted(groups, key=len):
        place = PurePosixPath(name)
        above = [datasets[parent] for parent in place.parents if parent in datasets]
        datasets[place] = _with_coordinates(_inheriting(_decoded_lines(groups[name]), above))
    counts = Counter(name for dataset in datasets.values() for name in dataset.data_vars)
    arrays, root_has_fields = [], False
    for place, dataset in datasets.items():
        helpers = _named_in(dataset, "ancillary_variables", "cell_measures", "formula_terms")
        is_timeless = all(role_of(item, dim) != "time" for item in dataset.values() for dim in item.dims)
        for stored in variables_with_parameters(credited(dataset)):
            array = decoded(path, _own_coordinates(_placed(stored, datasets)), default_fills)
            array = _with_stated_time(array, dataset.attrs) if is_timeless else array
            array.encoding["secondary"] = array.name in helpers or (root_has_fields and bool(place.name))
            if place.name:
                array.encoding["path"] = str(place / str(array.name))[1:]
                array.encoding["parameters"]["group"] = str(place)[1:].replace("/", "_")
                array = array.rename(array.encoding["path"]) if counts[array.name] > 1 else array
            root_has_fields |= not place.name and grid_dims(array) is not None
            arrays.append(array)
    return arrays


def _named_in(dataset: xr.Dataset, *attributes: str) -> set[Hashable]:
    """The words in some attributes of any variable."""
    texts = (str(item.attrs.get(name, "")) for item in dataset.variables.values() for name in attributes)
    return {word.rstrip(":") for text in texts for word in text.split()}


def _decoded_lines(raw: xr.Dataset) -> xr.Dataset:
    """Decode all but the fields themselves, and leave out the bounds and links of cells."""
    bounds = _named_in(raw, "bounds", "climatology")
    bounds |= {name for name, item in raw.items() if "connectivity" in str(item.attrs.get("cf_role"))}
    raw = raw.drop_vars([name for name in raw.data_vars if name in bounds or _BOUNDS.fullmatch(str(name))])
    labels = _named_in(raw, "coordinates") | set(str(raw.attrs.get("coordinates", "")).split())
    fields = {
        name
        for name, item in raw.data_vars.items()
        if item.ndim > 1
        and item.dtype.kind in "iuf"
        and name not in labels
        and not _is_position(item.assign_coords({name: item.variable}), name)
    }
    unpack: Any = {name: name not in fields for name in raw.variables}
    dataset = xr.decode_cf(raw, mask_and_scale=unpack, decode_times=False, decode_timedelta=False)
    timed = {
        name: dated
        for name, item in dataset.variables.items()
        if name not in fields and item.ndim <= 2 and (dated := with_dates(item)) is not item
    }
    return dataset.assign(timed)


def _is_position(array: xr.DataArray, name: Hashable) -> bool:
    return is_position(array, name, "y") or is_position(array, name, "x")


def _fits(variable: xr.Variable, sizes: Mapping[Hashable, int]) -> bool:
    return all(sizes.get(dim) == size for dim, size in variable.sizes.items())


def _inheriting(dataset: xr.Dataset, above: list[xr.Dataset]) -> xr.Dataset:
    """A group has the coordinates and attributes of those that it lies in, the nearest first."""
    for parent in above:
        coords = {
            name: item
            for name, item in parent.coords.variables.items()
            if name not in dataset.variables and _fits(item, dataset.sizes)
        }
        dataset = dataset.assign_coords(coords).assign_attrs(parent.attrs | dataset.attrs)
    return dataset


def _with_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    """Make coordinates of the variables that say where and when."""
    mappings = _named_in(dataset, "grid_mapping")
    for name, item in list(dataset.data_vars.items()):
        alone = item.assign_coords({name: item.variable})
        if (
            name == "Times"
            and item.dtype.kind in "SUO"
            and (dates := dates_from_text(item.variable)) is not None
        ):
            dataset = dataset.drop_vars([name, "valid_time"], errors="ignore").assign_coords(valid_time=dates)
        elif name in mappings and item.size == 1:
            dataset = dataset.drop_vars([name]).assign_coords({name: ((), 0, _described(item.attrs))})
        elif (item.ndim and _is_position(alone, name)) or _is_time(item):
            dataset = dataset.set_coords(name)
        elif (
            item.ndim == 1
            and item.dims[0] not in dataset.coords
            and name in ("x", "y", "z")
            and name not in dataset.dims
        ):
            dataset = dataset.swap_dims({item.dims[0]: name})
    return with_wrf_grid(dataset)


def _with_stated_time(array: xr.DataArray, attrs: Mapping[Hashable, object]) -> xr.DataArray:
    """Many satellite products give their one time only as an attribute."""
    if array.ndim != 2 or "time" in array.coords or any(map(holds_dates, array.coords.values())):
        return array
    start = pd.to_datetime(str(attrs.get(STATED_TIME, "")), format="ISO8601", utc=True, errors="coerce")
    if pd.isna(start):
        return array
    return array.assign_coords(time=((), start.tz_localize(None).to_datetime64(), {"long_name": STATED_TIME}))


def _described(attrs: Mapping[Hashable, object]) -> dict[Hashable, object]:
    """A projection's attributes, marked as one even where the file gives only a PROJ string."""
    return {
        "grid_mapping_name": "unknown",
        **{name: value for name, value in attrs.items() if name != "coordinates"},
    }


def _is_time(item: xr.DataArray) -> bool:
    """Dates along one axis, or the one date that says that it is the fields' own."""
    if item.ndim > 1 or not holds_dates(item):
        return False
    return bool(item.ndim) or item.name in ("valid_time", "time") or item.attrs.get("standard_name") == "time"


def _placed(array: xr.DataArray, datasets: Mapping[PurePosixPath, xr.Dataset]) -> xr.DataArray:
    """A swath's positions are often in a group of their own."""
    if len(datasets) == 1 or array.ndim < 2 or find_position(array, "y") is not None:
        return array
    for dataset in datasets.values():
        coords = {
            name: item.variable
            for name, item in dataset.coords.items()
            if item.ndim and _is_position(item, name) and _fits(item.variable, array.sizes)
        }
        if len(coords) >= 2:
            return array.assign_coords(coords)
    return array


def _own_coordinates(array: xr.DataArray) -> xr.DataArray:
    """xarray gives a variable every coordinate that fits it, even another variable's height or positions."""
    listed = str(array.encoding.get("coordinates", "")).split()
    has_own = any(_is_position(array, name) for name in listed if name in array.coords)
    mapping = str(array.attrs.get("grid_mapping", "")).replace(":", " ").split()
    foreign = [
        name
        for name, item in array.coords.variables.items()
        if name not in (*array.dims, *listed, *mapping)
        and (
            (has_own and _is_position(array, name))
            or (listed and not item.ndim and role_of(array, name) == "level")
            or (mapping and "grid_mapping_name" in item.attrs)
        )
    ]
    return array.drop_vars(foreign)
