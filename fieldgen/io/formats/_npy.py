"""NumPy's .npy: one array, with unnamed axes. Pickled objects are never loaded."""

from pathlib import Path

import numpy as np
import xarray as xr

from fieldgen.io.formats.lazy import Key, on_disk
from fieldgen.io.formats.unnamed import own_order

_VALUES_A_MAP = 2**24


def matches(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def take(path: Path, key: Key) -> np.ndarray:
    """Copy part of the array. The file is mapped a run at a time, since mapped pages count as memory."""
    array = np.load(path, mmap_mode="r")
    axis = array.ndim - 1 if np.isfortran(array) else 0
    if array.size <= _VALUES_A_MAP or not isinstance(along := key[axis], slice):
        return array[key]
    wanted, step = range(array.shape[axis])[along], max(1, _VALUES_A_MAP * array.shape[axis] // array.size)
    runs = [wanted[start : start + step] for start in range(0, len(wanted), step)]
    keys = [(*key[:axis], slice(run.start, run.stop, run.step), *key[axis + 1 :]) for run in runs] or [key]
    return np.concatenate([np.load(path, mmap_mode="r")[each].copy() for each in keys], -1 if axis else 0)


def read(path: Path) -> list[xr.DataArray]:
    mapped = np.load(path, mmap_mode="r")
    array = on_disk(path, take, "fields", mapped.shape, mapped.dtype)
    array.encoding["convention"] = own_order(array.shape)
    return [array]
