"""Write outputs so that nothing is overwritten unasked and nothing half-written looks finished."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fieldgen._errors import FieldgenError

PathLike = str | os.PathLike[str]

# A folder is replaced only if one of these files shows that it is of the kind that is to be written.
_MARKERS = {
    "Zarr store": (".zgroup", "zarr.json"),
    "run": ("run.json", "checkpoint.safetensors"),
    "report": ("scores.csv",),
}


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def check_free(path: Path, overwrite: bool, kind: str = "Zarr store") -> None:
    """Refuse a path that is taken, unless the user asked to replace it. An empty folder is free."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not overwrite:
        raise FieldgenError(f"{path} already exists. Choose another path, or pass --overwrite to replace it.")
    if path.is_dir() and not any((path / marker).exists() for marker in _MARKERS[kind]):
        raise FieldgenError(f"{path} is a folder but no {kind}, so it is not replaced. Choose another path.")


def beside(path: Path, suffix: str) -> Path:
    """The path of a companion of `path`, in the same folder."""
    path = path.resolve()
    return path.with_name(f"{path.name}.{suffix}")


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Hold a lock on an output. The system frees it when the process ends, however it ends."""
    lock_path = beside(path, "lock")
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
        lock_path.unlink(missing_ok=True)
        lock.release()


def publish(finished: Path, path: Path) -> None:
    """Move a finished file or folder to `path`. What was there goes only once the new one is in place."""
    path = path.resolve()
    replaced = beside(path, "replaced")
    if path.is_dir() or (path.exists() and finished.is_dir()):
        remove(replaced)
        path.rename(replaced)
    finished.replace(path)
    remove(replaced)


@contextmanager
def new_output(path: PathLike, overwrite: bool = False, kind: str = "Zarr store") -> Iterator[Path]:
    """Yield a temporary path to write a file or folder at, and move it to `path` on success."""
    path = Path(path)
    with sole_writer(path):
        check_free(path, overwrite, kind)
        partial = beside(path, "partial")
        remove(partial)
        try:
            yield partial
            publish(partial, path)
        finally:
            remove(partial)
