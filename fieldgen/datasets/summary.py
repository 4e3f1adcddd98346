"""Describe a family, a plan or a file in tables."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from rich.console import Console
from rich.table import Column, Table

from fieldgen._axes import is_geographic
from fieldgen._errors import FieldgenError
from fieldgen._text import printable
from fieldgen.datasets.building.regional import Plan
from fieldgen.datasets.building.whole_grids import GridPlan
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
from fieldgen.datasets.store.family import Family, Task

_WIDEST = 200
# For parameters that are named like a column of every table.
_HEADINGS = {"grid": "solver grid", "pool": "parameter pool", "reference": "parameter reference"}


def _text(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value).replace("\n", " "))


def _size(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))


def print_facts(facts: Mapping[str, Any]) -> None:
    """Print one fact a line."""
    width = max(map(len, facts), default=0)
    for name, value in facts.items():
        print(f"{name:{width}}  {_text(value)}")


def _print_rows(rows: Sequence[Mapping[str, Any]]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = Table(*(Column(_text(name), overflow="fold") for name in names), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(_text(row.get(name, "")) for name in names))
    width = None if Console().is_terminal else _WIDEST
    Console(markup=False, emoji=False, highlight=False, width=width).print("", table)


def _task_row(
    name: str, split: str, is_reference: np.ndarray, grid: Iterable[int], parameters: Mapping[str, Any]
) -> dict[str, Any]:
    row = {"task": name, "split": split, "pool": (~is_reference).sum(), "reference": is_reference.sum()}
    row["grid"] = _size(grid)
    rest = {key: value for key, value in parameters.items() if key not in ("region", "seed", "stream")}
    if set(Box._fields) <= set(rest):
        row["box (N, W, S, E)"] = Box(*(rest.pop(edge) for edge in Box._fields))
    if "valid_fraction" in rest:
        row["valid"] = f"{rest.pop('valid_fraction'):.1%}"
    if "empty_fields" in rest:
        row["dropped"] = rest.pop("empty_fields")
    return row | {_HEADINGS.get(key, key): value for key, value in rest.items()}


def _quantities(fields: xr.DataArray) -> str:
    if "channel" not in fields.dims:
        pairs: Iterable[tuple] = [(fields.name, fields.attrs.get("units"))]
    elif "units" in fields.coords:
        pairs = zip(fields["channel"].values, fields["units"].values, strict=True)
    else:
        pairs = [(f"{fields.name}, in {fields.sizes['channel']} channels", fields.attrs.get("units"))]
    return ", ".join(f"{name} ({units})" if units else str(name) for name, units in pairs)


def print_family(family: Family) -> None:
    """Print a family's attributes and tasks."""
    optional = ("separation", "masked_regions", "credit", "created", "created_by")
    given = {name: family.attrs[name] for name in optional if family.attrs.get(name)}
    print_facts(
        {
            "family": family.path,
            "fields": _quantities(family.tasks[0].fields),
            "periodic": "yes" if family.periodic else "no",
            "tasks": ", ".join(f"{len(family.split(split))} {split}" for split in family.splits),
            **{
                name.replace("_", " "): ", ".join(value) if isinstance(value, list) else value
                for name, value in given.items()
            },
        }
    )
    _print_tasks(family.tasks)


def _print_tasks(tasks: Sequence[Task]) -> None:
    _print_rows(
        [
            _task_row(t.name, t.split, t.fields["is_reference"].values, t.fields.shape[-2:], t.parameters)
            for t in tasks
        ]
    )


def print_grid_plan(plan: GridPlan) -> None:
    """Print what a build of whole grids would write."""
    print_facts(
        {
            "fields": _quantities(plan.tasks[0].fields),
            "periodic": "yes" if plan.periodic else "no",
            "separation": plan.separation,
            "store": f"{sum(4e-6 * task.fields.size for task in plan.tasks):.1f} MB before compression",
        }
    )
    _print_tasks(plan.tasks)


def print_plan(plan: Plan) -> None:
    """Print what a build would write."""
    print_facts(
        {
            "fields": _quantities(plan.fields),
            "source": f"{_size(plan.fields.shape)}, {plan.fields.nbytes / 1e6:.1f} MB",
            "separation": plan.blocks.description,
            "store": f"{plan.nbytes / 1e6:.1f} MB before compression, and as much scratch space again",
        }
    )
    is_reference = plan.blocks.is_reference
    _print_rows(
        [
            _task_row(t.name, t.split, is_reference[t.samples], plan.regions[t.region].shape, t.parameters)
            for t in plan.tasks
        ]
    )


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
                "variable": " ".join([_quantities(fields), str(fields.attrs.get("long_name", ""))]).strip(),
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
        facts["parameters"] = ", ".join(f"{name} {_span(found)}" for name, found in values.items())
    return facts


def _span(values: set[float]) -> str:
    low, high = _text(min(values)), _text(max(values))
    return low if len(values) == 1 else f"{low} to {high} ({len(values)} values)"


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
