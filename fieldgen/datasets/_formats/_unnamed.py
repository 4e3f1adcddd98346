"""Settle the axes of arrays whose file does not name them: by the user's word, or by a plain convention.

A reader leaves such axes unnamed, and may put in the array's encoding:

    convention   the axes that the format's files have, if this array fits them
    vectors      the file's 1-D arrays, which become coordinates once the axes are known
    parameters   the file's single values, such as a viscosity
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from fieldgen._errors import FieldgenError, unknown
from fieldgen.datasets._formats._lazy import unnamed_dims

Axes = str | Sequence[str] | None

_AXES = ("sample", "trajectory", "time", "level", "channel", "y", "x")
_ALIASES = {"t": "time", "z": "level"}
_MOST_CHANNELS = 4
_LONGEST_VECTOR = 2**22


def parse_axes(axes: Axes) -> tuple[str, ...]:
    """Check names given as a list, or as text such as "trajectory,time,x,y"."""
    given = (axes if isinstance(axes, str) else ",".join(axes or ())).replace(",", " ").lower().split()
    names = [_ALIASES.get(name, name) for name in given]
    for name in names:
        if name not in _AXES:
            raise unknown("axis", name, _AXES)
    if names and (len(set(names)) < len(names) or not {"y", "x"} <= set(names)):
        raise FieldgenError(f"The axes are given as {','.join(given)}. Name each once, y and x among them.")
    if "time" in names and "trajectory" not in names:
        return tuple("trajectory" if name == "sample" else name for name in names)
    return tuple(names)


def own_order(shape: Sequence[int]) -> tuple[str, ...] | None:
    """([sample, [channel,]] y, x), as fieldgen writes fields, unless the shape speaks against it."""
    if len(shape) == 2:
        return "y", "x"
    if len(shape) not in (3, 4) or shape[-1] < _MOST_CHANNELS:
        return None
    if len(shape) == 3:
        return "sample", "y", "x"
    return ("sample", "channel", "y", "x") if shape[1] <= _MOST_CHANNELS else None


def plain_order(shape: Sequence[int]) -> tuple[str, ...] | None:
    """For other programs' arrays: no axis is taken for channels, and (n, n, m) may have its samples last."""
    return (
        None if len(shape) > 3 or (len(shape) == 3 and shape[0] == shape[1] != shape[2]) else own_order(shape)
    )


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
        if item.dtype.kind in "iuf" and not item.ndim
    }
    arrays = list(dataset.data_vars.values())
    for array in arrays:
        array.encoding["parameters"] = single_values({**dataset.attrs, **scalars, **array.attrs})
    return arrays


def with_companions(arrays: Sequence[xr.DataArray], parameters: Mapping[str, Any]) -> list[xr.DataArray]:
    """The arrays with two or more axes, each told of the single values and the vectors beside it."""
    lines = [array for array in arrays if 0 < array.size == max(array.shape, default=1) <= _LONGEST_VECTOR]
    vectors = {str(array.name).rpartition("/")[2]: array.values.ravel() for array in lines}
    parameters = {**parameters, **single_values(vectors)}
    grids = [array for array in arrays if not any(array is line for line in lines)]
    for array in grids:
        array.encoding["vectors"] = {name: values for name, values in vectors.items() if values.size > 1}
        array.encoding["parameters"] = {**parameters, **array.encoding.get("parameters", {})}
    return grids or lines


def is_unnamed(array: xr.DataArray) -> bool:
    """Whether the meaning of an array's axes is still open."""
    return array.dims == unnamed_dims(array.ndim)


def settle(array: xr.DataArray, axes: tuple[str, ...]) -> xr.DataArray:
    """Name an array's axes if that can be done. `encoding["axes"]` then says on what grounds."""
    if not is_unnamed(array):
        return array
    if len(axes) == array.ndim:
        dims, grounds = axes, "as given"
    elif array.encoding.get("convention") and (not axes or array.ndim == 2):
        dims, grounds = array.encoding["convention"], "by convention; --axes changes them"
    else:
        return array
    named = array.rename(dict(zip(array.dims, dims, strict=True)))
    named.encoding = {**array.encoding, "axes": grounds}
    runs = next((dim for dim in ("trajectory", "sample", "time") if dim in dims), None)
    for name, values in array.encoding.get("vectors", {}).items():
        axis = name.lower().removesuffix("-coordinate")
        axis = _ALIASES.get(axis, axis)
        label, dim = (axis, axis) if axis in _AXES else (name, runs)
        if dim and named.sizes.get(dim) == len(values):
            named = named.assign_coords({label: (dim, values)})
    return named


def check_named(array: xr.DataArray) -> xr.DataArray:
    """Return `array`, or ask what its axes are."""
    if not is_unnamed(array):
        return array
    example = {2: "y,x", 3: "y,x,sample", 4: "trajectory,time,y,x"}.get(
        array.ndim, "trajectory,time,y,x,channel"
    )
    raise FieldgenError(
        f"{array.name} in {array.encoding['source']} has shape {array.shape}, and the file does not say what "
        f"its axes are. Name all {array.ndim} in order, as in --axes {example}. "
        f"Choose from: {', '.join(_AXES)}."
    )
