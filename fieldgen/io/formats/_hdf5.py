"""Plain HDF5: each dataset is a variable, named by its path. The layouts built on HDF5 share these parts."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import h5py
import numpy as np
import xarray as xr

from fieldgen.fields import grid_dims, role_of
from fieldgen.fields.coding import CODING_ATTRIBUTES, PACKING
from fieldgen.io.formats._companions import is_vector, single_values, with_companions
from fieldgen.io.formats._dates import with_dates
from fieldgen.io.formats.lazy import Key, decoded, on_disk
from fieldgen.io.formats.unnamed import axis_name, plain_order
from fieldgen.io.paths import naturally

_SIGNATURE = b"\x89HDF"
_DESCRIPTIVE = ("units", "long_name", "standard_name")
_OF_SCALES = (*_DESCRIPTIVE, "axis", "positive", "calendar")


def matches(path: Path, head: bytes) -> bool:
    return _SIGNATURE in (head[:4], head[512:516])


def has_layout(path: Path, head: bytes, test: Callable[[h5py.File], object]) -> bool:
    """Whether a file is HDF5 and passes a test. A damaged file fails, and `read` then reports it."""
    if not matches(path, head):
        return False
    try:
        with h5py.File(path) as file:
            return bool(test(file))
    except (OSError, KeyError, RuntimeError):
        return False


def take(name: str, path: Path, key: Key) -> np.ndarray:
    """Part of a dataset."""
    with h5py.File(path) as file:
        return file[name][key]


def variable(path: Path, dataset: h5py.Dataset, dims: Sequence[str] | None = None) -> xr.DataArray:
    """A dataset as a lazy array. Its parameters are its own attributes and those of the groups above it."""
    array = on_disk(path, partial(take, dataset.name), dataset.name[1:], dataset.shape, dataset.dtype, dims)
    nodes = [dataset]
    while nodes[0].name != "/":
        nodes.insert(0, nodes[0].parent)
    *above, own = (single_values(node.attrs) for node in nodes)
    # Beside floats, a scale factor is more likely physics than packing.
    coded = [name for name in CODING_ATTRIBUTES if dataset.dtype.kind != "f" or name not in PACKING]
    coding = {name: dataset.attrs[name] for name in coded if name in dataset.attrs}
    if coding:
        array = decoded(path, array.assign_attrs(coding))
    array.attrs = {name: value for name, value in own.items() if name in _DESCRIPTIVE}
    group = dataset.parent.name[1:].replace("/", "_")
    array.encoding["parameters"] = {
        name: value
        for values in ({"group": group} if group else {}, *above, own)
        for name, value in values.items()
        if name not in _DESCRIPTIVE and name not in coding
    }
    if dataset.chunks:
        array.encoding["preferred_chunks"] = dict(zip(array.dims, dataset.chunks, strict=True))
    return array


def _label(dim: Any) -> str:
    """What an axis is called by its label, or else by its dimension scale."""
    return axis_name(dim.label or (dim.keys()[0] or PurePosixPath(dim[0].name).name if len(dim) else ""))


def _scale(dim: Any, label: str) -> xr.Variable:
    attrs = {name: value for name, value in single_values(dim[0].attrs).items() if name in _OF_SCALES}
    return with_dates(xr.Variable(label, dim[0][()], attrs))


def _labelled(path: Path, dataset: h5py.Dataset) -> xr.DataArray:
    labels = [_label(dim) for dim in dataset.dims]
    if all(labels) and len(set(labels)) == len(labels):
        array = variable(path, dataset, labels)
        scales = {
            label: _scale(dim, label)
            for label, dim in zip(labels, dataset.dims, strict=True)
            if len(dim) and dim[0].shape == (array.sizes[label],)
        }
        array = array.assign_coords(scales)
        if (grid := grid_dims(array)) and all(role_of(array, dim) for dim in grid):
            return array
    array, order = variable(path, dataset), plain_order(dataset.shape)
    if order and all(label == dim for label, dim in zip(labels, order, strict=True) if label in ("y", "x")):
        array.encoding["convention"] = order
    return array


def read(path: Path) -> list[xr.DataArray]:
    datasets = []

    def visit(_: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset) and node.size and node.dtype.kind in "biufc":
            datasets.append(_labelled(path, node))

    with h5py.File(path) as file:
        file.visititems(visit)
    grids: dict[PurePosixPath, list[xr.DataArray]] = {}
    for array in sorted(datasets, key=lambda array: naturally(array.name)):
        if not is_vector(array):
            grids.setdefault(_groups(array)[0], []).append(array)
    # A vector such as /grid/x or /run3/params/nu serves the nearest group that has fields in or under it.
    homes: dict[PurePosixPath, list[xr.DataArray]] = {
        home: [] for group in grids for home in (group, *group.parents)
    }
    if not homes:
        return datasets
    for array in sorted(filter(is_vector, datasets), key=lambda array: -len(_groups(array))):
        homes[next(group for group in _groups(array) if group in homes)].append(array.load())
    return [
        array
        for own in grids.values()
        for array in with_companions([*(v for home in _groups(own[0])[::-1] for v in homes[home]), *own], {})
    ]


def _groups(array: xr.DataArray) -> Sequence[PurePosixPath]:
    """The groups that a dataset lies in, from its own to the root."""
    return PurePosixPath(str(array.name)).parents
