"""Check a user's context against the run that is to read it."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from fieldgen._axes import is_geographic
from fieldgen._errors import FieldgenError
from fieldgen.datasets.reading.canonical import as_fields
from fieldgen.datasets.store.masks import ONE_MASK
from fieldgen.models import Layout, ScoreOperator
from fieldgen.models.frames import spectral_shape
from fieldgen.sampling._any_grid import check_memory, choose_wraps

_MOST_CONTEXT_FIELDS = 4096
_LEAST_SIDE = 4
_MOST_SIDE = 2048
# Beyond the training tasks' range, in the units of `spectral_shape`. Near the peak of a spectrum
# this is a factor of about five in a band's share of the variance.
_FAR = 0.8


class Context(NamedTuple):
    fields: xr.DataArray
    tensor: Tensor
    """The fields as (1, field, channel, y, x)."""
    model: ScoreOperator
    """The run's model, with the layout that it takes these fields to have."""


def read_context(
    context: Any, model: ScoreOperator, family: Mapping[str, Any], periodic: bool | None = None
) -> Context:
    """Check a context. `family` describes what the model was trained on."""
    if isinstance(context, Tensor):
        context = context.detach().cpu().numpy()
    fields = as_fields(context if isinstance(context, xr.DataArray) else np.asarray(context))
    if model.serves_any_layout:
        return _for_any_layout(fields, model, periodic)
    layout = model.layout
    fields = _match_channels(fields, layout, family["channels"])
    _check_size(fields)
    _check_edges(fields, layout, periodic)
    tensor = _checked_values(fields, masks=not layout.periodic)
    for difference in _differences(fields, tensor, layout, family):
        warnings.warn(
            f"The context is far from what the model was trained on: {difference}. Check the samples with "
            "`fieldgen score`, or train on fields like these.",
            stacklevel=4,
        )
    return Context(fields, tensor, model)


def _for_any_layout(fields: xr.DataArray, model: ScoreOperator, periodic: bool | None) -> Context:
    _check_size(fields)
    check_memory(fields.shape)
    tensor = _checked_values(fields, masks=True)
    wraps = choose_wraps(fields, tensor[0].numpy(), periodic)
    value_range = fields.attrs.get("value_range", model.layout.value_range)
    layout = Layout(
        channels=tensor.shape[2],
        shape=(tensor.shape[3], tensor.shape[4]),
        periodic=all(wraps),
        value_range=None if value_range is None else (float(value_range[0]), float(value_range[1])),
    )
    return Context(fields, tensor, model.serving(layout, wraps))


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
    if not 2 <= count <= _MOST_CONTEXT_FIELDS:
        raise FieldgenError(
            f"The context has shape {fields.shape}, which is {count} field(s). Give from 2 to "
            f"{_MOST_CONTEXT_FIELDS} fields, as (sample, [channel,] y, x)."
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


def _checked_values(fields: xr.DataArray, masks: bool) -> Tensor:
    """If `masks` are allowed, NaN in the same cells of every field is one. Any other NaN is a fault."""
    values = fields.values.astype(np.float32).reshape(fields.sizes["sample"], -1, *fields.shape[-2:])
    missing = np.isnan(values)
    is_mask = missing.all(0) & ~missing.all((0, 2, 3), keepdims=True)[0] & masks
    faults = np.isinf(values) | (missing & ~is_mask)
    if faults.any():
        field, _, row, column = np.argwhere(faults)[0]
        remedy = f" Only a mask, the same in every field, is allowed. {ONE_MASK}." if masks else ""
        raise FieldgenError(
            f"The context has {faults.sum()} NaN or infinite values, the first in field {field} at "
            f"y={row}, x={column}. Drop or mend those fields.{remedy}"
        )
    if ((values == values[0]) | missing).all():
        raise FieldgenError("The context's fields are all the same. Give at least two different snapshots.")
    return torch.from_numpy(np.ascontiguousarray(values))[None]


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
