"""PDEBench's 2-D and 3-D layouts (Takamoto et al. 2022), told apart by their keys.

All store x before y, except diffusion-reaction, which alone has two channels in numbered groups.
The compressible test cases, such as KH_M01_dk1_Re1e3.hdf5, hold one run each, and so no trajectory axis.
"""

import re
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import xarray as xr

from fieldgen.io.formats import _hdf5
from fieldgen.io.formats.lazy import Key, on_disk

_MOVING = ("trajectory", "time", "x", "y")
_FLAT_COORDINATES = {
    "x": "x-coordinate",
    "y": "y-coordinate",
    "level": "z-coordinate",
    "time": "t-coordinate",
}
_IN_NAME = {
    "mach": "M",
    "viscosity": "Eta",
    "bulk_viscosity": "Zeta",
    "beta": "beta",
    "reynolds": "Re",
    "wavenumber": "dk",
}
# Words in the name of a compressible case that say whether its grid wraps round in both directions.
_PERIODIC = {"periodic": 1, "OTVortex": 1, "trans": 0, "shock": 0, "KH": 0}


def _rank(file: h5py.Group, name: str) -> int:
    return getattr(file.get(name), "ndim", 0)


def _layout(file: h5py.File) -> str | None:
    if _rank(file, "x-coordinate") and _rank(file, "t-coordinate") and not {"y-coordinate", "Vy"} & set(file):
        return "line" if {"tensor", "Vx"} & set(file) else None
    ranks = (3, 4, 5) if "x-coordinate" in file else (4, 5)
    if all(_rank(file, name) in ranks for name in ("density", "pressure", "Vx", "Vy")):
        return "compressible"
    if _rank(file, "velocity") == _rank(file, "particles") == 5:
        return "incompressible"
    if _rank(file, "tensor") == 4 and _rank(file, "nu") == 3:
        return "darcy"
    first = next(iter(file), "")
    return "groups" if first.isdigit() and _rank(file, f"{first}/data") == 4 else None


def matches(path: Path, head: bytes) -> bool:
    return _hdf5.has_layout(path, head, _layout)


def read(path: Path) -> list[xr.DataArray]:
    with h5py.File(path) as file:
        arrays = _READERS[str(_layout(file))](path, file)
    for array in arrays:
        array.encoding["parameters"] = {**_parameters(path.stem), **array.encoding.get("parameters", {})}
    return arrays


def _parameters(stem: str) -> dict[str, float]:
    """A number that starts with a zero may lack its point: M01 is Mach 0.1."""
    number = r"(\d+\.?\d*(e[-+]?\d+)?)"
    found = {name: re.search(rf"_{mark}{number}(_|\W|$)", stem) for name, mark in _IN_NAME.items()}
    return {name: float(re.sub(r"^0(?=\d+$)", "0.", match[1])) for name, match in found.items() if match}


def _located(array: xr.DataArray, group: h5py.Group, names: dict[str, str]) -> xr.DataArray:
    """Add the coordinates that the file has. That of time may have one entry too many."""
    for dim, name in names.items():
        if dim in array.dims and _rank(group, name) == 1 and len(group[name]) - array.sizes[dim] in (0, 1):
            array = array.assign_coords({dim: group[name][: array.sizes[dim]]})
    return array


def _with_components(array: xr.DataArray, suffixes: str) -> xr.DataArray:
    if array.sizes["channel"] == 1:
        return array.squeeze("channel")
    return array.assign_coords(channel=[f"{array.name}_{end}" for end in suffixes[: array.sizes["channel"]]])


def _compressible(path: Path, file: h5py.File) -> list[xr.DataArray]:
    shape = file["density"].shape
    has_depth = file["z-coordinate"].size > 1 if "z-coordinate" in file else "Vz" in file
    has_level = len(shape) == 5 or (len(shape) == 4 and (has_depth or shape[-1] == 1))
    dims = (*_MOVING, *["level"] * has_level)[-len(shape) :]
    names = [name for name in ("density", "pressure", "Vx", "Vy", "Vz") if name in file]
    arrays = [_hdf5.variable(path, file[name], dims) for name in names]
    arrays = [array.squeeze("level") if array.sizes.get("level") == 1 else array for array in arrays]
    known = next(({"periodic": _PERIODIC[word]} for word in path.stem.split("_") if word in _PERIODIC), {})
    return [_located(array, file, _FLAT_COORDINATES).assign_attrs(known) for array in arrays]


def _line(path: Path, file: h5py.File) -> list[xr.DataArray]:
    """A 1-D run is (time, x), which is a field only if the user says so."""
    arrays = [_hdf5.variable(path, file[name]) for name in file if _rank(file, name) > 1]
    for array in arrays:
        axes = ",".join(("sample", "y", "x")[-array.ndim :])
        array.encoding["example"] = f"{axes}, if time is to serve as y, for these runs are 1-D"
    return arrays


def _incompressible(path: Path, file: h5py.File) -> list[xr.DataArray]:
    arrays = [_hdf5.variable(path, file[name], (*_MOVING, "channel")) for name in ("velocity", "particles")]
    if _rank(file, "t") == 2:
        arrays = [array.assign_coords(time=file["t"][0]) for array in arrays]
    if "force" in file:
        arrays.append(_hdf5.variable(path, file["force"], ("trajectory", "x", "y", "channel")))
    return [_with_components(array, "xy").assign_attrs(periodic=0) for array in arrays]


def _darcy(path: Path, file: h5py.File) -> list[xr.DataArray]:
    solution = _hdf5.variable(path, file["tensor"], _MOVING).squeeze("time")
    coefficient = _hdf5.variable(path, file["nu"], ("trajectory", "x", "y"))
    return [
        _located(array, file, _FLAT_COORDINATES).assign_attrs(long_name=meaning, periodic=0)
        for meaning, array in {"solution": solution, "permeability coefficient": coefficient}.items()
    ]


def _take_groups(names: tuple[str, ...], path: Path, key: Key) -> np.ndarray:
    first, rest = key[0], key[1:]
    with h5py.File(path) as file:
        if isinstance(first, slice):
            return np.array([file[name]["data"][rest] for name in names[first]])
        return file[names[first]]["data"][rest]


def _groups(path: Path, file: h5py.File) -> list[xr.DataArray]:
    names = tuple(sorted(filter(str.isdigit, file), key=int))
    first = file[names[0]]
    for name in names:
        if file[name]["data"].shape != first["data"].shape:
            raise ValueError(f"group {name} has shape {file[name]['data'].shape}, not {first['data'].shape}")
    shape = (len(names), *first["data"].shape)
    dims = ("trajectory", "time", *("yx" if shape[-1] == 2 else "xy"), "channel")
    array = on_disk(path, partial(_take_groups, names), "data", shape, first["data"].dtype, dims)
    array = _located(array, first, {"x": "grid/x", "y": "grid/y", "time": "grid/t"})
    array = array.assign_coords(trajectory=[int(name) for name in names])
    return [_with_components(array, "0123456789").assign_attrs(periodic=0)]


_READERS = {
    "line": _line,
    "compressible": _compressible,
    "incompressible": _incompressible,
    "darcy": _darcy,
    "groups": _groups,
}
