"""Which of the context's cells each cell of an observed grid covers.

A footprint is a row of weights over the context's (y, x). It sums to less than 1 if the observed cell reaches
outside the context.
"""

import numpy as np
from scipy import sparse

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import Grid, is_curvilinear
from fieldgen.fields.units import conversion
from fieldgen.sampling.reconstruction.kinds._places import (
    SLACK,
    extent,
    fractional_index,
    has_positions,
    indices_of,
    is_inside,
)

_FINEST = 0.9
"""An observed cell may be this share as wide as the context's, and no less."""
_TOO_FINE = "Check that both use the same units, or average the observations onto the context's grid."


def footprints(observed: Grid, context: Grid) -> sparse.csr_array | None:
    """(observed cell, context's cell), or None if the grids' coordinates cannot be compared."""
    pair = observed, context
    both_geographic = observed.is_geographic and context.is_geographic
    if all(map(has_positions, pair)) and not both_geographic and not _same_projection(*pair):
        return _by_position(observed, context)
    if not all(map(_has_axes, pair)):
        return None
    if observed.is_geographic != context.is_geographic and any(
        one.on_earth for one in pair if not one.is_geographic
    ):
        raise FieldgenError(
            f"The observed fields span {extent(observed)}, and the context spans {extent(context)}. Give the "
            "projected one its grid mapping, or its latitudes and longitudes."
        )
    centres = {dim: _in_units_of(context, observed, dim) for dim in "yx"}
    _check_widths(centres, context)
    return sparse.kron(*(_overlaps(centres[dim], context, dim) for dim in "yx"), "csr")


def areas(grid: Grid) -> np.ndarray:
    """The relative area of each cell, flattened. Only a grid in degrees has cells that differ much."""
    if not grid.is_geographic:
        return np.ones(grid.points.size)
    north = np.deg2rad(grid.points["y"].values.astype(float))
    # The edges of a row are equally far from its centre, and no further than the pole.
    edges = (north + np.gradient(north) * np.array([[-0.5], [0.5]])).clip(-np.pi / 2, np.pi / 2)
    return ((np.sin(edges[1]) - np.sin(edges[0])) / np.gradient(north)).repeat(grid.shape[1])


def blocks(shape: tuple[int, ...], context: Grid) -> sparse.csr_array:
    """The footprints of a grid over the same area as the context."""
    if any(np.mod(context.shape, shape)):
        raise FieldgenError(
            "The observed fields are {}×{}, and the context's are {}×{}. ".format(*shape, *context.shape)
            + "Give both coordinates along y and x, or give fields over the same area, whose sides divide "
            "the context's."
        )
    factors = zip(shape, np.floor_divide(context.shape, shape), strict=True)
    axes = (sparse.kron(sparse.eye_array(size), np.ones((1, factor)) / factor) for size, factor in factors)
    return sparse.kron(*axes, "csr")


def _same_projection(first: Grid, second: Grid) -> bool:
    return first.crs is not None and second.crs is not None and first.crs.equals(second.crs)


def _has_axes(grid: Grid) -> bool:
    coords = grid.points.coords
    return all(dim in coords and coords[dim].dtype.kind in "iuf" for dim in "yx") and not is_curvilinear(
        grid.points
    )


def _in_units_of(context: Grid, observed: Grid, dim: str) -> np.ndarray:
    theirs, ours = (str(one.points[dim].attrs.get("units", "")) for one in (observed, context))
    scale, _ = (theirs and ours and not context.is_geographic and conversion(theirs, ours)) or (1, 0)
    return observed.points[dim].values.astype(float) * scale


def _lone_cell(dim: str) -> FieldgenError:
    return FieldgenError(
        f"The observed fields have one cell along {dim}, so nothing says how wide it is. Give its neighbours "
        "too, even if they lie outside the context or are NaN. Give values at points as a table of stations."
    )


def _check_widths(centres: dict[str, np.ndarray], context: Grid) -> None:
    """A lone row is one of the context's own only if its cells are as wide as those."""
    widths = {
        dim: np.median(np.diff(one)) / np.median(np.diff(context.points[dim].values))
        for dim, one in centres.items()
        if len(one) > 1
    }
    for dim, other in ("yx", "xy"):
        if dim not in widths and abs(widths.get(other, 0) - 1) > SLACK:
            raise _lone_cell(dim)
        if widths.get(dim, 1) < _FINEST:
            raise FieldgenError(
                f"Along {dim} the observed fields have a spacing of {np.median(np.diff(centres[dim])):g}, "
                f"which is finer than the context's {np.median(np.diff(context.points[dim].values)):g}. "
                + _TOO_FINE
            )


def _overlaps(coarse: np.ndarray, context: Grid, dim: str) -> sparse.csr_array:
    """Along one axis, the share of each coarse cell that lies in each of the context's."""
    fine, wraps = context.points[dim].values, context.wraps["yx".index(dim)]
    size, steps = len(fine), np.diff(coarse) if len(coarse) > 1 else np.diff(fine[:2])
    halves = np.concatenate([steps[:1], steps, steps[-1:]]) / 2
    centres = context.place(0, coarse)[1] if context.is_geographic and dim == "x" else coarse
    edges = np.stack([centres - halves[: len(coarse)], centres + halves[-len(coarse) :]])
    ends = fractional_index(edges, fine) + 0.5
    if context.is_geographic and dim == "y":
        # A cell ends at the pole, and covers there the whole of the context's row that reaches it.
        south, north = fractional_index(np.array([-90.0, 90.0]), fine) + 0.5
        ends = ends.clip(min(south, 0), max(north, size))
    ends = np.where(abs(ends - ends.round()) < SLACK, ends.round(), ends)
    touches = (ends[1] > 0) & (ends[0] < size)
    lows, highs = ends[:, touches, None]
    cells = np.floor(lows) + np.arange(int(np.max(highs - lows, initial=0)) + 2)
    shares = (np.minimum(cells + 1, highs) - np.maximum(cells, lows)).clip(0) / (highs - lows)
    rows = np.broadcast_to(np.flatnonzero(touches)[:, None], cells.shape)
    kept = (shares > 0) & (wraps | ((cells >= 0) & (cells < size)))
    return sparse.csr_array((shares[kept], (rows[kept], cells[kept].astype(int) % size)), (len(coarse), size))


def _by_position(observed: Grid, context: Grid) -> sparse.csr_array:
    """Between two projections, an observed cell covers those cells whose centres it holds.

    A ring of centres just outside the context shows which observed cells reach beyond it.
    """
    for dim in "yx":
        if observed.points.sizes[dim] < 2:
            raise _lone_cell(dim)
    north, east = np.deg2rad(context.positions())
    points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    points = np.pad(points, ((0, 0), (1, 1), (1, 1)), "reflect", reflect_type="odd")
    degrees = np.rad2deg([np.arctan2(points[2], np.hypot(*points[:2])), np.arctan2(points[1], points[0])])
    places = indices_of(*observed.place(*degrees), observed)
    down, across = np.gradient(places, axis=(1, 2))
    if np.nanmedian(abs(down[0] * across[1] - down[1] * across[0])) > _FINEST**-2:
        raise FieldgenError(f"The observed fields have a spacing finer than the context's. {_TOO_FINE}")
    cells = np.pad(np.arange(north.size).reshape(north.shape), 1, constant_values=-1).ravel()
    places, ring, degrees = places.reshape(2, -1), cells < 0, degrees.reshape(2, -1)
    counted = is_inside(places, observed)
    # Across the seam of a global grid, the ring lies on the grid itself.
    counted[ring] &= ~is_inside(indices_of(*context.place(*degrees[:, ring]), context), context)
    row, column = np.rint(places[:, counted]).astype(int)
    height, width = observed.shape
    column = column % width if observed.wraps[1] else column.clip(0, width - 1)
    rows = row.clip(0, height - 1) * width + column
    shares, own = 1 / np.bincount(rows)[rows], ~ring[counted]
    return sparse.csr_array(
        (shares[own], (rows[own], cells[counted][own])), (observed.points.size, north.size)
    )
