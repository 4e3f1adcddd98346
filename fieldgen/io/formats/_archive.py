"""Unpack a zip or a compressed file into a temporary folder, which lasts so that reading stays lazy."""

import atexit
import bz2
import gzip
import re
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path
from typing import Any

from fieldgen.core.errors import FieldgenError

_STREAMS = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open}
SIGNATURES = (b"PK\x03\x04", *_STREAMS)
_COMPRESSED_DATA = re.compile(r".*\.(np[yz]|nc4?|h(df)?5|gri?b2?|tiff?)\.(gz|bz2)", re.IGNORECASE)
_PIECE_BYTES = 2**24


def _stream_of(path: Path) -> Any:
    with path.open("rb") as file:
        return _STREAMS.get(file.read(3))


def may_hold_data(path: Path) -> bool:
    """Whether an archive in a folder is worth unpacking. Compressed logs and tables are not."""
    return _stream_of(path) is None or bool(_COMPRESSED_DATA.fullmatch(path.name))


def only_member(path: Path) -> Path | None:
    """The content of a gzip or bzip2 file, or None for a zip."""
    return None if _stream_of(path) is None else next(unpack(path).iterdir())


def temporary_folder() -> Path:
    """A new folder that is deleted when the process ends."""
    folder = tempfile.mkdtemp(prefix="fieldgen-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def check_room(path: Path, size: int) -> None:
    """Refuse to unpack `size` bytes of a file where they might fill the disk."""
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free / 2:
        raise FieldgenError(
            f"{path} unpacks to {size / 1e9:.1f} GB, over half the free space in {folder}. Set TMPDIR to a "
            "larger disk."
        )


def unpack(path: Path) -> Path:
    """The folder with the archive's members. `zipfile` keeps them inside it, and to their stated sizes."""
    status = path.stat()
    return _unpack(path.resolve(), (status.st_size, status.st_mtime_ns))


@cache
def _unpack(path: Path, version: tuple[int, int]) -> Path:
    folder = temporary_folder()
    if stream := _stream_of(path):
        with stream(path) as packed, (folder / path.stem).open("wb") as plain:
            while piece := packed.read(_PIECE_BYTES):
                check_room(path, plain.tell() + len(piece))
                plain.write(piece)
        return folder
    with zipfile.ZipFile(path) as archive:
        check_room(path, sum(member.file_size for member in archive.infolist()))
        archive.extractall(folder)
    return folder
