"""NetCDF, classic or HDF5-based. Each file is unpacked with its own scale and offset."""

from pathlib import Path

import numpy as np
import xarray as xr


def matches(path: Path, head: bytes) -> bool:
    return head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"))


def read(path: Path) -> list[xr.DataArray]:
    dataset = xr.open_dataset(path, engine="netcdf4", cache=False, decode_timedelta=False)
    _check_whole(path, dataset)
    return list(dataset.data_vars.values())


def _check_whole(path: Path, dataset: xr.Dataset) -> None:
    """The library reads zeros, with no error, beyond the end of a classic file that was cut short."""
    with path.open("rb") as file:
        if file.read(3) != b"CDF":
            return
    numeric = (item for item in dataset.variables.values() if item.dtype.kind not in "SU")
    needed = sum(item.size * np.dtype(item.encoding.get("dtype", "S1")).itemsize for item in numeric)
    if path.stat().st_size < needed:
        raise OSError(f"it has {path.stat().st_size} bytes, and its variables need {needed}")
