"""Refuse Zarr arrays whose reading would run code."""

import json
from pathlib import Path
from typing import Any

from fieldgen.core.errors import FieldgenError


def refuse_pickle(metadata: Any, shown: object) -> None:
    """Raise an error if Zarr metadata, of format 2 or 3, names the pickle codec at any depth."""
    if isinstance(metadata, list):
        for part in metadata:
            refuse_pickle(part, shown)
    elif isinstance(metadata, dict):
        if any(metadata.get(key) in ("pickle", "numcodecs.pickle") for key in ("id", "name")):
            raise FieldgenError(
                f"{shown} is stored with the pickle codec, and reading it could run any code. Ask its "
                "maker for a copy without that codec."
            )
        refuse_pickle([part for key, part in metadata.items() if key != "attributes"], shown)


def refuse_pickled_arrays(folder: Path) -> None:
    """Raise an error if the Zarr array in this folder, or one at any depth of its group, names that codec."""
    for file in (folder / ".zarray", folder / "zarr.json"):
        if file.exists():
            refuse_pickle(json.loads(file.read_bytes()), folder)
    if not (folder / ".zarray").exists():
        for file in [*folder.glob("*/.zarray"), *folder.glob("*/.zgroup"), *folder.glob("*/zarr.json")]:
            refuse_pickled_arrays(file.parent)
