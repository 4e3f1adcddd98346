"""NetCDF, classic or HDF5-based. Each file is unpacked with its own scale and offset."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xarray as xr

from fieldgen.datasets.reading.credit import credited
from fieldgen.datasets.reading.formats._companions import variables_with_parameters
from fieldgen.datasets.reading.formats._hdf5 import has_layout
from fieldgen.datasets.reading.formats.lazy import guarded

# What the library puts in masked and unwritten cells of a variable that declares no fill value.
_DEFAULT_FILL = 9.969209968386869e36


def matches(path: Path, head: bytes) -> bool:
    return head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05")) or has_layout(path, head, _is_netcdf4)


def _is_netcdf4(file: h5py.File) -> bool:
    """Old files have no mark of their own, but every axis of their variables has a dimension scale."""
    grids = [node for node in file.values() if isinstance(node, h5py.Dataset) and node.ndim > 1]
    return "_NCProperties" in file.attrs or (bool(grids) and all(len(dim) for n in grids for dim in n.dims))


def read(path: Path) -> list[xr.DataArray]:
    options: dict[str, Any] = {"engine": "netcdf4", "cache": False, "decode_timedelta": False}
    try:
        dataset = xr.open_dataset(path, **options)
    except ValueError:  # Times in "seconds since start", say, are no dates.
        dataset = xr.open_dataset(path, decode_times=False, **options)
    _check_whole(path, dataset)
    return [guarded(path, array, _DEFAULT_FILL) for array in variables_with_parameters(credited(dataset))]


def _check_whole(path: Path, dataset: xr.Dataset) -> None:
    """The library reads zeros, with no error, beyond the end of a classic file that was cut short."""
    with path.open("rb") as file:
        if file.read(3) != b"CDF":
            return
    numeric = (item for item in dataset.variables.values() if item.dtype.kind not in "SU")
    needed = sum(item.size * np.dtype(item.encoding.get("dtype", "S1")).itemsize for item in numeric)
    if path.stat().st_size < needed:
        raise OSError(f"it has {path.stat().st_size} bytes, and its variables need {needed}")
