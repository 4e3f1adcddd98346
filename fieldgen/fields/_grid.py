"""The grid of a set of fields: whether it wraps round, and where on the Earth it lies."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fieldgen.core.errors import FieldgenError
from fieldgen.fields._edges import edges_wrap
from fieldgen.fields._geometry import grid_kind, is_curvilinear, on_earth, spacing_km
from fieldgen.fields._roles import is_geographic
from fieldgen.fields.orientation import east_of
from fieldgen.fields.projection import crs_coordinates, find_crs, point_positions, to_degrees

if TYPE_CHECKING:
    import pyproj

_WRAPS = {"periodic": (True, True), "globe": (False, True), "region": (False, False)}
_JUDGED = {
    (True, True): "Its edges join smoothly, so it is taken as periodic",
    (False, True): "Only its left and right edges join, so it is taken to wrap along x alone",
    (True, False): "Only its upper and lower edges join, so it is taken to wrap along y alone",
    (False, False): "Its edges do not join, so it is taken as a region",
}


@dataclass(frozen=True, eq=False)
class Grid:
    """A grid with y rising northward and x eastward."""

    points: xr.DataArray
    """An empty field (y, x) that carries the grid's coordinates."""
    wraps: tuple[bool, bool]
    """Whether it wraps round along y, and along x."""
    is_judged: bool = False
    """Whether nothing stated `wraps`, so that the edges of the values told."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.points.shape[0], self.points.shape[1]

    @property
    def periodic(self) -> bool:
        """Whether it wraps round both ways."""
        return all(self.wraps)

    @property
    def on_earth(self) -> bool:
        return on_earth(self.points)

    @property
    def is_geographic(self) -> bool:
        """Whether y and x are latitude and longitude."""
        return is_geographic(self.points)

    @property
    def is_globe(self) -> bool:
        """Whether its rows circle the Earth."""
        return self.is_geographic and self.wraps[1]

    @property
    def spacing_km(self) -> tuple[float, float] | None:
        """The usual (dy, dx) of a grid on the Earth."""
        return spacing_km(self.points) if self.on_earth else None

    @cached_property
    def crs(self) -> "pyproj.CRS | None":
        """The projection or rotated pole."""
        return None if is_curvilinear(self.points) else find_crs(self.points)

    def judgement(self, role: str = "context") -> str:
        """What to tell the user, if `is_judged`."""
        return (
            f"The {role} does not say whether its grid wraps round. {_JUDGED[self.wraps]}. To choose, pass "
            "--periodic or --no-periodic (in Python, periodic=True or False)."
        )

    def positions(self) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and longitude of every cell, as (y, x)."""
        return point_positions(self.points)

    def place(self, latitude: ArrayLike, longitude: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Points in degrees, as this grid's own y and x. They may lie outside it, or be NaN if far off."""
        north, east = np.broadcast_arrays(np.asarray(latitude, float), np.asarray(longitude, float))
        y, x = self.points["y"].values, self.points["x"].values
        if self.is_geographic:
            return north, east_of(east, (x[0] + x[-1]) / 2 - 180)
        if self.crs is None or "latitude" in self.points.coords:
            rows, columns = _among(self.positions(), north, east)
            return _at(y, rows), _at(x, columns)
        along_x, along_y = to_degrees(self.crs).transform(east, north, direction="INVERSE")
        along_y, along_x = (np.where(np.isfinite(each), each, np.nan) for each in (along_y, along_x))
        if self.crs.is_geographic:  # About a rotated pole.
            return along_y, east_of(along_x, (x[0] + x[-1]) / 2 - 180)
        crs_y, crs_x = crs_coordinates(self.points, self.crs)
        return along_y * np.ptp(y) / np.ptp(crs_y), along_x * np.ptp(x) / np.ptp(crs_x)


def _at(axis: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Coordinates at fractional indices, which may lie beyond the ends."""
    below = np.clip(np.nan_to_num(places), 0, len(axis) - 2).astype(int)
    return axis[below] + (places - below) * (axis[below + 1] - axis[below])


def _in_space(latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
    north, east = np.deg2rad(latitude, dtype=float), np.deg2rad(longitude, dtype=float)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _among(
    positions: tuple[np.ndarray, np.ndarray], latitude: np.ndarray, longitude: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fractional rows and columns: those of the nearest cell, and a step along the grid's tangents there."""
    from scipy.spatial import KDTree

    cells, points = _in_space(*positions), _in_space(latitude, longitude).reshape(-1, 3)
    tangents = np.stack(np.gradient(cells, axis=(0, 1)), -1)
    known = np.argwhere(np.isfinite(tangents).all((2, 3)) & np.isfinite(cells).all(2))
    nearest = known[KDTree(cells[*known.T]).query(np.nan_to_num(points))[1]]
    offsets = points - cells[*nearest.T]
    places = nearest + np.einsum("pdk,pk->pd", np.linalg.pinv(tangents[*nearest.T]), offsets)
    places[np.linalg.norm(offsets, axis=1) > 1] = np.nan  # The far side of the Earth would fold back.
    return places[:, 0].reshape(latitude.shape), places[:, 1].reshape(latitude.shape)


def describe_grid(fields: xr.DataArray, periodic: bool | None = None) -> Grid:
    """The grid of fields (sample, ..., y, x).

    It wraps as `periodic` says; else as its coordinates or its attribute `periodic` say; else as the edges
    of the values show. Only then are any read.
    """
    coords = {name: item.variable for name, item in fields.coords.items() if set(item.dims) <= {"y", "x"}}
    coords = {name: item for name, item in coords.items() if item.ndim or name == "crs"}
    points = xr.DataArray(np.broadcast_to(np.float32(0), fields.shape[-2:]), coords, ("y", "x"))
    if periodic and is_geographic(fields):
        raise FieldgenError("A grid on the Earth does not wrap round both ways. Leave --periodic out.")
    if periodic is not None:
        return Grid(points, (bool(periodic), bool(periodic)))
    if (kind := grid_kind(fields)) in _WRAPS:
        return Grid(points, _WRAPS[kind])
    return Grid(points, edges_wrap(fields.variable), is_judged=True)
