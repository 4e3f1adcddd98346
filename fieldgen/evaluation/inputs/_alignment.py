"""Bring what users pass to the axes (sample, *channel axes, y, x), on one grid with y and x rising."""

from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs._blocks import sample_coordinates
from fieldgen.evaluation.inputs._conversion import as_array
from fieldgen.fields import (
    find_axes,
    grid_kind,
    has_lengths,
    is_geographic,
    label_grid,
    label_time,
    on_earth,
    spacing_km,
)
from fieldgen.fields.units import same_units

_POSITIONAL = {2: ("y", "x"), 3: ("sample", "y", "x"), 4: ("sample", "channel", "y", "x")}


def align(sets: Mapping[str, Any]) -> tuple[dict[str, xr.DataArray], xr.DataArray]:
    """The sets by role, and the one whose coordinates stand for all. A bare array takes that one's order."""
    arrays = {role: _standard_axes(_labelled(fields, role), role) for role, fields in sets.items()}
    if len({array.dims for array in arrays.values()}) > 1:
        arrays = {role: _without_single_channels(array) for role, array in arrays.items()}
    lead = max(arrays, key=lambda role: ("y" in arrays[role].coords) + ("x" in arrays[role].coords))
    template = arrays[lead]
    ordered = _ascending(template)
    arrays = {role: _aligned(array, role, template, ordered, lead) for role, array in arrays.items()}
    _check_units(arrays)
    return arrays, ordered


def positions(array: xr.DataArray, axis: str) -> np.ndarray:
    """The coordinate along an axis, with no jump where longitudes cross the date line or the meridian."""
    values = array[axis].values.astype(np.float64)
    return np.unwrap(values, period=360) if axis == "x" and array.attrs["in_degrees"] else values


def _labelled(fields: Any, role: str) -> xr.DataArray:
    fields = as_array(fields)
    if not isinstance(fields, xr.DataArray):
        fields = xr.DataArray(fields, dims=_POSITIONAL.get(fields.ndim))
        if fields.ndim > 4:
            raise FieldgenError(
                f"The {role} fields have shape {fields.shape}. Give (sample, [channel,] y, x)."
            )
    if fields.dtype.kind not in "fiub":
        raise FieldgenError(f"The {role} fields have type {fields.dtype}. Pass an array of real numbers.")
    if fields.size == 0:
        raise FieldgenError(f"The {role} fields are empty, with shape {fields.shape}. Pass at least one.")
    if fields.ndim < 2:
        raise FieldgenError(f"The {role} fields have shape {fields.shape}. Give (sample, [channel,] y, x).")
    return fields


def _standard_axes(array: xr.DataArray, role: str) -> xr.DataArray:
    """The array with axes (sample, *channel axes, y, x), and only the coordinates that matter here."""
    if (axes := find_axes(array)) is not None:
        axes = find_axes(array := _without_repeated_meridian(label_time(label_grid(array, axes.y, axes.x))))
    if axes is None:
        raise FieldgenError(f"The {role} fields have dimensions {array.dims}. Name two of them y and x.")
    samples = list(axes.assuming_samples().samples)
    channels = sorted((dim for dim in array.dims if dim not in (*samples, "y", "x")), key=str)
    data = array.variable.transpose(*samples, *channels, "y", "x")
    if len(samples) != 1:
        data = data.stack(_folded=samples) if samples else data.set_dims(("_folded", *data.dims))
        data = data.transpose("_folded", ...)
    data = data.copy(deep=False)
    data.dims = ("sample", *channels, "y", "x")
    coords: dict[Hashable, Any] = {
        dim: (dim, array[dim].values, array[dim].attrs) for dim in data.dims[1:] if dim in array.coords
    }
    coords |= sample_coordinates(array, samples)
    by_channel = "units" in array.coords and {*array["units"].dims} <= {*channels}
    coords["units"] = array["units"].variable if by_channel else str(array.attrs.get("units") or "")
    name = str(array.name or array.attrs.get("variable", ""))
    geometry = {
        "kind": grid_kind(array),
        "in_degrees": is_geographic(array),
        "in_lengths": has_lengths(array),
        "on_earth": on_earth(array),
        "spacing_km": spacing_km(array) if on_earth(array) else None,
    }
    return xr.DataArray(data, coords=coords, attrs={**array.attrs, **geometry, "variable": name})


def _without_repeated_meridian(array: xr.DataArray) -> xr.DataArray:
    """A globe stored from 0° to 360° has one column twice."""
    if is_geographic(array) and abs(abs(float(array["x"][-1] - array["x"][0])) - 360) < 1e-3:
        return array.isel(x=slice(-1)).assign_attrs(stored_columns=array.sizes["x"])
    return array


def _without_single_channels(array: xr.DataArray) -> xr.DataArray:
    single = [dim for dim in array.dims[1:-2] if array.sizes[dim] == 1]
    return array.squeeze(single).drop_vars(single, errors="ignore")


def _ascending(array: xr.DataArray) -> xr.DataArray:
    for axis in ("y", "x"):
        along = positions(array, axis)
        if (np.diff(along) < 0).any():
            array = array.isel({axis: np.argsort(along)})
    return array


def _aligned(
    array: xr.DataArray, role: str, template: xr.DataArray, ordered: xr.DataArray, lead: str
) -> xr.DataArray:
    """`array` on the grid and channels of `ordered`, which is `template` with its axes rising."""
    if "x" not in array.coords and array.sizes["x"] == template.attrs.get("stored_columns"):
        array = array.isel(x=slice(-1))
    if array.shape[1:] != template.shape[1:]:
        raise FieldgenError(
            f"Each {role} field has shape {array.shape[1:]}, but each {lead} field {template.shape[1:]}. "
            "Put both on one grid with the same channels, with axes (sample, [channel,] y, x)."
        )
    if array.dims != template.dims:
        array = array.rename(dict(zip(array.dims, template.dims, strict=True)))
    for dim in template.dims[1:]:
        if dim in template.coords:
            own = (array if dim in array.coords else template)[dim].values
            order = _match(own, ordered, dim)
            if order is None:
                wanted = template[dim].values
                raise FieldgenError(
                    f"The {role} fields have {dim} from {own[0]} to {own[-1]}, which does not match the "
                    f"{lead} fields' ({wanted[0]} to {wanted[-1]}). Select or interpolate the same points."
                )
            if (order != np.arange(len(order))).any():
                array = array.isel({dim: order})
    return array


def _match(own: np.ndarray, ordered: xr.DataArray, dim: Hashable) -> np.ndarray | None:
    """Where in `own` each of the wanted labels is, or None if they differ."""
    wanted = ordered[dim].values
    if np.array_equal(own, wanted):
        return np.arange(len(own))
    if dim not in ("y", "x"):
        places = {label: at for at, label in enumerate(own.tolist())}
        return np.array([places[label] for label in wanted.tolist()]) if set(wanted) == set(own) else None
    wanted, own = positions(ordered, str(dim)), own.astype(np.float64)
    tolerance = 0.02 * np.diff(wanted).min() if len(wanted) > 1 else 1e-6
    if dim == "x" and ordered.attrs["in_degrees"]:
        own = (own - wanted[0] + tolerance) % 360 + wanted[0] - tolerance
    order = np.argsort(own)
    return order if np.allclose(own[order], wanted, rtol=0, atol=tolerance) else None


def _check_units(arrays: dict[str, xr.DataArray]) -> None:
    for channel in np.broadcast(*(array["units"].values for array in arrays.values())):
        units = {role: str(text) for role, text in zip(arrays, channel, strict=True) if text}
        if not all(same_units(*pair) for pair in pairwise(units.values())):
            found = ", ".join(f"{role} in {text}" for role, text in units.items())
            raise FieldgenError(f"The units differ: {found}. Convert to one, and set the `units` attribute.")
