"""Describe how the variables of some files are read, on one screen."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.core.text import abridged
from fieldgen.datasets.summary._tables import print_facts, print_rows, quantities, span, text
from fieldgen.fields import grid_kind, is_geographic, on_earth, spacing_km
from fieldgen.fields.canonical import has_dates, name_axes
from fieldgen.fields.orientation import spacing
from fieldgen.io.formats.unnamed import is_unnamed
from fieldgen.io.grid import Box
from fieldgen.io.levels import levels_of, listed
from fieldgen.io.opening import select_fields
from fieldgen.io.variables import numeric_parameters, parts_of, variables_of

_MOST_IN_FULL, _MOST_ROWS, _MOST_GROUPS, _MOST_NAMES = 2, 20, 6, 120
_MOST_PARAMETERS = 8
_WIDTH = 110


def print_variables(
    arrays: Sequence[xr.DataArray], patterns: Sequence[str]
) -> Iterator[tuple[str, xr.DataArray]]:
    """Print how the variables that match `patterns` are read. What is returned opens them for drawing.

    One or two are described in full, a few more get a row each, and many are only named.
    """
    variables = {name: parts_of(arrays, name) for name in _matching(arrays, patterns)}
    if len(variables) <= _MOST_IN_FULL:
        readable = sum(_print_variable(name, parts) for name, parts in variables.items())
    else:
        readable = _print_overview(variables)
    if not readable:
        raise FieldgenError(
            f"No variable of {arrays[0].encoding['source']} can be read as fields. The causes are above."
        )
    return (
        (f"{name} at {levels[-1]:g}" if levels else name, fields)
        for name, fields, levels in _readable(variables)
    )


def _matching(arrays: Sequence[xr.DataArray], patterns: Sequence[str]) -> list[str]:
    names = variables_of(sorted(arrays, key=lambda array: bool(array.encoding.get("secondary"))))
    chosen = [
        name
        for pattern in patterns
        for name in [name for name in names if fnmatchcase(name, pattern)]
        or [str(part.name) for part in parts_of(arrays, pattern)]
    ]
    return list(dict.fromkeys(chosen)) or names


def _opened(name: str, parts: Sequence[xr.DataArray]) -> tuple[xr.DataArray, list[float]]:
    """A variable's fields on its last level, and all its levels."""
    levels = levels_of(map(name_axes, parts)) if not any(map(is_unnamed, parts)) else []
    return select_fields(parts, name, levels[-1:], None), levels


def _readable(variables: dict[str, list[xr.DataArray]]) -> Iterator[tuple[str, xr.DataArray, list[float]]]:
    for name, parts in variables.items():
        with suppress(FieldgenError):
            yield name, *_opened(name, parts)


def _print_variable(name: str, parts: Sequence[xr.DataArray]) -> bool:
    print()
    try:
        fields, levels = _opened(name, parts)
    except FieldgenError as error:
        print_facts({"variable": name, "not readable": error})
        return False
    sources = (
        len({part.encoding["source"] for part in parts}) if "variant" in parts[0].encoding else len(parts)
    )
    print_facts(
        {
            "variable": " ".join([quantities(fields), str(fields.attrs.get("long_name", ""))]).strip(),
            "stored as": _stored(parts[0]),
            **({"joined from": f"{sources} files or groups"} if sources > 1 else {}),
            "read as": _axes(fields),
            **({"levels": _levels(levels)} if levels else {}),
            **_extent(fields),
            **_declared(parts),
        }
    )
    return True


def _print_overview(variables: dict[str, list[xr.DataArray]]) -> bool:
    """The first variable that can be read stands for the grid and the times."""
    first = next((name for name, _, _ in _readable(variables)), next(iter(variables)))
    readable = _print_variable(first, variables[first])
    if len(variables) <= _MOST_ROWS:
        print_rows([_row(name, parts) for name, parts in variables.items()])
    else:
        _print_names(variables)
    print(
        f"\n{len(variables)} variables. --variable describes one, or those that match a pattern such as 'T*'."
    )
    return readable


def _row(name: str, parts: Sequence[xr.DataArray]) -> dict[str, str]:
    attrs = parts[0].attrs
    meaning = textwrap.shorten(str(attrs.get("long_name", attrs.get("description", ""))), 45, placeholder="…")
    row = {
        "variable": name,
        "units": attrs.get("units", ""),
        "stored as": _stored(parts[0]),
        "meaning": meaning,
    }
    return {heading: value for heading, value in row.items() if value}


def _print_names(variables: dict[str, list[xr.DataArray]]) -> None:
    """Names under their stored axes. GRIB's variants, such as cape_surface, go by their plain name."""
    groups: dict[str, dict[str, None]] = {}
    for name, (first, *_) in variables.items():
        axes = ", ".join(map(str, first.dims))
        groups.setdefault(axes, {})[first.encoding.get("variant_of", name)] = None
    ranked = sorted(groups, key=lambda axes: -len(groups[axes]))
    shown = {f"({axes})": list(groups[axes]) for axes in ranked[:_MOST_GROUPS]}
    if rest := [name for axes in ranked[_MOST_GROUPS:] for name in groups[axes]]:
        shown["(other axes)"] = rest
    print()
    for axes, names in shown.items():
        print(
            textwrap.fill(
                text(f"{axes}  {abridged(names, _MOST_NAMES, ' ')}"), _WIDTH, subsequent_indent="  "
            )
        )


def _stored(array: xr.DataArray) -> str:
    return _axes(array) + (f" ({how})" if (how := array.encoding.get("axes")) else "")


def _levels(levels: Sequence[float]) -> str:
    if len(written := listed(levels)) <= _WIDTH - 20:
        return written
    return f"{len(levels)}, from {levels[0]:g} to {levels[-1]:g}"


def _declared(parts: Sequence[xr.DataArray]) -> dict[str, str]:
    """What the files say of their boundaries, and the numbers by which they could be made tasks."""
    wraps = "yes" if grid_kind(parts[0]) == "periodic" else "no"
    facts = {"periodic": wraps} if "periodic" in parts[0].attrs else {}
    values: dict[str, set[float]] = {}
    for part in parts:
        for name, value in numeric_parameters(part).items():
            values.setdefault(name, set()).add(value)
    if values:
        varied_first = sorted(values, key=lambda name: len(values[name]) == 1)
        facts["parameters"] = abridged(
            [f"{name} {span(values[name])}" for name in varied_first], _MOST_PARAMETERS
        )
    return facts


def _axes(array: xr.DataArray) -> str:
    return ", ".join(f"{dim} {size}" for dim, size in array.sizes.items())


def _projection(fields: xr.DataArray) -> str:
    if is_geographic(fields):
        return "latitude and longitude"
    named = fields["crs"].attrs.get("grid_mapping_name", "unknown") if "crs" in fields.coords else "unknown"
    if named != "unknown":
        return named.replace("_", " ")
    kinds = {"grid_latitude": "rotated pole", "projection_y_coordinate": "projected"}
    return kinds.get(fields["y"].attrs.get("standard_name", ""), "curvilinear")


def _extent(fields: xr.DataArray) -> dict[str, str]:
    facts = {}
    if is_geographic(fields):
        steps = "×".join(f"{spacing(fields[dim].values):.4g}°" for dim in ("y", "x"))
        facts["box (N, W, S, E)"] = f"{Box.around(fields)}, every {steps}"
    elif on_earth(fields):
        with suppress(FieldgenError):  # Some files give a spacing and no place.
            facts["within (N, W, S, E)"] = str(Box.around(fields))
    if on_earth(fields):
        km = spacing_km(fields)
        facts["grid"] = f"{grid_kind(fields)}, {_projection(fields)}" + (
            f", every {km[0]:.4g}×{km[1]:.4g} km" if km else ""
        )
    if has_dates(fields):
        ends = fields["time"][fields["time"].values.argsort()[[0, -1]]].dt.strftime("%Y-%m-%d %H:%M")
        calendar = fields["time"].dt.calendar
        is_usual = calendar in ("standard", "proleptic_gregorian")
        facts["time"] = " to ".join(dict.fromkeys(ends.values)) + ("" if is_usual else f" ({calendar})")
    if "preliminary" in fields.coords and fields["preliminary"].any():
        facts["preliminary"] = f"{int(fields['preliminary'].sum())} fields are ERA5T"
    return facts
