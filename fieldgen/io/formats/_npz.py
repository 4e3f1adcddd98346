"""NumPy's .npz: a zip of named arrays. It is unpacked, so that each can be read in parts."""

import zipfile
from pathlib import Path

import xarray as xr

from fieldgen.io.formats import _archive, _npy
from fieldgen.io.formats._companions import with_companions
from fieldgen.io.formats.unnamed import plain_order


def matches(path: Path, head: bytes) -> bool:
    if not head.startswith(b"PK\x03\x04") or path.suffix.lower() == ".zip" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return all(name.endswith(".npy") for name in archive.namelist())


def _is_pickled(member: Path) -> bool:
    with member.open("rb") as file:
        return b"'|O'" in file.readline()


def read(path: Path) -> list[xr.DataArray]:
    members = [member for member in sorted(_archive.unpack(path).rglob("*.npy")) if not _is_pickled(member)]
    arrays = [_npy.read(member)[0].rename(member.stem) for member in members]
    for array in arrays:
        array.encoding["convention"] = plain_order(array.shape)
    return with_companions(arrays, {})
