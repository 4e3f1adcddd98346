"""Bring one set of fields to the axes (snapshots, *kept axes, [z,] y, x). A 1-D field has one row."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.arrays import namespace, on_host
from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs._naming import (
    COUNTING,
    Gradient,
    Named,
    doubtful_axis,
    read,
    role,
    stated_axes,
)
from fieldgen.evaluation.inputs.blocks import POOLED, sample_coordinates
from fieldgen.fields import find_axis, grid_dims, is_geographic, label_grid, label_time, on_earth
from fieldgen.fields.canonical import positional_dims

_FEWEST_PLANES = 8  # a shorter z holds too few wavenumbers to be one side of a volume
_UNRELATED, _LOOSELY_RELATED, _RELATED = 0.35, 0.8, 0.6  # correlations of neighbours


def named_fields(given: Any, subject: str, axes: str | Sequence[str] | None, gradient: Gradient) -> Named:
    """A set under the names that it has, or that `axes` states, or that its shape implies."""
    if isinstance(given, tuple) and len(given) == 2 and read(given[0], subject, gradient).array.ndim > 2:
        return _as_channels(*(named_fields(each, subject, axes, gradient) for each in given))
    fields = read(given, subject, gradient)
    shape = fields.array.shape
    if not fields.is_bare:
        return fields
    if axes is not None:
        return replace(fields.renamed(stated_axes(axes, shape, subject)), is_bare=False)
    if not 2 <= len(shape) <= 4:
        raise FieldgenError(
            f"{subject} have shape {shape}. Give (sample, [channel,] y, x), or name the axes, as in "
            "axes='sample,lead_time,channel,y,x'."
        )
    return fields.renamed(positional_dims(shape))


def _as_channels(u: Named, v: Named) -> Named:
    """A velocity that is given as a tuple (u, v)."""
    if u.array.sizes != v.array.sizes:
        raise FieldgenError(f"u has shape {u.array.shape}, and v {v.array.shape}. Give both on one grid.")
    both = read(xr.Dataset({"u": u.array, "v": v.array}), "u and v", "dropped")
    if u.tensor is None:
        return both
    axis = both.array.get_axis_num(both.variables)
    return replace(both, tensor=namespace(u.tensor).stack([u.tensor, v.tensor], axis=axis))


def is_of_unstated_rank(fields: Named) -> bool:
    """Whether nothing says that the fields are 2-D: the array is bare, or its first of two axes is no y."""
    array = fields.array
    return fields.is_bare or (
        array.ndim == 2
        and array.dims == grid_dims(array)
        and not find_axis(array, "y")
        and not _is_line(array)
    )


def _is_line(array: xr.DataArray, apart: Collection[Hashable] = ()) -> bool:
    """Whether there is one axis of a grid, and no other that could be a second."""
    found = [dim for dim in (find_axis(array, "y"), find_axis(array, "x")) if dim is not None]
    roles = {role(array, dim) for dim in array.dims if dim not in (*found, *apart)}
    return len(found) == 1 and (roles <= {*COUNTING, "lead", "channel"} or grid_dims(array) is None)


def refuse_other_rank(fields: Named, subject: str) -> None:
    """Stop at a bare array that is as likely to hold 1-D or 3-D fields as 2-D ones."""
    array = fields.array
    if array.ndim == 4 and len(set(array.shape[1:])) == 1 and array.shape[1] >= _FEWEST_PLANES:
        raise FieldgenError(
            f"{subject} have shape {array.shape}, whose second axis could be z, of 3-D fields, or count "
            "channels. Pass axes='sample,z,y,x' or axes='sample,channel,y,x'."
        )
    if array.ndim == 2 or "sample" not in array.dims:
        values = array.values if fields.tensor is None else on_host(fields.tensor.double())
        if _rows_could_be_samples(values.reshape(*array.shape[:2], -1)[..., 0].astype(float)):
            raise FieldgenError(
                f"{subject} have shape {array.shape}, and the rows have little to do with one another. They "
                "could be a batch of 1-D fields, or one 2-D field. Name the axes: pass axes='sample,x' or "
                "axes='y,x', or rename a DataArray's."
            )


@np.errstate(invalid="ignore")
def _rows_could_be_samples(image: np.ndarray) -> bool:
    """Whether neighbouring rows are unrelated, once any profile that they share is removed."""
    image = np.nan_to_num(image)
    rest = image - image.mean(axis=0)
    rest -= rest.mean(axis=1, keepdims=True)
    if not rest.std() > 1e-6 * image.std():
        return False
    along_y, along_x = (
        abs(np.mean(each[1:] * each[:-1]) / rest.var() + 1 / (len(each) - 1)) for each in (rest, rest.T)
    )
    aspect = max(image.shape) / min(image.shape)
    limit = _LOOSELY_RELATED if aspect >= 4 else _UNRELATED
    return bool(along_y < limit and (aspect > 1 or along_x > _RELATED))


def find_grid(
    array: xr.DataArray, subject: str, any_rank: bool, apart: Collection[Hashable]
) -> list[Hashable]:
    """The one, two or three axes of a field. The user has asked to keep those in `apart`."""
    if _is_line(array, apart):
        if not any_rank:
            raise FieldgenError(
                f"{subject} have dimensions {array.dims}, so they are 1-D, and this needs fields with y and "
                "x. Spectra, MELR, JSD, the quantiles and each W2 take 1-D fields."
            )
        grid = [find_axis(array, "x") or find_axis(array, "y")]
    elif not (grid := list(grid_dims(array) or ())):
        raise FieldgenError(f"{subject} have dimensions {array.dims}. Name the grid's axes [[z,] y,] x.")
    elif any_rank and "z" in array.dims and "z" not in (*grid, *apart) and not on_earth(array):
        is_volume = array.sizes["z"] >= min(_FEWEST_PLANES, *(array.sizes[dim] for dim in grid))
        grid = ["z", *grid] if is_volume else grid
    if within := [dim for dim in grid if dim in apart]:
        raise FieldgenError(
            f"preserve_dims has {within[0]}, which is an axis of the grid, and this compares whole fields. "
            "For a map, use crps or ensemble_mean_error. Otherwise select a part of the grid first."
        )
    return grid


def laid_out(fields: Named, subject: str, grid: list[Hashable], chosen: Collection[Hashable] | None) -> Named:
    """The set with its samples folded into one axis, and only the coordinates that matter here."""
    pooled = _pooled(fields.array, subject, grid, chosen)
    kept = [dim for dim in fields.array.dims if dim not in (*pooled, *grid)]
    fields = fields.transposed([*pooled, *kept, *grid])
    if len(grid) == 1:
        fields = fields.renamed([*pooled, *kept, "x"]).repeated("y", 1).transposed([*pooled, *kept, "y", "x"])
    else:
        fields = fields.relabelled(label_grid(fields.array, *grid[-2:]))
    fields = _without_repeated_meridian(fields)
    array = fields.array
    pooled = [dim for dim in pooled if dim in array.dims]
    rest = array.dims[len(pooled) :]
    data = array.variable
    if len(pooled) > 1 and data.chunks:  # Merging chunks could gather a whole record in one.
        is_split = any(len(chunks) > 1 for chunks in data.chunks[1 : len(pooled)])
        shape = (-1, *data.shape[len(pooled) :])
        data = xr.Variable((POOLED, *rest), data.data.reshape(shape, merge_chunks=not is_split))
    elif len(pooled) != 1:
        data = data.stack(_folded=pooled) if pooled else data.set_dims(("_folded", *rest))
        data = data.transpose("_folded", ...)
    data = data.copy(deep=False)
    data.dims = (POOLED, *rest)

    timed = label_time(array)
    coords = sample_coordinates(timed, list(timed.dims[: len(pooled)]))
    coords |= {
        name: item.variable.to_base_variable()
        for name, item in array.coords.items()
        if name in (*rest, "crs") or (item.dims and {*item.dims} <= {"y", "x"})
    }
    by_channel = "units" in array.coords and {*array["units"].dims} <= {*kept}
    units = array["units"].variable if by_channel else str(array.attrs.get("units") or "")
    attrs = {**array.attrs, "variable": str(array.name or array.attrs.get("variable", ""))}
    return fields.relabelled(xr.DataArray(data, {**coords, "units": units}, attrs=attrs))


def _pooled(
    array: xr.DataArray, subject: str, grid: list[Hashable], chosen: Collection[Hashable] | None
) -> list[Hashable]:
    """The axes that count samples, with time last. Levels and channels are never pooled."""
    roles = {dim: role(array, dim) for dim in array.dims if dim not in grid}
    if chosen is not None:
        pooled = [dim for dim in roles if dim not in chosen and roles[dim] not in ("level", "channel")]
    elif not (pooled := [dim for dim in roles if roles[dim] in COUNTING]):
        pooled = [dim for dim in roles if array.sizes[dim] > 1 and _could_count(array, dim)]
        # Off the Earth, one nameless axis counts fields, as the first axis of a bare array does.
        if pooled and (
            pooled[1:] or roles[pooled[0]] or on_earth(array) or array[pooled[0]].attrs.get("units")
        ):
            raise doubtful_axis(subject, pooled[0])
    chunks = array.variable.chunksizes  # A dask array folds for nothing if the axis of its chunks is first.
    return sorted(pooled, key=lambda dim: (len(chunks.get(dim, ())) < 2, roles[dim] in ("time", "lead")))


def _could_count(array: xr.DataArray, dim: Hashable) -> bool:
    """A `step` that is no duration may be a solver's, and not a forecast's."""
    is_counted = dim in ("step", "steps") and array[dim].dtype.kind != "m" and not array[dim].attrs
    return is_counted or role(array, dim) is None


def _without_repeated_meridian(fields: Named) -> Named:
    """A globe stored from 0° to 360° has one column twice."""
    array = fields.array
    longitudes = array["x"].values.astype(float)
    if abs(abs(longitudes[-1] - longitudes[0]) - 360) > 1e-3 or not is_geographic(array):
        return fields
    return fields.relabelled(array.isel(x=slice(-1)).assign_attrs(stored_columns=array.sizes["x"]))
