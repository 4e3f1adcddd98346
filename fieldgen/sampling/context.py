"""Check a user's context against the run that is to read it. Only here do kinds of model part ways."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import psutil
import torch
import xarray as xr
from rich.filesize import decimal

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import Description, describe, refuse_outliers
from fieldgen.fields.subsets import spread_in_time
from fieldgen.fields.units import same_units
from fieldgen.models import Layout, ScoreOperator
from fieldgen.models.frames import spectral_shape
from fieldgen.sampling.options import Options
from fieldgen.sampling.record.gaps import Gaps, with_enough_fields
from fieldgen.sampling.record.sampler import most_shown
from fieldgen.sampling.record.survey import Survey

_MOST_FOR_A_FAMILYS_MODEL = 4096
_LEAST_SIDE, _MOST_SIDE = 4, 2048
_BYTES_A_DENOISED_VALUE, _BYTES_A_CONTEXT_VALUE = 1200, 48
_FAR = 0.8
"""Beyond the training tasks' range, in the units of `spectral_shape`. Near the peak of a spectrum this is a
factor of about five in a band's share of the variance."""


class Context(NamedTuple):
    fields: xr.DataArray
    description: Description
    survey: Survey
    model: ScoreOperator
    """The run's model, set for this grid."""
    most: int
    """How many of the fields the model can be shown."""
    is_learned: bool
    """Whether the model was trained on these very variables, and so must be shown them as they are."""


def check_context(
    fields: xr.DataArray,
    description: Description,
    model: ScoreOperator,
    family: Mapping[str, Any],
    options: Options,
    progress: bool,
) -> Context:
    """Check a described context of any length. `family` says what the model was trained on."""
    is_learned, layout = not model.serves_any_layout, model.layout
    _check_size(fields, 1 if options.is_observed else 2)
    options.check_channels(len(description.channels))
    most = _most(fields, is_learned)
    check_memory((most, *fields.shape[1:]))
    # A fit outlives its call, so it keeps a copy that the user cannot change.
    fields = fields.compute().copy() if len(fields) <= most else fields
    if (whole := _without_gaps(fields, description, options, progress)) is not fields:
        _check_size(fields := whole)
        description, most = _described_again(fields, description), _most(fields, is_learned)
    if is_learned:
        fields, description = _as_the_familys(fields, description, layout, family, options.periodic)
    survey = Survey(fields, not (is_learned and layout.periodic), progress)
    for at, channel in enumerate(description.channels):
        varies = survey.varies[at]
        values = [survey.noted(at, varies), survey.low[at, varies], survey.high[at, varies]]
        refuse_outliers(np.concatenate(values, dtype=float), channel.name or "The context")

    grid = description.grid
    if is_learned:
        _warn_of_differences(survey, description, survey.read(spread_in_time(fields, most)), layout, family)
    else:
        if grid.is_judged:
            warnings.warn(grid.judgement("context"), stacklevel=4)
        stated = fields.attrs.get("value_range")
        value_range = None if stated is None else (float(stated[0]), float(stated[1]))
        layout = Layout(
            channels=len(survey.low), shape=grid.shape, periodic=grid.periodic, value_range=value_range
        )
        model = model.serving(layout, grid.wraps)
    return Context(fields, description, survey, model, most, is_learned)


def _most(fields: xr.DataArray, is_learned: bool) -> int:
    return min(len(fields), _MOST_FOR_A_FAMILYS_MODEL) if is_learned else most_shown(fields.shape)


def _without_gaps(
    fields: xr.DataArray, description: Description, options: Options, progress: bool
) -> xr.DataArray:
    gaps = Gaps(fields, progress)
    if options.is_observed:
        if not (gaps.exist if len(fields) > 1 else fields.isnull().any()):
            raise FieldgenError(
                "The observed fields have no gaps that they could teach to fill: every cell is seen in all "
                "of them or in none, or some are infinite. Give example fields as the --context."
            )
        return with_enough_fields(gaps.filled(description), description.grid.wraps)
    if options.mask_missing:
        if gaps.allow_one_mask:
            return gaps.masked()
        warnings.warn("One mask would leave too little of the context, so none is made.", stacklevel=5)
    return gaps.filled(description) if gaps.exist else fields


def check_memory(shape: Sequence[int], more: int = 0) -> None:
    """Refuse a context, (sample, [channel,] y, x), that cannot be served, before it is read.

    `more` is the bytes that the work needs beyond sampling's, for each value of a field.
    """
    needed = math.prod(shape[1:]) * (_BYTES_A_DENOISED_VALUE + more + _BYTES_A_CONTEXT_VALUE * shape[0])
    if needed > (free := psutil.virtual_memory().available):
        raise FieldgenError(
            f"A context of shape {tuple(shape)} needs about {decimal(needed)} of memory, and {decimal(free)} "
            "is free. Give fewer fields (--context-size), fewer variables, or a part of the grid (--box)."
        )


def _check_size(fields: xr.DataArray, fewest: int = 2) -> None:
    count, sides = fields.sizes["sample"], fields.shape[-2:]
    if count < fewest:
        stack = " If its channels are fields, as in a GeoTIFF stack, pass --axes time,y,x or sample,y,x."
        raise FieldgenError(
            f"The context has shape {fields.shape}, which is {count} field(s). Give 2 fields or more, "
            f"as (sample, [channel,] y, x).{stack * (fields.sizes.get('channel', 1) > 1)}"
        )
    if min(sides) < _LEAST_SIDE or max(sides) > _MOST_SIDE:
        raise FieldgenError(
            f"The context has shape {fields.shape}, which is a grid of {sides[0]}×{sides[1]}. Give fields as "
            f"(sample, [channel,] y, x), with sides from {_LEAST_SIDE} to {_MOST_SIDE}."
        )


def _described_again(fields: xr.DataArray, before: Description) -> Description:
    """The description of fields that were changed, on the grid and the axes that they came with."""
    return replace(describe(fields, False)[1], grid=before.grid, axes=before.axes, file_axes=before.file_axes)


def _as_the_familys(
    fields: xr.DataArray,
    description: Description,
    layout: Layout,
    family: Mapping[str, Any],
    periodic: bool | None,
) -> tuple[xr.DataArray, Description]:
    """The context with the family's order of channels, range of values and kind of grid."""
    names, grid = family["channels"], description.grid
    if len(description.channels) != layout.channels:
        listed = f" ({', '.join(names)})" if names else ""
        raise FieldgenError(
            f"The context has shape {fields.shape}, which is {len(description.channels)} channels, and the "
            f"model was trained on {layout.channels}{listed}. Give fields as (sample, [channel,] y, x), with "
            "the same variables."
        )
    if periodic not in (None, layout.periodic):
        raise FieldgenError(
            f"This run makes only fields that {'wrap' if layout.periodic else 'do not wrap'} round. Leave "
            "out the run, to use the shipped model, which makes both."
        )
    if layout.periodic and grid.is_geographic:
        raise FieldgenError(
            "The context is on latitude and longitude, and this model makes doubly periodic fields. Train on "
            "a regional family, from `fieldgen build files` or `fieldgen build era5`."
        )
    if names and "channel" in fields.coords and set(fields["channel"].values) == set(names):
        fields = fields.sel(channel=names)
    if "value_range" not in fields.attrs and layout.value_range:
        fields = fields.assign_attrs(value_range=layout.value_range)
    grid = replace(grid, wraps=(layout.periodic, layout.periodic), is_judged=False)
    return fields, _described_again(fields, replace(description, grid=grid))


def _warn_of_differences(
    survey: Survey, description: Description, shown: np.ndarray, layout: Layout, family: Mapping[str, Any]
) -> None:
    fields, found = survey.fields, []
    if description.grid.shape != layout.shape:
        found.append("its grid is {}×{}, not {}×{}".format(*description.grid.shape, *layout.shape))
    names = [str(name) for name in fields.indexes.get("channel", [])]
    if names and family["channels"] and names != family["channels"]:
        found.append(f"its channels are {', '.join(names)}, not {', '.join(family['channels'])}")
    units = fields.attrs.get("units")
    if units and family["units"] and not same_units(units, family["units"]):
        found.append(f"its units are {units}, not {family['units']}")
    shape = spectral_shape(torch.from_numpy(shown).float()[None], layout)[0].numpy()
    trained = np.array([one for one in family["spectral_shapes"] if len(one) == len(shape)])
    if not len(trained) or np.maximum(shape - trained.max(0), trained.min(0) - shape).max() > _FAR:
        found.append("its spectrum has another shape")
    for difference in found:
        warnings.warn(
            f"The context is far from what the model was trained on: {difference}. Check the samples with "
            "`fieldgen score`, or train on fields like these.",
            stacklevel=5,
        )
