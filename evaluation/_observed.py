"""The tasks of the reconstruction benchmark, the four ways of observing them, and bicubic interpolation."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr
from _climate_cases import BENCHMARK, regions
from _unseen import KINDS, cases
from scipy import interpolate, ndimage

from fieldgen.datasets import open_fields

CONTEXT, SIDE = 32, 32
GAP, SCATTERED = "Gap", "25% of the cells"
FACTORS = {"Twice as coarse": 2, "Four times as coarse": 4}
WAYS = (GAP, SCATTERED, *FACTORS)
ERA5, RADAR = "ERA5", "Radar rain"
GAP_SHARE, LEAST_WET_SHARE = 3 / 8, 0.1


@dataclass(frozen=True, eq=False)
class Task:
    """`context` and `truth` are (field, channel, y, x)."""

    group: str
    name: str
    context: np.ndarray
    truth: np.ndarray
    channels: tuple[str, ...] = ("value",)

    @property
    def periodic(self) -> bool:
        return self.group not in (ERA5, RADAR)

    @property
    def mean_map(self) -> np.ndarray:
        """Only a region of ERA5 has one."""
        return self.context.mean(0) * (self.group == ERA5)

    def labelled(self, fields: np.ndarray) -> xr.DataArray:
        return xr.DataArray(fields, {"channel": list(self.channels)}, ("sample", "channel", "y", "x"))

    def known(self, way: str) -> np.ndarray:
        """The cells that are observed one by one, which are the same in every case and channel."""
        shape = self.truth.shape[-2:]
        if way == SCATTERED:
            return _random(self.name).permutation(np.prod(shape)).reshape(shape) < np.prod(shape) / 4
        inside = [abs(np.arange(side) + 0.5 - side / 2) < GAP_SHARE * side / 2 for side in shape]
        return ~np.outer(*inside) & (way == GAP)

    def observed(self, way: str) -> np.ndarray:
        if way in FACTORS:
            return _coarsened(self.truth, FACTORS[way])
        return np.where(self.known(way), self.truth, np.nan)

    def bicubic(self, way: str) -> np.ndarray:
        """It interpolates departures from the mean map, and keeps rain from going negative."""
        observed, mean = self.observed(way), self.mean_map
        if way in FACTORS:
            factor, mode = FACTORS[way], "grid-wrap" if self.periodic else "reflect"
            coarse = observed - _coarsened(mean, factor)
            filled = ndimage.zoom(coarse, (1, 1, factor, factor), order=3, mode=mode, grid_mode=True)
        else:
            filled = _filled(observed - mean, self.known(way), self.periodic)
        return np.maximum(
            filled + mean, np.where(np.isin(self.channels, ("tp", "pr")), 0, -np.inf)[:, None, None]
        )


def _random(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def _coarsened(fields: np.ndarray, factor: int) -> np.ndarray:
    *others, height, width = fields.shape
    return fields.reshape(*others, height // factor, factor, width // factor, factor).mean((-3, -1))


def _filled(fields: np.ndarray, known: np.ndarray, periodic: bool) -> np.ndarray:
    """Piecewise cubics on triangles, and outside all of them the nearest value."""
    shifts = list(product((-1, 0, 1), repeat=2)) if periodic else [(0, 0)]
    points = np.concatenate([np.argwhere(known) + np.multiply(shift, known.shape) for shift in shifts])
    values = np.tile(fields[..., known].reshape(-1, known.sum()), len(shifts)).T
    cubic, nearest = (
        interpolate.griddata(points, values, np.argwhere(~known), method) for method in ("cubic", "nearest")
    )
    filled = fields.copy()
    filled[..., ~known] = np.where(np.isnan(cubic), nearest, cubic).T.reshape(*fields.shape[:2], -1)
    return filled


def simulated(work: Path, count: int) -> Iterator[Task]:
    """Both test tasks of each kind."""
    for kind, side in ((KINDS[0], SIDE), (KINDS[0], 2 * SIDE), *((kind, SIDE) for kind in KINDS[1:])):
        for case in cases(work, kind, CONTEXT, side)[:2]:
            yield Task(f"{kind}, {side}²", case.name, case.context[:, None], case.reference[:count, None])


def era5(data: Path, count: int, validation: bool = False) -> Iterator[Task]:
    """Each region with all its variables, cut to sides that divide by four."""
    for region in regions(data, validation):
        if region.split in ("test", "validation"):
            reference = region.reference[_random(region.name).permutation(len(region.reference))[:count]]
            height, width = (side // 4 * 4 for side in reference.shape[-2:])
            context, truth = (
                one.values[..., :height, :width].reshape(len(one), -1, height, width)
                for one in (region.context(CONTEXT), reference)
            )
            yield Task(ERA5, region.name, context, truth, tuple(region.variables))


def radar(data: Path, count: int, place: dict = BENCHMARK["unseen"]["eastern_radar"]) -> Iterator[Task]:
    """Tiles with some rain. Contexts come from the record's first half, and truths from its last third."""
    for path in list(data.rglob(place["file"]))[:1]:
        south, north, west, east = place["box"]
        fields = open_fields(path, box=(north, west, south, east)).values
        tiles = np.lib.stride_tricks.sliding_window_view(fields, (SIDE, SIDE), (1, 2))[:, ::SIDE, ::SIDE]
        pools = []
        for part in (tiles[: len(tiles) // 2], tiles[2 * len(tiles) // 3 :]):
            wet = ~np.isnan(part).any((-2, -1)) & ((part > 0).mean((-2, -1)) >= LEAST_WET_SHARE)
            pools.append(_random(RADAR).permutation(part[wet])[:, None])
        for number in range(2):
            context, truth = pools[0][number::2][:CONTEXT], pools[1][number::2][:count]
            yield Task(RADAR, f"radar-{number}", context, truth, ("pr",))
