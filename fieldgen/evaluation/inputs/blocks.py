"""Find which fields of a set are correlated, so that they are resampled together."""

import math
from collections.abc import Hashable
from numbers import Integral

import numpy as np
import pandas as pd
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import role_of

POOLED, BLOCK, TIME, SERIES = "snapshots", "snapshot_block", "snapshot_time", "snapshot_series"
"""The axis into which samples are folded, and the coordinates along it. Time runs on within a series."""

_NAMES = {BLOCK: ("block", "trajectory"), TIME: ("time", "valid_time")}


def sample_coordinates(array: xr.DataArray, samples: list[Hashable]) -> dict[Hashable, xr.Variable]:
    """The `block` and `time` of each field, where they are known, once `samples` are folded into one axis."""
    sizes = {dim: array.sizes[dim] for dim in samples}
    along = [
        name for name in (*array.coords, *samples) if array[name].dims and {*array[name].dims} <= {*sizes}
    ]
    found: dict[Hashable, xr.Variable] = {}

    def folded(name: Hashable) -> np.ndarray:
        return array[name].variable.to_base_variable().set_dims(sizes).values.ravel()

    for kind, names in _NAMES.items():
        matches: list[Hashable] = [name for name in names if name in along]
        matches += [name for name in along if kind == TIME and array[name].dtype.kind == "M"]
        if matches and len(np.unique(array[matches[0]].values)) > 1:
            found[kind] = xr.Variable(POOLED, folded(matches[0]))
    if TIME in found:
        times, members = found[TIME].values, [name for name in along if role_of(array, name) == "member"]
        apart = [name for name in along if role_of(array, name) == "trajectory"] + members
        apart += [dim for dim in samples if matches and dim not in array[matches[0]].dims]
        # Sequences that were folded with no label begin wherever time goes back.
        labels = [pd.factorize(folded(name))[0] for name in apart] or [
            np.r_[0, np.cumsum(times[1:] < times[:-1])]
        ]
        found[SERIES] = xr.Variable(POOLED, np.unique(labels, axis=1, return_inverse=True)[1].ravel())
        if (
            not members
            and found[SERIES].max()
            and 2 * len(np.unique(times)) <= len(times)
            and _are_long(found[SERIES].values)
        ):
            found.setdefault(BLOCK, found[SERIES])
    return found


def _are_long(series: np.ndarray) -> bool:
    """Whether series are more than the chance rises of times that are in no order."""
    return bool(np.median(np.bincount(series)) > 3)


def block_labels(arrays: dict[str, xr.DataArray], block: int | str | None) -> dict[str, np.ndarray | None]:
    """For each set, a label that its correlated fields share, or None if they are independent."""
    if block is None:
        return {role: _natural_blocks(array) for role, array in arrays.items()}
    times = {role: array[TIME].values for role, array in arrays.items() if TIME in array.coords}
    if isinstance(block, str):
        chosen = _by_duration(times, block)
    elif isinstance(block, Integral) and block > 0:
        times = times or {role: np.arange(len(array)) for role, array in arrays.items()}
        chosen = {role: np.unique_inverse(time)[1] // block for role, time in times.items()}
    else:
        raise FieldgenError(
            f"block is {block!r}. Give a number of fields from 1, or a duration such as '5D'."
        )
    return {role: chosen.get(role, _natural_blocks(array)) for role, array in arrays.items()}


def _natural_blocks(array: xr.DataArray) -> np.ndarray | None:
    if BLOCK in array.coords:
        return array[BLOCK].values
    if TIME in array.coords:
        times, ranks = np.unique_inverse(array[TIME].values)
        return ranks // math.isqrt(len(times))
    return None


def _by_duration(times: dict[str, np.ndarray], text: str) -> dict[str, np.ndarray]:
    try:
        duration = pd.Timedelta(text)
    except ValueError:
        duration = pd.Timedelta(0)
    if text.isdigit() or not duration > pd.Timedelta(0):
        raise FieldgenError(f"block is {text!r}, which is no duration. Give one such as '12h' or '5D'.")
    dated = {role: time for role, time in times.items() if time.dtype.kind in "MmO"}
    if not dated:
        raise FieldgenError(f"block is {text!r}, but no set has dates. Give a number of fields instead.")
    return {role: np.asarray(pd.to_timedelta(time - time.min()) // duration) for role, time in dated.items()}
