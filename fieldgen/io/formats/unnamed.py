"""Settle the axes of arrays whose file does not name them: by the user's word, or by a plain convention.

A reader leaves such axes unnamed. If the array fits the axes that its format's files have, the reader puts
those in its encoding, as `convention`.
"""

import warnings
from collections.abc import Sequence

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.fields import find_axes
from fieldgen.io.formats.lazy import unnamed_dims

Axes = str | Sequence[str] | None

_AXES = ("sample", "trajectory", "time", "level", "channel", "y", "x")
_ALIASES = {"t": "time", "z": "level", "member": "trajectory", "band": "channel", "component": "channel"}
_POSITIONS = {"lat": "y", "latitude": "y", "lon": "x", "longitude": "x"}
_MOST_CHANNELS = 4


def axis_name(label: str) -> str:
    """Our name for what a file or a user calls an axis."""
    name = label.lower().removesuffix("-coordinate")
    return _ALIASES.get(name, name)


def parse_axes(axes: Axes) -> tuple[str, ...]:
    """Check names given as a list, or as text such as "trajectory,time,x,y"."""
    given = (axes if isinstance(axes, str) else ",".join(axes or ())).replace(",", " ").split()
    names = [_POSITIONS.get(name.lower()) or axis_name(name) for name in given]
    if "x" in names and "y" not in names:  # In a vertical slice, height serves as y.
        names = ["y" if name == "level" else name for name in names]
    for name in names:
        if name not in _AXES:
            raise unknown("axis", name, _AXES)
    if names and (len(set(names)) < len(names) or not {"y", "x"} <= set(names)):
        raise FieldgenError(f"The axes are given as {','.join(given)}. Name each once, y and x among them.")
    if "time" in names and "trajectory" not in names:
        return tuple("trajectory" if name == "sample" else name for name in names)
    return tuple(names)


def own_order(shape: Sequence[int]) -> tuple[str, ...] | None:
    """([sample, [channel,]] y, x), as fieldgen writes fields, unless the shape speaks against it."""
    if len(shape) == 2:
        return "y", "x"
    if len(shape) not in (3, 4) or shape[-1] < _MOST_CHANNELS:
        return None
    if len(shape) == 3:
        return "sample", "y", "x"
    return ("sample", "channel", "y", "x") if shape[1] <= _MOST_CHANNELS else None


def plain_order(shape: Sequence[int]) -> tuple[str, ...] | None:
    """For other programs' arrays: no axis is taken for channels, and (n, n, m) may have its samples last."""
    return (
        None if len(shape) > 3 or (len(shape) == 3 and shape[0] == shape[1] != shape[2]) else own_order(shape)
    )


def is_unnamed(array: xr.DataArray) -> bool:
    """Whether the meaning of an array's axes is still open."""
    return array.dims == unnamed_dims(array.ndim)


def settle(array: xr.DataArray, axes: tuple[str, ...]) -> xr.DataArray:
    """Name an array's axes if that can be done. `encoding["axes"]` then says on what grounds."""
    if not axes and array.encoding.get("bands") == "unnamed" and array.sizes["channel"] > _MOST_CHANNELS:
        warnings.warn(
            f"A GeoTIFF's {array.sizes['channel']} unnamed bands are taken as the channels of one field. If "
            "each is a field, pass --axes time,y,x or --axes sample,y,x.",
            stacklevel=1,
        )
    if not is_unnamed(array):
        return _with_vectors(_with_given_axes(array, axes))
    if len(axes) == array.ndim or (axes and array.ndim == 2):
        dims = [axis for axis in axes if len(axes) == array.ndim or axis in ("y", "x")]
        grounds = "as given"
    elif not axes and (dims := array.encoding.get("convention") or []) and not _is_contradicted(array, dims):
        grounds = "by convention; --axes changes them"
    else:
        return array
    named = array.rename(dict(zip(array.dims, dims, strict=True)))
    named.encoding = {**array.encoding, "axes": grounds}
    return _with_vectors(named)


def _with_given_axes(array: xr.DataArray, axes: tuple[str, ...]) -> xr.DataArray:
    """A file may name its grid and leave in doubt what another axis is. The user's word then settles it."""
    found = find_axes(array) if len(axes) == array.ndim else None
    if found is None or not (found.unknown or found.channels or len(found.levels) > 1):
        return array
    given = dict(zip(array.dims, axes, strict=True))
    if {given.pop(found.y), given.pop(found.x)} != {"y", "x"}:
        raise FieldgenError(
            f"{array.name} in {array.encoding['source']} has the axes {', '.join(map(str, array.dims))}. In "
            f"--axes, give y and x where {found.y} and {found.x} are."
        )
    changed = {old: new for old, new in given.items() if old != new and old not in found.samples}
    if clash := set(changed.values()) & (set(array.dims) - set(changed)):
        raise FieldgenError(f"{array.name} has an axis {clash.pop()} already. Give another name in --axes.")
    unlabelled = [old for old, new in changed.items() if new not in ("level", "channel")]
    named = array.drop_vars([*unlabelled, *changed.values()], errors="ignore").rename(changed)
    named.encoding = {**array.encoding, "axes": "as given"}
    return named


def unsettled(array: xr.DataArray, example: str) -> xr.DataArray:
    """Take back a convention. `check_named` will then suggest `--axes example`."""
    bare = array.drop_vars(list(array.coords)).rename(
        dict(zip(array.dims, unnamed_dims(array.ndim), strict=True))
    )
    bare.encoding = {**array.encoding, "axes": "", "example": example}
    return bare


def _is_contradicted(array: xr.DataArray, dims: Sequence[str]) -> bool:
    """Whether the file's x, y or t has the length of another axis than the one it would run along."""
    sizes = dict(zip(dims, array.shape, strict=True))
    expected = {"y": sizes["y"], "x": sizes["x"], "time": sizes.get("sample")}
    return any(
        len(values) in array.shape
        and expected.get(_POSITIONS.get(name.lower()) or axis_name(name)) not in (None, len(values))
        for name, values in array.encoding.get("vectors", {}).items()
    )


def _with_vectors(array: xr.DataArray) -> xr.DataArray:
    """A vector labels the axis that it is named after, or else the slowest one, if it has that length."""
    leading = [dim for dim in array.dims if dim not in ("level", "channel", "y", "x")]
    slowest = min(leading, key=lambda dim: dim == "time", default=None)
    for name, values in array.encoding.get("vectors", {}).items():
        axis = axis_name(name)
        label, dim = (axis, axis) if axis in _AXES else (name, _POSITIONS.get(axis, slowest))
        if array.sizes.get(dim) == len(values) and (dim not in ("y", "x") or _is_monotonic(values)):
            array = array.assign_coords({label: (dim, values)})
    grid = [dim for dim in array.dims if dim in ("y", "x")]
    for name, plane in array.encoding.get("positions", {}).items():
        if plane.shape == tuple(array.sizes[dim] for dim in grid):
            plane = plane.copy(deep=False)
            plane.dims = tuple(grid)
            array = array.assign_coords({name: plane})
    return array


def _is_monotonic(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())


def check_named(array: xr.DataArray) -> xr.DataArray:
    """Return `array`, or ask what its axes are."""
    if not is_unnamed(array):
        return array
    last = "channel" if array.shape[-1] <= _MOST_CHANNELS else "level"
    usual = {2: "y,x", 3: "y,x,sample", 4: "trajectory,time,y,x"}.get(
        array.ndim, f"trajectory,time,y,x,{last}"
    )
    example = array.encoding.get("example", usual)
    raise FieldgenError(
        f"{array.name} in {array.encoding['source']} has shape {array.shape}, and the file does not say what "
        f"its axes are. Name all {array.ndim} in order, as in --axes {example}. "
        f"Choose from: {', '.join(_AXES)}."
    )
