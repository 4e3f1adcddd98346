"""Line up an ensemble (case, member, ...) with its truth (case, ...), and read them a piece at a time."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.evaluation.inputs import area_weights
from fieldgen.evaluation.inputs._conversion import as_array
from fieldgen.fields import find_axis

_MEMBER_NAMES = ("member", "number", "realization", "ensemble", "member_id")
_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Paired:
    """Arrays with the truth's axes. The ensemble has members after its first. `channels` carries labels."""

    ensemble: Any
    truth: Any
    where: np.ndarray
    areas: np.ndarray
    channels: xr.DataArray

    @property
    def members(self) -> int:
        return self.ensemble.shape[1]

    def by_case(self, sums: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """`sums(members, truth, weights)` over the scored values, as (case, channel, sum)."""
        found, scored = [], 0
        for case, *channel in np.ndindex(len(self.truth), *self.channels.shape):
            at = (case, *channel)
            members = np.asarray(self.ensemble[(case, slice(None), *channel)]).reshape(self.members, -1)
            truth, areas = np.asarray(self.truth[at], float).ravel(), self.areas[at].ravel()
            if np.isinf(members).any() or np.isinf(truth).any():
                raise FieldgenError(f"Case {case} holds infinite values. Drop them, or set them to NaN.")
            kept = np.flatnonzero(self.where[at].ravel() & ~np.isnan(truth) & ~np.isnan(members).any(axis=0))
            parts = np.array_split(kept, 1 + members.size // _VALUES_AT_ONCE)
            found.append(
                sum(sums(members[:, part].astype(float), truth[part], areas[part]) for part in parts)
            )
            scored += len(kept)
        if not scored:
            raise FieldgenError(
                "No value is left to score: all are NaN, or outside `where`. Check the masks."
            )
        return np.array(found).reshape((len(self.truth), self.channels.size, -1))

    def labelled(self, values: np.ndarray, *more: str) -> xr.DataArray:
        """Values with a first axis of channels, and perhaps `more`, under the channels' own axes."""
        shaped = values.reshape((*self.channels.shape, *values.shape[1:]))
        return xr.DataArray(shaped, self.channels.coords, (*self.channels.dims, *more))


def pair(ensemble: Any, truth: Any, where: Any, area_weighted: bool, every_case: bool = False) -> Paired:
    """Check and align. With `every_case`, the ensemble is one set of fields that serves each case."""
    ensemble, truth = as_array(ensemble), as_array(truth)
    if isinstance(truth, xr.DataArray):
        if isinstance(ensemble, xr.DataArray):  # only then is it safe to move the truth's axes
            truth = _grid_last(truth)
            ensemble = _like(ensemble, truth, every_case)
    elif isinstance(ensemble, xr.DataArray) and not every_case:
        ensemble = ensemble.transpose(*_members_second(ensemble))
    labelled = next((each for each in (truth, ensemble) if isinstance(each, xr.DataArray)), None)
    members, values = (
        each.variable if isinstance(each, xr.DataArray) else each for each in (ensemble, truth)
    )
    if every_case and values.ndim:
        members = np.broadcast_to(np.asarray(members), (len(values), *members.shape))
    if members.ndim < 2 or (members.shape[0], *members.shape[2:]) != values.shape or not members.size:
        raise FieldgenError(
            f"The ensemble has shape {members.shape}, and the truth {values.shape}. Give (case, member, ...) "
            "and (case, ...), with at least one case and member."
        )
    if members.dtype.kind not in "fiub" or values.dtype.kind not in "fiub":
        raise FieldgenError(f"The values have types {members.dtype} and {values.dtype}. Pass real numbers.")
    areas = np.ones(())
    if area_weighted:
        if labelled is None:
            raise FieldgenError("Area weights need latitude and longitude. Pass DataArrays that have them.")
        shares = area_weights(labelled)
        areas = shares.variable.set_dims(labelled.dims[1 - values.ndim :]).values
    mask = _mask(where, truth, values.shape)
    return Paired(
        members, values, mask, np.broadcast_to(areas, values.shape), _channels(labelled, values.shape)
    )


def _grid_last(truth: xr.DataArray) -> xr.DataArray:
    grid = [dim for dim in (find_axis(truth, "y"), find_axis(truth, "x")) if dim is not None]
    channel = ["channel"] if "channel" in truth.dims else []
    return truth.transpose(..., *channel, *grid) if len(grid) == 2 else truth


def _members_second(ensemble: xr.DataArray) -> list[Hashable]:
    dims = list(ensemble.dims)
    if named := [dim for dim in dims if dim in _MEMBER_NAMES]:
        dims.remove(named[0])
        dims.insert(1, named[0])
    return dims


def _like(ensemble: xr.DataArray, truth: xr.DataArray, every_case: bool) -> xr.DataArray:
    """The ensemble with its axes and labels in the truth's order. Axes named otherwise go by position."""
    shared = [dim for dim in truth.dims[every_case:] if dim in ensemble.dims]
    ensemble = ensemble if every_case else ensemble.transpose(*_members_second(ensemble))
    own = [dim for dim in ensemble.dims if dim not in shared]
    if shared == list(truth.dims):
        ensemble = ensemble.transpose(shared[0], *own, *shared[1:])
    elif shared == list(truth.dims[1:]):
        ensemble = ensemble.transpose(*own, *shared)
    elif set(shared) == set(truth.dims[-len(shared) :]):
        ensemble = ensemble.transpose(..., *shared)
    return _same_labels(ensemble, truth, shared)


def _same_labels(array: xr.DataArray, truth: xr.DataArray, dims: list[Hashable]) -> xr.DataArray:
    for dim in dims:
        if dim in array.coords and dim in truth.coords:
            own, wanted = array[dim].values, truth[dim].values
            if np.array_equal(own, wanted):
                continue
            order = own.argsort()[wanted.argsort().argsort()] if own.shape == wanted.shape else None
            alike: Any = np.allclose if own.dtype.kind == wanted.dtype.kind == "f" else np.array_equal
            if order is None or not alike(own[order], wanted):
                raise FieldgenError(
                    f"The truth has other values of {dim}. Select the same ones in each array."
                )
            array = array.isel({dim: order})
    return array


def _mask(where: Any, truth: Any, shape: tuple[int, ...]) -> np.ndarray:
    where = where.filled(False) if np.ma.isMA(where) else where
    mask = as_array(True if where is None else where)
    if isinstance(mask, xr.DataArray) and isinstance(truth, xr.DataArray) and {*mask.dims} <= {*truth.dims}:
        mask = _same_labels(mask, truth, list(mask.dims)).variable.set_dims(truth.dims)
    try:
        return np.broadcast_to(np.asarray(mask, bool), shape)
    except ValueError:
        raise FieldgenError(
            f"`where` has shape {mask.shape}, which does not fit the truth's {shape}."
        ) from None


def _channels(labelled: xr.DataArray | None, shape: tuple[int, ...]) -> xr.DataArray:
    """The axes between the cases and the last two."""
    sizes = shape[1:-2]
    if labelled is None or not sizes:
        return xr.DataArray(np.zeros(sizes), dims=["channel"] if len(sizes) == 1 else None)
    dims = labelled.dims[-2 - len(sizes) : -2]
    return xr.DataArray(np.zeros(sizes), {dim: labelled[dim].values for dim in dims}, dims)
