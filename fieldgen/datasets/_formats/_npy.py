"""NumPy's .npy: one array with axes ([sample, [channel,]] y, x). Pickled objects are never loaded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array
import numpy as np
import xarray as xr

from fieldgen.datasets._canonical import positional_dims


@dataclass(frozen=True)
class _Mapped:
    """Maps the file anew for each read, so that neither memory nor a pickled task ever holds all of it."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype
    ndim: int

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.load(self.path, mmap_mode="r")[key].astype(self.dtype)


def matches(path: Path, head: bytes) -> bool:
    return head.startswith(b"\x93NUMPY")


def read(path: Path) -> list[xr.DataArray]:
    array = np.load(path, mmap_mode="r")
    dims = positional_dims(array.shape, str(path))
    mapped = _Mapped(path.resolve(), array.shape, array.dtype.newbyteorder("="), array.ndim)
    chunks = tuple("16 MiB" if dim == "sample" else -1 for dim in dims)
    data = dask.array.from_array(mapped, chunks, name=False, meta=np.empty((0,) * array.ndim, mapped.dtype))
    return [xr.DataArray(data, dims=dims, name="fields")]
