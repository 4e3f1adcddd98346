"""Describe files. Those with the same variables on the same grid are described together."""

from collections.abc import Hashable, Sequence
from itertools import islice
from pathlib import Path

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.datasets.summary._tables import print_facts, print_rows, size
from fieldgen.datasets.summary._variables import print_variables
from fieldgen.fields import grid_dims
from fieldgen.io.formats import format_of
from fieldgen.io.formats.unnamed import Axes
from fieldgen.io.listing import read_arrays
from fieldgen.io.variables import variables_of

_MOST_IN_FULL, _MOST_ROWS, _MOST_DRAWN = 3, 30, 12


def print_files(
    paths: Sequence[Path], patterns: Sequence[str], axes: Axes, to_draw: bool
) -> dict[str, xr.DataArray]:
    """Print how some files are read, and return fields `to_draw`. Many that differ get a row each.

    A file that cannot be read stops nothing, and its error is raised last.
    """
    read, faults = {}, []
    for path in paths:
        try:
            read[path] = read_arrays(path, axes)
        except FieldgenError as error:
            faults.append(str(error))
    alike: dict[Hashable, list[Path]] = {}
    for path, arrays in read.items():
        alike.setdefault(frozenset(map(_outline, arrays)), []).append(path)
    drawn: dict[str, xr.DataArray] = {}
    if len(alike) > _MOST_IN_FULL and not (patterns or to_draw):
        groups = list(alike.values()) if len(read) > _MOST_ROWS else [[path] for path in read]
        print_rows([_row(group, read[group[0]]) for group in groups[:_MOST_ROWS]])
        if rest := [path for group in groups[_MOST_ROWS:] for path in group]:
            print(f"Also readable: {_names(rest)}")
        alike.clear()
    for place, group in enumerate(alike.values()):
        print(end="\n" if place else "")
        try:
            arrays = read_arrays(group, axes) if group[1:] else read[group[0]]
            print_facts({"files" if group[1:] else "file": _names(group), "format": _format(group, arrays)})
            opened = islice(print_variables(arrays, patterns), _MOST_DRAWN if to_draw else 0)
            drawn |= {
                f"{group[0].name}\n{name}" if len(alike) > 1 else name: fields for name, fields in opened
            }
        except FieldgenError as error:
            faults.append(str(error))
    if faults:
        raise FieldgenError(abridged(faults, separator="\n"))
    return drawn


def _outline(array: xr.DataArray) -> Hashable:
    """An array's name, units and channels, and the size and corners of its grid."""
    grid = [(array.sizes[dim], *map(str, array[dim].values[[0, -1]])) for dim in grid_dims(array) or ()]
    return array.name, str(array.attrs.get("units")), array.sizes.get("channel"), *grid


def _names(paths: Sequence[Path]) -> str:
    return abridged(
        [paths[0], *(path.name if path.parent == paths[0].parent else path for path in paths[1:])], 6
    )


def _format(paths: Sequence[Path], arrays: Sequence[xr.DataArray]) -> str:
    inside = ", ".join(dict.fromkeys(array.encoding["format"] for array in arrays))
    outside = (format_of(paths[0]) or "folder") if paths[0].exists() else None
    return f"{outside} ({inside})" if outside in ("folder", "zip") else inside


def _row(paths: Sequence[Path], arrays: Sequence[xr.DataArray]) -> dict[str, str]:
    return {
        "file": abridged(paths, 1),
        "format": _format(paths, arrays),
        "largest array": size(max(arrays, key=lambda array: array.size).shape),
        "variables": abridged(variables_of(arrays), 5),
    }
