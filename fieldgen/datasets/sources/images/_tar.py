"""Read a tar archive, gzipped or not, as a stream. No name in it is ever used as a path to write at."""

import gzip
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from fieldgen.core.errors import FieldgenError
from fieldgen.io.formats.lazy import unreadable

_LARGEST_MEMBER_BYTES = 2**25
_MOST_MEMBERS = 500_000
# JPEG files hardly compress, so a true archive is about as large as what is in it.
_MOST_EXPANSION = 10


class _Limited:
    """A stream that refuses to go on past a number of bytes, whatever the headers in it say."""

    def __init__(self, stream: IO[bytes] | gzip.GzipFile, path: Path) -> None:
        self._stream, self._path = stream, path
        self._left = _MOST_EXPANSION * path.stat().st_size + _LARGEST_MEMBER_BYTES

    def read(self, size: int) -> bytes:
        block = self._stream.read(size)
        self._left -= len(block)
        if self._left < 0:
            raise _refusal(self._path, f"expands to over {_MOST_EXPANSION} times its size")
        return block


def _refusal(path: Path, fault: str) -> FieldgenError:
    return FieldgenError(f"{path} {fault}, so it is not read. Check that it is the right archive.")


def members(path: Path, wanted: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """The names and contents of the wanted files, in the archive's order."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if zipped else path.open("rb") as stream:
            limited = _Limited(stream, path)
            with tarfile.open(fileobj=limited, mode="r|", bufsize=2**16) as archive:  # type: ignore[call-overload]
                for count, member in enumerate(archive):
                    name = _check(path, member, count)
                    if member.isfile() and wanted(name):
                        yield name, archive.extractfile(member).read()
            while limited.read(2**16):  # gzip checks its sum at the very end.
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise unreadable(f"the archive {path}", error) from error


def _check(path: Path, member: tarfile.TarInfo, count: int) -> str:
    name = PurePosixPath(member.name)
    if name.is_absolute() or ".." in name.parts or not (member.isfile() or member.isdir()):
        raise _refusal(path, f"has the member {member.name!r}, which is a link or lies outside its folder")
    if member.size > _LARGEST_MEMBER_BYTES:
        raise _refusal(path, f"has the member {member.name!r} of {member.size / 1e6:.0f} MB")
    if count > _MOST_MEMBERS:
        raise _refusal(path, f"has over {_MOST_MEMBERS:,} members")
    return str(name)
