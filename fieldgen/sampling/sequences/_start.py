"""Check the fields that a forecast starts from against its context."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import Description, as_fields, has_dates, refuse_outliers
from fieldgen.fields.cadence import Cadence, trajectories
from fieldgen.fields.canonical import as_labelled
from fieldgen.fields.own_axes import OwnAxes, file_axes, numbered, unnumbered
from fieldgen.fields.units import convert
from fieldgen.sampling.record.survey import Survey, read

_MOST_VALUES, _FEWEST_KEPT, _MOST_KEPT = 2**18, 4, 128
_OFF_BY = 0.05
"""The share of a cell by which two grids' coordinates may differ."""


def read_start(
    given: Any, survey: Survey, description: Description, cadence: Cadence
) -> tuple[np.ndarray, Any]:
    """The last consecutive fields, as (time, channel, y, x) in the context's units, and the last time."""
    context = survey.fields
    fields = _oriented(as_labelled(given), context, description)
    _check_grid(fields, context)
    fields = _with_channels(fields, context)
    is_timed = (
        "time" in fields.coords and "time" in context.coords and has_dates(fields) == has_dates(context)
    )
    if trajectories(fields).any() or (is_timed and not fields["time"].to_index().is_unique):
        raise FieldgenError("The start holds several trajectories or members. Select one.")
    run = cadence.runs_of(fields)[-1] if is_timed else np.arange(len(fields))
    if len(run) == 1 < len(fields):
        warnings.warn(
            f"Only the start's last field is used, as none lies {cadence.words(cadence.step)} before it.",
            stacklevel=2,
        )
    run = run[-int(np.clip(_MOST_VALUES // survey.low.size, _FEWEST_KEPT, _MOST_KEPT)) :]
    values = read(fields, run).astype(float)
    for at, (theirs, ours) in enumerate(zip(_units(fields), _units(context), strict=True)):
        values[:, at] = convert(values[:, at], theirs, ours, "The start's values")
    is_whole = (np.isfinite(values) | ~survey.varies).all((1, 2, 3))
    if not is_whole[-1]:
        raise FieldgenError(
            "The start's last field lacks values in cells where the context has them. Fill them first, as "
            "`fieldgen reconstruct` does."
        )
    values = np.where(survey.varies, values, survey.low)[np.flatnonzero(~is_whole).max(initial=-1) + 1 :]
    for at, varies in enumerate(survey.varies):
        refuse_outliers(
            np.concatenate([values[:, at, varies].ravel(), survey.noted(at, varies)]), "The start"
        )
    return values, fields["time"].values[run[-1]] if is_timed else None


def _oriented(given: xr.DataArray, context: xr.DataArray, description: Description) -> xr.DataArray:
    """Where only one of the two has coordinates, both are taken to be stored in one order."""
    numbers, in_file = as_fields(numbered(given)), file_axes(given)
    fields = unnumbered(numbers)
    if ("y" in fields.coords) == ("y" in context.coords) or sorted(fields.shape[-2:]) != sorted(
        context.shape[-2:]
    ):
        return fields
    stored = (in_file or OwnAxes.between(given, numbers)).restore(fields).values
    values = (description.file_axes if in_file else description.axes).orient(stored)
    labels = {name: each for name, each in fields.coords.variables.items() if not {"y", "x"} & set(each.dims)}
    return xr.DataArray(values, labels, fields.dims, fields.name, fields.attrs)


def _units(fields: xr.DataArray) -> list[str]:
    units = fields["units"].values if "units" in fields.coords else fields.attrs.get("units", "")
    return list(map(str, np.broadcast_to(units, fields.sizes.get("channel", 1))))


def _check_grid(fields: xr.DataArray, context: xr.DataArray) -> None:
    remedy = "Give a start on the context's grid, or bring it there with `fieldgen reconstruct`."
    if fields.shape[-2:] != context.shape[-2:]:
        sides = (*fields.shape[-2:], *context.shape[-2:])
        raise FieldgenError(
            "The start is on a grid of {}×{}, and the context on one of {}×{}. ".format(*sides) + remedy
        )
    for name in ("y", "x", "latitude", "longitude"):
        if name in fields.coords and name in context.coords and fields[name].shape == context[name].shape:
            theirs, ours = fields[name].values, context[name].values
            apart = theirs - ours
            if name == "longitude" or (name == "x" and "longitude" in context.coords):
                apart = np.minimum(np.abs(apart), np.abs(np.abs(apart) - 360))
            if np.abs(apart).max() > _OFF_BY * np.ptp(ours) / max(ours.shape):
                raise FieldgenError(
                    f"The start is on another grid: its {name} runs from {theirs.min():g} to "
                    f"{theirs.max():g}, and the context's from {ours.min():g} to {ours.max():g}. {remedy}"
                )


def _with_channels(fields: xr.DataArray, context: xr.DataArray) -> xr.DataArray:
    """Channels are matched by name, or else in order."""
    theirs, ours = ([str(name) for name in each.indexes.get("channel", [])] for each in (fields, context))
    if ours and set(ours) <= set(theirs):
        return fields.isel(channel=[theirs.index(name) for name in ours])
    counts = [each.sizes.get("channel", 1) for each in (fields, context)]
    if (theirs and ours) or counts[0] != counts[1]:
        raise FieldgenError(
            f"The start's channels are {', '.join(theirs) or counts[0]}, and the context's "
            f"{', '.join(ours) or counts[1]}. Give a start with the same variables."
        )
    if len({fields.name, context.name} - {None, "fields"}) > 1:
        warnings.warn(f"The start's {fields.name} is taken as the context's {context.name}.", stacklevel=2)
    return fields
