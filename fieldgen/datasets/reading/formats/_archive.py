"""Unpack a zip into a temporary folder, which lasts as long as the process so that reading stays lazy."""

import atexit
import shutil
import tempfile
import zipfile
from functools import cache
from pathlib import Path

from fieldgen._errors import FieldgenError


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
    with zipfile.ZipFile(path) as archive:
        check_room(path, sum(member.file_size for member in archive.infolist()))
        archive.extractall(folder)
    return folder
