"""GRIB, editions 1 and 2: sort a file's fields into variables.

A GRIB file is a heap of fields, which need not fill a cube of members, times and levels. Those that do are
given those axes. The others are listed along `sample`, a level at a time, so that none is padded or lost.

cfgrib finds the messages, but its datasets are not used. They keep one of two sums over different periods,
merge parameters that have no name, and pad a lagged ensemble with empty fields.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.extras import require
from fieldgen.io._variants import PRESSURE, TOTAL
from fieldgen.io.credit import credited
from fieldgen.io.formats._archive import SIGNATURES
from fieldgen.io.formats._grib_messages import Field, Grid, scan, values_at
from fieldgen.io.formats.lazy import Key, on_disk

_ALWAYS_LEVELS = (PRESSURE, "hybrid")
_HOURS_A_MONTH = 28 * 24
_LONGEST_HEADER = 2**16


def matches(path: Path, head: bytes) -> bool:
    """A message may follow a bulletin header or an index. Its eighth byte is the edition."""
    if not head or head.startswith(SIGNATURES):
        return False
    with path.open("rb") as file:
        return bool(re.search(rb"GRIB...[\x01\x02]", file.read(_LONGEST_HEADER), re.DOTALL))


def _grouped(fields: Iterable[Field], key: Callable[[Field], Hashable]) -> dict[Any, list[Field]]:
    groups: dict[Hashable, list[Field]] = {}
    for field in fields:
        groups.setdefault(key(field), []).append(field)
    return groups


def read(path: Path) -> list[xr.DataArray]:
    require("eccodes")
    require("cfgrib")
    fields, grids = scan(path.resolve())
    arrays = []
    for named in _grouped(fields, lambda field: field.name).values():
        labels = _grid_labels({field.grid: grids[field.grid] for field in named})
        for (grid, _), alike in _grouped(named, lambda f: (f.grid, tuple(f.variant.items()))).items():
            for period, timed in _by_period(alike).items():
                for copy, distinct in enumerate(_without_repeats(path, timed), 1):
                    variant = {**alike[0].variant, **labels[grid], **({"period": period} if period else {})}
                    for array in _arrays(path, distinct, grids[grid]):
                        array.encoding["variant"] = variant | {"version": str(copy) * (copy > 1)}
                        arrays.append(array)
    return arrays


def _grid_labels(grids: dict[str, Grid]) -> dict[str, dict[str, str]]:
    """Only grids within one file make variants. Those of different files can be resampled and joined."""
    sizes = {key: "x".join(map(str, grid.sizes.values())) for key, grid in grids.items()}
    if len(set(sizes.values())) < len(sizes):
        sizes = {key: f"grid{number}" for number, key in enumerate(sizes, 1)}
    return {key: {"grid": size} if len(sizes) > 1 else {} for key, size in sizes.items()}


def _length(field: Field) -> str:
    hours = field.period or 0
    return "month" if hours >= _HOURS_A_MONTH else f"{hours:g}h" if hours % 1 == 0 else f"{60 * hours:.0f}min"


def _by_period(fields: list[Field]) -> dict[str, list[Field]]:
    """Sums or means over each length of time, and those since the start of the forecast."""
    if all(field.period is None for field in fields):
        return {"": fields}
    lengths = dict.fromkeys(_length(field) for field in fields if not field.from_start)
    periods = {length: [field for field in fields if _length(field) == length] for length in lengths}
    totals = [field for field in fields if field.from_start]
    return periods | ({TOTAL: totals} if any(_length(field) not in lengths for field in totals) else {})


def _without_repeats(path: Path, fields: list[Field]) -> list[list[Field]]:
    """A field that is there twice counts once. If its values differ, the second is of another variant."""
    copies: list[list[Field]] = []
    for repeats in _grouped(fields, lambda f: (f.level, f.member, f.start, f.time)).values():
        if len(repeats) > 1:
            repeats = list({values_at(path, field.place).tobytes(): field for field in repeats}.values())
        copies += [[] for _ in repeats[len(copies) :]]
        for copy, field in zip(copies, repeats, strict=False):
            copy.append(field)
    return copies


def _arrays(path: Path, fields: list[Field], grid: Grid) -> Iterator[xr.DataArray]:
    fields = sorted(fields, key=lambda field: (field.member or 0, field.time, field.level or 0))
    labels = {name: [getattr(field, name) for field in fields] for name in ("member", "time", "level")}
    axes = {name: np.unique(values) for name, values in labels.items() if None not in values}
    cells = set(zip(*labels.values(), strict=True))
    if len(cells) == len(fields) == math.prod(map(len, axes.values())):
        sizes = {name: len(values) for name, values in axes.items() if len(values) > 1}
        coords = {name: values if name in sizes else values[0] for name, values in axes.items()}
        yield _array(path, fields, grid, sizes, coords)
    elif len(levels := _grouped(fields, lambda field: field.level)) > 1:
        for level in levels.values():
            yield from _arrays(path, level, grid)
    else:
        fields.sort(key=lambda field: (field.member or 0, field.start, field.time))
        along: dict[str, Any] = {
            name: (
                "sample",
                [getattr(field, name) or 0 for field in fields]
                if name == "member"
                else np.array([getattr(field, name) for field in fields]),
            )
            for name in ("member", "start", "time")
            if name != "member" or len(set(labels[name])) > 1
        }
        shared = {"level": axes["level"][0]} if "level" in axes else {}
        yield _array(path, fields, grid, {"sample": len(fields)}, along | shared)


def _array(
    path: Path, fields: Sequence[Field], grid: Grid, sizes: dict[str, int], coords: dict[str, Any]
) -> xr.DataArray:
    first, every = fields[0], sizes | grid.sizes
    numbers = np.arange(len(fields)).reshape(tuple(sizes.values()))
    take = partial(_take, [field.place for field in fields], numbers, tuple(grid.sizes.values()))
    array = on_disk(path, take, first.name, tuple(every.values()), np.dtype(np.float32), tuple(every))
    array = array.assign_coords(coords | grid.coords).assign_attrs(first.attrs)
    array = credited(array.to_dataset())[first.name]
    if "y" in grid.sizes:
        array.attrs["periodic"] = 0
    if "level" in coords and "level" not in sizes and first.variant["level type"] not in _ALWAYS_LEVELS:
        array = array.drop_vars("level")
        array.encoding["single_level"] = first.level
    if len({_length(field) for field in fields}) == 1:
        array.encoding["first_period"] = _length(first)
    return array


def _take(places: list[Any], numbers: np.ndarray, shape: tuple[int, ...], path: Path, key: Key) -> np.ndarray:
    chosen, within = np.asarray(numbers[key[: numbers.ndim]]), key[numbers.ndim :]
    values = np.empty((*chosen.shape, *np.broadcast_to(0, shape)[within].shape), np.float32)
    for index in np.ndindex(chosen.shape):
        values[index] = values_at(path, places[chosen[index]])[within]
    return values
