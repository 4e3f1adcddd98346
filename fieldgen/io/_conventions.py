"""What the CF conventions, GDAL and cdo need of a file."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from fieldgen.fields import axis_attributes, grid_mapping
from fieldgen.fields.units import cf_spelling


def conforming(dataset: xr.Dataset, y: Hashable, x: Hashable) -> xr.Dataset:
    """Fields on the axes `y` and `x`, with the attributes and types that other tools look for."""
    repeats = [
        name
        for name, item in dataset.coords.items()
        if name not in dataset.dims and item.dims in ((y,), (x,)) and item.dims[0] in dataset.coords
        if np.array_equal(item, dataset[item.dims[0]])
    ]
    dataset = dataset.drop_vars(repeats).drop_encoding().copy()  # GDAL places no grid that has them.
    fields = next(array for array in dataset.data_vars.values() if {y, x} <= set(array.dims))
    mapping = grid_mapping(fields)
    for name, attrs in axis_attributes(fields, y, x).items():
        dataset.variables[name].attrs |= attrs
    for name, item in dataset.variables.items():
        if name in dataset.coords:
            item.load().encoding["_FillValue"] = None
        elif mapping is not None and {y, x} <= set(item.dims):
            item.attrs["grid_mapping"] = mapping
        if "units" in item.attrs:
            item.attrs["units"] = cf_spelling(str(item.attrs["units"]))
        if not {"long_name", "standard_name"} & set(item.attrs):
            item.attrs["long_name"] = str(name)
        item.encoding |= _stored_type(item)
    # cdo takes an unlimited axis for time steps, and any other for levels.
    dataset.encoding["unlimited_dims"] = {fields.dims[0]} - {y, x}
    source = dataset.attrs.get("source", "fieldgen")
    return dataset.assign_attrs(
        {"title": "Fields", "history": f"Made by {source}"} | dataset.attrs | {"Conventions": "CF-1.8"}
    )


def _stored_type(item: xr.Variable) -> dict[str, str]:
    """CF-1.8 has no unsigned integers, and none of 64 bits, in which xarray would store times."""
    if item.dtype.kind in "mM" or (item.dtype == object and hasattr(item.values.flat[0], "calendar")):
        return {"dtype": "float64"}
    if item.dtype.kind == "u" or item.dtype == np.int64:
        return {"dtype": "int32" if np.abs(item.values).max(initial=0) < 2**31 else "float64"}
    return {}
