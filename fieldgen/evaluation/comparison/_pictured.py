"""What a comparison keeps in order to be reported: a few fields of each set, its maps and its extremes."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import xarray as xr

from fieldgen.evaluation.inputs import Inputs
from fieldgen.evaluation.inputs.alignment import positions
from fieldgen.evaluation.scores.rain import field_means
from fieldgen.evaluation.sets.fields import FieldSet, concatenate
from fieldgen.fields import is_geographic

_EXAMPLES = 6
_LONGEST_SIDE = 512


def pictured(sets: dict[str, FieldSet], rain: bool, scores: Collection[str]) -> xr.Dataset:
    """`example` fields of each set, and what the `scores` of values rest on, in the fields' units.

    That is the `mean_map` and `spread_map`, the overall `spread`, and each field's greatest, least and mean
    value. A large grid is thinned in the pictures.
    """
    step = _step(sets["reference"].grid.shape)
    found = {"example": [_examples(fields, rain)[:, ::step, ::step] for fields in sets.values()]}
    if not {"mean_map_error", "spread_map_error"}.isdisjoint(scores):
        found["mean_map"] = [fields.summary.mean[::step, ::step] for fields in sets.values()]
        found["spread_map"] = [np.sqrt(_variances(fields)[::step, ::step]) for fields in sets.values()]
    arrays = {
        name: (("pictured", *["draw"] * (name == "example"), "y", "x"), np.array(values, np.float32))
        for name, values in found.items()
    }
    maps = xr.Dataset({**arrays, "is_rain": rain}, {"pictured": list(sets)})
    return maps.assign(_statistics(sets)) if "mean_map" in maps or "tail_error" in scores else maps


def _variances(fields: FieldSet) -> np.ndarray:
    return fields.variance_map * len(fields) / max(len(fields) - 1, 1)


def _statistics(sets: dict[str, FieldSet]) -> dict[str, tuple[Any, ...]]:
    """Sets differ in length, so the shorter end in NaN."""

    def ends(batch: np.ndarray) -> np.ndarray:
        return np.stack([end.reduce(batch, axis=(1, 2)) for end in (np.fmax, np.fmin)], axis=1)

    values = np.full((3, len(sets), max(map(len, sets.values()))), np.nan)
    for at, fields in enumerate(sets.values()):
        values[:2, at, : len(fields)] = fields.reduce(ends, concatenate).T
        means = field_means(fields)
        values[2, at, : len(means)] = means
    names = "field_greatest", "field_least", "field_mean"
    found = {name: (("pictured", "field"), each) for name, each in zip(names, values, strict=True)}
    return {**found, "spread": ("pictured", [np.sqrt(np.nanmean(_variances(s))) for s in sets.values()])}


def map_coordinates(inputs: Inputs) -> dict[str, xr.Variable]:
    """y and x of the pictured pixels: the grid's own, or counted in pixels."""
    step, coords = _step(inputs.grid.shape), {}
    for axis, size, geographic in zip("yx", inputs.grid.shape, ("latitude", "longitude"), strict=True):
        given = [array for array in inputs.arrays.values() if axis in array.coords]
        values, attrs = np.arange(size, dtype=float), {"long_name": axis, "units": "pixels"}
        if given:
            values, attrs["units"] = positions(given[0], axis), str(given[0][axis].attrs.get("units", ""))
            attrs |= {"long_name": geographic, "units": "°"} if is_geographic(given[0]) else {}
        coords[axis] = xr.Variable(axis, values[::step], attrs)
    return coords


def _step(shape: tuple[int, ...]) -> int:
    return math.ceil(max(shape) / _LONGEST_SIDE)


def _examples(fields: FieldSet, rain: bool) -> np.ndarray:
    """Fields at even intervals, and NaN for any that are lacking. Rain runs from wettest to median."""
    count = min(_EXAMPLES, len(fields))
    chosen = np.arange(count) * len(fields) // count
    if rain and len(means := field_means(fields)) == len(fields):
        chosen = np.argsort(-means)[np.linspace(0, max(count - 1, len(fields) // 2), count).astype(int)]
    values = np.concatenate([fields[at : at + 1].load(np.float32) for at in chosen])
    return np.pad(values, [(0, _EXAMPLES - count), (0, 0), (0, 0)], constant_values=np.nan)
