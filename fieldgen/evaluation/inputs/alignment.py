"""Bring several sets to the same axes, labels and units, on one grid whose coordinates rise."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs._naming import Named
from fieldgen.fields import is_position, role_of
from fieldgen.fields.units import convert

_OF_A_STEP = 0.02  # coordinates that differ by less are the same, rounded otherwise


def align(sets: dict[str, Named], rank: int, truth: str) -> dict[str, Named]:
    """Sets with axes (snapshots, *kept, *grid), all in the units of the set `truth` if it states any.

    An axis without labels is taken to be stored in the order of the first set that has them.
    """

    def detail(role: str) -> tuple[int, ...]:
        array = sets[role].array
        return sum(size > 1 for size in array.shape[1:-rank]), not sets[role].is_bare, array.ndim

    lead = max(sets, key=detail)
    columns = {each.array.attrs.get("stored_columns"): each.array.sizes["x"] for each in sets.values()}
    for role, each in sets.items():
        if "x" not in each.array.coords and each.array.sizes["x"] in columns:
            sets = sets | {role: each.taken("x", np.arange(columns[each.array.sizes["x"]]))}
    sets = {role: _with_axes(each, role, sets[lead].array, lead, rank) for role, each in sets.items()}
    dims = sets[lead].array.dims
    for dim in dims[1:]:
        if labelled := [role for role, each in sets.items() if dim in each.array.coords]:
            stored = sets[labelled[0]].array[dim]
            wanted = stored[np.argsort(positions(stored, dim))] if dim in dims[-rank:] else stored
            for role, each in sets.items():
                own = each.array[dim] if role in labelled else stored
                sets[role] = each.taken(dim, places_of(wanted, own, f"The {role} fields", labelled[0]))
    units = [
        each.array["units"] for each in (sets[truth], *sets.values()) if all(each.array["units"].values.flat)
    ]
    if units:
        return {role: in_units(each, units[0].variable, f"The {role} fields") for role, each in sets.items()}
    return sets


def positions(array: xr.DataArray, dim: Hashable) -> np.ndarray:
    """The coordinate along an axis, with no jump where longitudes cross the date line or the meridian."""
    values = array[dim].values.astype(np.float64)
    return np.unwrap(values, period=360) if is_position(array, dim, "x") else values


def _with_axes(fields: Named, role: str, template: xr.DataArray, lead: str, rank: int) -> Named:
    """The set on the template's axes. One that lacks an axis such as lead time serves for all along it."""
    array, kept = fields.array, template.dims[1:-rank]
    mismatch = FieldgenError(
        f"Each {role} field has shape {array.shape[1:]} along {array.dims[1:]}, but each {lead} field "
        f"{template.shape[1:]} along {template.dims[1:]}. Put both on one grid with the same channels, or "
        "name the axes of a bare array with `axes`."
    )
    single = [dim for dim in array.dims[1:-rank] if dim not in kept and array.sizes[dim] == 1]
    fields = fields.relabelled(array.squeeze(single).drop_vars(single, errors="ignore")) if single else fields
    lacking, names = [dim for dim in kept if dim not in array.dims], list(fields.array.dims)
    for at, dim in enumerate(names[1:-rank], 1):
        if dim not in kept:
            if not (alike := [other for other in lacking if template.sizes[other] == array.sizes[dim]]):
                raise mismatch
            names[at] = lacking.pop(lacking.index(alike[0]))
    fields = fields.renamed(names)
    for dim in lacking:
        if template.sizes[dim] > 1 and role_of(template, dim) in ("level", "channel"):
            raise mismatch
        fields = fields.repeated(dim, template.sizes[dim])
    if any(fields.array.sizes.get(dim) != template.sizes[dim] for dim in template.dims[1:]):
        raise mismatch
    return fields.transposed(template.dims)


def places_of(wanted: xr.DataArray, own: xr.DataArray, subject: str, other: str) -> np.ndarray:
    """Where in the coordinate `own` each wanted label is. They must be the same labels."""
    labels, targets = own.values, wanted.values
    if np.array_equal(labels, targets):
        return np.arange(len(labels))
    if labels.shape == targets.shape and labels.dtype.kind in "iuf" and targets.dtype.kind in "iuf":
        labels, targets = labels.astype(float), positions(wanted, wanted.dims[0])
        tolerance = (
            _OF_A_STEP * np.diff(np.sort(targets)).min() if len(targets) > 1 else 1e-6 * abs(targets[0])
        )
        if is_position(wanted, wanted.dims[0], "x"):
            labels = (labels - targets.min() + tolerance) % 360 + targets.min() - tolerance
        places = labels.argsort()[targets.argsort().argsort()]
        if np.allclose(labels[places], targets, rtol=0, atol=tolerance):
            return places
    elif labels.shape == targets.shape and (index := own.to_index()).is_unique:
        places = index.get_indexer(wanted.to_index())
        if (places >= 0).all():
            return places
    raise FieldgenError(
        f"{subject} have {own.name} from {own.values[0]} to {own.values[-1]}, which does not match the "
        f"{other} fields' ({wanted.values[0]} to {wanted.values[-1]}). Select or interpolate the same points."
    )


def in_units(fields: Named, target: xr.Variable, subject: str) -> Named:
    """A set whose coordinate `units` is `target`: one text, or one for each channel. It converts lazily."""
    array = fields.array

    def converted(value: float) -> xr.Variable:
        rule = np.vectorize(lambda ours, theirs: convert(value, ours, theirs, subject), [float])
        return xr.apply_ufunc(rule, array["units"].variable.compute(), target.compute())

    if array["units"].variable.equals(target):
        return fields
    zero, one = converted(0.0), converted(1.0)
    if (zero == 0).all() and (one == 1).all():
        return fields
    values = (array if array.chunks else array.chunk("auto")).variable.astype(float) * (one - zero) + zero
    return fields.relabelled(array.copy(data=values.data).assign_coords(units=target))
