"""The boundary: turn what users pass into aligned, single-channel sets of fields, and results back."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Self, get_args

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.evaluation.inputs._alignment import align, positions
from fieldgen.evaluation.inputs._blocks import block_labels
from fieldgen.evaluation.sets._fields import FieldSet
from fieldgen.evaluation.sets._grid import Grid, Transform
from fieldgen.fields import edges_repeat, edges_wrap, find_axis

Fields = ArrayLike | xr.DataArray | xr.Dataset
Score = float | xr.DataArray

_FIELDS_INSPECTED = 4


@dataclass(frozen=True)
class Inputs:
    """Sets on one grid, by role, each with axes (sample, *channel axes, y, x)."""

    arrays: dict[str, xr.DataArray]
    grid: Grid
    labels: dict[str, np.ndarray | None] = field(default_factory=dict)

    def using(self, *, transform: Transform | None = None, area_weighted: bool = False) -> Self:
        """The same sets, analysed as the user chose."""
        grid = self.grid
        if transform not in (None, *get_args(Transform)):
            raise unknown("transform", transform, get_args(Transform))
        if transform == "fft" and not grid.periodic:
            raise FieldgenError("A plain FFT needs a periodic grid. Use 'dct' or 'window', or periodic=True.")
        if transform == "zonal" and not (grid.periodic or grid.circles):
            raise FieldgenError("A zonal spectrum needs rows that circle the Earth. Use 'dct' or 'window'.")
        if area_weighted and grid.latitudes is None:
            raise FieldgenError("Area weights need latitude and longitude. Pass DataArrays that have them.")
        return replace(
            self, grid=replace(grid, transform=transform or grid.transform, area_weighted=area_weighted)
        )

    def in_blocks(self, block: int | str | None = None) -> Self:
        """The same sets, with their correlated fields labelled."""
        return replace(self, labels=block_labels(self.arrays, block))

    @property
    def units(self) -> xr.Variable:
        """The units of the values: one text, which may be empty, or one for each channel."""
        stated = (array["units"].variable for array in self.arrays.values())
        return max(stated, key=lambda units: all(units.values.flat))

    @property
    def channel_names(self) -> list[str]:
        """The labels of each channel, in the order of `map` and `joint`. A lone channel has none."""
        first = next(iter(self.arrays.values()))
        labels = [
            next((array for array in self.arrays.values() if dim in array.coords), first)[dim].values
            for dim in first.dims[1:-2]
        ]
        return [" ".join(map(str, each)) for each in product(*labels)]

    def joint(self) -> dict[str, FieldSet]:
        """Each set with all its channels, read as (sample, channel, y, x)."""
        steps = (lambda block: block.reshape(len(block), -1, *block.shape[-2:]),)
        return {
            role: FieldSet(array.variable, self.grid, role, self.labels.get(role), steps)
            for role, array in self.arrays.items()
        }

    def map(self, function: Callable[..., Any]) -> Any:
        """Call `function` on each channel's sets, and join its results along the channel axes."""
        first = next(iter(self.arrays.values()))

        def walk(index: dict[Hashable, int]) -> Any:
            if len(index) == first.ndim - 3:
                sets = (
                    FieldSet(array.variable.isel(index), self.grid, role, self.labels.get(role))
                    for role, array in self.arrays.items()
                )
                return function(*sets)
            dim = first.dims[1 + len(index)]
            parts = [walk({**index, dim: at}) for at in range(first.sizes[dim])]
            labelled = next((array for array in self.arrays.values() if dim in array.coords), first)
            parts = [xr.DataArray(part) if isinstance(part, float) else part for part in parts]
            return xr.concat(parts, dim, join="outer").assign_coords({dim: labelled[dim].variable})

        return walk({})

    def score(self, function: Callable[..., float]) -> Score:
        """A float for one channel, else a DataArray over the channels."""
        return as_score(self.map(function))


def as_score(scores: Score) -> Score:
    """A float for one channel, else the DataArray."""
    return float(np.asarray(scores).item()) if np.size(scores) == 1 else scores


def read_inputs(periodic: bool | None, **sets: Fields) -> Inputs:
    """Check and align sets of fields. An array without coordinates takes those of the others."""
    arrays, ordered = align(sets)
    periodic = _is_periodic(periodic, arrays)
    if periodic and any(edges_repeat(_first_fields(arrays))):
        warnings.warn(
            "The last row or column of the fields repeats the first, which blurs a periodic spectrum. Leave "
            "it out, as in fields[..., :-1, :-1].",
            stacklevel=3,
        )
    return Inputs(arrays, _grid(ordered, periodic))


def area_weights(fields: xr.DataArray) -> xr.DataArray:
    """Each latitude's share of the area of a latitude–longitude grid. The shares sum to 1."""
    grid = read_inputs(None, given=fields).using(area_weighted=True).grid
    latitude = fields[find_axis(fields, "y")]
    shares = grid.areas[latitude.values.argsort().argsort(), 0] / grid.shape[0]
    return xr.DataArray(shares, {latitude.name: latitude.variable}, latitude.dims, "area_weight")


def _first_fields(arrays: dict[str, xr.DataArray]) -> xr.Variable:
    """A few true fields of the first channel, by which to judge the edges."""
    fields = arrays.get("reference", next(iter(arrays.values()))).variable
    return fields[(slice(_FIELDS_INSPECTED), *[0] * (fields.ndim - 3))]


def _is_periodic(periodic: bool | None, arrays: dict[str, xr.DataArray]) -> bool:
    """Bare arrays are periodic. A grid in metres that does not say is so only if its edges join."""
    on_earth = any(array.attrs["on_earth"] for array in arrays.values())
    if periodic is None:
        kinds = {array.attrs["kind"] for array in arrays.values()}
        if kinds == {"unstated"} and any(array.attrs["in_lengths"] for array in arrays.values()):
            return all(edges_wrap(_first_fields(arrays)))
        return kinds <= {"periodic", "unstated"}
    if periodic and on_earth:
        message = "Fields on the Earth do not wrap round in both directions, but periodic=True."
        warnings.warn(f"{message} Their edges will show as small-scale power.", stacklevel=4)
    return periodic


def _grid(array: xr.DataArray, periodic: bool) -> Grid:
    grid = Grid((array.sizes["y"], array.sizes["x"]), periodic, "fft" if periodic else "dct")
    if "y" not in array.coords or "x" not in array.coords or min(grid.shape) < 2:
        return grid
    steps = [np.diff(positions(array, axis)) for axis in ("y", "x")]
    even_y, even_x = (bool(step.min() > 0 and np.ptp(step) < 0.05 * step.mean()) for step in steps)
    dy, dx = (float(step.mean()) for step in steps)
    grid = replace(
        grid, spacing=(dy, dx), units=str(array["x"].attrs.get("units", "")), even=(even_y, even_x)
    )
    if array.attrs["spacing_km"]:
        grid = replace(grid, spacing=array.attrs["spacing_km"], units="km")
    if not array.attrs["in_degrees"]:
        return grid
    circles = array.attrs["kind"] == "globe"
    transform = "zonal" if circles and not periodic else grid.transform
    return replace(grid, transform=transform, circles=circles, latitudes=tuple(positions(array, "y")))
