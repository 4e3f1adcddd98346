"""MATLAB's .mat, v5 and v7.3, with the layout of FNO's Navier–Stokes data (Li et al. 2021).

Both versions store the first axis fastest, and HDF5 therefore shows every axis of v7.3 reversed. Here an
array always has MATLAB's order. One trajectory is scattered over the whole file, so the first read
copies the variable to a temporary .npy file in which each is in one piece.
"""

import math
import struct
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr
from filelock import FileLock

from fieldgen.io.formats import _hdf5, _npy
from fieldgen.io.formats._archive import check_room, temporary_folder
from fieldgen.io.formats._companions import with_companions
from fieldgen.io.formats.lazy import Key, not_real, on_disk
from fieldgen.io.formats.unnamed import settle

_HEADER_BYTES = 128
_SLAB_VALUES = 2**24
_SMALL = 2**16


def matches(path: Path, head: bytes) -> bool:
    return head.startswith(b"MATLAB")


def read(path: Path) -> list[xr.DataArray]:
    folder = temporary_folder()
    listing = _list_hdf5(path) if h5py.is_hdf5(path) else _list_v5(path)
    arrays = [
        on_disk(path, partial(_take, name, shape, dtype, folder / f"{index}.npy"), name, shape, dtype)
        for index, (name, shape, dtype) in enumerate(listing)
    ]
    grids = {array.name: array for array in with_companions(arrays, {})}
    for array in grids.values():
        array.encoding["convention"] = ("y", "x") if array.ndim == 2 else None
    if "u" in grids and _is_fno(grids["u"], {array.name: array.shape for array in arrays}):
        return [_vorticity(array) if name in ("u", "a") else array for name, array in grids.items()]
    return list(grids.values())


def _is_fno(u: xr.DataArray, shapes: dict) -> bool:
    expected = {"a": u.shape[:3], "t": (1, u.shape[-1])}
    found = [shapes[name] == shape for name, shape in expected.items() if name in shapes]
    return u.ndim == 4 and bool(found) and all(found)


def _vorticity(array: xr.DataArray) -> xr.DataArray:
    array = settle(array, ("trajectory", "x", "y", "time")[: array.ndim])
    array.encoding["axes"] = "by FNO's layout"
    meaning = "vorticity" if array.name == "u" else "initial vorticity"
    return array.assign_attrs(long_name=meaning, quantity="vorticity", periodic=1)


def _list_hdf5(path: Path) -> Iterator[tuple[str, tuple[int, ...], np.dtype]]:
    with h5py.File(path) as file:
        for name, node in file.items():
            numeric = isinstance(node, h5py.Dataset) and node.dtype.kind in "biuf"
            if numeric and node.attrs.get("MATLAB_class") not in (b"char", "char"):
                yield name, node.shape[::-1], node.dtype


def _list_v5(path: Path) -> Iterator[tuple[str, tuple[int, ...], np.dtype]]:
    from scipy.io import whosmat

    _check_whole(path)
    for name, shape, kind in whosmat(path, appendmat=False):
        if kind in ("single", "double", "logical") or "int" in kind:
            yield name, shape, np.dtype(bool if kind == "logical" else kind)


def _check_whole(path: Path) -> None:
    """Each variable of a v5 file starts with its length."""
    with path.open("rb") as file:
        order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
        while tag := file.read(8):
            file.seek(struct.unpack(f"{order}II", tag)[1], 1)
        if file.tell() > path.stat().st_size:
            raise OSError(f"it has {path.stat().st_size} bytes, and its variables need {file.tell()}")


def _load(name: str, path: Path) -> np.ndarray:
    from scipy.io import loadmat

    if h5py.is_hdf5(path):
        return _hdf5.take(name, path, ()).T
    values = loadmat(path, appendmat=False, variable_names=[name])[name]
    if np.iscomplexobj(values):
        raise not_real(f"{name} in {path}")
    return values


def _take(name: str, shape: tuple[int, ...], dtype: np.dtype, copy: Path, path: Path, key: Key) -> np.ndarray:
    if np.prod(shape) <= _SMALL:
        return _load(name, path)[key]
    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            check_room(path, math.prod(shape) * dtype.itemsize)
            unfinished = copy.with_suffix(".partial")
            np.lib.format.open_memmap(unfinished, "w+", dtype, (shape[0], *shape[:0:-1]))
            for place, slab in _slabs(name, path):
                np.load(unfinished, mmap_mode="r+")[:, *place] = np.moveaxis(slab, -1, 0)
            unfinished.replace(copy)
    # The copy keeps the stored order but for the first axis, so that it is written in long runs.
    part = _npy.take(copy, (key[0], *key[:0:-1]))
    return np.moveaxis(part.T, -1, 0) if isinstance(key[0], slice) else part.T


def _slabs(name: str, path: Path) -> Iterator[tuple[Key, np.ndarray]]:
    """Pieces of a variable in its stored order, each with all of the last axis."""
    with h5py.File(path) if h5py.is_hdf5(path) else nullcontext() as file:
        stored = _load(name, path).T if file is None else file[name]
        planes = max(1, _SLAB_VALUES * stored.shape[0] // stored.size)
        rows = max(1, _SLAB_VALUES * stored.shape[0] * stored.shape[1] // stored.size)
        for first in range(0, stored.shape[0], planes):
            for row in range(0, stored.shape[1], rows):
                place = (slice(first, first + planes), slice(row, row + rows))[: stored.ndim - 1]
                yield place, stored[place]
