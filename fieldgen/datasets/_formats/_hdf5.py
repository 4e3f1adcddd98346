"""Plain HDF5: each dataset is a variable, named by its path. The layouts built on HDF5 share these parts."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from fieldgen.datasets._formats._lazy import Key, on_disk
from fieldgen.datasets._formats._unnamed import plain_order, single_values, with_companions

_SIGNATURE = b"\x89HDF"
_DESCRIPTIVE = ("units", "long_name", "standard_name")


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
    found = {name: value for node in nodes for name, value in single_values(node.attrs).items()}
    array.attrs = {
        name: value for name, value in single_values(dataset.attrs).items() if name in _DESCRIPTIVE
    }
    array.encoding["parameters"] = {name: value for name, value in found.items() if name not in _DESCRIPTIVE}
    if dataset.chunks:
        array.encoding["preferred_chunks"] = dict(zip(array.dims, dataset.chunks, strict=True))
    return array


def _labelled(path: Path, dataset: h5py.Dataset) -> xr.DataArray:
    labels = [dim.label for dim in dataset.dims]
    named = all(labels) and len(set(labels)) == len(labels) and {"y", "x"} <= set(labels)
    array = variable(path, dataset)
    array.encoding["convention"] = plain_order(dataset.shape)
    return variable(path, dataset, labels) if named else array


def read(path: Path) -> list[xr.DataArray]:
    groups: dict[str, list[xr.DataArray]] = {}

    def visit(name: str, node: h5py.HLObject) -> None:
        if isinstance(node, h5py.Dataset) and node.size and node.dtype.kind in "biuf":
            groups.setdefault(node.parent.name, []).append(_labelled(path, node))

    with h5py.File(path) as file:
        file.visititems(visit)
    return [array for arrays in groups.values() for array in with_companions(arrays, {})]
