"""Find the files that a user names, and tell when they have changed."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.core.paths import PathLike, local_path

Paths = PathLike | Iterable[PathLike]


def naturally(name: object) -> tuple[list[Any], str]:
    """A key that sorts run2 before run10, and t0.25 before t0.5."""
    parts = re.split(r"(\d+(?:\.\d+)?)", str(name))
    return [Decimal(part) if index % 2 else part for index, part in enumerate(parts)], str(name)


def expand(paths: Paths) -> list[Path]:
    """The files and folders that some paths and globs name, in order. None is there twice, or in another."""
    found: dict[Path, Path] = {}
    for given in [paths] if isinstance(paths, str | os.PathLike) else paths:
        found |= {match.resolve(): match for match in _matches(local_path(given))}
    if not found:
        raise FieldgenError("No file was given. Name at least one.")
    return [path for real, path in found.items() if found.keys().isdisjoint(real.parents)]


def _matches(path: Path) -> list[Path]:
    """As much of a path as exists is taken literally, so `runs [old]/*.h5` has one wildcard."""
    if path.exists():
        return [path]
    folder = next(parent for parent in path.parents if parent.exists())
    rest = str(path.relative_to(folder))
    is_store = (folder / ".zgroup").exists()
    tasks = {unquote(entry.name): entry for entry in folder.iterdir() if entry.is_dir()} if is_store else {}
    if rest in tasks:
        return [tasks[rest]]
    if matches := glob.glob(rest, root_dir=folder, recursive=True):  # noqa: PTH207
        return [folder / match for match in sorted(matches, key=naturally)]
    if tasks:
        raise unknown("task", rest, sorted(tasks, key=naturally))
    fault = "matches no file" if glob.has_magic(rest) else "does not exist"
    raise FieldgenError(f"{path} {fault}. Check the path.")


def fingerprints(files: Sequence[Path]) -> dict[str, Any]:
    """JSON data that changes when the files do."""
    return {"files": [_fingerprint(file) for file in files]}


def _fingerprint(path: Path) -> dict[str, Any]:
    statuses = [file.stat() for file in (path.rglob("*") if path.is_dir() else [path]) if file.is_file()]
    return {
        "name": path.name,
        "bytes": sum(status.st_size for status in statuses),
        "modified": max(status.st_mtime_ns for status in statuses),
    }
