"""WRF and its preprocessor describe their grid in global attributes, and not by the CF conventions."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.fields.projection import find_origin

_AXES = {"south_north": "y", "west_east": "x"}
_POSITIONS = (("XLAT", "XLONG"), ("XLAT_M", "XLONG_M"))
# By the attribute MAP_PROJ. WRF's Earth is a sphere.
_PROJECTIONS = {
    1: "+proj=lcc +lat_1={TRUELAT1} +lat_2={TRUELAT2} +lat_0={MOAD_CEN_LAT} +lon_0={STAND_LON} +R=6370000",
    2: "+proj=stere +lat_0={pole} +lat_ts={TRUELAT1} +lon_0={STAND_LON} +R=6370000",
    3: "+proj=merc +lat_ts={TRUELAT1} +lon_0={STAND_LON} +R=6370000",
}


def with_wrf_grid(dataset: xr.Dataset) -> xr.Dataset:
    """Give WRF's axes coordinates in metres, and a projection. Staggered points lie half a cell before."""
    lines = {}
    for dim, size in dataset.sizes.items():
        axis = _AXES.get(str(dim).removesuffix("_stag"))
        step = dataset.attrs.get(f"D{axis.upper()}") if axis and dim not in dataset.coords else None
        if isinstance(step, np.number | float) and step > 0:
            lines[str(dim)] = float(step) * (np.arange(size) - 0.5 * str(dim).endswith("_stag"))
    if found := _origin(dataset, lines):
        crs, origin = found
        lines = {dim: line + origin[_AXES[dim.removesuffix("_stag")]] for dim, line in lines.items()}
        dataset = dataset.assign_coords(crs=crs)
    dataset = dataset.assign_coords({dim: (dim, line, {"units": "m"}) for dim, line in lines.items()})
    centres = {
        name: dataset.variables[name] for name in (*_AXES, *_position_names(dataset)) if name in dataset
    }
    for item in dataset.variables.values():
        if any(f"{dim}_stag" in item.dims for dim in _AXES):
            item.encoding["centres"] = centres
    return dataset


def at_centres(array: xr.DataArray) -> xr.DataArray:
    """A staggered variable as the mean of each cell's two faces, to be a channel beside others."""
    if "centres" not in array.encoding:
        return array
    encoding = dict(array.encoding)
    warnings.warn(f"{array.name} is staggered, and is averaged to the centres of the cells.", stacklevel=2)
    for dim in [dim for dim in _AXES if f"{dim}_stag" in array.dims]:
        array = array.drop_vars([name for name in array.coords if f"{dim}_stag" in array[name].dims])
        faces = array.rename({f"{dim}_stag": dim}).chunk(dict.fromkeys(array.dims[:-2], 1))
        mean = (faces.isel({dim: slice(-1)}) + faces.isel({dim: slice(1, None)})) / 2
        array = mean.assign_attrs(array.attrs)
    array = array.assign_coords(encoding.pop("centres"))
    array.encoding = encoding
    return array


def _position_names(dataset: xr.Dataset) -> tuple[str, ...]:
    return next((names for names in _POSITIONS if set(names) <= set(dataset.variables)), ())


def _origin(
    dataset: xr.Dataset, lines: Mapping[str, np.ndarray]
) -> tuple[xr.Variable, dict[str, float]] | None:
    names = _position_names(dataset)
    if not (names and set(_AXES) <= set(lines) and (definition := _definition(dataset.attrs))):
        return None
    latitude, longitude = (
        item.isel({dim: 0 for dim in item.dims if dim not in _AXES}).transpose(*_AXES).values
        for item in (dataset.variables[name] for name in names)
    )
    return find_origin(definition, latitude, longitude, *(lines[dim] for dim in _AXES))


def _definition(attrs: Mapping[Hashable, Any]) -> str | None:
    numbers = {str(name): value for name, value in attrs.items() if isinstance(value, np.number | float)}
    try:
        return _PROJECTIONS[int(numbers["MAP_PROJ"])].format(
            pole=np.copysign(90, numbers["TRUELAT1"]), **numbers
        )
    except KeyError:  # An idealised run, one on latitude and longitude, or a file that has lost attributes.
        return None
