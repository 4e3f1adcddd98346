"""List the arrays in some files that hold fields."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import find_position, grid_dims, role_of
from fieldgen.io import formats
from fieldgen.io._variants import tell_apart
from fieldgen.io.formats.unnamed import (
    Axes,
    is_unnamed,
    parse_axes,
    settle,
    unsettled,
)
from fieldgen.io.paths import Paths, expand

_MOST_CORNERS = 4


def read_arrays(paths: Paths, axes: Axes = None) -> list[xr.DataArray]:
    """The arrays in some files that hold fields, as the files have them but for unnamed axes."""
    arrays, names = [], parse_axes(axes)
    for path in expand(paths):
        found = [settle(array, names) for array in formats.read(path)]
        gridded = list(filter(_holds_fields, found))
        if not gridded:
            raise _no_fields(path, found)
        arrays += _on_named_grids(gridded) or gridded
    arrays = tell_apart(arrays)
    _doubt_components(arrays)
    for place, array in enumerate(arrays):
        array.encoding["place"] = place
    if names and not any(is_unnamed(array) or array.encoding.get("axes") == "as given" for array in arrays):
        warnings.warn(
            f"The axes of {arrays[0].encoding['source']} are known, so --axes is not used.", stacklevel=3
        )
    return arrays


def _holds_fields(array: xr.DataArray) -> bool:
    """A narrow array of whole numbers, on axes named for something else, lists the corners of a mesh."""
    if not (array.dtype.kind in "biuf" and array.size and (grid := grid_dims(array))):
        return False
    is_narrow = min(array.sizes[dim] for dim in grid) <= _MOST_CORNERS
    is_whole = np.dtype(array.encoding.get("dtype", float)).kind in "iu"
    return not (is_narrow and is_whole) or is_unnamed(array) or _has_named_grid(array)


def _on_named_grids(arrays: Sequence[xr.DataArray]) -> list[xr.DataArray]:
    """Beside arrays whose grid is known, any other with two axes is a table or a list of bounds."""
    return [array for array in arrays if is_unnamed(array) or _has_named_grid(array)]


def _has_named_grid(array: xr.DataArray) -> bool:
    latitude = find_position(array, "y")
    if latitude is not None and array[latitude].ndim > 1:
        return True
    if (grid := grid_dims(array)) is None:
        return False
    return bool(
        (role_of(array, grid[0]) or latitude) and (role_of(array, grid[1]) or find_position(array, "x"))
    )


def _no_fields(path: Path, found: Sequence[xr.DataArray]) -> FieldgenError:
    listed = "; ".join(f"{array.name} has axes {dict(array.sizes)}" for array in found[:5])
    return FieldgenError(
        f"{path} holds no fields on a 2-D grid{f' ({listed})' if listed else ''}. Check the path. Put "
        "unstructured, reduced Gaussian or spectral data on a regular grid first, as `cdo remapcon` does."
    )


def _doubt_components(arrays: list[xr.DataArray]) -> None:
    """Many files of shape (2, y, x) are more likely snapshots of two components than pairs of samples."""
    alike: dict[tuple, list[int]] = {}
    for place, array in enumerate(arrays):
        if array.encoding.get("axes", "").startswith("by convention") and array.ndim == 3:
            alike.setdefault((str(array.name).rpartition("/")[2], array.shape), []).append(place)
    for (_, shape), places in alike.items():
        if shape[0] in (2, 3) and len(places) > shape[0]:
            for place in places:
                arrays[place] = unsettled(
                    arrays[place],
                    "channel,y,x if each holds the components of one field, or --axes sample,y,x",
                )
