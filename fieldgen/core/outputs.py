"""The one rule for outputs, which every writer follows through an `Output`.

A command removes only what fieldgen wrote, never an input or anything that holds one, and it advises
--overwrite only where that would then be allowed. A single file bears no sure mark of its writer, so one
that the user names as the output is replaced on request. Nothing half-written looks finished.
"""

import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import permutations
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from fieldgen.core.errors import FieldgenError
from fieldgen.core.paths import PathLike, local_path

Kind = Literal["file", "family", "run", "report"]
"""What is to be written. A `file` may also be a Zarr store of samples."""


class _Folder(NamedTuple):
    """How to know a folder that fieldgen wrote."""

    name: str
    marked_file: str
    mark: bytes
    """A pattern that the marked file holds."""
    own_files: str
    """A pattern for the relative path of every file that may be in it."""


_ZARR_FILES = r"\.scratch/.*|(.*/)?\.(z(group|attrs|array|metadata)(\..*partial)?|manifest)|.*/\d+(\.\d+)*"
_FOLDERS: dict[Kind, _Folder] = {
    "file": _Folder("Zarr store of samples", ".zattrs", rb'"(Denoised by )?fieldgen \d', _ZARR_FILES),
    "family": _Folder("family", ".zattrs", rb'"fieldgen-family"', _ZARR_FILES),
    # A run is replaced file by file, so the user's own files in it are safe.
    "run": _Folder("run", "run.json", rb'"fieldgen-run"', r".*"),
    "report": _Folder("report", "report.html", rb"fieldgen", r"scores\.csv|report\.html|overview\.png"),
}
_LITTER = re.compile(r"\.DS_Store|Thumbs\.db|.*\.fieldgen-partial")


class Output:
    """Where a result goes, and what it may replace. Make it at the public entry, and pass only it on.

    Making one raises if the path cannot be used, so that this is known before the work. `inputs` are the
    paths that the command reads. With `resume`, fieldgen's own work may be at `path`, to be continued.
    """

    def __init__(
        self,
        path: PathLike,
        kind: Kind = "file",
        overwrite: bool = False,
        inputs: Iterable[PathLike | None] = (),
        *,
        resume: bool = False,
    ) -> None:
        self.path, self.kind, self.overwrite, self.resume = local_path(path), kind, overwrite, resume
        self.protect(inputs)
        self.check()

    def protect(self, inputs: Iterable[PathLike | None]) -> None:
        """Refuse to replace these, or to write into them. It serves for inputs that are found later."""
        for source in filter(None, inputs):
            _check_apart(self.path, self.kind, Path(source).expanduser())

    def check(self) -> None:
        """Refuse to replace what fieldgen did not write, or anything unasked."""
        path, kind = self.path, self.kind
        if kind == "family":
            _check_unfinished_family(self.unfinished)
        if _is_vacant(path):
            return
        if path.is_dir() or kind != "file":
            if not _was_written_as(kind, path):
                raise FieldgenError(
                    f"{path} is a {'folder' if path.is_dir() else 'file'} but no {_FOLDERS[kind].name} that "
                    "fieldgen wrote, so it is not replaced. Choose another path."
                )
            _check_holds_nothing_else(path, kind)
        if not (self.overwrite or self.resume):
            raise FieldgenError(
                f"{path} already exists. Choose another path, or pass --overwrite to replace it."
            )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a temporary path for a file or folder, which is published if the block succeeds."""
        with self.locked():
            partial = beside(self.path, "fieldgen-partial")
            remove(partial)
            try:
                yield partial
                self.publish(partial)
            finally:
                remove(partial)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only process that writes this output."""
        with sole_writer(self.path):
            self.check()
            yield

    @property
    def unfinished(self) -> Path:
        """Where a family grows until it is published. It outlasts a failure, to be resumed."""
        return beside(self.path, "partial")

    def publish(self, finished: Path) -> None:
        """Put a finished file or folder in place. An earlier output is whole until then."""
        self.check()  # The user may have put something there meanwhile.
        publish(finished, self.path)


def check_separate(*outputs: Output | Path | None) -> None:
    """Refuse the outputs of one command if one would hold another."""
    paths = [one.path if isinstance(one, Output) else one for one in outputs if one]
    for inner, outer in permutations(paths, 2):
        if inner.resolve().is_relative_to(outer.resolve()):
            raise FieldgenError(f"One of {inner} and {outer} would hold the other. Choose another path.")


def _check_apart(path: Path, kind: Kind, source: Path) -> None:
    if _lies_in(source, path):
        raise FieldgenError(f"{path} would replace the input {source}. Choose another path.")
    if _lies_in(path, source) and not _was_written_as("run", source):
        # A new file may join a plain folder of inputs. A build would take its own store for a change in them.
        is_store = any((source / name).exists() for name in (".zgroup", ".zarray", "zarr.json"))
        if is_store or kind == "family" or path.exists():
            raise FieldgenError(f"{path} lies inside the input {source}. Choose another path.")


def _lies_in(inner: Path, outer: Path) -> bool:
    """Whether `outer` is `inner` or holds it, through any link and in any letter case."""
    places = inner.resolve(), *inner.resolve().parents
    return outer.exists() and any(place.exists() and place.samefile(outer) for place in places)


def _check_unfinished_family(store: Path) -> None:
    """A family grows at PATH.partial, which is a name that a user may have taken too."""
    if not store.exists():
        return
    just_begun = store.is_dir() and all(entry.name.startswith(".z") for entry in store.iterdir())
    if not (just_begun or (store / ".scratch").is_dir() or _was_written_as("family", store)):
        raise FieldgenError(
            f"{store} is where this family would be built, and fieldgen did not write it. Move it, or "
            "choose another path."
        )
    _check_holds_nothing_else(store, "family")


def _is_vacant(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and all(_LITTER.fullmatch(one.name) for one in path.iterdir()))


def _was_written_as(kind: Kind, path: Path) -> bool:
    marked = path / _FOLDERS[kind].marked_file
    if marked.is_file() and re.search(_FOLDERS[kind].mark, marked.read_bytes()):
        return kind != "file" or not _was_written_as("family", path)
    return kind == "family" and any(path.glob("*/fields/.manifest"))


def _check_holds_nothing_else(path: Path, kind: Kind) -> None:
    folder = _FOLDERS[kind]
    for entry in path.rglob("*"):
        name = entry.relative_to(path).as_posix()
        is_known = re.fullmatch(folder.own_files, name) or _LITTER.fullmatch(entry.name)
        if not is_known and (entry.is_symlink() or not entry.is_dir()):
            raise FieldgenError(
                f"{path} holds {name}, which is no part of a {folder.name}. Move it, or choose another path."
            )


def remove(path: Path) -> None:
    """Delete a file or a folder of fieldgen's own, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def beside(path: Path, suffix: str) -> Path:
    """The path of a companion of `path`. One that is removed unchecked has `fieldgen-` in its suffix."""
    path = path.resolve()
    return path.with_name(f"{path.name}.{suffix}")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold a lock on an output. The system frees it when the process ends, however it ends."""
    lock_path = beside(path, "fieldgen-lock")
    lock_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(lock_path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise FieldgenError(
            f"Another process is writing {path}. Wait for it to end, or choose another path."
        ) from None
    try:
        yield
    finally:
        # Windows cannot unlink a file that is open, and there filelock removes it on release.
        if sys.platform != "win32":
            lock_path.unlink(missing_ok=True)
        lock.release()


def publish(finished: Path, path: Path) -> None:
    """Move a finished file or folder to `path`. What was there goes only once the new one is in place."""
    path = path.resolve()
    replaced = beside(path, "fieldgen-replaced")
    if path.is_dir() or (path.exists() and finished.is_dir()):
        remove(replaced)
        path.rename(replaced)
    finished.replace(path)
    remove(replaced)
