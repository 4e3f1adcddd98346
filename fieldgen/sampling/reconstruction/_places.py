"""Where a coarse cell or a point lies on the context's grid, as weights of its cells."""

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.spatial import KDTree

from fieldgen.core.errors import FieldgenError

# In cells. Coordinates that were rounded, or stored as float32, may be this far off.
_SLACK = 0.02


def fractional_index(places: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Places in units of cells, from 0 at the first centre. Beyond the ends the last spacing goes on."""
    centres, last = centres.astype(float), len(centres) - 1
    before = np.minimum(places - centres[0], 0) / (centres[1] - centres[0])
    after = np.maximum(places - centres[-1], 0) / (centres[-1] - centres[-2])
    return np.interp(places, centres, np.arange(last + 1)) + before + after


def nearest_turn(places: np.ndarray, centres: np.ndarray, period: float | None) -> np.ndarray:
    """The same longitudes, numbered within half a turn of the grid's middle."""
    if period is None:
        return places
    return places - period * np.round((places - (centres[0] + centres[-1]) / 2) / period)


def cell_means(
    coarse: np.ndarray, fine: np.ndarray, wraps: bool, period: float | None, name: str
) -> sparse.csr_array:
    """Along one axis, the share of each coarse cell in each fine one. One that reaches outside has none."""
    coarse, size = coarse.astype(float), len(fine)
    steps = np.diff(coarse) if len(coarse) > 1 else np.diff(fine[:2])
    turned = nearest_turn(coarse, fine, period)
    halves = np.concatenate([steps[:1], steps, steps[-1:]]) / 2
    lows = fractional_index(turned - halves[: len(coarse)], fine) + 0.5
    highs = fractional_index(turned + halves[-len(coarse) :], fine) + 0.5
    lows, highs = (
        np.where(abs(edges - edges.round()) < _SLACK, edges.round(), edges) for edges in (lows, highs)
    )
    if np.median(highs - lows) < 0.9:
        raise FieldgenError(
            f"Along {name} the observed fields have a spacing of {np.median(steps):g}, which is finer than "
            f"the context's {np.median(np.diff(fine)):g}. Check that both use the same units, or average the "
            "observations onto the context's grid."
        )
    inside = (highs > 0) & (lows < size) if wraps else (lows >= 0) & (highs <= size)
    lows, highs = lows[inside, None], highs[inside, None]
    cells = np.floor(lows) + np.arange(int(np.max(highs - lows, initial=0)) + 2)
    shares = (np.minimum(cells + 1, highs) - np.maximum(cells, lows)).clip(0) / (highs - lows)
    rows = np.broadcast_to(np.flatnonzero(inside)[:, None], cells.shape)
    kept = shares > 0
    return sparse.csr_array((shares[kept], (rows[kept], cells[kept].astype(int) % size)), (len(coarse), size))


def check_positions(weights: sparse.csr_array, observed: xr.DataArray, context: xr.DataArray) -> None:
    """Where both grids know their latitudes and longitudes, a coarse cell must lie on those it averages."""
    if not all("latitude" in one.coords for one in (observed, context)):
        return
    theirs, ours = (_directions(*_positions(one)).reshape(-1, 3) for one in (observed, context))
    width = np.nanmedian(np.linalg.norm(np.diff(ours, axis=0), axis=1)) * np.sqrt(
        np.diff(weights.indptr).max()
    )
    apart = np.linalg.norm(weights @ ours - theirs, axis=1)[weights.sum(1) > 0]
    if np.nanmedian(apart) > width:
        raise FieldgenError(
            f"The observed cells lie about {6371 * np.nanmedian(apart):,.0f} km from the context's cells "
            "that they should cover. Put both on the same projection and region."
        )


def _positions(fields: xr.DataArray) -> list[np.ndarray]:
    pair = xr.broadcast(fields["latitude"], fields["longitude"])
    return [one.transpose("y", "x").values for one in pair]


def _directions(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    north, east = np.deg2rad(latitude.astype(float)), np.deg2rad(longitude.astype(float))
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def locate_on_earth(latitude: np.ndarray, longitude: np.ndarray, fields: xr.DataArray) -> np.ndarray:
    """Fractional (row, column) on a projected or curvilinear grid, by its slopes at the nearest cell."""
    grid, points = _directions(*_positions(fields)), _directions(latitude, longitude)
    slopes = np.stack(np.gradient(grid, axis=(0, 1)), -1)
    cells = np.argwhere(np.isfinite(slopes).all((2, 3)) & np.isfinite(grid).all(2))
    nearest = cells[KDTree(grid[*cells.T]).query(points)[1]]
    offsets = points - grid[*nearest.T]
    steps = (np.linalg.pinv(slopes[*nearest.T]) @ offsets[..., None])[..., 0]
    # Seen along the surface, the far side of the Earth would lie close by.
    far = np.linalg.norm(offsets, axis=1) > 2 * np.linalg.norm(slopes[*nearest.T], axis=(1, 2))
    return np.where(far[:, None], np.inf, nearest + steps).T


def is_inside(places: np.ndarray, shape: tuple[int, ...], wraps: tuple[bool, bool]) -> np.ndarray:
    """Whether fractional (row, column) lie in some cell. Along an axis that wraps, the period's ends do."""
    reach = np.where(wraps, 1, 0.5)[:, None] + _SLACK
    return ((places >= -reach) & (places <= np.array(shape)[:, None] - 1 + reach)).all(0)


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
