"""Open the sets of fields that commands name, from files that need not name or label their fields alike."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace

import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.datasets import open_fields
from fieldgen.fields.own_axes import OwnAxes, file_axes
from fieldgen.fields.subsets import spread_in_time


def open_sets(
    paths: Mapping[str, str | list[str] | None],
    variable: list[str] | None,
    level: float | None,
    box: Sequence[float] | None,
    axes: Mapping[str, str | None],
) -> dict[str, xr.DataArray]:
    """Lazy fields by role."""
    files = {role: [path] if isinstance(path, str) else path for role, path in paths.items() if path}
    labelled = [role for role, names in files.items() if not all(name.endswith(".npy") for name in names)]
    sets, refusals = {}, {}
    for role, names in files.items():
        if labelled and role not in labelled:
            sets[role] = open_fields(names, axes=axes[role])
            continue
        try:
            sets[role] = open_fields(names, variable, level, box, axes=axes[role])
        except FieldgenError as error:
            sets[role], refusals[role] = _only_variable(names, box, axes[role], error), error
    if refusals and len(refusals) >= len(labelled):
        raise next(iter(refusals.values()))
    for role in refusals:
        warnings.warn(f"The {role} fields are {sets[role].name}, the only ones in their file.", stacklevel=2)
    by_rank = sorted(labelled, key=lambda role: (role != "context", role != "reference"))
    if own := next(filter(None, (file_axes(sets[role]) for role in by_rank)), None):
        for role in set(files) - set(labelled):
            sets[role] = _ordered_like(sets[role], replace(own, is_transposed=False) if axes[role] else own)
    return {role: part(fields, role) for role, fields in sets.items()}


def _ordered_like(bare: xr.DataArray, axes: OwnAxes) -> xr.DataArray:
    """A bare array beside a file with coordinates is stored in that file's order, as samples of it are."""
    return xr.DataArray(axes.orient(bare.data), bare.coords, bare.dims, bare.name, bare.attrs)


def _only_variable(
    names: list[str], box: Sequence[float] | None, axes: str | None, refusal: FieldgenError
) -> xr.DataArray:
    try:
        return open_fields(names, box=box, axes=axes)
    except FieldgenError:
        raise refusal from None


def open_start(
    names: list[str],
    variable: list[str] | None,
    level: float | None,
    box: Sequence[float] | None,
    axes: str | None,
) -> xr.DataArray:
    """The context's flags apply where they can, since a start may hold only that variable, or one field."""
    try:
        return open_fields(names, variable, level, box, axes=axes)
    except FieldgenError as error:
        return _only_variable(names, box, None, error)


def part(fields: xr.DataArray, role: str) -> xr.DataArray:
    """Of a family's task, the reference is its held-out fields and all else its pool."""
    if "is_reference" not in fields.coords:
        return fields
    chosen = fields["is_reference"].values == (role == "reference")
    return fields.isel(sample=chosen) if chosen.any() else fields


def thinned(context: xr.DataArray, size: int | None, in_a_row: bool = False) -> xr.DataArray:
    """The fields that --context-size chooses, from all seasons and hours, or else the last `in_a_row`."""
    held = context.sizes["sample"]
    if size is None:
        return context
    if not 2 <= size <= held:
        raise FieldgenError(f"--context-size is {size}. Give from 2 to the {held} fields found.")
    return context.isel(sample=slice(-size, None) if in_a_row else spread_in_time(context, size))
