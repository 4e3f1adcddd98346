"""Crop and resample fields, lazily.

Resampling is one matrix for each axis. A periodic grid keeps the Fourier modes that both grids hold.
Any other takes the mean over each new cell where it gets coarser, and interpolates linearly where it gets
finer. A new cell is missing if most of what it covers is.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import is_geographic, on_sphere
from fieldgen.fields.fourier import resample_periodic
from fieldgen.fields.projection import point_positions


@dataclass(frozen=True)
class Regridding:
    """`crop` is (first row, end row, first column, end column), and `size` is (rows, columns).

    With `keep_aspect`, the largest central part that has the proportions of `size` is resampled.
    """

    crop: tuple[int, int, int, int] | None = None
    size: tuple[int, int] | None = None
    periodic: bool = False
    keep_aspect: bool = False

    def __call__(self, fields: xr.DataArray) -> xr.DataArray:
        if self.crop:
            fields = _crop(fields, *self.crop)
        if not self.size or self.size == fields.shape[-2:]:
            return fields
        return resample(_middle(fields, self.size) if self.keep_aspect else fields, self.size, self.periodic)


def _crop(fields: xr.DataArray, bottom: int, top: int, left: int, right: int) -> xr.DataArray:
    rows, columns = fields.shape[-2:]
    if not (0 <= bottom < top - 1 < rows and 0 <= left < right - 1 < columns):
        raise FieldgenError(
            f"The crop {bottom} {top} {left} {right} does not fit a grid of {rows}×{columns}. Give "
            f"Y0 Y1 X0 X1 for two or more rows and columns, within 0 {rows} 0 {columns}."
        )
    return fields.isel(y=slice(bottom, top), x=slice(left, right))


def _middle(fields: xr.DataArray, size: tuple[int, int]) -> xr.DataArray:
    scale = min(np.divide(fields.shape[-2:], size))
    kept = {dim: round(scale * side) for dim, side in zip("yx", size, strict=True)}
    starts = {dim: (fields.sizes[dim] - count) // 2 for dim, count in kept.items()}
    return fields.isel({dim: slice(start, start + kept[dim]) for dim, start in starts.items()})


def _weights(old: int, new: int, periodic: bool) -> np.ndarray:
    if periodic:
        return resample_periodic(np.eye(old)[:, None], (1, new))[:, 0].T
    if new > old:
        centres = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        return np.maximum(1 - np.abs(centres[:, None] - np.arange(old)), 0)
    covered = np.clip(np.linspace(0, old, new + 1)[:, None] - np.arange(old), 0, 1)
    return np.diff(covered, axis=0) * new / old


def _points(old: np.ndarray, new: int, periodic: bool, axis: int = 0) -> np.ndarray:
    """Where the new values lie. Fourier resampling keeps the first point, and the others the outer edges."""
    count = old.shape[axis]
    places = np.arange(new) * count / new + (0 if periodic else (count / new - 1) / 2)
    below = np.clip(np.floor(places).astype(int), 0, max(count - 2, 0))
    first, second = (np.moveaxis(old, axis, -1).take(at, -1, mode="clip") for at in (below, below + 1))
    return np.moveaxis(first + (places - below) * (second - first), -1, axis)


def _positions(fields: xr.DataArray, size: tuple[int, int], periodic: bool) -> dict[Hashable, xr.Variable]:
    """A 2-D latitude and longitude, interpolated as points in space, which have no seam and no pole."""
    north, east = np.deg2rad(point_positions(fields), dtype=float)
    points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    a, b, c = _points(_points(points, size[0], periodic, 1), size[1], periodic, 2)
    angles = {"latitude": np.arctan2(c, np.hypot(a, b)), "longitude": np.arctan2(b, a)}
    return {name: xr.Variable(("y", "x"), np.rad2deg(angles[name]), fields[name].attrs) for name in angles}


def _apply(values: np.ndarray, along_y: np.ndarray, along_x: np.ndarray) -> np.ndarray:
    along_y, along_x, missing = along_y.astype(values.dtype), along_x.astype(values.dtype), np.isnan(values)
    if not missing.any() or along_y.min() < 0 or along_x.min() < 0:
        return along_y @ values @ along_x.T
    share = along_y @ ~missing @ along_x.T
    return along_y @ np.where(missing, 0, values) @ along_x.T / np.where(share >= 0.5, share, np.nan)


def resample(fields: xr.DataArray, size: tuple[int, int], periodic: bool) -> xr.DataArray:
    """Fields on a grid of `size` over the same domain."""
    data = fields.astype(np.float32).chunk(y=-1, x=-1).data
    matrices = [_weights(old, new, periodic) for old, new in zip(data.shape[-2:], size, strict=True)]
    data = data.map_blocks(_apply, *matrices, chunks=(*data.chunks[:-2], *size), meta=data._meta)
    coords = {name: item.variable for name, item in fields.coords.items() if not {"y", "x"} & set(item.dims)}
    for dim, count in zip("yx", size, strict=True):
        if dim in fields.coords:
            coords[dim] = xr.Variable(dim, _points(fields[dim].values, count, periodic), fields[dim].attrs)
    if "latitude" in fields.coords and fields["latitude"].ndim == 2:
        coords |= _positions(fields, size, periodic)
    result = xr.DataArray(data, coords, fields.dims, attrs=fields.attrs).rename(fields.name)
    return on_sphere(result, result["y"].values, result["x"].values) if is_geographic(fields) else result
