"""NetCDF, classic or HDF5-based, with its groups. Each file is unpacked with its own scale and offset."""

from pathlib import Path

import h5py
import xarray as xr

from fieldgen.io.formats._cf import UNDECODED, variables_of_groups
from fieldgen.io.formats._hdf5 import has_layout


def matches(path: Path, head: bytes) -> bool:
    return head.startswith((b"CDF\x01", b"CDF\x02", b"CDF\x05")) or has_layout(path, head, _is_netcdf4)


def _is_netcdf4(file: h5py.File) -> bool:
    """Old files have no mark of their own, but every axis of their variables has a dimension scale."""
    grids = [node for node in file.values() if isinstance(node, h5py.Dataset) and node.ndim > 1]
    return "_NCProperties" in file.attrs or (bool(grids) and all(len(dim) for n in grids for dim in n.dims))


def read(path: Path) -> list[xr.DataArray]:
    groups = xr.open_groups(path, engine="netcdf4", cache=False, **UNDECODED)
    _check_whole(path, groups["/"])
    return variables_of_groups(path, groups, default_fills=True)


def _check_whole(path: Path, dataset: xr.Dataset) -> None:
    """The library reads zeros, with no error, beyond the end of a classic file that was cut short."""
    with path.open("rb") as file:
        if file.read(3) != b"CDF":
            return
    numeric = (item for item in dataset.variables.values() if item.dtype.kind not in "SU")
    needed = sum(item.size * item.dtype.itemsize for item in numeric)
    if path.stat().st_size < needed:
        raise OSError(f"it has {path.stat().st_size} bytes, and its variables need {needed}")
