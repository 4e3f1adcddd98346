"""Check a user's context against the run that is to read it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from fieldgen._axes import is_geographic
from fieldgen._errors import FieldgenError
from fieldgen.datasets.reading.canonical import as_fields
from fieldgen.datasets.store.masks import ONE_MASK
from fieldgen.models import Layout
from fieldgen.models.frames import spectral_shape

_MOST_CONTEXT_FIELDS = 4096
_LEAST_SIDE = 4
_MOST_SIDE = 2048
# Beyond the training tasks' range, in the units of `spectral_shape`. Near the peak of a spectrum
# this is a factor of about five in a band's share of the variance.
_FAR = 0.8


def read_context(context: Any, layout: Layout, family: Mapping[str, Any]) -> tuple[xr.DataArray, Tensor]:
    """The context as labelled fields, and as a tensor (1, field, channel, y, x)."""
    if isinstance(context, Tensor):
        context = context.detach().cpu().numpy()
    fields = as_fields(context if isinstance(context, xr.DataArray) else np.asarray(context))
    fields = _match_channels(fields, layout, family["channels"])
    _check_grid(fields, layout)
    values = fields.values.astype(np.float32).reshape(fields.sizes["sample"], -1, *fields.shape[-2:])
    _check_values(values, layout)
    tensor = torch.from_numpy(np.ascontiguousarray(values))[None]
    for difference in _differences(fields, tensor, layout, family):
        warnings.warn(
            f"The context is far from what the model was trained on: {difference}. Check the samples with "
            "`fieldgen score`, or train on fields like these.",
            stacklevel=4,
        )
    return fields, tensor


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


def _check_grid(fields: xr.DataArray, layout: Layout) -> None:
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
    if layout.periodic and is_geographic(fields):
        raise FieldgenError(
            "The context is on latitude and longitude, and this model makes doubly periodic fields. Train on "
            "a regional family, from `fieldgen build files` or `fieldgen build era5`."
        )


def _check_values(values: np.ndarray, layout: Layout) -> None:
    """NaN is a mask if it is in the same cells of every field of a region, and a fault otherwise."""
    missing = np.isnan(values)
    is_mask = missing.all(0) & ~missing.all((0, 2, 3), keepdims=True)[0] & (not layout.periodic)
    faults = np.isinf(values) | (missing & ~is_mask)
    if faults.any():
        field, _, row, column = np.argwhere(faults)[0]
        masks = "" if layout.periodic else f" Only a mask, the same in every field, is allowed. {ONE_MASK}."
        raise FieldgenError(
            f"The context has {faults.sum()} NaN or infinite values, the first in field {field} at "
            f"y={row}, x={column}. Drop or mend those fields.{masks}"
        )
    if ((values == values[0]) | missing).all():
        raise FieldgenError("The context's fields are all the same. Give at least two different snapshots.")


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
