"""NumPy's .npy: one array, with unnamed axes. Pickled objects are never loaded."""

import math
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.lib import format as npy

from fieldgen.io.formats.lazy import Key, on_disk
from fieldgen.io.formats.unnamed import own_order

_VALUES_A_MAP = 2**24


def matches(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def _header(path: Path) -> tuple[tuple[int, ...], bool, np.dtype, int]:
    """The shape, whether the order is Fortran's, the type, and where the values start."""
    with path.open("rb") as file:
        is_first = npy.read_magic(file) == (1, 0)
        shape, is_fortran, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            file
        )
        start = file.tell()
    if dtype.hasobject:
        raise ValueError("it holds Python objects")
    if (size := path.stat().st_size) < (needed := start + math.prod(shape) * dtype.itemsize):
        raise OSError(f"it has {size} bytes, and its array needs {needed}")
    return shape, is_fortran, dtype, start


def take(path: Path, key: Key) -> np.ndarray:
    """Copy part of the array. Only a run of rows is mapped at a time, since a map counts as memory."""
    shape, is_fortran, dtype, start = _header(path)
    if math.prod(shape) <= _VALUES_A_MAP:
        return np.load(path, mmap_mode="r")[key]
    (count, *row), (along, *within) = (shape[::-1], key[::-1]) if is_fortran else (shape, key)
    rows = range(count)[along if isinstance(along, slice) else slice(along, along + 1 or None)]
    values = np.empty((len(rows), *np.broadcast_to(0, row)[*within].shape), dtype)
    step = max(1, _VALUES_A_MAP // (math.prod(row) * rows.step))
    for first in range(0, len(rows), step):
        run = rows[first : first + step]
        offset = start + run[0] * math.prod(row) * dtype.itemsize
        mapped = np.memmap(path, dtype, "r", offset, (run[-1] - run[0] + 1, *row))
        values[first : first + step] = mapped[:: run.step, *within]
    values = values if isinstance(along, slice) else values[0]
    return values.T if is_fortran else values


def read(path: Path) -> list[xr.DataArray]:
    shape, _, dtype, _ = _header(path)
    array = on_disk(path, take, "fields", shape, dtype)
    array.encoding["convention"] = own_order(shape)
    return [array]
