"""Describe how a file is read."""

from collections.abc import Sequence
from pathlib import Path

import xarray as xr

from fieldgen._axes import is_geographic
from fieldgen._errors import FieldgenError
from fieldgen.datasets.reading.canonical import has_dates, name_axes
from fieldgen.datasets.reading.formats import format_of
from fieldgen.datasets.reading.grid import Box, spacing
from fieldgen.datasets.reading.opening import (
    levels_of,
    numeric_parameters,
    parts_of,
    select_fields,
    variables_of,
)
from fieldgen.datasets.summary._tables import print_facts, quantities, span


def print_file(path: Path, arrays: Sequence[xr.DataArray]) -> dict[str, xr.DataArray]:
    """Print how each variable is read. Return their fields, on the last level where there are several."""
    print_facts(
        {
            "file": path,
            "format": format_of(path)
            or f"folder ({', '.join(dict.fromkeys(a.encoding['format'] for a in arrays))})",
        }
    )
    opened = {}
    for name in variables_of(arrays):
        parts = parts_of(arrays, name)
        print()
        try:
            levels = levels_of(map(name_axes, parts))
            fields = select_fields(arrays, name, levels[-1:], None)
        except FieldgenError as error:
            print_facts({"variable": name, "not readable": error})
            continue
        opened[f"{name} at {levels[-1]:g}" if levels else name] = fields
        print_facts(
            {
                "variable": " ".join([quantities(fields), str(fields.attrs.get("long_name", ""))]).strip(),
                "stored as": _axes(parts[0])
                + (f" ({how})" if (how := parts[0].encoding.get("axes")) else ""),
                **({"joined from": f"{len(parts)} files or groups"} if parts[1:] else {}),
                "read as": _axes(fields),
                **({"levels": ", ".join(f"{level:g}" for level in levels)} if levels else {}),
                **_extent(fields),
                **_declared(parts),
            }
        )
    if not opened:
        raise FieldgenError(f"No variable of {path} can be read as fields. The causes are listed above.")
    return opened


def _declared(parts: Sequence[xr.DataArray]) -> dict[str, str]:
    """What the files say of their boundaries, and the numbers by which they could be made tasks."""
    attrs = parts[0].attrs
    facts = {"periodic": "yes" if attrs["periodic"] else "no"} if "periodic" in attrs else {}
    values: dict[str, set[float]] = {}
    for part in parts:
        for name, value in numeric_parameters(part).items():
            values.setdefault(name, set()).add(value)
    if values:
        facts["parameters"] = ", ".join(f"{name} {span(found)}" for name, found in values.items())
    return facts


def _axes(array: xr.DataArray) -> str:
    return ", ".join(f"{dim} {size}" for dim, size in array.sizes.items())


def _extent(fields: xr.DataArray) -> dict[str, str]:
    facts = {}
    if is_geographic(fields):
        steps = "×".join(f"{spacing(fields[dim].values):.4g}°" for dim in ("y", "x"))
        facts["box (N, W, S, E)"] = f"{Box.around(fields)}, every {steps}"
    if has_dates(fields):
        ends = fields["time"][fields["time"].values.argsort()[[0, -1]]].dt.strftime("%Y-%m-%d %H:%M")
        facts["time"] = f"{' to '.join(ends.values)} ({fields['time'].dt.calendar})"
    if "preliminary" in fields.coords and fields["preliminary"].any():
        facts["preliminary"] = f"{int(fields['preliminary'].sum())} fields are ERA5T"
    return facts
