"""Where points lie on a grid, in units of its cells."""

import numpy as np
from scipy import sparse

from fieldgen.fields import Grid

SLACK = 0.02
"""In cells. Coordinates that were rounded, or stored as float32, may be this far off."""


def has_positions(grid: Grid) -> bool:
    """Whether the latitude and longitude of its cells are known."""
    return "latitude" in grid.points.coords or grid.crs is not None


def extent(grid: Grid) -> str:
    """The range of a grid's coordinates, in words."""
    axes = {dim: grid.points[dim].values for dim in "yx"}
    if has_positions(grid):
        axes = dict(zip(("latitude", "longitude"), grid.positions(), strict=True))
    return " and ".join(f"{name} {np.nanmin(one):g} to {np.nanmax(one):g}" for name, one in axes.items())


def fractional_index(places: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Places in units of cells, from 0 at the first centre. Beyond the ends the last spacing goes on."""
    centres, last = centres.astype(float), len(centres) - 1
    before = np.minimum(places - centres[0], 0) / (centres[1] - centres[0])
    after = np.maximum(places - centres[-1], 0) / (centres[-1] - centres[-2])
    return np.interp(places, centres, np.arange(last + 1)) + before + after


def indices_of(y: np.ndarray, x: np.ndarray, grid: Grid) -> np.ndarray:
    """Fractional (row, column) of places in the grid's own coordinates. Without any, cells count from 0."""
    y, x = grid.place(y, x) if grid.is_geographic else (y, x)
    return np.stack([fractional_index(one, grid.points[dim].values) for dim, one in (("y", y), ("x", x))])


def is_inside(places: np.ndarray, grid: Grid) -> np.ndarray:
    """Whether fractional (row, column) lie in some cell. Along an axis that wraps, the period's ends do."""
    reach = np.where(grid.wraps, 1, 0.5)[:, None] + SLACK
    return ((places >= -reach) & (places <= np.array(grid.shape)[:, None] - 1 + reach)).all(0)


def bilinear(
    places: np.ndarray, channels: np.ndarray, shape: tuple[int, ...], wraps: tuple[bool, bool]
) -> sparse.csr_array:
    """For points at fractional (row, column), the weights of the four cells around each."""
    places = np.where(abs(places - places.round()) < 1e-4, places.round(), places)
    weights, cells = [], []
    for corner in np.ndindex(2, 2):
        indices = np.floor(places).astype(int) + np.array(corner)[:, None]
        weights.append((1 - abs(places - indices)).prod(0))
        modes = ("raise", *("wrap" if wrap else "clip" for wrap in wraps))
        cells.append(np.ravel_multi_index((channels, *indices), shape, modes))  # type: ignore[arg-type]
    rows = np.tile(np.arange(len(channels)), 4)
    return sparse.csr_array(
        (np.concatenate(weights), (rows, np.concatenate(cells))), (len(channels), int(np.prod(shape)))
    )
