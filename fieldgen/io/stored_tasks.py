"""Know a family's Zarr store and its tasks by their marks, and tell whether a task is whole."""

import itertools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fieldgen.core.errors import FieldgenError

FORMAT = "fieldgen-family"
FORMAT_VERSION = 2
MANIFEST = "fields/.manifest"
"""Lists a task's metadata files and its coordinates' chunks. Zarr ignores it, as it lies among chunks."""
DAMAGED = "The store is damaged: restore it, or build it again."


def is_family(path: Path) -> bool:
    """Whether a path is the root of a family."""
    return _attrs(path).get("format") == FORMAT


def is_task(path: Path) -> bool:
    """Whether a path is a task of a family, whole or damaged."""
    path = path.resolve()
    return (path / MANIFEST).exists() or (
        is_family(path.parent) and path.name in _attrs(path.parent)["tasks"]
    )


def refuse_newer(path: Path, attrs: Mapping[str, Any]) -> None:
    """Refuse a family or a task, with these attributes, that a later fieldgen wrote."""
    if attrs["format_version"] > FORMAT_VERSION:
        raise FieldgenError(
            f"{path} has family format version {attrs['format_version']}, and this fieldgen reads up "
            f"to version {FORMAT_VERSION}. Upgrade fieldgen."
        )


def check_whole(task: Path) -> None:
    """Refuse a task that has lost a file, since Zarr would read a lost chunk as zeros or NaN."""
    try:
        manifest, array = task / MANIFEST, json.loads((task / "fields/.zarray").read_bytes())
        listed = manifest.read_text("utf-8") if manifest.exists() else ""  # A copy by xarray has none.
        counts = (math.ceil(size / step) for size, step in zip(array["shape"], array["chunks"], strict=True))
        chunks = (".".join(map(str, place)) for place in itertools.product(*map(range, counts)))
        present = {file.name for file in (task / "fields").iterdir()}
        lost = [name for name in listed.splitlines() if not (task / name).exists()]
        if lost := lost + [f"fields/{name}" for name in chunks if name not in present]:
            raise ValueError(f"it has lost {lost[0]}")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise FieldgenError(f"{task} cannot be read ({error}). {DAMAGED}") from error


def _attrs(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / ".zattrs").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
