"""The Well (Ohana et al. 2024). A field's flags say which of (trajectory, time, x, y) it has."""

from itertools import product
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import on_sphere
from fieldgen.io.formats import _hdf5
from fieldgen.io.formats._companions import single_values

_SPACE = ("x", "y", "level")
_SPHERE = {"phi", "theta"}


def matches(path: Path, head: bytes) -> bool:
    return _hdf5.has_layout(path, head, lambda file: "dimensions" in file and "t0_fields" in file)


def _texts(values: object) -> list[str]:
    return [value.decode() if isinstance(value, bytes) else str(value) for value in np.ravel(values)]  # type: ignore[call-overload]


def read(path: Path) -> list[xr.DataArray]:
    with h5py.File(path) as file:
        names = _texts(file["dimensions"].attrs["spatial_dims"])
        if len(names) not in (2, 3):
            raise FieldgenError(
                f"{path} has the spatial axes {names}. Fields need two, or three with --level."
            )
        in_order = sorted(names) if {"x", "y"} <= set(names) or set(names) == _SPHERE else names
        space = {name: _SPACE[in_order.index(name)] for name in names}
        arrays = [
            _field(path, dataset, order, space)
            for order in range(3)
            for dataset in file.get(f"t{order}_fields", {}).values()
        ]
        scalars = {name: value[()] for name, value in file.get("scalars", {}).items() if value.size == 1}
        parameters = single_values({**scalars, **file.attrs})
        periodic = _is_periodic(file, in_order[:2])
    for array in arrays:
        array.attrs["periodic"] = int(periodic)
        array.encoding["parameters"] = {
            name: value for name, value in parameters.items() if not name.startswith("n_")
        }
    return [_on_globe(array) for array in arrays] if set(names) == _SPHERE else arrays


def _on_globe(array: xr.DataArray) -> xr.DataArray:
    """Theta is the angle from the north pole, or latitude if any is negative. Both angles are in radians."""
    if "y" not in array.coords or np.abs(array["y"]).max() > np.pi + 1e-3:
        return array
    theta, phi = (np.rad2deg(array[dim].values.astype(float)) for dim in "yx")
    return on_sphere(array, theta if theta.min() < 0 else 90 - theta, phi)


def _is_periodic(file: h5py.File, names: list[str]) -> bool:
    wrapped = {
        name
        for condition in file.get("boundary_conditions", {}).values()
        if _texts(condition.attrs["bc_type"])[0].lower() == "periodic"
        for name in _texts(condition.attrs["associated_dims"])
    }
    return set(names) <= wrapped


def _field(path: Path, dataset: h5py.Dataset, order: int, space: dict[str, str]) -> xr.DataArray:
    """`space` maps the file's names for the spatial axes to ours."""
    name, grid = dataset.name.rpartition("/")[2], dataset.file["dimensions"]
    flags = {"trajectory": "sample_varying", "time": "time_varying"}
    leading = [dim for dim, flag in flags.items() if dataset.attrs.get(flag, True)]
    components = [f"component_{index}" for index in range(order)]
    spatial = list(space.values())
    if len(leading) + len(spatial) + order != dataset.ndim:
        # An axis along which the field is constant is either left out or has one point.
        varying = np.broadcast_to(dataset.attrs.get("dim_varying", True), len(spatial))
        spatial = [dim for dim, varies in zip(spatial, varying, strict=True) if varies]
    if len(leading) + len(spatial) + order != dataset.ndim:
        return _hdf5.variable(path, dataset).rename(name)
    array = _hdf5.variable(path, dataset, [*leading, *spatial, *components]).rename(name)
    for stored, dim in {**space, **({"time": "time"} if "time" in leading else {})}.items():
        points = grid[stored][0] if grid[stored].ndim == 2 else grid[stored][:]
        if array.sizes.get(dim, 1) == 1 < len(points):
            array = _by_field(array.isel({dim: 0}, missing_dims="ignore")).expand_dims({dim: len(points)}, -1)
        array = array.assign_coords({dim: points})
    if not order:
        return array
    labels = [f"{name}_{''.join(axes)}" for axes in product(space, repeat=order)]
    if order == 1:
        return array.rename(component_0="channel").assign_coords(channel=labels)
    stacked = _by_field(array).stack(channel=components, create_index=False)
    return stacked.assign_coords(channel=labels)


def _by_field(array: xr.DataArray) -> xr.DataArray:
    """Chunk an array, so that it stays lazy when it is reshaped."""
    return array.chunk({dim: size for dim, size in {"trajectory": 1, "time": 8}.items() if dim in array.dims})
