"""Group fields into tasks: by file, by folder, or by the values of attributes or coordinates."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.fields.orientation import take
from fieldgen.io.paths import naturally
from fieldgen.io.variables import numeric_parameters

Select = Callable[[Sequence[xr.DataArray]], xr.DataArray]

BY_PATH = (("file",), ("folder",))


@dataclass(frozen=True)
class Group:
    """The fields of one task, and the values that they share."""

    name: str
    fields: xr.DataArray
    parameters: dict[str, Any]


def group_fields(arrays: Sequence[xr.DataArray], keys: tuple[str, ...], select: Select) -> list[Group]:
    """`select` opens some of the arrays as fields. Groups by value come in the order of their values."""
    if keys in BY_PATH:
        return _by_path(arrays, keys[0], select)
    attributes = [key for key in keys if any(key in _parameters(array) for array in arrays)]
    buckets: dict[tuple, list[xr.DataArray]] = {}
    for array in arrays:
        buckets.setdefault(tuple(_attribute(array, key) for key in attributes), []).append(array)
    groups = []
    for values, members in buckets.items():
        for labels, fields in _by_coordinates(
            select(members), [k for k in keys if k not in attributes], members
        ):
            labels |= dict(zip(attributes, values, strict=True))
            name = "_".join(f"{key}_{_text(labels[key])}" for key in keys)
            groups.append(Group(name, fields, _shared(members) | labels))
    return sorted(groups, key=lambda group: [_order(group.parameters[key]) for key in keys])


def _parameters(array: xr.DataArray) -> dict[str, Any]:
    return array.encoding.get("parameters", {})


def _attribute(array: xr.DataArray, key: str) -> Any:
    if key not in _parameters(array):
        raise FieldgenError(f"{array.encoding['source']} has no {key}, and other files have. Leave it out.")
    return _parameters(array)[key]


def _shared(arrays: Sequence[xr.DataArray]) -> dict[str, Any]:
    first, *others = map(numeric_parameters, arrays)
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}


def _text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _order(value: Any) -> tuple[bool, Any]:
    return (True, naturally(value)) if isinstance(value, str) else (False, value)


def _by_coordinates(
    fields: xr.DataArray, keys: list[str], arrays: Sequence[xr.DataArray]
) -> Iterator[tuple[dict[str, Any], xr.DataArray]]:
    if not keys:
        yield {}, fields
        return
    key, along = keys[0], [str(name) for name in fields.coords if fields[name].dims == ("sample",)]
    if key not in along:
        options = ["file", "folder", *along, *(name for array in arrays for name in _parameters(array))]
        raise unknown("--task-by", key, dict.fromkeys(options))
    if fields[key].isnull().any():
        raise FieldgenError(f"Some fields have no {key}. Mend that coordinate, or choose another.")
    values, places = np.unique(fields[key].values, return_inverse=True)
    for index, value in enumerate(values):
        # By way of text, a float32 0.1 stays 0.1.
        plain = {"f": float, "i": int, "u": int}.get(values.dtype.kind, str)(str(value))
        chosen = take(fields, "sample", np.flatnonzero(places == index))
        for labels, part in _by_coordinates(chosen, keys[1:], arrays):
            yield {key: plain, **labels}, part


def _by_path(arrays: Sequence[xr.DataArray], key: str, select: Select) -> list[Group]:
    """The pictures of a folder count as one file."""
    buckets: dict[Path, list[xr.DataArray]] = {}
    for array in arrays:
        source = Path(os.path.abspath(array.encoding["source"]))  # noqa: PTH100  A link keeps its own name.
        in_folder = key == "folder" and not (array.encoding["format"] == "picture" and not source.is_file())
        buckets.setdefault(source.parent if in_folder else source, []).append(array)
    paths = sorted(buckets, key=naturally)
    groups = []
    for name, path in zip(_names(paths), paths, strict=True):
        try:
            groups.append(Group(name, select(buckets[path]), _shared(buckets[path])))
        except FieldgenError as error:
            raise FieldgenError(f"Task {name}: {error}") from error
    return groups


def _names(paths: Sequence[Path]) -> list[str]:
    """Each path's stem, or its way down from the common folder where stems repeat."""
    stems = [re.sub(r"\.[A-Za-z]\w*$", "", path.name) for path in paths]
    counts, root = Counter(stems), os.path.commonpath([path.parent for path in paths])
    return [
        stem if counts[stem] == 1 else "_".join(path.relative_to(root).parts)
        for stem, path in zip(stems, paths, strict=True)
    ]
