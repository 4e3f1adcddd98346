"""Tell arrays of what their file holds beside them, in their encoding:

parameters   single values, such as a viscosity
vectors      1-D arrays, which become coordinates once the axes are known
positions    2-D latitude and longitude, likewise
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

_LONGEST_VECTOR = 2**22
_POSITIONS = (("latitude", "lat"), ("longitude", "lon"))


def single_values(values: Mapping[Any, Any]) -> dict[str, Any]:
    """The entries that are one finite number or one short text, as plain Python values."""
    found = {}
    for name, value in values.items():
        array = np.asarray(value)
        item = array.item() if array.size == 1 else None
        if isinstance(item, bytes):
            item = item.decode(errors="replace")
        if isinstance(item, float):
            item = float(str(array.flat[0])) if np.isfinite(item) else None  # A float32 0.1 stays 0.1.
        if isinstance(item, int | float) or (isinstance(item, str) and len(item) <= 80):
            found[str(name)] = item
    return found


def variables_with_parameters(dataset: xr.Dataset) -> list[xr.DataArray]:
    """A dataset's variables, each told of the attributes and the scalars that apply to it."""
    scalars = {
        name: item.values
        for name, item in dataset.variables.items()
        if item.dtype.kind in "iuf" and not item.ndim and "grid_mapping_name" not in item.attrs
    }
    arrays = list(dataset.data_vars.values())
    for array in arrays:
        array.encoding["parameters"] = single_values({**dataset.attrs, **scalars, **array.attrs})
    return arrays


def is_vector(array: xr.DataArray) -> bool:
    """Whether an array is a single value or a line of them, whatever axes of length 1 it has."""
    return 0 < array.size == max(array.shape, default=1) <= _LONGEST_VECTOR


def with_companions(arrays: Sequence[xr.DataArray], parameters: Mapping[str, Any]) -> list[xr.DataArray]:
    """The arrays with two or more axes, each told of the single values and the vectors beside it."""
    lines = [array for array in arrays if is_vector(array) and array.dtype.kind != "c"]
    vectors = {str(array.name).rpartition("/")[2]: array.values.ravel() for array in lines}
    parameters = {**parameters, **single_values(vectors)}
    grids = [array for array in arrays if not is_vector(array)]
    for array in grids:
        array.encoding["vectors"] = {name: values for name, values in vectors.items() if values.size > 1}
        array.encoding["parameters"] = {**parameters, **array.encoding.get("parameters", {})}
    _note_positions(grids)
    return grids or lines


def _note_positions(grids: Sequence[xr.DataArray]) -> None:
    """A 2-D latitude and longitude place the arrays beside them, and are no fields to choose from."""
    planes = {str(array.name).rpartition("/")[2].lower(): array for array in grids if array.ndim == 2}
    found = [next((planes[name] for name in names if name in planes), None) for names in _POSITIONS]
    if found[0] is None or found[1] is None:
        return
    for array in grids:
        if any(array is position for position in found):
            array.encoding["secondary"] = True
        else:
            array.encoding["positions"] = {"latitude": found[0].variable, "longitude": found[1].variable}
