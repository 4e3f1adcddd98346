"""The grid that aligned sets share, as the scores analyse it, and the areas of its cells."""

from dataclasses import replace
from typing import get_args

import numpy as np
import xarray as xr

from fieldgen.core.arrays import on_host
from fieldgen.core.errors import FieldgenError, unknown
from fieldgen.evaluation.inputs._naming import Named
from fieldgen.evaluation.inputs.alignment import positions
from fieldgen.evaluation.sets.grid import Grid, Transform, row_areas
from fieldgen.fields import describe_grid, find_position, grid_kind, is_geographic, on_earth, spacing_km

NO_LATITUDES = "Area weights need latitude and longitude. Pass DataArrays that have them."
_UNEVEN = 0.05  # of the mean step: the latitudes of a Gaussian grid differ by less


def area_weights(fields: xr.DataArray) -> xr.DataArray:
    """Each latitude's share of the area of a latitude–longitude grid. The shares sum to 1.

        w ∝ sin φ_north − sin φ_south,   with the edges φ of a row halfway to its neighbours

    Examples
    --------
    >>> fields = xr.DataArray(np.ones((2, 4)), {"lat": [0, 60], "lon": [0, 1, 2, 3]})
    >>> area_weights(fields).values.round(3)
    array([0.667, 0.333])
    """
    if (latitude := row_latitudes(fields)) is None:
        raise FieldgenError(NO_LATITUDES)
    shares = row_areas(np.sort(latitude.values))[latitude.values.argsort().argsort()] / latitude.size
    return xr.DataArray(shares, {latitude.name: latitude.variable}, latitude.dims, "area_weight")


def row_latitudes(fields: xr.DataArray) -> xr.DataArray | None:
    """The latitude of each row, unless the grid is of another kind or the places are scattered."""
    latitude, longitude = (find_position(fields, axis) for axis in ("y", "x"))
    if latitude is None or fields[latitude].ndim != 1:
        return None
    return (
        None
        if longitude is not None and fields[longitude].dims == fields[latitude].dims
        else fields[latitude]
    )


def read_grid(
    sets: dict[str, Named],
    truth: str,
    rank: int,
    periodic: bool | None,
    transform: Transform | None,
    area_weighted: bool | None,
) -> Grid:
    """The grid of the set with most coordinates. Unless one states it, the true fields tell if it wraps."""
    dims = sets[truth].array.dims[-rank:]
    array = max(
        (each.array for each in sets.values()), key=lambda each: sum(dim in each.coords for dim in dims)
    )
    stating = [each for each in sets.values() if grid_kind(each.array) != "unstated"]
    witness = min(stating, key=lambda each: grid_kind(each.array) == "periodic", default=sets[truth])
    is_judged = periodic is None and not stating
    circles = is_geographic(array) and grid_kind(array) == "globe"
    *others, along_x = _wraps(witness, rank, periodic, is_judged)
    grid = Grid(array.shape[-rank:], (*others, along_x or circles), (1.0,) * rank, circles, is_judged)

    long = [dim for dim in dims if array.sizes[dim] > 1]
    if long and all(dim in array.coords for dim in long):
        steps = [np.diff(positions(array, dim)) if dim in long else np.ones(1) for dim in dims]
        even = tuple(bool(step.min() > 0 and np.ptp(step) < _UNEVEN * step.mean()) for step in steps)
        spacing, units = (
            tuple(float(step.mean()) for step in steps),
            str(array[long[-1]].attrs.get("units", "")),
        )
        if on_earth(array) and (in_km := spacing_km(array)):
            spacing, units = in_km, "km"
        latitudes = tuple(positions(array, "y")) if is_geographic(array) else None
        grid = replace(grid, spacing=spacing, units=units, even=even, latitudes=latitudes)

    if transform not in (None, *get_args(Transform)):
        raise unknown("transform", transform, get_args(Transform))
    if transform == "fft" and not grid.periodic:
        raise FieldgenError("A plain FFT needs a periodic grid. Use 'dct' or 'window', or periodic=True.")
    if transform == "zonal" and not grid.wraps[-1]:
        raise FieldgenError("A zonal spectrum needs rows that circle the Earth. Use 'dct' or 'window'.")
    if area_weighted and grid.latitudes is None:
        raise FieldgenError(NO_LATITUDES)
    return replace(
        grid,
        transform=transform or ("fft" if grid.periodic else "zonal" if circles else "dct"),
        area_weighted=grid.latitudes is not None if area_weighted is None else area_weighted,
    )


def _wraps(fields: Named, rank: int, periodic: bool | None, is_judged: bool) -> tuple[bool, ...]:
    """Along each axis of the grid. A volume is judged by two planes, and the one row of a line wraps."""
    array = fields.array
    if is_judged and fields.tensor is not None:
        array = array.copy(data=on_host(fields.tensor.detach().cpu().double()))
    if rank == 2:
        along_y, along_x = describe_grid(array, periodic).wraps
        return along_x if array.sizes["y"] == 1 and not on_earth(array) else along_y, along_x
    level, upright = (array.isel({dim: array.sizes[dim] // 2}, drop=True) for dim in ("z", "y"))
    return describe_grid(upright.rename(z="y"), periodic).wraps[0], *describe_grid(level, periodic).wraps
