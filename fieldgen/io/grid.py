"""Cut boxes of latitude and longitude from a grid."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from fieldgen.core.errors import FieldgenError
from fieldgen.fields import is_curvilinear, is_geographic, on_sphere, remeasured
from fieldgen.fields.orientation import TOLERANCE, east_of, take, west_edge
from fieldgen.fields.projection import point_positions


class Box(NamedTuple):
    """Edges in degrees, included. The box runs eastward from `west`, so (60, 170, 50, -170) is 20° wide."""

    north: float
    west: float
    south: float
    east: float

    @classmethod
    def parse(cls, edges: Sequence[float] | str) -> "Box":
        """Check four numbers, which may be written as text such as "48,5,44,16"."""
        try:
            box = cls(*map(float, edges.replace(",", " ").split() if isinstance(edges, str) else edges))
        except (TypeError, ValueError):
            raise FieldgenError(f"A box is four numbers (north, west, south, east), not {edges!r}.") from None
        if not (-90 <= box.south <= box.north <= 90 and abs(box.west) <= 360 and abs(box.east) <= 540):
            raise FieldgenError(
                f"The box {box} is impossible. Give (north, west, south, east) in degrees, with "
                "-90 ≤ south ≤ north ≤ 90."
            )
        return box

    @classmethod
    def around(cls, fields: xr.DataArray) -> "Box":
        """The extent of an oriented grid."""
        if not is_geographic(fields):
            latitude, longitude = point_positions(fields)
            edge = west_edge(np.floor(longitude[np.isfinite(longitude)]))
            east = east_of(longitude, -180.0 if edge is None else edge)
            edges = np.nanmax(latitude), np.nanmin(east), np.nanmin(latitude), np.nanmax(east)
            return cls(*(round(float(edge), 3) for edge in edges))
        y, x = fields["y"].values, fields["x"].values
        return cls(float(y[-1]), float(x[0]), float(y[0]), float(x[-1]))

    @property
    def width(self) -> float:
        """Degrees of longitude from the west edge to the east edge."""
        return 360.0 if self.east - self.west >= 360 else (self.east - self.west) % 360

    def __str__(self) -> str:
        return f"({self.north:g}, {self.west:g}, {self.south:g}, {self.east:g})"


def locate(array: xr.DataArray, box: Box | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, columns and longitudes of a box, or of the whole of an oriented latitude-longitude grid.

    Longitudes start within [-180, 180) and rise, past 180 if they cross the date line.
    """
    latitude, longitude = array["y"].values, array["x"].values
    edge = west_edge(longitude)
    west = box.west if box else -180.0 if edge is None else edge
    moved, columns = np.unique(east_of(longitude, west), return_index=True)
    rows = np.arange(len(latitude))
    if box:
        rows = rows[(latitude >= box.south - TOLERANCE) & (latitude <= box.north + TOLERANCE)]
        inside = moved <= west + box.width + TOLERANCE
        moved, columns = moved[inside], columns[inside]
        if not (
            _covers(latitude[rows], box.south, box.north, latitude)
            and (_covers(moved, west, west + box.width, longitude) or (edge is None and len(moved)))
        ):
            raise FieldgenError(
                f"The box {box} is not covered by grid points of the data, which span {Box.around(array)}. "
                "Give (north, west, south, east) inside that."
            )
    return rows, columns, east_of(moved, moved[0] - 360 * np.floor((moved[0] + 180) / 360))


def _covers(points: np.ndarray, low: float, high: float, axis: np.ndarray) -> bool:
    """Whether no grid point is missing between two edges."""
    if not len(points):
        return False
    step = np.diff(axis).max(initial=2 * TOLERANCE)
    margin = max(points[0] - low, high - points[-1])
    return margin < step - TOLERANCE and np.diff(points).max(initial=0) <= step + TOLERANCE


def enclosing(array: xr.DataArray, box: Box) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of a projected or curvilinear grid that have a point in a box."""
    latitude, longitude = point_positions(array)
    east = east_of(longitude, box.west) - box.west
    inside = (latitude >= box.south - TOLERANCE) & (latitude <= box.north + TOLERANCE)
    inside &= east <= box.width + TOLERANCE
    if not (
        inside.any()
        and _reaches(latitude, inside, box.south, box.north)
        and _reaches(east, inside, 0, box.width)
    ):
        raise FieldgenError(
            f"The box {box} is not covered by grid points of the data, which lie within {Box.around(array)}. "
            "Give (north, west, south, east) inside that."
        )
    rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    rows, gaps, count = np.arange(rows[0], rows[-1] + 1), np.diff(columns), inside.shape[1]
    if not (is_curvilinear(array) and np.ptp(columns) == count - 1 and gaps.max(initial=0) > 1):
        return rows, np.arange(columns[0], columns[-1] + 1)
    # The box lies across the seam of a global grid, where ocean models store a column or two twice.
    points = np.stack([latitude[rows], east[rows]])
    repeated = next((n for n in (2, 1) if np.allclose(points[..., :n], points[..., -n:], 0, TOLERANCE)), 0)
    return rows, np.r_[columns[gaps.argmax() + 1] : count, repeated : columns[gaps.argmax()] + 1]


def _reaches(degrees: np.ndarray, inside: np.ndarray, low: float, high: float) -> bool:
    """Whether the points inside come within a cell of both edges."""
    cell = 0.0
    for values, chosen in ((degrees, inside), (degrees.T, inside.T)):
        steps = np.diff(values, axis=0)[chosen[1:] | chosen[:-1]]
        cell += np.nanmax(np.abs((steps + 180) % 360 - 180), initial=0)
    return bool(max(degrees[inside].min() - low, high - degrees[inside].max()) <= cell + TOLERANCE)


def cut(array: xr.DataArray, box: Box | None, chunks: dict[Hashable, int] | None = None) -> xr.DataArray:
    """Cut a box from an oriented grid. `chunks` are applied after slicing, so only the box is read."""
    if "latitude" in array.coords and is_geographic(array):
        rows, columns, longitude = locate(array, box)
        part = _window(array, rows, columns, chunks)
        return on_sphere(part, part["y"].values, longitude)
    if box:
        return remeasured(_window(array, *enclosing(array, box), chunks))
    return array.chunk(chunks) if chunks else array


def _window(
    array: xr.DataArray, rows: np.ndarray, columns: np.ndarray, chunks: dict[Hashable, int] | None
) -> xr.DataArray:
    runs = np.split(columns, np.flatnonzero(np.diff(columns) != 1) + 1)
    parts = [take(take(array, "y", rows), "x", run) for run in runs]
    if chunks:
        parts = [part.chunk(chunks) for part in parts]
    if len(parts) == 1:
        return parts[0]
    joined = xr.concat(parts, "x", coords="minimal", compat="override", join="override")
    return joined.chunk(x=-1) if joined.chunks else joined
