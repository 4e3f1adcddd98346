"""Check a user's context against the run that is to read it."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import is_geographic
from fieldgen.io.canonical import as_fields
from fieldgen.models import Layout, ScoreOperator
from fieldgen.models.frames import spectral_shape
from fieldgen.sampling._any_grid import check_memory, choose_wraps
from fieldgen.sampling.record.sampler import most_shown
from fieldgen.sampling.record.survey import Survey, read, spread_out, with_one_mask

_MOST_FOR_A_FAMILYS_MODEL = 4096
_LEAST_SIDE = 4
_MOST_SIDE = 2048
# Beyond the training tasks' range, in the units of `spectral_shape`. Near the peak of a spectrum
# this is a factor of about five in a band's share of the variance.
_FAR = 0.8


class Context(NamedTuple):
    fields: xr.DataArray
    tensor: Tensor
    """As many of the fields as the model can be shown, as (1, field, channel, y, x)."""
    model: ScoreOperator
    """The run's model, with the layout that it takes these fields to have."""
    survey: Survey


def read_context(
    context: Any,
    model: ScoreOperator,
    family: Mapping[str, Any],
    periodic: bool | None = None,
    mask_missing: bool = False,
    progress: bool = False,
) -> Context:
    """Check a context of any length. `family` describes what the model was trained on."""
    if isinstance(context, Tensor):
        context = context.detach().cpu().numpy()
    fields = _without_scalar_channel(as_fields(context))
    layout, is_general = model.layout, model.serves_any_layout
    fields = fields if is_general else _match_channels(fields, layout, family["channels"])
    _check_size(fields)
    most = most_shown(fields.shape) if is_general else _MOST_FOR_A_FAMILYS_MODEL
    check_memory((min(most, len(fields)), *fields.shape[1:]))
    if not is_general:
        _check_edges(fields, layout, periodic)
    if "value_range" not in fields.attrs and layout.value_range:
        fields = fields.assign_attrs(value_range=layout.value_range)
    fields = fields.compute() if len(fields) <= most else fields
    if mask_missing:
        _check_size(fields := with_one_mask(fields, progress))
    survey = Survey(fields, is_general or not layout.periodic, progress)
    tensor = torch.from_numpy(read(fields, spread_out(len(fields), most)))[None]
    if is_general:
        return Context(fields, tensor, _for_layout(fields, tensor, model, periodic), survey)
    for difference in _differences(fields, tensor, layout, family):
        warnings.warn(
            f"The context is far from what the model was trained on: {difference}. Check the samples with "
            "`fieldgen score`, or train on fields like these.",
            stacklevel=4,
        )
    return Context(fields, tensor, model, survey)


def _without_scalar_channel(fields: xr.DataArray) -> xr.DataArray:
    """One channel that was selected from several becomes a variable with its name and units."""
    if "channel" in fields.dims or "channel" not in fields.coords:
        return fields
    units = {"units": str(fields["units"].item())} if "units" in fields.coords else {}
    named = fields.rename(str(fields["channel"].item())).assign_attrs(units)
    return named.drop_vars(["channel", "units"], errors="ignore")


def _for_layout(
    fields: xr.DataArray, tensor: Tensor, model: ScoreOperator, periodic: bool | None
) -> ScoreOperator:
    wraps = choose_wraps(fields, tensor[0].numpy(), periodic)
    value_range = fields.attrs.get("value_range")
    layout = Layout(
        channels=tensor.shape[2],
        shape=(tensor.shape[3], tensor.shape[4]),
        periodic=all(wraps),
        value_range=None if value_range is None else (float(value_range[0]), float(value_range[1])),
    )
    return model.serving(layout, wraps)


def _match_channels(fields: xr.DataArray, layout: Layout, names: list[str] | None) -> xr.DataArray:
    found = fields.sizes.get("channel", 1)
    if found != layout.channels:
        listed = f" ({', '.join(names)})" if names else ""
        raise FieldgenError(
            f"The context has shape {fields.shape}, which is {found} channels, and the model was trained on "
            f"{layout.channels}{listed}. Give fields as (sample, [channel,] y, x), with the same variables."
        )
    if names and "channel" in fields.coords and set(fields["channel"].values) == set(names):
        return fields.sel(channel=names)
    return fields


def _check_size(fields: xr.DataArray) -> None:
    count, sides = fields.sizes["sample"], fields.shape[-2:]
    if count < 2:
        raise FieldgenError(
            f"The context has shape {fields.shape}, which is {count} field(s). Give 2 fields or more, "
            "as (sample, [channel,] y, x)."
        )
    if min(sides) < _LEAST_SIDE or max(sides) > _MOST_SIDE:
        raise FieldgenError(
            f"The context has shape {fields.shape}, which is a grid of {sides[0]}×{sides[1]}. Give fields as "
            f"(sample, [channel,] y, x), with sides from {_LEAST_SIDE} to {_MOST_SIDE}."
        )


def _check_edges(fields: xr.DataArray, layout: Layout, periodic: bool | None) -> None:
    if periodic not in (None, layout.periodic):
        raise FieldgenError(
            f"This run makes only fields that {'wrap' if layout.periodic else 'do not wrap'} round. Leave "
            "out the run, to use the shipped model, which makes both."
        )
    if layout.periodic and is_geographic(fields):
        raise FieldgenError(
            "The context is on latitude and longitude, and this model makes doubly periodic fields. Train on "
            "a regional family, from `fieldgen build files` or `fieldgen build era5`."
        )


def _differences(
    fields: xr.DataArray, tensor: Tensor, layout: Layout, family: Mapping[str, Any]
) -> list[str]:
    found = []
    if fields.shape[-2:] != layout.shape:
        found.append("its grid is {}×{}, not {}×{}".format(*fields.shape[-2:], *layout.shape))
    names = [str(name) for name in fields.indexes.get("channel", [])]
    if names and family["channels"] and names != family["channels"]:
        found.append(f"its channels are {', '.join(names)}, not {', '.join(family['channels'])}")
    units = fields.attrs.get("units")
    if units and family["units"] and units != family["units"]:
        found.append(f"its units are {units}, not {family['units']}")
    shape = spectral_shape(tensor, layout)[0].numpy()
    trained = np.array([one for one in family["spectral_shapes"] if len(one) == len(shape)])
    if not len(trained) or np.maximum(shape - trained.max(0), trained.min(0) - shape).max() > _FAR:
        found.append("its spectrum has another shape")
    return found
