"""Recognise a file by its content, and list the arrays in it.

A format is a module with two functions, and an entry in `FORMATS` (or a call of `register`):

    matches(path, head) -> bool     `head` is the file's first bytes, and is empty for a folder
    read(path) -> list[DataArray]   named and lazy, with whatever axes the file has

`lazy.on_disk` makes such an array, and `unnamed` says what to do where the file does not name its axes.
"""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.io.formats import (
    _archive,
    _geotiff,
    _grib,
    _hdf5,
    _matlab,
    _netcdf,
    _npy,
    _npz,
    _odim,
    _pdebench,
    _torch,
    _well,
    pictures,
    zarr,
)
from fieldgen.io.formats.lazy import not_real, unreadable
from fieldgen.io.paths import naturally

# The first that matches is used.
FORMATS: dict[str, Any] = {
    "NumPy": _npy,
    "NumPy .npz": _npz,
    "PyTorch": _torch,
    "MATLAB": _matlab,
    "ODIM radar": _odim,
    "NetCDF": _netcdf,
    "The Well": _well,
    "PDEBench": _pdebench,
    "HDF5": _hdf5,
    "Zarr": zarr,
    "GeoTIFF": _geotiff,
    "picture": pictures,
    "GRIB": _grib,
}
_DATA_SUFFIX = re.compile(r"\.(np[yz]|pt|mat|nc4?|h(df)?5|gri?b2?|png|jpe?g|tiff?)", re.IGNORECASE)
_HEAD_BYTES = 1024
# Files that are sound but of no format above, by their first bytes.
_NOT_READ = {
    rb"\x80": ("a pickle, and loading one could run code", "Save its arrays as .npz"),
    rb"\x0e\x03\x13\x01": ("HDF4, which is not read", "Convert it with h4tonccf or gdal_translate"),
    rb".{0,80}BUFR": ("BUFR, which holds observations and is not read", "Put them on a grid, as NetCDF"),
    rb"\x00\x00\x01\x00.{256}\x00\x00\x01\x00": (
        "Met Office PP, which is not read",
        "Save it as NetCDF with Iris",
    ),
    rb".{257}ustar": ("a tar archive", "Unpack it, and name the folder"),
    rb"# vtk|.{0,80}<VTKFile": ("VTK, which is not read", "Save its arrays as .npy, with PyVista for one"),
    rb"version https://git-lfs": ("a Git LFS pointer, and not the data", "Fetch them with `git lfs pull`"),
    rb"(?i)\s*<(!doctype html|html)": ("a web page, such as a failed download leaves", "Download it again"),
    rb"[^\x00-\x08\x0e-\x1f]+\Z": (
        "text, which is not read",
        "Convert a table of numbers with numpy.save('fields.npy', numpy.loadtxt(FILE, delimiter=','))",
    ),
}


def register(
    name: str, matches: Callable[[Path, bytes], bool], read: Callable[[Path], list[xr.DataArray]]
) -> None:
    """Add a format. It is tried before the others, so it may be a layout of HDF5 or NetCDF."""
    others = {other: reader for other, reader in FORMATS.items() if other != name}
    FORMATS.clear()
    FORMATS.update({name: SimpleNamespace(matches=matches, read=read), **others})


def _head(path: Path) -> bytes:
    if path.is_dir():
        return b""
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def format_of(path: Path) -> str | None:
    """The name of a path's format, "zip" for an archive or a compressed file, or None."""
    head = _head(path)
    zipped = head.startswith(_archive.SIGNATURES)
    matching = (name for name, module in FORMATS.items() if module.matches(path, head))
    return next(matching, "zip" if zipped else None)


def read(path: Path, label: str | None = None) -> list[xr.DataArray]:
    """Every array in a file, a zip or a folder. Its encoding has the file's `format`, and its `source`."""
    shown = label or str(path)
    try:
        kind = format_of(path)
        if kind == "zip" and (member := _archive.only_member(path)):
            if format_of(member) == "zip":
                raise FieldgenError(f"{shown} is an archive inside another. Unpack it first.")
            return read(member, shown)
        if kind == "zip":
            return _read_folder(_archive.unpack(path), shown, skipped=(None, "zip"))
        if kind is None and path.is_dir():
            return _read_folder(path, shown, skipped=(None,))
        if kind is None:
            raise _unknown_format(path, shown)
        arrays = FORMATS[kind].read(path)
    except FieldgenError:
        raise
    except Exception as error:  # Each library has exceptions of its own for a damaged file.
        raise unreadable(shown, error) from error
    if (grids := [array for array in arrays if array.ndim > 1]) and all(a.dtype.kind == "c" for a in grids):
        raise not_real(shown)
    return _from(shown, kind, arrays)


def _unknown_format(path: Path, shown: str) -> FieldgenError:
    head = _head(path)
    for signature, (what, remedy) in _NOT_READ.items():
        if re.match(signature, head, re.DOTALL):
            return FieldgenError(f"{shown} is {what}. {remedy}.")
    fault = f"is none of {', '.join(FORMATS)} or zip" if head else "is empty"
    return FieldgenError(
        f"{shown} {fault}. Check that it is the right file, or convert it to NetCDF or .npy."
    )


def _from(source: str, kind: str, arrays: list[xr.DataArray]) -> list[xr.DataArray]:
    for array in arrays:
        array.encoding |= {"source": source, "format": kind}
    return arrays


def _is_spoilt(entry: Path) -> bool:
    """Whether a file that would be passed over is named like data, and so has to be reported."""
    return entry.is_file() and bool(_DATA_SUFFIX.fullmatch(entry.suffix)) and not zipfile.is_zipfile(entry)


def _read_folder(folder: Path, shown: str, skipped: tuple[str | None, ...]) -> list[xr.DataArray]:
    """Pictures count only where there is nothing else, since a folder of data often has plots in it."""
    if format_of(folder):
        return read(folder, shown)
    arrays, images = [], []
    for entry in sorted(folder.iterdir(), key=naturally):
        if entry.name.startswith((".", "__MACOSX")):
            continue
        kind = format_of(entry)
        if kind == "picture":
            images.append(entry)
        elif kind == "zip" and not _archive.may_hold_data(entry):
            continue
        elif kind not in skipped or _is_spoilt(entry):
            arrays += read(entry, f"{shown}/{entry.name}")
        elif entry.is_dir() and not entry.is_symlink():
            arrays += _read_folder(entry, f"{shown}/{entry.name}", skipped)
    data = [array for array in arrays if array.encoding["format"] != "picture"]
    return data or arrays + (_from(shown, "picture", pictures.read_together(images)) if images else [])
